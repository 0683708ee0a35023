"""fastai 1's `Vocab`, built from a corpus or from a pretrained model's vocabulary."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core import attributes
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.words import sentencepiece_model
from fastai_fasttok.inspection.decode import decode_ids
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.native.itos import id_lookup
from fastai_fasttok.v1.wrapping import has_stock_methods
from fastai_fasttok.vocabularies import most_common, with_protected

from fastai.text.transform import Vocab, defaults

# Version 2 stores every attribute, but stores `itos` only if it was edited.
PICKLE_VERSION = 2
# An `SPProcessor`'s vocabulary starts with this piece, but gives unknown pieces the id of "<unk>".
_FIRST_PIECE = "▁xxunk"


@_pickles.named
class ModelVocab(Vocab):  # type: ignore[misc]
    """A pretrained model's tokens in id order. `textify` decodes ids into readable text."""

    def __init__(self, tokenizer: FastTokenizer) -> None:
        self.tokenizer = tokenizer
        self._set_tokens(None)

    def _set_tokens(self, itos: list[str] | None) -> None:
        model = self.tokenizer.pipeline.vocabulary
        assert model is not None
        self._model_itos, self.itos = model.itos, list(model.itos) if itos is None else itos
        unknown = model.unknown_or_pad_id
        self.stoi = defaultdict(unknown.__int__, {token: i for i, token in enumerate(self.itos)})

    def textify(self, nums: Any, sep: str | None = " ") -> Any:
        ids = nums.tolist() if hasattr(nums, "tolist") else list(nums)
        if any(self.itos[i : i + 1] != self._model_itos[i : i + 1] for i in ids):  # after an edit
            return super().textify(ids, sep)
        text = decode_ids(self.tokenizer.pipeline, ids)
        # A language model's `predict` asks for a list, and joins it with spaces.
        return text.strip(" ").split(" ") if sep is None else text

    def lookup_for(self, corpus: TokenizedCorpus) -> Ids | None:
        """Maps each id to itself unless `stoi` was edited. None for another tokenizer's corpus."""
        tokens = self._model_itos
        if corpus.lazy_itos is not tokens and corpus.itos != tokens:
            return None
        lookup = np.arange(len(tokens), dtype=np.int32)
        for i in corpus.ids.tolist() if corpus.offsets[-1] < len(tokens) else range(len(tokens)):
            number = self.stoi[tokens[i]]
            # Two of a model's ids may have the same token, and `stoi` has only the last.
            if number != i and tokens[number : number + 1] != [tokens[i]]:
                lookup[i] = number
        return lookup

    def __getstate__(self) -> dict[str, Any]:
        state = attributes.state_of(self, PICKLE_VERSION, leaving_out=("stoi", "_model_itos"))
        if self.itos == self._model_itos:
            del state["attributes"]["itos"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes.restore(self, state, "This saved vocabulary", PICKLE_VERSION)
        self._set_tokens(vars(self).get("itos"))


def model_vocab(tokenizer: FastTokenizer, given: Vocab | None) -> Vocab:
    """The vocabulary for a model's ids. A customized `given` vocabulary is returned as it is."""
    if given is not None and (type(given) is not Vocab or not _looks_tokens_up(given)):
        return given
    vocab = ModelVocab(tokenizer)
    if given is not None:
        vocab.stoi.update(given.stoi)
    return vocab


def pieces_vocab(pipeline: EncodingPipeline) -> Vocab | None:
    """The vocabulary that `SPProcessor` has, if the tokenizer's model is one that it trained."""
    splitter = pipeline.recipe.settings.get("splitter", {})
    if splitter.get("type") != "sentencepiece" or pipeline.protected:
        return None
    library = sentencepiece_model.load(splitter["model"]).processor
    pieces = library.id_to_piece(list(range(len(library))))
    return Vocab(pieces) if pieces[0] == _FIRST_PIECE else None


def count_vocab(
    corpus: TokenizedCorpus,
    counts: NDArray[np.int64],
    protected: list[str],
    max_vocab: int,
    min_freq: int,
    order: Ids | None = None,
) -> Vocab:
    if has_stock_methods(Vocab, "create"):
        # Given each token once and in rank order, fastai only adds its special tokens.
        ranked = most_common(corpus.lazy_itos, counts, max_vocab, min_freq, order)
        vocab = Vocab.create([ranked], max_vocab, min_freq=1)
    else:
        vocab = Vocab.create(corpus.to_lists(), max_vocab, min_freq)
    if not protected:
        return vocab
    itos = with_protected(vocab.itos, protected, max_vocab, len(defaults.text_spec_tok))
    return vocab if itos is vocab.itos else Vocab(itos)


def _looks_tokens_up(vocab: Vocab) -> bool:
    """Whether a token's id depends on that token alone, and not on its row."""
    return has_stock_methods(vocab, "numericalize") and type(vocab.stoi) in (dict, defaultdict)


def lookup_for(corpus: TokenizedCorpus, vocab: Vocab) -> Ids | None:
    """Maps the corpus's ids to the vocabulary's. None if `vocab` must see whole rows."""
    if not _looks_tokens_up(vocab):
        return None
    if isinstance(vocab, ModelVocab) and (lookup := vocab.lookup_for(corpus)) is not None:
        return lookup
    if getattr(vocab.stoi, "default_factory", None) is int:
        # `numericalize` would also add every unknown token to `stoi`.
        unknown = vocab.stoi.get("<unk>", 0) if _FIRST_PIECE in vocab.itos[:1] else 0
        return id_lookup(corpus.lazy_itos, vocab.stoi, unknown)
    return np.array(vocab.numericalize(corpus.itos), np.int32)


def numericalize_each(corpus: TokenizedCorpus, vocab: Vocab, rows: Any) -> NDArray[Any]:
    """The ids of these `rows`, from one call of `vocab.numericalize` for each, as in stock."""
    arrays = (np.array(vocab.numericalize(corpus.tokens(row)), np.int64) for row in rows)
    return np.fromiter(arrays, object, len(rows))
