"""Tokenizes and numericalizes a whole list at once, for `FastProcessor` and fastai's processors."""

from typing import Any

import numpy as np

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.processes import available_cpus
from fastai_fasttok.core.tokenizer import FastTokenizer, overrides
from fastai_fasttok.native.id_arrays import number_tokens, translate
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.frames import FrameTexts, as_stock_strings
from fastai_fasttok.v1.rows import FlatRows, TokenLists
from fastai_fasttok.v1.vocab import count_vocab, lookup_for, numericalize_each
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.text import data
from fastai.text.transform import Vocab


def tokenize(processor: Any, texts: Texts) -> TokenLists:
    """`processor` is a `FastProcessor` or a `TokenizeProcessor`, which have the same attributes."""
    tokenizer, pipeline = processor.tokenizer, processor.tokenizer.pipeline
    if not is_overridden(tokenizer):
        corpus, counts = pipeline.encode_counted(texts)
        return TokenLists(corpus, counts, pipeline.cores)
    strings, size = texts.joined(), processor.chunksize
    chunks = (strings[start : start + size] for start in range(0, len(strings), size))
    rows = (row for chunk in chunks for row in tokenizer.process_all(chunk))
    corpus = TokenizedCorpus(*number_tokens(rows))
    return TokenLists(corpus, corpus.counts(), pipeline.cores)


def is_overridden(tokenizer: FastTokenizer) -> bool:
    """Whether the user has replaced a method that fastai's processor would call."""
    methods = "process_all", "_process_all_1"
    return overrides(tokenizer, *methods) and tokenizer.pipeline.is_natural_language


def markers_of(processor: Any) -> Markers:
    return Markers(processor.include_bos, bool(processor.include_eos), processor.mark_fields)


def joins_as_stock() -> bool:
    """Whether fastai's markers, and its way of joining a row's texts, are unpatched."""
    has_usual_markers = (data.BOS, data.EOS, data.FLD) == ("xxbos", "xxeos", "xxfld")
    return has_usual_markers and has_stock_methods(data, "_join_texts")


def stock_texts(processor: Any, items: Any) -> Texts:
    """What one of fastai's processors would tokenize. Its code joins all but plain texts."""
    bos, eos, fields = markers = markers_of(processor)
    columns = items.columns() if isinstance(items, FrameTexts) else None
    if isinstance(items, np.ndarray) and items.ndim <= 2 and len(items):
        table = items.reshape(len(items), -1).T
        is_plain = all(set(map(type, column)) in ({str}, {int}) for column in table)
        columns = [*map(as_stock_strings, table)] if is_plain else None
    if columns and joins_as_stock():
        return Texts.check(columns, markers, available_cpus())
    items = items.real() if isinstance(items, lazy.LazyItems) else items
    return Texts.check([list(map(str, data._join_texts(items, fields, bos, eos)))])  # noqa: SLF001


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
    if not (is_fast and len(items := lazy.peek(texts))) or is_overridden(tokenizer):
        return call.run_original()
    return lazy.assign(texts, tokenize(processor, stock_texts(processor, items)))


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
