"""Finds the words or characters that a model's tokenizer turned into its unknown token.

The ids don't show those words, so the rows' texts are encoded again, with offsets. A text is used
for a row only if it gives that row's ids again.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines import build_engine, rules
from fastai_fasttok.engines.base import BuiltRecipe
from fastai_fasttok.errors import InputError, MissingDependency
from fastai_fasttok.inspection.coverage import (
    TOKENS_AROUND,
    UNKNOWN_SHOWN,
    Coverage,
    Unknown,
    measure,
)
from fastai_fasttok.native.id_arrays import BLOCK, Ids
from fastai_fasttok.texts import Column, Texts

# Offsets take 16 bytes a token, so a large corpus is traced a part at a time.
_ROWS_AT_ONCE = 1 << 15
# A `TokenizedCorpus`, whose class is defined above this module.
Corpus = Any


class KeptTexts(NamedTuple):
    """The texts of some rows of a corpus. `indices` has each row's index in `texts`, or -1."""

    indices: Ids
    texts: Column


def keep_texts(built: BuiltRecipe, corpus: Corpus, column: Column) -> KeptTexts | None:
    """The texts of the rows that have the unknown token, which `coverage` will need."""
    unknown = _unknown_id(built)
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


def model_coverage(corpus: Corpus, kept: KeptTexts | None) -> Coverage:
    """The coverage of a Hugging Face model's own vocabulary."""
    itos, built = corpus.lazy_itos, None
    with contextlib.suppress(MissingDependency):  # a stored corpus opens without `tokenizers`
        recipe = rules.replaced(corpus.recipe, {"pre_rules": []})
        built = BuiltRecipe(recipe, build_engine(recipe))
    figures = itos, corpus.counts(), corpus.lengths, corpus.parts, itos
    if built is None:
        return measure(*figures)
    if (unknown := _unknown_id(built)) is None:
        return measure(*figures, unknown_tokens=())
    coverage = measure(*figures, unknown_tokens=[itos[unknown]])
    if coverage.known_tokens == coverage.tokens:
        return coverage

    counts: Counter[str | None] = Counter()
    first_seen: dict[str | None, tuple[int, int]] = {}
    for start in range(0, len(corpus), _ROWS_AT_ONCE):
        part = corpus[start : start + _ROWS_AT_ONCE]
        rows = np.flatnonzero(_has_id(part, unknown))
        if len(rows) == 0:
            continue
        chosen = part[rows]
        candidates = _possible_texts(chosen, kept, start + rows, len(corpus))
        for word, row, index in _trace(built.engine, chosen, candidates, unknown):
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


def _unknown_id(built: BuiltRecipe) -> int | None:
    model = built.vocabulary
    # GPT-2 lists its end token as its unknown token, but never uses it as one.
    is_real = model and built.recipe.kind == "huggingface" and model.unk_id != model.eos_id
    return model.unk_id if model and is_real else None


def _has_id(corpus: Corpus, number: int) -> NDArray[np.bool_]:
    """For each row, whether it has this id."""
    found, first_row = np.zeros(len(corpus), bool), 0
    for ids, offsets in corpus.parts():
        for start in range(0, len(ids), BLOCK):
            indices = start + np.flatnonzero(ids[start : start + BLOCK] == number)
            found[first_row + offsets.searchsorted(indices, "right") - 1] = True
        first_row += len(offsets) - 1
    return found


def _trace(
    engine: Any, corpus: Corpus, candidates: Iterator[list[str]], unknown: int
) -> Iterator[tuple[str | None, int, int]]:
    """For each unknown token: its text or else None, its row, and its index in the row."""
    words: list[list[str]] = [[]] * len(corpus)
    pre_rules = rules.of(corpus.recipe, "pre_rules")
    for candidate in candidates:
        texts = rules.apply_rules(pre_rules, candidate, 0, str)
        again = engine.encode(Texts([texts]))
        if np.array_equal(again.offsets, corpus.offsets) and np.array_equal(again.ids, corpus.ids):
            words = _unknown_words(engine, texts, unknown)
            break
    for row, (ids, found) in enumerate(zip(corpus, words, strict=True)):
        indices = np.flatnonzero(ids == unknown).tolist()
        # The row may have been truncated, at either end.
        found = found if engine.truncation_side == "right" else found[-len(indices) :]
        for index, word in zip(indices, chain(found, repeat("")), strict=False):
            yield word.strip(" ") or word or None, row, index


def _possible_texts(
    part: Corpus, kept: KeptTexts | None, rows: NDArray[Any], total: int
) -> Iterator[list[str]]:
    """The texts that `encode` kept for these `rows`, and then each column of strings."""
    if kept and len(kept.indices) == total and (indices := kept.indices[rows]).min() >= 0:
        first, stop = int(indices.min()), int(indices.max()) + 1
        strings = Texts([kept.texts[first:stop]]).strings()
        yield [strings[index - first] for index in indices.tolist()]
    for column in () if part.columns is None else part.columns.columns:
        if "string" in str(column.type) and set(map(type, values := column.to_pylist())) == {str}:
            yield values


def _unknown_words(engine: Any, texts: list[str], unknown: int) -> list[list[str]]:
    """Each text's unknown words, or none if this version of `tokenizers` can't locate them."""
    try:
        ids, offsets, *_ = engine.encoder.encode(Texts([texts]))
        spans = engine.locate(Texts([texts]), ids, offsets, False).spans
    except InputError:
        if not (half := len(texts) // 2):
            return [[]]
        halves = texts[:half], texts[half:]
        return [words for each in halves for words in _unknown_words(engine, each, unknown)]
    words: list[list[str]] = [[] for _ in texts]
    positions = np.flatnonzero(ids == unknown)
    rows = offsets.searchsorted(positions, "right") - 1
    for row, (start, stop) in zip(rows.tolist(), spans[positions].tolist(), strict=True):
        words[row].append(texts[row][start:stop])
    return words
