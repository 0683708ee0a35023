"""Tokenizes and numericalizes a whole list at once, for `FastProcessor` and fastai's processors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.processes import available_cpus
from fastai_fasttok.core.tokenizer import FastTokenizer, overrides
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.native.id_arrays import number_tokens, translated
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.frames import columns_of
from fastai_fasttok.v1.rows import FlatRows
from fastai_fasttok.v1.vocab import count_vocab, lookup_for, numericalize_each
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.core import ifnone, listify
from fastai.text import data
from fastai.text.transform import Vocab


def texts_of(processor: Any, items: Any, cores: int) -> Texts:
    """The items with the markers of `processor`, which may be one of fastai's."""
    markers = Markers(processor.include_bos, bool(processor.include_eos), processor.mark_fields)
    return Texts.check(columns_of(items), markers, cores)


def stock_texts(processor: Any, items: Any) -> Texts:
    """What one of fastai's processors would tokenize. They take any value, even `bytes`."""
    try:
        return joined_if_patched(texts_of(processor, items, available_cpus()))
    except InputTypeError:
        markers = processor.mark_fields, processor.include_bos, processor.include_eos
        return Texts.check([data._join_texts(items[:], *markers)])  # noqa: SLF001


def joined_if_patched(texts: Texts) -> Texts:
    """Have fastai join each row's texts, if the user has changed its markers or its function."""
    has_usual_markers = (data.BOS, data.EOS, data.FLD) == ("xxbos", "xxeos", "xxfld")
    if has_usual_markers and has_stock_methods(data, "_join_texts"):
        return texts
    table = np.array([*map(texts.strings, range(len(texts.columns)))], object).T
    rows, (bos, eos, fields) = table if table.shape[1] > 1 else table[:, 0], texts.markers
    return Texts.check([data._join_texts(rows, fields, bos, eos)])  # noqa: SLF001


def tokenize(processor: Any, texts: Texts) -> tuple[TokenizedCorpus, NDArray[np.int64]]:
    """The corpus and its counts, for a `FastProcessor` or a `TokenizeProcessor`."""
    tokenizer: FastTokenizer = processor.tokenizer
    if not is_overridden(tokenizer):
        return tokenizer.pipeline.encode_counted(texts)
    strings, size = texts.joined(), processor.chunksize
    chunks = (strings[start : start + size] for start in range(0, len(strings), size))
    rows = (row for chunk in chunks for row in tokenizer.process_all(chunk))
    corpus = TokenizedCorpus(*number_tokens(rows))
    return corpus, corpus.counts()


def is_overridden(tokenizer: FastTokenizer) -> bool:
    """Whether the user has replaced a method that fastai's processor would call."""
    methods = "process_all", "_process_all_1"
    return overrides(tokenizer, *methods) and tokenizer.pipeline.is_natural_language


def numericalize(corpus: TokenizedCorpus, vocab: Vocab, cores: int, as_stock: bool) -> Any:
    """A list's items, which are int64 if `as_stock`. They may overwrite the corpus's ids."""
    if (lookup := lookup_for(corpus, vocab)) is None:
        return numericalize_each(corpus, vocab, range(len(corpus)))
    return FlatRows(translated(corpus.ids, lookup, cores), corpus.offsets, widens=as_stock)


def process_list(call: Call) -> Any:
    """Run a list's processors, with a `TokenizeProcessor` and the one after it as one step."""
    texts = call.instance
    processors = listify(ifnone(call.arguments.get("processor"), texts.processor))
    pairs = list(map(_can_run_as_one, processors, processors[1:]))
    if not any(pairs) or not len(lazy.peek(texts)):
        return call.run_original()
    start = pairs.index(True)
    tokenizing, numbering, *later = processors[start:]
    call.original(texts, processors[:start])
    cores = tokenizing.tokenizer.pipeline.cores
    corpus, counts = tokenize(tokenizing, stock_texts(tokenizing, lazy.peek(texts)))
    if numbering.vocab is None:
        numbering.vocab = count_vocab(corpus, counts, [], numbering.max_vocab, numbering.min_freq)
    texts.vocab = numbering.vocab
    lazy.assign(texts, numericalize(corpus, numbering.vocab, cores, as_stock=True))
    call.original(texts, later)
    texts.processor = processors
    return texts


def _can_run_as_one(first: Any, second: Any) -> bool:
    return (
        isinstance(first, data.TokenizeProcessor)
        and isinstance(second, data.NumericalizeProcessor)
        and isinstance(first.tokenizer, FastTokenizer)
        and first.tokenizer.pipeline.is_natural_language
        and has_stock_methods(first, "process")
        and has_stock_methods(second, "process", "process_one")
    )
