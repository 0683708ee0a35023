"""Finds the words or characters that a model's tokenizer turned into its unknown token.

The ids don't show those words, so the rows' texts are encoded again, with offsets. A text is used
for a row only if it gives that row's ids again.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core.corpus import KeptTexts, TokenizedCorpus
from fastai_fasttok.core.padding.inputs import encode_padded
from fastai_fasttok.core.padding.options import Options
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.engines import rules
from fastai_fasttok.errors import InputError, MissingDependency
from fastai_fasttok.inspection.coverage import (
    TOKENS_AROUND,
    UNKNOWN_SHOWN,
    Coverage,
    Unknown,
    measure,
)
from fastai_fasttok.native.id_arrays import BLOCK
from fastai_fasttok.texts import Column, Texts

# Offsets take 16 bytes a token, so a large corpus is traced a part at a time.
_ROWS_AT_ONCE = 1 << 15
_WITH_OFFSETS = Options(padding=False, return_offsets_mapping=True)


def keep_texts(
    pipeline: EncodingPipeline, corpus: TokenizedCorpus, column: Column
) -> KeptTexts | None:
    """The texts of the rows that have the unknown token, which `coverage` will need."""
    unknown = _unknown_id(pipeline)
    if unknown is None or not (is_kept := _has_id(corpus, unknown)).any():
        return None
    indices = np.where(is_kept, is_kept.cumsum() - 1, -1).astype(np.int32)
    if isinstance(column, list):
        return KeptTexts(indices, list(compress(column, is_kept.tolist())))
    import pyarrow as pa

    # Arrow's own conversion of the mask would import pandas.
    bits = pa.py_buffer(np.packbits(is_kept, bitorder="little"))
    mask = pa.Array.from_buffers(pa.bool_(), len(is_kept), [None, bits])
    return KeptTexts(indices, column.filter(mask))


def model_coverage(corpus: TokenizedCorpus) -> Coverage:
    """The coverage of a Hugging Face model's own vocabulary."""
    assert corpus.recipe is not None
    itos, pipeline = corpus.lazy_itos, None
    with contextlib.suppress(MissingDependency):  # a stored corpus opens without `tokenizers`
        pipeline = EncodingPipeline.of(rules.replaced(corpus.recipe, {"pre_rules": []}))
    figures = itos, corpus.counts(), corpus.lengths, corpus.parts, itos
    if pipeline is None:
        return measure(*figures)
    if (unknown := _unknown_id(pipeline)) is None:
        return measure(*figures, unknown_tokens=())
    coverage = measure(*figures, unknown_tokens=[itos[unknown]])
    if coverage.known_tokens == coverage.tokens:
        return coverage

    counts: Counter[str | None] = Counter()
    first_seen: dict[str | None, tuple[int, int]] = {}
    for start in range(0, len(corpus), _ROWS_AT_ONCE):
        part = corpus[start : start + _ROWS_AT_ONCE]
        rows = np.flatnonzero(_has_id(part, unknown))
        for word, row, index in _trace(pipeline, part[rows], unknown) if len(rows) else ():
            counts[word] += 1
            if word not in first_seen:
                first_seen[word] = start + int(rows[row]), index

    def entry(word: str | None, count: int) -> Unknown:
        row, index = first_seen[word]
        around = corpus[row][max(index - TOKENS_AROUND, 0) : index + TOKENS_AROUND + 1]
        return Unknown(word or itos[unknown], count, row, [itos[i] for i in around.tolist()])

    note = (
        f"The words behind {counts[None]:,} {itos[unknown]} can't be named, because the rows' "
        "texts or their offsets are not available. Call coverage() on the result of encode(), or "
        "store the texts as a column of the corpus."
    )
    return replace(
        coverage,
        distinct=coverage.known_distinct + len(counts),
        unknown=[entry(*counted) for counted in counts.most_common(UNKNOWN_SHOWN)],
        _note=note if counts[None] else "",
    )


def _unknown_id(pipeline: EncodingPipeline) -> int | None:
    model = pipeline.vocabulary
    # GPT-2 lists its end token as its unknown token, but never uses it as one.
    is_real = model and pipeline.recipe.kind == "huggingface" and model.unk_id != model.eos_id
    return model.unk_id if model and is_real else None


def _has_id(corpus: TokenizedCorpus, number: int) -> NDArray[np.bool_]:
    """For each row, whether it has this id."""
    found, first_row = np.zeros(len(corpus), bool), 0
    for ids, offsets in corpus.parts():
        for start in range(0, len(ids), BLOCK):
            indices = start + np.flatnonzero(ids[start : start + BLOCK] == number)
            found[first_row + offsets.searchsorted(indices, "right") - 1] = True
        first_row += len(offsets) - 1
    return found


def _trace(
    pipeline: EncodingPipeline, corpus: TokenizedCorpus, unknown: int
) -> Iterator[tuple[str | None, int, int]]:
    """For each unknown token: its text or else None, its row, and its index in the row."""
    assert corpus.recipe is not None
    texts: list[str] = []
    spans: list[Any] = [None] * len(corpus)
    pre_rules = rules.of(corpus.recipe, "pre_rules")
    for candidate in _possible_texts(corpus):
        texts = rules.apply_rules(pre_rules, candidate, 0, str)
        again = pipeline.compute(Texts([texts]), faulty_rows=[])
        if np.array_equal(again.offsets, corpus.offsets) and np.array_equal(again.ids, corpus.ids):
            spans = _offsets_of(pipeline, texts)
            break
    positions = np.flatnonzero(corpus.ids == unknown)
    rows = corpus.offsets.searchsorted(positions, "right") - 1
    for row, index in zip(rows.tolist(), (positions - corpus.offsets[rows]).tolist(), strict=True):
        word = "" if spans[row] is None else texts[row][slice(*spans[row][index].tolist())]
        yield word.strip(" ") or word or None, row, index


def _possible_texts(corpus: TokenizedCorpus) -> Iterator[list[str]]:
    """The texts that `encode` kept, and then each column of strings."""
    kept = corpus._kept_texts  # noqa: SLF001
    if kept and kept.indices.min() >= 0:
        first, stop = int(kept.indices.min()), int(kept.indices.max()) + 1
        strings = Texts([kept.texts[first:stop]]).strings()
        yield [strings[index - first] for index in kept.indices.tolist()]
    for column in () if corpus.columns is None else corpus.columns.columns:
        if "string" in str(column.type) and set(map(type, values := column.to_pylist())) == {str}:
            yield values


def _offsets_of(pipeline: EncodingPipeline, texts: list[str]) -> list[Any]:
    """Each row's `offset_mapping`, or None if this version of `tokenizers` can't give it."""
    try:
        return list(encode_padded(pipeline, Texts([texts]), _WITH_OFFSETS)["offset_mapping"])
    except InputError:
        if not (half := len(texts) // 2):
            return [None]
    return _offsets_of(pipeline, texts[:half]) + _offsets_of(pipeline, texts[half:])
