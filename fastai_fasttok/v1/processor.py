"""`FastProcessor`, which tokenizes, builds the vocabulary and numericalizes in one step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core import attributes
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer
from fastai_fasttok.v1 import lazy, steps
from fastai_fasttok.v1.vocab import ModelVocab, count_vocab, lookup_for, model_vocab

from fastai.core import ifnone, listify
from fastai.data_block import PreProcessor
from fastai.text.data import OpenFileProcessor
from fastai.text.transform import Vocab

PICKLE_VERSION = 2


class FastProcessor(PreProcessor):  # type: ignore[misc]
    """Tokenizes and numericalizes a `TextList`, in fastai 1's data block API.

    Use it as in `TextList.from_df(df, cols="text", processor=FastProcessor())`. It replaces
    fastai's `OpenFileProcessor`, `TokenizeProcessor` and `NumericalizeProcessor`, and has their
    arguments and defaults. Items that are paths are read as UTF-8 text files.

    Args:
        ds: A `TextList` whose vocabulary is used if `vocab` is not given.
        tokenizer: The default is `FastTokenizer()`. With a pretrained model's tokenizer, the ids
            are the model's, so leave out `vocab`, `max_vocab`, `min_freq` and `mark_fields`.
        vocab: An existing `Vocab`. By default, one is built from the training set.
        chunksize: The number of texts per call of `process_all`, if you override that method.
        max_vocab: The largest size of a new vocabulary.
        min_freq: How often a token must occur to enter a new vocabulary.
        mark_fields: Whether to put `xxfld 1`, `xxfld 2` and so on before each column's text.
        include_bos: Whether each row starts with `xxbos`.
        include_eos: Whether each row ends with `xxeos`, or with a pretrained model's end token.
    """

    __module__ = "fastai_fasttok.v1"

    chunksize = 10000  # for version 1 of the pickle, which lacks it
    # Whether any row may be a pair of texts. This default is for pickles that lack the attribute.
    made_pairs = True
    # Set if the user wrote `xxbos` into a corpus's texts, and so may write it into new ones too.
    takes_written_bos = False

    def __init__(
        self,
        ds: Any = None,
        tokenizer: FastTokenizer | None = None,
        vocab: Vocab | None = None,
        chunksize: int = 10000,
        max_vocab: int = 60000,
        min_freq: int = 3,
        mark_fields: bool = False,
        include_bos: bool = True,
        include_eos: bool = False,
    ) -> None:
        self.tokenizer, self.chunksize = as_tokenizer(tokenizer), chunksize
        pipeline = self.tokenizer.pipeline
        vocab = ifnone(vocab, getattr(ds, "vocab", None))
        pipeline.check_vocab(getattr(vocab, "itos", None), max_vocab, min_freq)
        self.vocab = model_vocab(self.tokenizer, vocab) if pipeline.vocabulary else vocab
        self.max_vocab, self.min_freq = max_vocab, min_freq
        self.made_pairs = False
        markers = pipeline.markers(1, bool(include_bos), include_eos, mark_fields)
        self.include_bos, self.include_eos, self.mark_fields = markers

    def __setattr__(self, name: str, value: Any) -> None:
        # `tokenizer` can't be a property, because pickles store it as a plain attribute.
        super().__setattr__(name, as_tokenizer(value) if name == "tokenizer" else value)

    def process(self, ds: Any) -> None:
        tokens = steps.tokenize(self, lazy.peek(ds))
        self.prepare(ds, tokens.corpus, tokens.counts, ds.vocab)
        lazy.assign(ds, steps.numericalize(tokens, self.vocab, as_stock=False))

    def process_one(self, item: Any) -> NDArray[np.int64]:
        fields = item if isinstance(item, list | tuple) or np.ndim(item) else [item]
        # As in fastai, numbers are converted to a common type only if no field is a string.
        has_text = any(isinstance(field, str) for field in fields)
        items = np.array([list(fields)], object) if has_text else np.array([fields])
        corpus, vocab = steps.tokenize_one(self, items), self.vocab
        self.tokenizer.pipeline.warn_of_long_rows(corpus.lengths)
        # Two of a model's ids may have the same token, so ids are mapped directly to ids.
        if isinstance(vocab, ModelVocab) and (lookup := lookup_for(corpus, vocab)) is not None:
            return lookup[corpus.ids].astype(np.int64)
        return np.array(vocab.numericalize(corpus.tokens(0)), np.int64)

    def prepare(
        self,
        ds: Any,
        corpus: TokenizedCorpus,
        counts: NDArray[np.int64] | None = None,
        list_vocab: Vocab | None = None,
    ) -> None:
        """Set `ds.vocab`. If there is none yet, build it from `corpus`, the training set."""
        if list_vocab is not None and list_vocab is not self.vocab:
            self.tokenizer.pipeline.check_vocab(list_vocab.itos, self.max_vocab, self.min_freq)
        self.vocab = ifnone(self.vocab, list_vocab)
        if self.vocab is None:
            counts = corpus.counts() if counts is None else counts
            protected = self.tokenizer.pipeline.protected
            self.vocab = count_vocab(corpus, counts, protected, self.max_vocab, self.min_freq)
        ds.vocab = self.vocab
        if model := self.tokenizer.pipeline.vocabulary:
            ds.pad_idx = model.pad_id

    def __getstate__(self) -> dict[str, Any]:
        return attributes.state_of(self, PICKLE_VERSION)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes.restore(self, state, "This saved processor", PICKLE_VERSION)


def has_fast_tokenizer(processors: Any) -> bool:
    """Whether any of these processors, which may be fastai's, has a `FastTokenizer`."""
    tokenizers = (getattr(each, "tokenizer", None) for each in listify(processors))
    return any(isinstance(tokenizer, FastTokenizer) for tokenizer in tokenizers)


def processor_of(texts: Any) -> FastProcessor | None:
    """The `FastProcessor` of a `TextList`, or None if other processors help to make its ids."""
    others = listify(getattr(texts, "processor", None))
    others = [each for each in others if type(each) is not OpenFileProcessor]
    return others[0] if len(others) == 1 and isinstance(others[0], FastProcessor) else None
