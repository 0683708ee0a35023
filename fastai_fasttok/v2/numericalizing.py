"""The `Numericalize` transform, which looks each distinct token of a corpus up only once.

The class has fastai's name, because learners find the transform as `dls.numericalize`.
"""

from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import torch

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import require_version
from fastai_fasttok.v2.overrides import adopt_additions, is_known
from fastai_fasttok.v2.pickling import pickled_attributes, restore_attributes
from fastai_fasttok.v2.rows import TokenRow
from fastai_fasttok.v2.tokenizing import Tokenizer
from fastai_fasttok.v2.vocabulary import ModelTokens, TokenIds, vocabulary_ids
from fastai_fasttok.vocabularies import most_common, with_protected

from fastai.text import core, data

PICKLE_VERSION = 2


class Numericalize(data.Numericalize):  # type: ignore[misc]
    """The transform that turns tokens into ids, as fastai's `Numericalize` does.

    After a Hugging Face tokenizer, `vocab` is the model's vocabulary. Otherwise it is fastai's,
    with the strings that the tokenizer protects.
    """

    __module__ = "fastai_fasttok.v2"

    vocab: Any
    o2i: Any

    def __init__(
        self, vocab: Any = None, min_freq: int = 3, max_vocab: int = 60000, special_toks: Any = None
    ) -> None:
        super().__init__(vocab, min_freq, max_vocab, special_toks)
        self.protected: list[str] = []
        self._followed: object = None
        if self.o2i is not None:
            self.o2i = TokenIds(int, self.o2i)

    def follow(self, tok: FastTokenizer) -> None:
        """Adopt the protected strings of `tok`, and its model's vocabulary if it has one."""
        if self._followed is tok:
            return
        pipeline = tok.pipeline
        pipeline.check_vocab(self.vocab, self.max_vocab, self.min_freq)
        self.protected, self._followed = pipeline.protected, tok
        if pipeline.vocabulary:
            self.vocab = ModelTokens.of(pipeline.vocabulary)
            self.o2i = TokenIds(int, {token: i for i, token in enumerate(self.vocab)})

    def setups(self, dsets):  # type: ignore[no-untyped-def]
        tokenizers = [step for step in getattr(dsets, "fs", ()) if isinstance(step, Tokenizer)]
        for step in tokenizers:
            self.follow(step.tok)
        if dsets is None or self.vocab is not None:
            return
        order = None
        if len(tokenizers) == 1 and (counted := tokenizers[0].counted_corpus()):
            tokens, counts, order = counted[0].lazy_itos, counted[1], tokenizers[0].token_order()
        else:
            counter = getattr(dsets, "counter", None) or Counter(chain.from_iterable(dsets))
            tokens, counts = list(counter), np.fromiter(counter.values(), np.int64, len(counter))
        specials = self.special_toks
        if specials is None:
            specials = getattr(dsets, "special_toks", core.defaults.text_spec_tok)
        # The tokens are ranked here, so fastai's `make_vocab` only adds the special tokens.
        is_stocks = is_known(data.make_vocab)
        limit, least = (self.max_vocab, self.min_freq) if is_stocks else (len(tokens), 1)
        ranked = Counter(most_common(tokens, counts, limit, least, order))
        vocab = data.make_vocab(ranked, self.min_freq, self.max_vocab, specials)
        self.vocab = with_protected(vocab, self.protected, self.max_vocab, len(specials))
        self.o2i = TokenIds(int, {t: i for i, t in enumerate(self.vocab) if t != "xxfake"})

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        adopt_additions(Numericalize, name)
        return super()._call(name, *args, **kwargs)

    # If `o` were annotated, dispatch would prefer this to a subclass's unannotated `encodes`.
    def encodes(self, o):  # type: ignore[no-untyped-def]
        if found := type(o) is TokenRow and o.corpus_ids():
            ids = vocabulary_ids(self.o2i, *found)
        else:
            ids = np.fromiter(map(self.o2i.__getitem__, o), np.int64)
        return data.TensorText(torch.from_numpy(ids))

    def __getstate__(self) -> dict[str, Any]:
        return {**pickled_attributes(self), "version": PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("version")
        require_version("This saved vocabulary", version, PICKLE_VERSION)
        restore_attributes(self, {**state, "_followed": None})
        if version == 1 and getattr(self.o2i, "default_factory", None) is int:
            self.o2i = TokenIds(int, self.o2i)
