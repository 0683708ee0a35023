"""Saving a corpus, and opening one without reading it."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import FIELDS, TokenizedCorpus
from fastai_fasttok.errors import FormatError, InputError, InputTypeError, require_version
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.store import arrow_files, files, folder
from fastai_fasttok.store.arrow_files import IDS
from fastai_fasttok.store.files import absolute
from fastai_fasttok.store.rows import Store, StoredRows

# Version 2 adds a subclass and assigned attributes. A pickle that needs neither has version 1.
PICKLE_VERSION = 2
SHARD_TOKENS = 1 << 26
# Checking this much takes a few hundredths of a second. A larger corpus is checked as it is used.
CHECK_AT_ONCE_BYTES = 128 << 20


@_pickles.named
class StoredCorpus(TokenizedCorpus):
    """Consecutive rows of a stored corpus. Its arrays are read-only, and made when first used.

    `vars(self)` holds only the attributes that the user has assigned. The others come from the
    files, and so do the rows until `ids` or `offsets` is assigned.
    """

    def __init__(self, store: Store, rows: range | None = None) -> None:
        self._stored = StoredRows(store, range(store.first_rows[-1]) if rows is None else rows)

    def __getattr__(self, name: str) -> Any:
        if name not in FIELDS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self._stored, name.removeprefix("_"))

    @property
    def _has_stored_rows(self) -> bool:
        return "ids" not in self.__dict__ and "offsets" not in self.__dict__

    def __len__(self) -> int:
        return len(self._stored.rows) if self._has_stored_rows else super().__len__()

    def parts(self) -> Iterator[tuple[Ids, Offsets]]:
        return self._stored.parts() if self._has_stored_rows else super().parts()

    def counts(self) -> NDArray[np.int64]:
        store = self._stored.store
        is_whole = self._has_stored_rows and len(self) == store.first_rows[-1]
        if is_whole and len(self.lazy_itos) == len(store.vocabulary.counts):
            return store.vocabulary.counts.copy()
        return super().counts()

    def _size(self) -> int:
        return len(self._stored.positions) if self._has_stored_rows else super()._size()

    def _take(self, positions: NDArray[np.int64]) -> Ids:
        if not self._has_stored_rows:
            return super()._take(positions)
        return self._stored.store.take(positions + self._stored.positions.start)

    def _copy_runs(self, starts: Offsets, lengths: Offsets, out: Ids, places: Offsets) -> None:
        if not self._has_stored_rows:
            return super()._copy_runs(starts, lengths, out, places)
        self._stored.store.copy_rows(starts + self._stored.positions.start, lengths, out, places)

    def _row(self, row: int) -> Ids:
        if not self._has_stored_rows:
            return super()._row(row)
        return self._stored.store.row(self._stored.rows[row])

    def _slice(self, start: int, stop: int) -> TokenizedCorpus:
        if not self._has_stored_rows:
            return super()._slice(start, stop)
        part = StoredCorpus(self._stored.store, self._stored.rows[start:stop])
        vars(part).update(self._assigned())
        if vars(part).get("columns") is not None:
            part.columns = self.columns.slice(start, stop - start)
        return part

    def _assigned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in FIELDS}

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle the path, so that a DataLoader's workers map the shards instead of copying them.
        store, rows, changed = self._stored.store, self._stored.rows, self._assigned()
        reference = str(store.path), store.manifest["checksum"], rows.start, rows.stop
        if "_itos" in changed or store.vocabulary.is_edited():
            changed["_itos"] = self.itos
        if changed.get("recipe"):
            changed["recipe"] = changed["recipe"].to_state()
        more = (type(self), changed) if changed or type(self) is not StoredCorpus else ()
        return (
            reopen_corpus,
            (PICKLE_VERSION if more else 1, *reference, *more),
            self._state("_stored"),
        )


@_pickles.named
def reopen_corpus(version: int, *fields: Any) -> StoredCorpus:
    require_version("This pickled corpus", version, PICKLE_VERSION)
    path, checksum, start, stop = fields[:4]
    kind, changed = fields[4:] if version > 1 else (StoredCorpus, {})
    store = Store(Path(path))
    if store.manifest["checksum"] != checksum:
        raise FormatError(f"The corpus in {path} was replaced after pickling. Load it again.")
    corpus: StoredCorpus = object.__new__(kind)
    StoredCorpus.__init__(corpus, store, range(start, stop))
    vars(corpus).update(changed)
    if changed.get("recipe"):
        corpus.recipe = Recipe.from_state(changed["recipe"])
    return corpus


def load_corpus(path: str | os.PathLike[str]) -> TokenizedCorpus:
    """Open the stored corpus in the folder `path`. This is what `TokenizedCorpus.load` calls."""
    store = Store(absolute(path))
    size = sum(file.entry["bytes"] for file in (*store.shards, store.vocabulary))
    if size <= CHECK_AT_ONCE_BYTES:
        store.check()
    return StoredCorpus(store)


def save_corpus(corpus: TokenizedCorpus, path: str | os.PathLike[str], columns: Any = None) -> None:
    """Store `corpus` in the folder `path`. This is what `TokenizedCorpus.save` calls."""
    table = _as_table(corpus.columns if columns is None else columns, len(corpus))
    path = absolute(path)
    with folder.writing(path) as unfinished:
        try:
            shards, row = [], 0
            for number, (ids, offsets) in enumerate(_shards_of(corpus)):
                labels = None if table is None else table.slice(row, len(offsets) - 1)
                shards.append(arrow_files.write_shard(unfinished, number, ids, offsets, labels))
                row += len(offsets) - 1
            tokens = arrow_files.token_bytes(corpus.lazy_itos)
            vocabulary = arrow_files.write_vocabulary(unfinished, tokens, corpus.counts())
            folder.commit(path, unfinished, shards, vocabulary, corpus.recipe, corpus.markers)
        finally:
            # Nothing here is worth resuming from, and the disk may be full.
            files.delete(unfinished)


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
    for name, count in Counter([IDS, *names]).items():
        if count > 1:
            raise InputError(f"The stored corpus would have two columns {name!r}. Rename one.")
