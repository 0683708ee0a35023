"""Reads the rows of a stored corpus from its shards, when they are first used."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.errors import FormatError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of
from fastai_fasttok.recipe import Origin, Recipe
from fastai_fasttok.store import folder
from fastai_fasttok.store.arrow_files import Shard, VocabularyFile, lazy
from fastai_fasttok.store.flat_rows import Rows
from fastai_fasttok.texts import Markers

Number = TypeVar("Number", bound=np.generic)


class Store:
    """The files of one stored corpus, which its slices share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = folder.read_manifest(path)
        while True:
            try:
                self.shards = [Shard(path, entry) for entry in self.manifest["shards"]]
                self.vocabulary = VocabularyFile(path, self.manifest["vocabulary"])
                break
            except (FormatError, PermissionError):
                # A writer may have replaced the corpus since the manifest was read.
                stale, self.manifest = self.manifest, folder.read_manifest(path)
                if self.manifest == stale:
                    raise
        self.first_rows = [0, *accumulate(shard.entry["rows"] for shard in self.shards)]
        self.first_tokens = offsets_of([shard.entry["tokens"] for shard in self.shards])
        self.markers = Markers(**self.manifest["markers"])
        state = self.manifest["recipe"]
        if state is not None and "code" in state:
            raise FormatError(f"{path / folder.MANIFEST} holds code, which is never run.")
        self.recipe = state and Recipe.from_state(state)
        self.origin = Origin.from_state(self.manifest["origin"])

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a worker process gets this pickle. It maps the shards instead of copying them.
        return reopen_store, (str(self.path), self.manifest["checksum"])

    def __deepcopy__(self, memo: object) -> Store:
        return self

    @property
    def nbytes(self) -> int:
        return sum(file.entry["bytes"] for file in (*self.shards, self.vocabulary))

    def check(self) -> None:
        for file in (*self.shards, self.vocabulary):
            file.check()

    def row(self, row: int) -> Ids:
        number = bisect_right(self.first_rows, row) - 1
        shard, row = self.shards[number], row - self.first_rows[number]
        return shard.ids[shard.offsets[row] : shard.offsets[row + 1]]

    def position_of(self, row: int) -> int:
        """How many tokens come before `row`, which may be one past the last."""
        number = bisect_right(self.first_rows, row) - 1
        row -= self.first_rows[number]
        return int(self.first_tokens[number] + (row and self.shards[number].offsets[row]))

    def take(self, positions: NDArray[np.int64]) -> Ids:
        """The ids at `positions`, a flat array. Only the shards that hold them are read."""
        taken = np.empty(len(positions), np.int32)
        compiled.arrays.take_from_shards(self.shards, self.first_tokens, positions, taken)
        return taken

    def copy_rows(self, starts: Offsets, lengths: Offsets, out: Ids, targets: Offsets) -> None:
        """Copy whole rows to `out` at `targets`. Only the shards that hold them are read."""
        filled = np.flatnonzero(lengths)
        order = filled[np.argsort(starts[filled], kind="stable")]
        by_shard = np.split(order, starts[order].searchsorted(self.first_tokens[1:-1]))
        for shard, first, rows in zip(self.shards, self.first_tokens[:-1], by_shard, strict=True):
            if len(rows):
                compiled.arrays.copy_runs(
                    shard.ids, starts[rows] - first, lengths[rows], out, targets[rows]
                )


@_pickles.named
def reopen_store(path: str, checksum: str) -> Store:
    store = Store(Path(path))
    if store.manifest["checksum"] != checksum:
        raise FormatError(f"The corpus in {path} was replaced after pickling. Load it again.")
    return store


@_pickles.named
class StoredRows(Rows):
    """Consecutive rows of a store. Their arrays are read-only, and made when first used."""

    def __init__(self, store: Store, rows: range | None = None) -> None:
        self.store, self.rows = store, range(store.first_rows[-1]) if rows is None else rows

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredRows, (self.store, self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def size(self) -> int:
        return len(self.positions)

    def row(self, row: int) -> Ids:
        return self.store.row(self.rows[row])

    def slice(self, start: int, stop: int) -> StoredRows:
        return StoredRows(self.store, self.rows[start:stop])

    def take(self, positions: NDArray[np.int64]) -> Ids:
        return self.store.take(positions + self.positions.start)

    def copy_runs(self, starts: Offsets, lengths: Offsets, out: Ids, targets: Offsets) -> None:
        self.store.copy_rows(starts + self.positions.start, lengths, out, targets)

    def counts(self, size: int) -> NDArray[np.int64]:
        is_whole = len(self) == self.store.first_rows[-1]
        if is_whole and size == len(stored := self.store.vocabulary.counts):
            return stored.copy()
        return super().counts(size)

    @lazy
    def ids(self) -> Ids:  # type: ignore[override]
        """A view if the rows lie in one shard. Otherwise a copy, which `parts` avoids."""
        parts = [ids for ids, _ in self.parts()]
        return parts[0] if len(parts) == 1 else _read_only(np.concatenate(parts))

    @lazy
    def offsets(self) -> Offsets:  # type: ignore[override]
        parts = [shard.offsets[start : stop + 1] for shard, start, stop in self._spans()]
        if len(parts) == 1 and parts[0][0] == 0:
            return parts[0]
        return _read_only(offsets_of(np.concatenate([np.diff(offsets) for offsets in parts])))

    @lazy
    def columns(self) -> Any:
        tables = [(shard.columns, start, stop) for shard, start, stop in self._spans()]
        if tables[0][0] is None:
            return None
        return pa.concat_tables(table[start:stop] for table, start, stop in tables)

    @lazy
    def positions(self) -> range:
        """The positions of these rows' tokens among all the store's tokens."""
        return range(*map(self.store.position_of, (self.rows.start, self.rows.stop)))

    def parts(self) -> Iterator[tuple[Ids, Offsets]]:
        for shard, start, stop in self._spans():
            offsets = shard.offsets[start : stop + 1]
            yield shard.ids[offsets[0] : offsets[-1]], offsets - offsets[0] if start else offsets

    def _spans(self) -> Iterator[tuple[Shard, int, int]]:
        """Each shard with some of the rows, and their range in it. Always yields at least one."""
        shards, firsts, row = self.store.shards, self.store.first_rows, self.rows.start
        if not self.rows:
            yield shards[0], 0, 0
        while row < self.rows.stop:
            number = bisect_right(firsts, row) - 1
            stop = min(self.rows.stop, firsts[number + 1])
            yield shards[number], row - firsts[number], stop - firsts[number]
            row = stop


def _read_only(array: NDArray[Number]) -> NDArray[Number]:
    """Make a copy read-only, because rows come from the files and would ignore changes to it."""
    array.flags.writeable = False
    return array
