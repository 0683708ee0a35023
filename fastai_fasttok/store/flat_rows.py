"""Rows of ids in memory, with the operations that stored rows offer too."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of


class Rows:
    """Row `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, ids: Ids, offsets: Offsets) -> None:
        self.ids, self.offsets = np.asanyarray(ids, np.int32), np.asanyarray(offsets, np.int64)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def size(self) -> int:
        return len(self.ids)

    def row(self, row: int) -> Ids:
        return self.ids[self.offsets[row] : self.offsets[row + 1]]

    def parts(self) -> Iterator[tuple[Ids, Offsets]]:
        start, stop = self.offsets[0], self.offsets[-1]
        # The user may have cut `offsets` short, which leaves some ids in no row.
        yield self.ids[start:stop], self.offsets - start if start else self.offsets

    def slice(self, start: int, stop: int) -> Rows:
        offsets = self.offsets[start : stop + 1]
        return Rows(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def select(self, rows: NDArray[np.int64]) -> Rows:
        """A copy of these rows in memory."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = offsets_of(lengths)
        ids = np.empty(offsets[-1], np.int32)
        self.copy_runs(starts, lengths, ids, offsets[:-1])
        return Rows(ids, offsets)

    def take(self, positions: NDArray[np.int64]) -> Ids:
        return self.ids[positions]

    def copy_runs(self, starts: Offsets, lengths: Offsets, out: Ids, targets: Offsets) -> None:
        compiled.arrays.copy_runs(self.ids, starts, lengths, out, targets)

    def counts(self, size: int) -> NDArray[np.int64]:
        """How often each id below `size` occurs."""
        counts = np.zeros(size, np.int64)
        for ids, _ in self.parts():
            compiled.arrays.add_counts(ids, counts)
        return counts

    def first_seen(self, size: int) -> Ids:
        """The distinct ids, which are all below `size`, in the order first seen."""
        is_seen = np.zeros(size, np.uint8)
        parts = (np.ascontiguousarray(part, np.int32) for part, _ in self.parts())
        new = (compiled.arrays.mark_numbered(part, is_seen) for part in parts)
        return np.frombuffer(b"".join(new), np.int32)
