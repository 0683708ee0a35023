"""Turns the ids of texts into a model's rows: truncation, overflow windows and special tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.checks import whole_number
from fastai_fasttok.errors import InputError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of

Counts = NDArray[np.int64]
SPECIAL = -1
# No row has this many ids. transformers gives `int(1e30)` for a model that has no limit.
NO_LIMIT = 2**31 - 1


def read_length(argument: str, value: Any, least: int) -> int:
    """Check a number of tokens. Any that no row can reach becomes `NO_LIMIT`."""
    if isinstance(value, int | float) and value >= NO_LIMIT:
        return NO_LIMIT
    return min(whole_number(argument, value, least), NO_LIMIT)


class Spans(NamedTuple):
    """One column of a batch: row `i` is `ids[starts[i]:starts[i] + lengths[i]]`."""

    ids: Ids
    starts: Counts
    lengths: Counts

    @classmethod
    def of(cls, ids: Ids, offsets: Offsets) -> Spans:
        return cls(ids, offsets[:-1], offsets[1:] - offsets[:-1])

    def rows(self, start: int, stop: int) -> Spans:
        return Spans(self.ids, self.starts[start:stop], self.lengths[start:stop])


class Located(NamedTuple):
    """For each token of a column's texts: its start and end in characters, and its word id."""

    spans: Any = None
    # Each token's span if it comes first in a window, where some tokenizers trim fewer spaces.
    openings: Any = None
    words: Any = None


class Template(NamedTuple):
    """The order of the special tokens and the texts in a row of one text, or of a pair."""

    # For each part of a row: its text column or SPECIAL, the special token's id, and the type id.
    columns: list[int]
    ids: list[int]
    types: list[int]

    @property
    def added(self) -> int:
        return self.columns.count(SPECIAL)

    def ending_in(self, token: int) -> Template:
        if (self.columns[-1], self.ids[-1]) == (SPECIAL, token):
            return self
        types = [*self.types, self.types[-1]]
        return Template([*self.columns, SPECIAL], [*self.ids, token], types)

    def without_special_tokens(self) -> Template:
        parts = [part for part in zip(*self, strict=True) if part[0] != SPECIAL]
        return Template(*map(list, zip(*parts, strict=True)))

    def lengths(self, columns: Sequence[Spans]) -> Counts:
        """The rows' lengths, special tokens included."""
        first, *later = (columns[column].lengths for column in self.columns if column != SPECIAL)
        return sum(later, first + self.added)

    def fill(self, columns: Sequence[Spans]) -> tuple[Ids, Offsets]:
        """The rows with their special tokens, end to end."""
        offsets = offsets_of(self.lengths(columns))
        if self.columns == [0] and offsets[-1] == len(columns[0].ids):
            return columns[0].ids, offsets  # Nothing is added, and nothing was cut.
        ids = np.empty(offsets[-1], np.int32)
        self.write(columns, ids, offsets[:-1], self.ids)
        return ids, offsets

    def write(
        self, columns: Sequence[Spans], out: NDArray[Any], starts: Counts, ids: Sequence[int] = ()
    ) -> None:
        """Write each row at its start in `out`. Without `ids`, special tokens are skipped."""
        for part, (column, targets) in enumerate(self.part_starts(columns, starts)):
            if column != SPECIAL:
                compiled.arrays.copy_runs(*columns[column], out, targets)
            elif ids:
                out[targets] = ids[part]

    def part_starts(self, columns: Sequence[Spans], starts: Counts) -> Iterator[tuple[int, Counts]]:
        """Each of `self.columns`, and where it begins in rows that have these starts."""
        yield self.columns[0], starts
        for before, column in pairwise(self.columns):
            starts = starts + (1 if before == SPECIAL else columns[before].lengths)
            yield column, starts


ONE_TEXT_ALONE = Template([0], [0], [0])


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
                f"{template.added} special tokens. Raise max_length."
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
        rows = np.arange(len(per_row), dtype=np.int64).repeat(per_row)
        indices = [np.arange(len(rows)) - offsets_of(per_row)[rows]]
        if len(columns) == 2:
            # As in `tokenizers`: (0, 0), then (1, 0), (1, 1) and so on, and last (0, 1), (0, 2)...
            index, second = indices[0], counts[1][rows]
            last = index > per_row[rows] - second
            rank = np.where(last, index - per_row[rows] + second, index + second - 1)
            indices = list(np.divmod(np.where(index == 0, 0, rank), second))
        cut = []
        for (ids, starts, lengths), width, index in zip(columns, widths, indices, strict=True):
            skipped = index * (width[rows] - self.stride)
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
