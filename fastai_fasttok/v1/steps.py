"""Tokenizes and numericalizes a whole list at once, for `FastProcessor` and fastai's processors."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer, overrides
from fastai_fasttok.errors import InputError
from fastai_fasttok.native.id_arrays import number_tokens, translate
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.frames import FrameTexts, as_stock_strings
from fastai_fasttok.v1.rows import FlatRows, TokenLists
from fastai_fasttok.v1.vocab import count_vocab, lookup_for, numericalize_each
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.text import data
from fastai.text.transform import Vocab


@_pickles.named
class StockInputTokenizer(FastTokenizer):
    """The tokenizer of `speed_up`. Like stock, it tokenizes any value's `str`, so NaN is "nan".

    It is pickled in `FastTokenizer`'s format, with that format's version.
    """

    def process_all(self, texts: Iterable[Any]) -> list[list[str]]:
        return self.pipeline.to_lists(_as_strings(texts))

    def _process_all_1(self, texts: Iterable[Any]) -> list[list[str]]:
        return self.pipeline.to_lists(_as_strings(texts), 1)


def _as_strings(texts: Iterable[Any]) -> Texts:
    return Texts.check([list(map(str, texts))])


def tokenize(processor: Any, items: Any) -> TokenLists:
    """`processor` is a `FastProcessor` or a `TokenizeProcessor`, which have the same attributes."""
    tokenizer, texts = processor.tokenizer, _texts(processor, items)
    if not _is_overridden(tokenizer):
        corpus, counts = tokenizer.pipeline.encode_counted(texts)
        return TokenLists(corpus, counts, tokenizer.n_cpus)
    strings, size = texts.joined(), processor.chunksize
    chunks = (strings[start : start + size] for start in range(0, len(strings), size))
    rows = (row for chunk in chunks for row in tokenizer.process_all(chunk))
    corpus = TokenizedCorpus(*number_tokens(rows))
    return TokenLists(corpus, corpus.counts(), tokenizer.n_cpus)


def tokenize_one(processor: Any, items: Any) -> TokenizedCorpus:
    tokenizer, texts = processor.tokenizer, _texts(processor, items)
    if _is_overridden(tokenizer):
        return TokenizedCorpus(*number_tokens(tokenizer._process_all_1(texts.joined())))  # noqa: SLF001
    return tokenizer.pipeline.compute(texts)  # type: ignore[no-any-return]


def _is_overridden(tokenizer: FastTokenizer) -> bool:
    """Whether the user has replaced a method that fastai's processor would call."""
    methods = "process_all", "_process_all_1"
    if type(tokenizer) is StockInputTokenizer:
        return not vars(tokenizer).keys().isdisjoint(methods)
    return overrides(tokenizer, *methods) and tokenizer.pipeline.is_natural_language


def _texts(processor: Any, items: Any) -> Texts:
    items = items if isinstance(items, FrameTexts | np.ndarray) else np.array(items, object)
    if isinstance(items, FrameTexts):
        columns = items.columns()
    elif len(items) and isinstance(np.ravel(items[:1])[0], Path):
        columns = [[_read(path) for path in np.ravel(items)]]
    else:
        columns = [*map(as_stock_strings, items.T if items.ndim == 2 else [items])]
    if len(columns) > 1 and hasattr(processor, "made_pairs"):
        processor.made_pairs = True
    bos, eos, fields = processor.include_bos, processor.include_eos, processor.mark_fields
    texts = Texts.check(columns, Markers(bos, eos, fields), processor.tokenizer.n_cpus)
    if bos and getattr(processor, "takes_written_bos", False):
        first = [text.removeprefix("xxbos ") for text in texts.strings()]
        texts.columns = [first, *texts.columns[1:]]
    has_usual_markers = (data.BOS, data.EOS, data.FLD) == ("xxbos", "xxeos", "xxfld")
    joins_as_stock = has_usual_markers and has_stock_methods(data, "_join_texts")
    if joins_as_stock or not (len(texts) and processor.tokenizer.pipeline.is_natural_language):
        return texts
    table = np.array([*map(texts.strings, range(len(columns)))], object).T
    table = table[:, 0] if len(columns) == 1 else table
    return Texts.check([data._join_texts(table, fields, bos, eos)])  # noqa: SLF001


def _read(path: Path) -> str:
    try:
        return str(data.open_text(path))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} isn't UTF-8 text ({error}). Save it as UTF-8.") from error


def numericalize(tokens: TokenLists, vocab: Vocab, as_stock: bool) -> Any:
    """The rows as ids. They are int64 if `as_stock`; otherwise int32, overwriting `tokens`."""
    corpus = tokens.corpus
    if (lookup := lookup_for(corpus, vocab, tokens.cores)) is None:
        return numericalize_each(corpus, vocab, range(len(corpus)))
    # Ids from a cache are mapped from a read-only file.
    ids = np.empty_like(corpus.ids) if as_stock or not corpus.ids.flags.writeable else corpus.ids
    translate(corpus.ids, lookup, ids, cores=tokens.cores)
    return FlatRows(ids, corpus.offsets, widens=as_stock)


def tokenize_list(call: Call) -> Any:
    """Tokenize in one call if the processor has a natural-language `FastTokenizer`."""
    processor, texts = call.args
    tokenizer = processor.tokenizer
    is_fast = isinstance(tokenizer, FastTokenizer) and tokenizer.pipeline.is_natural_language
    if not (is_fast and len(items := lazy.peek(texts)) and not _is_overridden(tokenizer)):
        return call.run_original()
    if isinstance(items, FrameTexts) or _holds_strings_or_integers(items):
        return lazy.assign(texts, tokenize(processor, items))
    # Other values are turned into strings by fastai's code.
    if type(tokenizer) is not StockInputTokenizer:
        return call.run_original()
    markers = processor.mark_fields, processor.include_bos, processor.include_eos
    joined = _as_strings(data._join_texts(texts.items, *markers))  # noqa: SLF001
    corpus, counts = tokenizer.pipeline.encode_counted(joined)
    return lazy.assign(texts, TokenLists(corpus, counts, tokenizer.n_cpus))


def _holds_strings_or_integers(items: Any) -> bool:
    """Whether `items` is an array in which each column is all `str` or all `int`."""
    if not (isinstance(items, np.ndarray) and items.ndim <= 2):
        return False
    columns = items.reshape(len(items), -1).T
    return all(set(map(type, column)) in ({str}, {int}) for column in columns)


def numericalize_list(call: Call) -> None:
    """Look up each distinct token once, if the tokens are unread and `process_one` is fastai's."""
    processor, texts = call.args
    tokens = lazy.unread(texts, TokenLists)
    if tokens is None or not has_stock_methods(processor, "process_one"):
        call.run_original()
        return
    if processor.vocab is None:
        limits = processor.max_vocab, processor.min_freq
        processor.vocab = count_vocab(tokens.corpus, tokens.counts, [], *limits)
    texts.vocab = processor.vocab
    lazy.assign(texts, numericalize(tokens, processor.vocab, as_stock=True))
