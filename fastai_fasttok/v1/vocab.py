"""fastai 1's `Vocab`, made from a corpus or from a model's own vocabulary."""

from collections import defaultdict
from typing import Any

import numpy as np

from fastai_fasttok.adapters.vocabularies import most_common, with_protected
from fastai_fasttok.corpus import Ids, TokenizedCorpus
from fastai_fasttok.errors import require_version
from fastai_fasttok.spellings import id_lookup
from fastai_fasttok.tokenizer import FastTokenizer

from fastai.text.transform import Vocab, defaults

PICKLE_VERSION = 1


class ModelVocab(Vocab):  # type: ignore[misc]
    """A pretrained model's tokens in id order, which it shows as readable text."""

    def __init__(self, tokenizer: FastTokenizer) -> None:
        self.tokenizer = tokenizer
        model = tokenizer.pipeline.vocabulary
        assert model is not None
        self.itos = model.itos
        unknown = model.unknown_or_pad_id
        self.stoi = defaultdict(unknown.__int__, {token: i for i, token in enumerate(model.itos)})

    def textify(self, nums: Any, sep: str | None = " ") -> str | list[str]:
        text = self.tokenizer.pipeline.decode(nums)
        # A language model's `predict` asks for a list, and joins it with spaces.
        return text.strip(" ").split(" ") if sep is None else text

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, "tokenizer": self.tokenizer}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved vocabulary", state.get("version"), PICKLE_VERSION)
        ModelVocab.__init__(self, state["tokenizer"])


def count_vocab(
    corpus: TokenizedCorpus, protected: list[str], max_vocab: int, min_freq: int
) -> Vocab:
    # Each token once, already ranked: fastai then adds its special tokens as it always does.
    ranked = most_common(corpus.spellings, corpus.counts(), max_vocab, min_freq)
    vocab = Vocab.create([ranked], max_vocab, min_freq=1)
    itos = with_protected(vocab.itos, protected, max_vocab, len(defaults.text_spec_tok))
    return vocab if itos is vocab.itos else Vocab(itos)


def lookup_for(corpus: TokenizedCorpus, vocab: Vocab) -> Ids:
    """The vocabulary's id for each of the corpus's."""
    if isinstance(vocab, ModelVocab) and corpus.itos == vocab.itos:
        return np.arange(len(vocab.itos), dtype=np.int32)
    if type(vocab) is Vocab and getattr(vocab.stoi, "default_factory", None) is int:
        # `numericalize` would also add every unknown token to `stoi`.
        return id_lookup(corpus.spellings, vocab.stoi)
    return np.array(vocab.numericalize(corpus.itos), np.int32)
