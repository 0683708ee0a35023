"""Writes rows of tokens, and their padding, into the arrays that `encode_padded` returns.

Filling new memory takes much of a call's time. So rows come in blocks, and each block is written,
and its ids are freed, as soon as the arrays' width is known.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core.padding.options import PaddingRule
from fastai_fasttok.engines.model_rows import SPECIAL, Counts, Located, Spans, Template
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.native.threads import Threads

# Consecutive rows, with an item for each text column.
Block = Sequence[Spans]


class Field(NamedTuple):
    """One array of the result."""

    # Writes a block's rows into the flattened array, each at its start.
    write: Callable[[Block, NDArray[Any], Counts], None]
    pad: int
    dtype: type = np.int64
    token_shape: tuple[int, ...] = ()


def by_part(template: Template, values: Sequence[int], pad: int, dtype: type = np.int64) -> Field:
    """All tokens of the template's part `i` have `values[i]`."""

    def write(block: Block, out: NDArray[Any], starts: Counts) -> None:
        parts = template.part_starts(block, starts)
        for value, (column, firsts) in zip(values, parts, strict=True):
            if value != pad and column == SPECIAL:
                out[firsts] = value
            elif value != pad:
                filling = np.broadcast_to(np.int32(value), len(out))
                compiled.arrays.copy_runs(filling, firsts, block[column].lengths, out, firsts)

    return Field(write, pad, dtype)


def word_ids(template: Template, located: Sequence[Located]) -> Field:
    words = [of.words.astype(np.int32, copy=False) for of in located]
    return Field(lambda block, out, at: template.write(_with_values(block, words), out, at), -1)


def offset_mapping(template: Template, located: Sequence[Located]) -> Field:
    def write(block: Block, out: NDArray[Any], starts: Counts) -> None:
        for side in (0, 1):
            values = [of.spans[:, side] for of in located]
            template.write(_with_values(block, values), out[:, side], starts)
        for column, positions in template.part_starts(block, starts):
            if column != SPECIAL and located[column].openings is not located[column].spans:
                _, firsts, lengths = block[column]
                out[positions[lengths > 0]] = located[column].openings[firsts[lengths > 0]]

    return Field(write, 0, token_shape=(2,))


def _with_values(block: Block, values: Sequence[NDArray[Any]]) -> Block:
    return [column._replace(ids=of) for column, of in zip(block, values, strict=True)]


class Grid:
    """The arrays of one call. `rows` has the text that each of their rows comes from."""

    def __init__(
        self, fields: dict[str, Field], template: Template, padding: PaddingRule, rows: Counts
    ) -> None:
        self._fields, self._template, self._padding, self._rows = fields, template, padding, rows
        self._lengths = np.empty(len(rows), np.int64)
        self._width = 0
        self._flat: dict[str, NDArray[Any]] = {}

    def fill(self, blocks: Iterable[Block], threads: Threads) -> dict[str, Any]:
        """The array of each field. There must be at least one block, even if it has no rows."""
        list(threads.map(self._write, self._placed(blocks)))
        return {key: self._as_rows(flat) for key, flat in self._flat.items()}

    def _placed(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, Counts, Counts]]:
        """Each block, its rows' lengths, and their bounds in the flattened arrays."""
        waiting: deque[tuple[Block, Counts]] = deque()
        row = end = 0
        for block in blocks:
            lengths = self._template.lengths(block)
            rows, row = slice(row, row + len(lengths)), row + len(lengths)
            self._lengths[rows] = lengths
            self._width = max(self._width, self._padding.width(lengths, self._rows[rows]))
            waiting.append((block, lengths))
            if row < len(self._rows) and not self._padding.is_final(self._width):
                continue
            self._flat = self._flat or self._allocate()
            while waiting:
                block, lengths = waiting.popleft()
                if self._padding.pads:
                    bounds = end + self._width * np.arange(len(lengths) + 1, dtype=np.int64)
                else:
                    bounds = end + offsets_of(lengths)
                end = bounds[-1]
                yield block, lengths, bounds

    def _allocate(self) -> dict[str, NDArray[Any]]:
        size = len(self._rows) * self._width if self._padding.pads else self._lengths.sum()
        return {key: np.zeros((size, *f.token_shape), f.dtype) for key, f in self._fields.items()}

    def _write(self, placed: tuple[Block, Counts, Counts]) -> None:
        block, lengths, bounds = placed
        starts = bounds[1:] - lengths if self._padding.is_first else bounds[:-1]
        for key, field in self._fields.items():
            if field.pad:
                self._flat[key][bounds[0] : bounds[-1]] = field.pad
            field.write(block, self._flat[key], starts)

    def _as_rows(self, flat: NDArray[Any]) -> Any:
        if len(flat) == len(self._rows) * self._width:
            return flat.reshape(len(self._rows), self._width, *flat.shape[1:])
        rows = map(flat.__getitem__, starmap(slice, pairwise(offsets_of(self._lengths).tolist())))
        if flat.ndim > 1:
            return list(rows)  # Arrow can't convert an array of 2-D arrays
        return np.fromiter(rows, object, len(self._rows)).view(UnequalRows)


class UnequalRows(np.ndarray[Any, Any]):
    """An array of row arrays, which `datasets` stores much faster than a list of them."""

    def tolist(self) -> Any:
        """Lists of numbers, as a 2-D array gives. transformers' `pad` relies on that."""
        return [row.tolist() if isinstance(row, np.ndarray) else row for row in self]

    def __reduce_ex__(self, protocol: Any) -> Any:
        # As a plain array, so that a pickle doesn't depend on this class.
        return np.asarray(self).__reduce_ex__(protocol)
