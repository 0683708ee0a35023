"""`FastProcessor`, which tokenizes, builds the vocabulary and numericalizes in one step."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core import attributes
from fastai_fasttok.core.corpus import TokenizedCorpus, first_seen
from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer
from fastai_fasttok.errors import InputError
from fastai_fasttok.native.id_arrays import number_tokens
from fastai_fasttok.texts import Texts
from fastai_fasttok.v1 import lazy, steps, subwords
from fastai_fasttok.v1.frames import one_row
from fastai_fasttok.v1.vocab import count_vocab, lookup_for, model_vocab, pieces_vocab

from fastai.core import ifnone, listify
from fastai.data_block import PreProcessor
from fastai.text import data
from fastai.text.transform import Vocab

PICKLE_VERSION = 3


class FastProcessor(PreProcessor):  # type: ignore[misc]
    """Tokenizes and numericalizes a `TextList`, in fastai 1's data block API.

    Use it as in `TextList.from_df(df, cols="text", processor=FastProcessor())`. It replaces
    fastai's `OpenFileProcessor`, `TokenizeProcessor` and `NumericalizeProcessor`, and has their
    arguments and defaults. Items that are paths are read as UTF-8 text files.

    Args:
        ds: A `TextList` whose vocabulary is used if `vocab` is not given.
        tokenizer: The default is `FastTokenizer()`. With a pretrained model's tokenizer, the ids
            are the model's, so leave out `vocab`, `max_vocab`, `min_freq` and `mark_fields`.
        vocab: An existing `Vocab`. By default, one is built from the training set. The tokenizer
            of an `SPProcessor` gets its model's, unless you change `max_vocab` or `min_freq`.
        chunksize: The number of texts per call of `process_all`, if you override that method.
        max_vocab: The largest size of a new vocabulary.
        min_freq: How often a token must occur to enter a new vocabulary.
        mark_fields: Whether to put `xxfld 1`, `xxfld 2` and so on before each column's text.
        include_bos: Whether each row starts with `xxbos`.
        include_eos: Whether each row ends with `xxeos`, or with a pretrained model's end token.
            The default is no, unless a language model's texts would run together, as GPT-2's do.
    """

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
        include_eos: bool | None = None,
    ) -> None:
        self.tokenizer, self.chunksize = as_tokenizer(tokenizer), chunksize
        pipeline = self.tokenizer.pipeline
        vocab = ifnone(vocab, getattr(ds, "vocab", None))
        pipeline.check_vocab(getattr(vocab, "itos", None), max_vocab, min_freq)
        self.vocab = model_vocab(self.tokenizer, vocab) if pipeline.vocabulary else vocab
        self.max_vocab, self.min_freq = max_vocab, min_freq
        self.made_pairs = False  # whether any row has had several texts
        # The training set decides these two: whether the user wrote `xxbos` into a corpus's texts,
        # and so may write it into new ones too, and how many texts each new row must have.
        self.takes_written_bos = False
        self.n_fields: int | None = None
        markers = pipeline.markers(1, bool(include_bos), bool(include_eos), mark_fields)
        self.include_bos, self.mark_fields = markers.bos, markers.fields
        # None means yes for a language model, and otherwise no.
        self.include_eos = None if include_eos is None and pipeline.needs_end_token else markers.eos

    def __setattr__(self, name: str, value: Any) -> None:
        # `tokenizer` can't be a property, because pickles store it as a plain attribute.
        super().__setattr__(name, as_tokenizer(value) if name == "tokenizer" else value)

    def process(self, ds: Any) -> None:
        if self.include_eos is None and isinstance(ds, data.LMTextList):
            self._with_end_token(ds).process(ds)
            return
        texts = self._texts(lazy.peek(ds))
        ds.n_fields = len(texts.columns)
        corpus, counts = steps.tokenize(self, texts)
        self.prepare(ds, corpus, counts, ds.vocab)
        cores = self.tokenizer.pipeline.cores
        lazy.assign(ds, steps.numericalize(corpus, self.vocab, cores, as_stock=False))

    def _with_end_token(self, ds: Any) -> "FastProcessor":
        """Give a language model's list a copy, since a classifier may use this processor too."""
        if not self.tokenizer.pipeline.engine.takes_eos:
            raise InputError(
                "This tokenizer has no end token to put between a language model's texts. Add one "
                "to it, or pass include_eos=False to let the texts run together."
            )
        twin = copy.copy(self)
        twin.include_eos = True
        ds.processor = [twin if each is self else each for each in listify(ds.processor)]
        return twin

    def process_one(self, item: Any) -> NDArray[np.int64]:
        texts = self._texts(one_row(item))
        if steps.is_overridden(self.tokenizer):
            corpus = TokenizedCorpus(*number_tokens(self.tokenizer._process_all_1(texts.joined())))  # noqa: SLF001
        else:
            corpus = self.tokenizer.pipeline.compute(texts)
        if (lookup := lookup_for(corpus, self.vocab)) is not None:
            return lookup[corpus.ids].astype(np.int64)
        return np.array(self.vocab.numericalize(corpus.tokens(0)), np.int64)

    def _texts(self, items: Any) -> Texts:
        if isinstance(items, np.ndarray) and items.size and isinstance(items.flat[0], Path):
            items = np.array([data.open_text(path) for path in items.flat], object)
        pipeline = self.tokenizer.pipeline
        texts = steps.texts_of(self, items, pipeline.cores)
        if len(texts) and self.n_fields not in (None, len(texts.columns)):
            raise InputError(
                f"The training data has {self.n_fields} text(s) in each row, but these rows have "
                f"{len(texts.columns)}. Give each row as a list of its texts, in the same order."
            )
        self.made_pairs = self.made_pairs or len(texts.columns) > 1
        if self.include_bos and self.takes_written_bos:
            first = [text.removeprefix("xxbos ") for text in texts.strings()]
            texts.columns = [first, *texts.columns[1:]]
        return steps.joined_if_patched(texts) if pipeline.is_natural_language else texts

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
        self.vocab, pipeline = ifnone(self.vocab, list_vocab), self.tokenizer.pipeline
        if self.vocab is None and self.max_vocab == 60000 and self.min_freq in (2, 3):
            self.vocab = pieces_vocab(pipeline)
        if self.vocab is None:
            # Chosen rows keep the `itos` of their whole corpus, whose order isn't theirs.
            counts, order = (
                (corpus.counts(), first_seen(corpus)) if counts is None else (counts, None)
            )
            limits = self.max_vocab, self.min_freq
            self.vocab = count_vocab(corpus, counts, pipeline.protected, *limits, order)
        ds.vocab = self.vocab
        if model := pipeline.vocabulary:
            ds.pad_idx = model.pad_id

    def __getstate__(self) -> dict[str, Any]:
        return attributes.state_of(self, PICKLE_VERSION)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickles.add_processor_defaults(self)
        attributes.restore(self, state, "This saved processor", PICKLE_VERSION)


def has_fast_tokenizer(processors: Any) -> bool:
    """Whether any of these processors, which may be fastai's, has a `FastTokenizer`."""
    tokenizers = (getattr(each, "tokenizer", None) for each in listify(processors))
    return any(isinstance(tokenizer, FastTokenizer) for tokenizer in tokenizers)


def is_fast(texts: Any) -> bool:
    """Whether this list's processors take the fast path."""
    processors = listify(getattr(texts, "processor", None))
    return has_fast_tokenizer(processors) or any(map(subwords.is_stock, processors))


def processor_of(texts: Any) -> FastProcessor | None:
    """The `FastProcessor` of a `TextList`, or None if other processors help to make its ids."""
    others = listify(getattr(texts, "processor", None))
    others = [each for each in others if type(each) is not data.OpenFileProcessor]
    return others[0] if len(others) == 1 and isinstance(others[0], FastProcessor) else None
