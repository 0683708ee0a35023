"""Makes a model's rows of bare ids: truncation, windows and boundary tokens."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets, offsets_of
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.errors import InputError

Counts = NDArray[np.int64]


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


class Template:
    """Where boundary tokens stand around one text, or around a pair."""

    def __init__(self, probe: Backend, columns: int) -> None:
        # Asking the library covers every kind of post-processor, in both versions of the format.
        rows = ["a", "b"] if columns == 1 else [("a", "a"), ("b", "a"), ("a", "b")]
        plain, *varied = probe.encode(rows)
        self._ids = np.array(plain.ids, np.int32)
        self._types = np.array(plain.type_ids, np.int64)
        # The column that fills each place, or -1 for a boundary token.
        self._columns = [-1] * len(self._ids)
        for column, encoding in enumerate(varied):
            for place in np.flatnonzero(self._ids != encoding.ids):
                self._columns[place] = column
        self.added = self._columns.count(-1)
        # With no boundary tokens, as in GPT-2, types are the library's default, not the model's.
        self.has_types = self.added > 0 and bool(self._types.any())

    def fill(self, columns: Sequence[Spans]) -> tuple[Ids, Offsets]:
        """The rows, boundary tokens included."""
        if self._columns == [0]:
            return columns[0].flat(), offsets_of(columns[0].lengths)
        sizes = self._sizes(columns)
        ends = sizes.cumsum().reshape(sizes.shape)
        offsets = np.zeros(len(sizes) + 1, np.int64)
        offsets[1:] = ends[:, -1]
        ids = np.empty(offsets[-1], np.int32)
        for place, column in enumerate(self._columns):
            if column < 0:
                ids[ends[:, place] - 1] = self._ids[place]
            else:
                here = np.zeros(sizes.shape, bool)
                here[:, place] = True
                ids[here.repeat(sizes.ravel())] = columns[column].flat()
        return ids, offsets

    def types(self, columns: Sequence[Spans]) -> Counts:
        """The token type of each id that `fill` gives."""
        sizes = self._sizes(columns)
        return np.tile(self._types, len(sizes)).repeat(sizes.ravel())

    def _sizes(self, columns: Sequence[Spans]) -> Counts:
        sizes = np.empty((len(columns[0].lengths), len(self._columns)), np.int64)
        for place, column in enumerate(self._columns):
            sizes[:, place] = 1 if column < 0 else columns[column].lengths
        return sizes


def read_templates(config: dict[str, Any]) -> dict[int, Template]:
    """The templates for one column and for two."""
    probe = {
        "version": config.get("version", "1.0"),
        "added_tokens": [],
        "post_processor": config.get("post_processor"),
        "model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"},
    }
    backend = Backend(json.dumps(probe))
    return {columns: Template(backend, columns) for columns in (1, 2)}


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
