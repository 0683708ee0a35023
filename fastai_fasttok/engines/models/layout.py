"""Makes a model's rows of bare ids: truncation, windows and boundary tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets, offsets_of
from fastai_fasttok.errors import InputError

Counts = NDArray[np.int64]
BOUNDARY = -1


class Spans(NamedTuple):
    """One column of a batch: row `i` is `ids[starts[i]:starts[i] + lengths[i]]`."""

    ids: Ids
    starts: Counts
    lengths: Counts

    @classmethod
    def of(cls, ids: Ids, offsets: Offsets) -> Spans:
        return cls(ids, offsets[:-1], offsets[1:] - offsets[:-1])

    def flat(self) -> Ids:
        offsets = offsets_of(self.lengths)
        shifts = self.starts - offsets[:-1]
        if not shifts.any():
            return self.ids[: offsets[-1]]
        places: Counts = np.arange(offsets[-1]) + shifts.repeat(self.lengths)
        return self.ids[places]


class Located(NamedTuple):
    """For each of a column's bare tokens: its first and last-plus-one character, and its word."""

    spans: Any = None
    # The spans that tokens have when they come first in a window, where some trim less.
    openings: Any = None
    words: Any = None


class Template(NamedTuple):
    """Where boundary tokens stand around one text, or around a pair."""

    # For each place: the column that fills it or else BOUNDARY, that token's id, and its type.
    columns: list[int]
    ids: list[int]
    types: list[int]

    @property
    def added(self) -> int:
        return self.columns.count(BOUNDARY)

    def ending_in(self, token: int) -> Template:
        if (self.columns[-1], self.ids[-1]) == (BOUNDARY, token):
            return self
        types = [*self.types, self.types[-1]]
        return Template([*self.columns, BOUNDARY], [*self.ids, token], types)

    def bare(self) -> Template:
        places = [place for place in zip(*self, strict=True) if place[0] != BOUNDARY]
        return Template(*map(list, zip(*places, strict=True)))

    def fill(self, columns: Sequence[Spans], boundary: int | None = None) -> tuple[Ids, Offsets]:
        """The rows, with their boundary tokens or else with `boundary` in place of each."""
        if self.columns == [0]:
            return columns[0].flat(), offsets_of(columns[0].lengths)
        sizes = self._sizes([column.lengths for column in columns])
        ends = sizes.cumsum().reshape(sizes.shape)
        offsets = np.zeros(len(sizes) + 1, np.int64)
        offsets[1:] = ends[:, -1]
        ids = np.empty(offsets[-1], np.int32)
        for place, column in enumerate(self.columns):
            if column == BOUNDARY:
                ids[ends[:, place] - 1] = self.ids[place] if boundary is None else boundary
            else:
                here = np.zeros(sizes.shape, bool)
                here[:, place] = True
                ids[here.repeat(sizes.ravel())] = columns[column].flat()
        return ids, offsets

    def repeat(self, values: Sequence[int], lengths: Sequence[Counts]) -> Counts:
        """Each place's value, for each id that `fill` gives for columns of these lengths."""
        sizes = self._sizes(lengths)
        return np.tile(values, len(sizes)).repeat(sizes.ravel())

    def _sizes(self, lengths: Sequence[Counts]) -> Counts:
        sizes = np.empty((len(lengths[0]), len(self.columns)), np.int64)
        for place, column in enumerate(self.columns):
            sizes[:, place] = 1 if column == BOUNDARY else lengths[column]
        return sizes


class Truncation(NamedTuple):
    """How rows are shortened. The strategies are those of `tokenizers`."""

    max_length: int
    strategy: str = "longest_first"
    side: str = "right"
    stride: int = 0

    def room(self, template: Template) -> int:
        if self.max_length <= template.added:
            raise InputError(
                f"max_length={self.max_length} leaves no room for text beside the "
                f"{template.added} boundary tokens. Raise it."
            )
        return self.max_length - template.added

    def cut(self, columns: Sequence[Spans], template: Template) -> list[Spans]:
        """Each row's first window."""
        return [
            Spans(ids, starts if self.side == "right" else starts + lengths - kept, kept)
            for (ids, starts, lengths), kept in zip(
                columns, self._kept(columns, template), strict=True
            )
        ]

    def windows(self, columns: Sequence[Spans], template: Template) -> tuple[list[Spans], Counts]:
        """Every window of every row, and the row that each comes from."""
        widths = self._kept(columns, template)
        counts = [self._count_windows(c.lengths, w) for c, w in zip(columns, widths, strict=True)]
        per_row = np.prod(counts, axis=0)
        rows = np.arange(len(per_row)).repeat(per_row)
        places = [np.arange(len(rows)) - offsets_of(per_row)[rows]]
        if len(columns) == 2:
            # The library's order: (0, 0), then (1, 0), (1, 1) and so on, and last (0, 1), (0, 2)...
            place, second = places[0], counts[1][rows]
            last = place > per_row[rows] - second
            rank = np.where(last, place - per_row[rows] + second, place + second - 1)
            places = list(np.divmod(np.where(place == 0, 0, rank), second))
        cut = []
        for (ids, starts, lengths), width, place in zip(columns, widths, places, strict=True):
            skipped = place * (width[rows] - self.stride)
            remaining = lengths[rows] - skipped
            kept = np.minimum(width[rows], remaining)
            shift = skipped if self.side == "right" else remaining - kept
            cut.append(Spans(ids, starts[rows] + shift, kept))
        return cut, rows

    def _count_windows(self, lengths: Counts, widths: Counts) -> Counts:
        steps = widths - self.stride
        for row in np.flatnonzero((lengths > widths) & (steps <= 0))[:1]:
            raise InputError(
                f"Row {row} has room for {widths[row]} tokens in a window, which must be more than "
                f"stride={self.stride}. Lower stride or raise max_length."
            )
        counts: Counts = 1 - (widths - lengths) // np.maximum(steps, 1)
        return counts

    def _kept(self, columns: Sequence[Spans], template: Template) -> list[Counts]:
        room = self.room(template)
        lengths = [column.lengths for column in columns]
        if len(lengths) == 1:
            return [np.minimum(lengths[0], room)]
        first, second = lengths
        if self.strategy == "longest_first":
            # The longer text gets the odd token of an even split; the second does if they tie.
            share = np.where(first > second, room - room // 2, room // 2)
            first = np.minimum(first, np.maximum(share, room - second))
            return [first, np.minimum(second, room - first)]
        shortened = int(self.strategy == "only_second")
        whole = lengths[1 - shortened]
        for row in np.flatnonzero((whole >= room) & (first + second > room))[:1]:
            raise InputError(
                f"Row {row} doesn't fit max_length={self.max_length}: the text that "
                f"truncation={self.strategy!r} keeps whole has {whole[row]} tokens. "
                "Raise max_length or pass truncation='longest_first'."
            )
        lengths[shortened] = np.minimum(lengths[shortened], room - whole)
        return lengths
