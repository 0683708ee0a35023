"""Saving a corpus, and opening one without reading it."""

from __future__ import annotations

import os
import shutil
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets, TokenizedCorpus, offsets_of
from fastai_fasttok.errors import FormatError, InputError, InputTypeError, require_version
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.storage import arrow_files, folder
from fastai_fasttok.storage.arrow_files import IDS, Shard, VocabularyFile
from fastai_fasttok.storage.lazy import lazy
from fastai_fasttok.texts import Markers

PICKLE_VERSION = 1
SHARD_TOKENS = 1 << 26
# Checking this much takes a few hundredths of a second. More is checked as it is used.
CHECK_AT_ONCE_BYTES = 128 << 20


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
            except FormatError:
                # A writer may have replaced the corpus since the manifest was read.
                stale, self.manifest = self.manifest, folder.read_manifest(path)
                if self.manifest == stale:
                    raise
        self.first_rows = [0, *accumulate(shard.entry["rows"] for shard in self.shards)]
        state = self.manifest["recipe"]
        if state is not None and "code" in state:
            raise FormatError(f"{path / folder.MANIFEST} holds code, which is never run.")
        self.recipe = state and Recipe.from_state(state)

    def check(self) -> None:
        for file in (*self.shards, self.vocabulary):
            file.check()


class StoredCorpus(TokenizedCorpus):
    """Consecutive rows of a stored corpus. Its arrays are read-only, and made when first used."""

    def __init__(self, store: Store, rows: range | None = None) -> None:
        self._store = store
        self._rows = range(store.first_rows[-1]) if rows is None else rows
        self.recipe = store.recipe
        self.markers = Markers(**store.manifest["markers"])

    def __len__(self) -> int:
        return len(self._rows)

    @lazy
    def ids(self) -> Ids:  # type: ignore[override]
        """A view if the rows lie in one shard. Otherwise a copy, which `parts` avoids."""
        parts = [ids for ids, _ in self.parts()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @lazy
    def offsets(self) -> Offsets:  # type: ignore[override]
        parts = [shard.offsets[start : stop + 1] for shard, start, stop in self._spans()]
        if len(parts) == 1 and parts[0][0] == 0:
            return parts[0]
        return offsets_of(np.concatenate([np.diff(offsets) for offsets in parts]))

    @lazy
    def itos(self) -> list[str]:
        return self._store.vocabulary.itos

    @property
    def spellings(self) -> Sequence[str]:
        return self.itos if "itos" in vars(self) else self._store.vocabulary.packed

    @lazy
    def columns(self) -> Any:
        if self._store.shards[0].columns is None:
            return None
        return pa.concat_tables(shard.columns[start:stop] for shard, start, stop in self._spans())

    def parts(self) -> Iterator[tuple[Ids, Offsets]]:
        for shard, start, stop in self._spans():
            offsets = shard.offsets[start : stop + 1]
            yield shard.ids[offsets[0] : offsets[-1]], offsets - offsets[0] if start else offsets

    def counts(self) -> NDArray[np.int64]:
        if len(self) == self._store.first_rows[-1]:
            return self._store.vocabulary.counts.copy()
        return super().counts()

    def _spans(self) -> Iterator[tuple[Shard, int, int]]:
        """Each shard that has some of the rows, and their range in it. Never none at all."""
        shards, rows = self._store.shards, self._rows
        if not rows:
            yield shards[0], 0, 0
        for shard, (first, end) in zip(shards, pairwise(self._store.first_rows), strict=True):
            start, stop = max(rows.start, first), min(rows.stop, end)
            if start < stop:
                yield shard, start - first, stop - first

    def _row(self, row: int) -> Ids:
        store = self._store
        row += self._rows.start
        number = bisect_right(store.first_rows, row) - 1
        shard, row = store.shards[number], row - store.first_rows[number]
        return shard.ids[shard.offsets[row] : shard.offsets[row + 1]]

    def _slice(self, start: int, stop: int) -> TokenizedCorpus:
        return StoredCorpus(self._store, self._rows[start:stop])

    def __reduce__(self) -> tuple[Any, ...]:
        # By reference, so that a DataLoader's workers map the shards instead of copying them.
        store, rows = self._store, self._rows
        place = str(store.path), store.manifest["checksum"], rows.start, rows.stop
        return _reopen, (PICKLE_VERSION, *place)


def _reopen(version: int, *place: Any) -> StoredCorpus:
    require_version("This pickled corpus", version, PICKLE_VERSION)
    path, checksum, start, stop = place
    store = Store(Path(path))
    if store.manifest["checksum"] != checksum:
        raise FormatError(
            f"The corpus in {path} was replaced after this was pickled. Load it anew."
        )
    return StoredCorpus(store, range(start, stop))


def load_corpus(path: str | os.PathLike[str]) -> TokenizedCorpus:
    store = Store(absolute(path))
    if (
        sum(file.entry["bytes"] for file in (*store.shards, store.vocabulary))
        <= CHECK_AT_ONCE_BYTES
    ):
        store.check()
    return StoredCorpus(store)


def save_corpus(corpus: TokenizedCorpus, path: str | os.PathLike[str], columns: Any = None) -> None:
    table = _as_table(corpus.columns if columns is None else columns, len(corpus))
    path = absolute(path)
    with folder.writing(path) as unfinished:
        try:
            shards, row = [], 0
            for number, (ids, offsets) in enumerate(_shards_of(corpus)):
                labels = None if table is None else table.slice(row, len(offsets) - 1)
                shards.append(arrow_files.write_shard(unfinished, number, ids, offsets, labels))
                row += len(offsets) - 1
            tokens = arrow_files.token_bytes(corpus.spellings)
            vocabulary = arrow_files.write_vocabulary(unfinished, tokens, corpus.counts())
            folder.commit(path, shards, vocabulary, corpus.recipe, corpus.markers)
        finally:
            # Nothing here is worth resuming from, and the disk may be full.
            shutil.rmtree(unfinished, ignore_errors=True)


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()


def _shards_of(corpus: TokenizedCorpus) -> Iterator[tuple[Ids, Offsets]]:
    for ids, offsets in corpus.parts():
        cuts = np.searchsorted(offsets, np.arange(SHARD_TOKENS, len(ids), SHARD_TOKENS))
        for start, stop in pairwise([0, *sorted({*cuts.tolist(), len(offsets) - 1})]):
            yield ids[offsets[start] : offsets[stop]], offsets[start : stop + 1] - offsets[start]


def _as_table(columns: Any, rows: int) -> Any:
    if columns is None:
        return None
    if hasattr(columns, "iloc") and columns.ndim == 2:
        columns = pa.Table.from_arrays(
            [_as_array(name, values) for name, values in columns.items()],
            [str(name) for name in columns.columns],
        )
    elif isinstance(columns, dict):
        arrays = {str(name): _as_array(name, values) for name, values in columns.items()}
        for name, array in arrays.items():
            _require_length(f"Column {name!r}", len(array), rows)
        columns = pa.table(arrays)
    try:
        table = pa.table(columns)
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"columns takes a DataFrame, an Arrow table or a dict, not {type(columns).__name__}. "
            "Pass columns={'label': labels}."
        ) from error
    if table.num_columns == 0:
        return None
    _require_length("columns", len(table), rows)
    require_free_names(table.column_names)
    return table


def _as_array(name: object, values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if isinstance(values, str):
            raise TypeError("it is one string")
        if isinstance(values, np.ndarray) and values.ndim > 1:
            values = list(values)
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputTypeError(
            f"Column {name!r} can't be stored ({error}). Give it one value per row, of one type."
        ) from error


def _require_length(what: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(f"{what} has {length:,} rows, but the corpus has {rows:,}.")


def require_free_names(names: list[str]) -> None:
    for place, name in enumerate(names):
        if name == IDS or name in names[:place]:
            raise InputError(f"A stored corpus has a column {name!r} already. Rename this one.")
