"""Writes rows of tokens, and their padding, into the arrays that `encode_padded` returns."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from fastai_fasttok.engines.model_rows import SPECIAL, Counts, Located, Spans, Template
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, offsets_of
from fastai_fasttok.native.threads import Threads

# A thread writes about this many values at a time.
_BLOCK = 1 << 19


class UnequalRows(np.ndarray[Any, Any]):
    """An array of row arrays, which `datasets` stores much faster than a list of them."""

    def tolist(self) -> Any:
        """Lists of numbers, as a 2-D array gives. transformers' `pad` relies on that."""
        return [row.tolist() if isinstance(row, np.ndarray) else row for row in self]

    def __reduce_ex__(self, protocol: Any) -> Any:
        # As a plain array, so that a pickle doesn't depend on this class.
        return np.asarray(self).__reduce_ex__(protocol)


class Grid:
    """The layout of a padded batch. Its methods build the batch's arrays, all of that shape."""

    def __init__(
        self,
        template: Template,
        columns: Sequence[Spans],
        widths: Counts | int,
        pad_first: bool,
        cores: int,
    ) -> None:
        self._template, self._columns, self._cores = template, columns, cores
        self._widths, self._rows = widths, len(columns[0].lengths)
        self.is_rectangular = isinstance(widths, int)
        # Where each row starts in the flattened array, and where its first token goes.
        if isinstance(widths, int):
            self._offsets = np.arange(self._rows + 1, dtype=np.int64) * widths
        else:
            self._offsets = offsets_of(widths)
        self._starts = self._offsets[:-1]
        if pad_first:
            self._starts = self._offsets[1:] - template.lengths(columns)

    def spans_of(self, values: Iterable[Ids]) -> list[Spans]:
        """The columns with their ids replaced by `values`, which has an array for each column."""
        return [c._replace(ids=v) for c, v in zip(self._columns, values, strict=True)]

    def by_token(
        self,
        values: Sequence[Spans],
        pad: int,
        specials: Sequence[int] = (),
        dtype: type = np.int64,
    ) -> Any:
        """An array with a value for each token. `specials` has the special tokens' values."""

        def write(columns: Sequence[Spans], out: Counts, starts: Counts) -> None:
            self._template.write(columns, out, starts, specials)

        return self._filled(values, pad, write, dtype)

    def by_part(self, values: Sequence[int], pad: int, dtype: type = np.int64) -> Any:
        """An array in which all tokens of the template's part `i` have `values[i]`."""

        def write(columns: Sequence[Spans], out: Counts, starts: Counts) -> None:
            positions = self._template.part_starts(columns, starts)
            for value, (column, firsts) in zip(values, positions, strict=True):
                if value != pad and column == SPECIAL:
                    out[firsts] = value
                elif value != pad:
                    compiled.arrays.fill_runs(value, columns[column].lengths, out, firsts)

        return self._filled(self._columns, pad, write, dtype)

    def offset_mapping(self, located: Sequence[Located]) -> Any:
        flat = np.zeros((self._offsets[-1], 2), np.int64)
        for side in (0, 1):
            values = self.spans_of(of.spans[:, side] for of in located)
            self._template.write(values, flat[:, side], self._starts)
        for column, positions in self._template.part_starts(self._columns, self._starts):
            if column != SPECIAL and located[column].openings is not located[column].spans:
                _, starts, lengths = self._columns[column]
                flat[positions[lengths > 0]] = located[column].openings[starts[lengths > 0]]
        return self._as_rows(flat)

    def _filled(
        self,
        columns: Sequence[Spans],
        pad: int,
        write: Callable[[Any, Counts, Counts], None],
        dtype: type,
    ) -> Any:
        """Fill an array with `pad`, and have `write` put the rows of `columns` into it."""
        size = int(self._offsets[-1])
        flat: Counts = np.zeros(size, dtype)

        def write_rows(first: int) -> None:
            stop = min(first + step, self._rows)
            if pad:
                flat[self._offsets[first] : self._offsets[stop]] = pad
            some = [Spans(ids, at[first:stop], sizes[first:stop]) for ids, at, sizes in columns]
            write(some, flat, self._starts[first:stop])

        step = self._rows // (size // _BLOCK + 1) + 1
        if step >= self._rows:
            write_rows(0)
        else:
            with Threads.for_cores(self._cores) as threads:
                list(threads.map(write_rows, range(0, self._rows, step)))
        return self._as_rows(flat)

    def _as_rows(self, flat: Counts) -> Any:
        if isinstance(self._widths, int):
            return flat.reshape(self._rows, self._widths, *flat.shape[1:])
        rows = map(flat.__getitem__, starmap(slice, pairwise(self._offsets.tolist())))
        if flat.ndim > 1:
            return list(rows)  # Arrow can't convert an array of 2-D arrays
        return np.fromiter(rows, object, self._rows).view(UnequalRows)
