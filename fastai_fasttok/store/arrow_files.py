"""The Arrow IPC files of a stored corpus: the shards of rows, and the vocabulary.

Each file holds one record batch and is named after its contents. Its manifest entry has one
checksum for the ids and one for the rest, so that labels can be checked without reading the ids.
"""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from fastai_fasttok.errors import FormatError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.itos import is_packed
from fastai_fasttok.store.files import add_data_file, flush, scratch_file
from fastai_fasttok.texts import bounds_of

IDS = "input_ids"
Entry = dict[str, Any]

_READ_BYTES = 1 << 18

if TYPE_CHECKING:
    lazy = functools.cached_property
else:

    class lazy(functools.cached_property):
        """`cached_property` without its lock (before Python 3.12), which a fork may copy held."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


def write_shard(folder: Path, number: int, ids: Ids, offsets: Offsets, columns: Any) -> Entry:
    rows = pa.LargeListArray.from_arrays(as_arrow(offsets, np.int64), as_arrow(ids, np.int32))
    arrays = {IDS: rows, **({} if columns is None else arrays_of(columns))}
    entry = write_columns(folder, f"shard-{number:06}", arrays)
    return {**entry, "rows": len(rows), "tokens": len(ids)}


def write_vocabulary(folder: Path, itos: Sequence[str], counts: NDArray[np.int64]) -> Entry:
    tokens = token_bytes(itos)
    with contextlib.suppress(pa.ArrowInvalid):  # a lone surrogate, which Arrow's strings can't hold
        tokens = tokens.cast(pa.large_string())
    columns = {"token": tokens, "count": as_arrow(counts, np.int64)}
    return write_columns(folder, "vocabulary", columns)


def arrays_of(table: Any) -> dict[str, Any]:
    return {name: table[name].combine_chunks() for name in table.column_names}


def token_bytes(itos: Any) -> Any:
    if is_packed(itos):
        buffers = [None, pa.py_buffer(itos.bounds), pa.py_buffer(itos.data)[: itos.bounds[-1]]]
        return pa.Array.from_buffers(pa.large_binary(), len(itos), buffers)
    if not itos:
        return pa.nulls(0, pa.large_binary())
    try:
        return pa.array(itos, pa.large_binary())
    except UnicodeEncodeError:
        return pa.array([t.encode("utf-8", "surrogatepass") for t in itos], pa.large_binary())


def write_columns(folder: Path, stem: str, arrays: dict[str, Any]) -> Entry:
    batch = pa.RecordBatch.from_pydict(arrays)
    with scratch_file(folder) as scratch:
        write_batch(scratch, batch)
        size, start, stop = _locate_ids(scratch)
        checksum = _checksum(_read(scratch, [(0, start), (stop, size)]))
        ids_checksum = _checksum(_read(scratch, [(start, stop)]))
        name = f"{stem}-{xxhash.xxh3_64_hexdigest((checksum + ids_checksum).encode())}.arrow"
        flush(scratch)
        name = add_data_file(scratch, folder / name)
    entry = {"file": name, "bytes": size, "checksum": checksum}
    return {**entry, "ids_at": [start, stop], "ids_checksum": ids_checksum}


def _locate_ids(path: Path) -> tuple[int, int, int]:
    """The file's size, and where its ids start and stop."""
    whole = map_file(path)
    batch = pa.ipc.open_file(whole).get_batch(0)
    if IDS not in batch.schema.names or len(ids := batch[IDS].values) == 0:
        return whole.size, 0, 0
    start = ids.buffers()[1].address - whole.address
    return whole.size, start, start + 4 * len(ids)


def write_batch(path: Path, batch: Any) -> None:
    with open(path, "wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)


def map_file(path: Path) -> Any:
    # The buffer keeps the mapping, so no file descriptor stays open.
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def _read(path: Path, spans: Sequence[Sequence[int]]) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        for start, stop in spans:
            file.seek(start)
            for position in range(start, stop, _READ_BYTES):
                yield file.read(min(_READ_BYTES, stop - position))


def _checksum(pieces: Iterator[Any]) -> str:
    digest = xxhash.xxh3_64()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


class ArrowFile:
    """A file that is mapped at once, to survive a later save, and checked on first use."""

    def __init__(self, folder: Path, entry: Entry) -> None:
        self.path = folder / entry["file"]
        self.entry = entry
        try:
            self._status = self.path.stat()
            if (size := self._status.st_size) != entry["bytes"]:
                raise self._damaged(f"has {size:,} bytes instead of {entry['bytes']:,}")
            self._whole = map_file(self.path)
        except FileNotFoundError:
            raise self._damaged("is missing") from None

    def check(self) -> None:
        _ = self.batch

    @lazy
    def batch(self) -> Any:
        start, stop = self.entry["ids_at"]
        self._require("checksum", [(0, start), (stop, self._whole.size)])
        return pa.ipc.open_file(self._whole).get_batch(0)

    def _require(self, checksum: str, spans: Sequence[Sequence[int]]) -> None:
        found = None
        with contextlib.suppress(OSError):  # a later save may have deleted or replaced the file
            if os.path.samestat(self._status, self.path.stat()):
                # Reading through the mapping would make the whole file resident in this process.
                found = _checksum(_read(self.path, spans))
        found = found or _checksum(self._whole[start:stop] for start, stop in spans)
        if found != self.entry[checksum]:
            raise self._damaged("is corrupt: its checksum is wrong")

    def _damaged(self, how: str) -> FormatError:
        return FormatError(f"{self.path} {how}. Restore it from a copy, or store the corpus again.")


class Shard(ArrowFile):
    def check(self) -> None:
        _ = self.ids

    @lazy
    def ids(self) -> Ids:
        self._require("ids_checksum", [self.entry["ids_at"]])
        return as_numpy(self.batch[IDS].values, np.int32)

    @lazy
    def offsets(self) -> Offsets:
        return as_numpy(self.batch[IDS].offsets, np.int64)

    @property
    def columns(self) -> Any:
        """The columns other than the ids, or None if there are none."""
        table = pa.Table.from_batches([self.batch])
        return table.drop_columns([IDS]) if table.num_columns > 1 else None


class VocabularyFile(ArrowFile):
    @lazy
    def tokens(self) -> Sequence[str]:
        """The tokens, left as bytes if possible, since making millions of strings is slow."""
        tokens = self.batch["token"]
        if not compiled.is_built() or len(tokens) == 0:
            encoded = tokens.cast(pa.large_binary()).to_pylist()
            return [token.decode("utf-8", "surrogatepass") for token in encoded]
        from fastai_fasttok.native.tokens import PackedTokens

        tokens.validate(full=True)
        # The kernel reads whole vectors, and so a little past the last token.
        return PackedTokens(b"".join([tokens.buffers()[2], bytes(128)]), bounds_of(tokens))

    def is_edited(self) -> bool:
        """Whether `tokens` has been handed out as a list, and that list has been changed."""
        strings = vars(self).get("tokens")
        strings = getattr(strings, "strings", strings)
        stored = None if strings is None else self.batch["token"].cast(pa.large_binary())
        return stored is not None and not token_bytes(strings).equals(stored)

    @property
    def counts(self) -> NDArray[np.int64]:
        return as_numpy(self.batch["count"], np.int64)


# Arrow's own conversions import pandas, which takes longer than opening a corpus.
def as_arrow(values: NDArray[Any], dtype: type[Any]) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(values, dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, buffer])


def as_numpy(array: Any, dtype: type[Any]) -> NDArray[Any]:
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array))
