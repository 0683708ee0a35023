"""The `Numericalize` transform, and the ids that its `o2i` gives tokens.

The class has fastai's name, because learners find the transform as `dls.numericalize`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus, first_seen
from fastai_fasttok.errors import require_version
from fastai_fasttok.native.itos import id_lookup
from fastai_fasttok.v2.model_tokens import ModelTokens
from fastai_fasttok.v2.overrides import adopt_additions, has_additions, overridden
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.tokenizing import Tokenizer
from fastai_fasttok.vocabularies import UNKNOWN_TOKENS, most_common, with_protected

from fastai.text import core, data

PICKLE_VERSION = 3


class Numericalize(data.Numericalize):  # type: ignore[misc]
    """The transform that turns tokens into ids, as fastai's `Numericalize` does.

    After a Hugging Face tokenizer, `vocab` is the model's vocabulary. Otherwise it is fastai's,
    with the strings that the tokenizer protects. An unknown token gets the id of `xxunk`.
    """

    vocab: Any
    o2i: Any

    def __init__(
        self, vocab: Any = None, min_freq: int = 3, max_vocab: int = 60000, special_toks: Any = None
    ) -> None:
        super().__init__(vocab, min_freq, max_vocab, special_toks)
        if vocab is not None:
            self._use(vocab, self.o2i)

    def _use(self, vocab: Any, ids: dict[str, int]) -> None:
        unknown = min((ids[token] for token in UNKNOWN_TOKENS if token in ids), default=0)
        self.vocab, self.o2i = vocab, defaultdict(partial(int, unknown) if unknown else int, ids)

    # As in `Tokenizer`, exports hold the code of `setups` and `encodes`.
    def setups(self, dsets):  # type: ignore[no-untyped-def]
        return self._set_up_vocab(dsets)

    def _set_up_vocab(self, dsets: Any) -> None:
        tokenizers = [step for step in getattr(dsets, "fs", ()) if isinstance(step, Tokenizer)]
        protected = []
        for step in tokenizers:
            pipeline = step.fast_tokenizer.pipeline
            pipeline.check_vocab(self.vocab, self.max_vocab, self.min_freq)
            protected += pipeline.protected
            if model := pipeline.vocabulary:
                self._use(ModelTokens(model.itos), {token: i for i, token in enumerate(model.itos)})
                self.vocab.unknown_id = model.unknown_or_pad_id
        is_new = dsets is not None and self.vocab is None
        if has_additions(data.Numericalize, "setups"):
            super().setups(dsets)
        if is_new and (self.vocab is None or protected):
            vocab = self._counted_vocab(dsets, tokenizers) if self.vocab is None else self.vocab
            vocab = with_protected(vocab, protected, self.max_vocab, len(self._specials(dsets)))
            self._use(vocab, {token: i for i, token in enumerate(vocab) if token != "xxfake"})

    def _specials(self, dsets: Any) -> Any:
        if self.special_toks is not None:
            return self.special_toks
        return getattr(dsets, "special_toks", core.defaults.text_spec_tok)

    def _counted_vocab(self, dsets: Any, tokenizers: list[Tokenizer]) -> Any:
        order = None
        if len(tokenizers) == 1 and (counted := tokenizers[0].counted_corpus()):
            tokens, counts, order = counted[0].lazy_itos, *counted[1:]
        else:
            counter = getattr(dsets, "counter", None) or Counter(chain.from_iterable(dsets))
            tokens, counts = list(counter), np.fromiter(counter.values(), np.int64, len(counter))
        # The tokens are ranked here, so fastai's `make_vocab` only adds the special tokens.
        is_patched = overridden(data, "make_vocab")
        limit, least = (len(tokens), 1) if is_patched else (self.max_vocab, self.min_freq)
        ranked = Counter(most_common(tokens, counts, limit, least, order))
        return data.make_vocab(ranked, self.min_freq, self.max_vocab, self._specials(dsets))

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        adopt_additions(Numericalize, name)
        return super()._call(name, *args, **kwargs)

    # If `o` were annotated, dispatch would prefer this to a subclass's unannotated `encodes`.
    def encodes(self, o):  # type: ignore[no-untyped-def]
        return self._numericalize(o)

    def _numericalize(self, tokens: Iterable[str]) -> Any:
        return data.TensorText(torch.from_numpy(token_ids(self.o2i, tokens)))

    __copy__ = Tokenizer.__copy__

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: each for name, each in vars(self).items() if name != "__signature__"}
        if (unknown := unknown_id(self.o2i)) is not None:
            # A `defaultdict` keeps each token that it is asked for, such as a prediction's.
            known = set(self.vocab)
            ids = {token: i for token, i in self.o2i.items() if i != unknown or token in known}
            attributes["o2i"] = defaultdict(self.o2i.default_factory, ids)
        return {"version": PICKLE_VERSION, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved vocabulary", state["version"], PICKLE_VERSION)
        self.__dict__.update(_pickles.current_numericalize(self, state)["attributes"])


def unknown_id(o2i: Any) -> int | None:
    """The id that `o2i` gives every token that it lacks. None for a mapping of the user's."""
    factory = o2i.default_factory if type(o2i) is defaultdict else None
    return factory() if getattr(factory, "func", factory) is int else None  # type: ignore[misc]


def token_ids(o2i: Any, tokens: Iterable[str]) -> Indices:
    if (unknown := unknown_id(o2i)) is None:
        return np.fromiter(map(o2i.__getitem__, tokens), np.int64)
    return np.fromiter(map(o2i.get, tokens, repeat(unknown)), np.int64)


def corpus_lookup(o2i: Any, corpus: TokenizedCorpus) -> Indices:
    """The id in `o2i` for each id that occurs in `corpus`."""
    tokens = corpus.lazy_itos
    if corpus.offsets[-1] >= len(tokens):
        return id_lookup(tokens, o2i, default=o2i.default_factory()).astype(np.int64)
    # A few texts use little of a model's vocabulary.
    lookup, used = np.zeros(len(tokens), np.int64), first_seen(corpus)
    lookup[used] = token_ids(o2i, map(tokens.__getitem__, used.tolist()))
    return lookup
