"""Reads Parquet files, which are split between row groups, and Arrow files and streams.

`pyarrow.dataset` isn't used, because it limits a batch by its rows and not by its bytes.
"""

import contextlib
import functools
import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.parquet

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import (
    ROW_BYTES,
    SPAN_BYTES,
    ColumnNames,
    InputOptions,
    InputPart,
    RowBlock,
    group_by_size,
)
from fastai_fasttok.files.readers.decoding import read_bytes, stored_at
from fastai_fasttok.store.tables import plain_type, without_views
from fastai_fasttok.texts import bounds_of

# Short rows may be followed by long ones, so a batch allows at least this much for each.
_LEAST_ROW_BYTES = 1024


def parquet_parts(path: Path, options: InputOptions) -> list[InputPart]:
    read = functools.partial(_read_parquet, path, options)
    if _is_compressed(path):
        return [InputPart(functools.partial(read, None, 0), None, path.stat().st_size)]
    with _open_parquet(path, options) as (file, _):
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    result, first_row = [], 0
    sizes = [group.total_byte_size for group in groups]
    for run in group_by_size(range(len(groups)), sizes.__getitem__, options.block_bytes):
        rows, size = sum(groups[n].num_rows for n in run), sum(sizes[n] for n in run)
        result.append(InputPart(functools.partial(read, run, first_row), rows, size))
        first_row += rows
    return result


def arrow_parts(path: Path, options: InputOptions) -> list[InputPart]:
    if not _is_compressed(path):
        # Check the column names now, before any worker starts.
        with _opened(path, "Arrow") as source:
            _Columns(path, _arrow_batches(source)[0], options)
    return [InputPart(functools.partial(_read_arrow, path, options), None, path.stat().st_size)]


class _Columns:
    """The wanted columns of one file: top-level columns, struct fields or partition columns."""

    def __init__(self, path: Path, schema: Any, options: InputOptions) -> None:
        self._path, self._options = path, options
        own = [(name,) for name in schema.names]
        nested = [keys for field in schema for keys in _nested_fields(field)]
        nested = [keys for keys in nested if ".".join(keys) not in schema.names]
        names, partition = list(map(".".join, own + nested)), _partition(path)
        in_file, in_partition = ColumnNames(names), ColumnNames(list(partition))
        hint = f" Its folders add {', '.join(map(repr, partition))}." if partition else ""
        # For each wanted column in the file, its path: a top-level name, then any field names.
        self.keys: dict[str, tuple[str, ...]] = {}
        self._constants: dict[str, Any] = {}
        for name in options.wanted:
            if name in in_partition and name not in in_file:
                self._constants[name] = list(partition.values())[in_partition.find(path, name)]
            else:
                self.keys[name] = (own + nested)[in_file.find(path, name, hint)]

    def blocks(self, batches: Iterable[Any], row: int) -> Iterator[RowBlock]:
        """Cut the batches by the size that their rows have once decoded."""
        options = self._options
        untyped = tuple(name for name in options.keep if name in self._constants)
        for batch in filter(len, batches):
            columns = [self._column(batch, name) for name in options.wanted]
            ends = np.maximum(sum(map(_row_sizes, columns)), ROW_BYTES).cumsum()
            cuts = np.flatnonzero(np.diff(ends // options.span_bytes)) + 1
            for start, stop in pairwise([0, *cuts.tolist(), len(batch)]):
                plain = [each[start:stop].cast(plain_type(each.type)) for each in columns]
                size = int(ends[stop - 1] - (ends[start - 1] if start else 0))
                yield options.block(
                    f"{self._path}, row {row + start}", plain, size, untyped=untyped
                )
            row += len(batch)

    def _column(self, batch: Any, name: str) -> Any:
        if name in self._constants:
            return pa.repeat(pa.scalar(self._constants[name], pa.large_string()), len(batch))
        top, *fields = self.keys[name]
        column = compute.struct_field(batch[top], fields) if fields else batch[top]
        if name in self._options.text and pa.types.is_struct(column.type):
            inner = ", ".join(repr(f"{name}.{field.name}") for field in list(column.type)[:50])
            raise InputError(
                f"{self._path}: {name!r} is not text. Name one of its fields: {inner}."
            )
        if pa.types.is_dictionary(column.type):
            return column.cast(pa.dictionary(pa.int64(), plain_type(column.type)))
        return without_views(column) if "dictionary" in str(column.type) else column


def _nested_fields(field: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for inner in field.type if pa.types.is_struct(field.type) else ():
        yield (*above, field.name, inner.name)
        yield from _nested_fields(inner, (*above, field.name))


def _partition(path: Path) -> dict[str, str | None]:
    """The columns that folders such as `label=a` stand for. They are text, so 007 is not 7."""
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name[1:])
    null = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(name): None if value == null else unquote(value) for name, value in pairs}


def _row_sizes(column: Any) -> Any:
    """The bytes of each value once decoded. For a type other than text, their average."""
    kind, rows = str(column.type), slice(column.offset, column.offset + len(column))
    if column.null_count == len(column):
        return np.zeros(len(column) or 1, np.int64)
    if pa.types.is_dictionary(column.type):
        indices = np.frombuffer(column.buffers()[1], np.int64, rows.stop)[rows]
        return _row_sizes(column.dictionary).take(indices, mode="clip")  # a null has any index
    if kind == "string_view":  # a view has 16 bytes, which start with its length
        return np.frombuffer(column.buffers()[1], np.int32, 4 * rows.stop)[::4][rows].clip(0)
    if kind in ("string", "large_string"):
        return np.diff(bounds_of(column.cast(pa.large_string())))
    return np.full(len(column), column.nbytes // len(column), np.int64)


def _is_compressed(path: Path) -> bool:
    return stored_at(path, next(read_bytes(path), b"")) is None


@contextlib.contextmanager
def _opened(path: Path, format: str) -> Iterator[Any]:
    source: Any
    with contextlib.ExitStack() as stack:
        if _is_compressed(path):
            # The reader seeks to the file's end, which a compressed stream can't do.
            source = stack.enter_context(tempfile.TemporaryFile())
            source.writelines(read_bytes(path))
        elif format == "Arrow":
            # Map the file, because a single record batch may fill all of it.
            source = stack.enter_context(pa.memory_map(str(path)))
        else:
            source = stack.enter_context(open(path, "rb"))
        try:
            yield source
        except (pa.ArrowException, OSError) as error:
            is_too_new = isinstance(error, NotImplementedError) or "Unrecognized type" in str(error)
            remedy = f" (pyarrow {pa.__version__} may be too old for it)" * is_too_new
            raise InputError(f"{path} can't be read as {format}: {error}{remedy}") from None


@contextlib.contextmanager
def _open_parquet(path: Path, options: InputOptions) -> Iterator[tuple[Any, _Columns]]:
    with _opened(path, "Parquet") as source:
        file = pyarrow.parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
        yield file, _Columns(path, file.schema_arrow, options)


def _read_parquet(
    path: Path, options: InputOptions, groups: Iterable[int] | None, row: int
) -> Iterator[RowBlock]:
    with _open_parquet(path, options) as (file, columns):
        names = list(dict.fromkeys(map(".".join, columns.keys.values())))
        groups = groups or range(file.num_row_groups)
        batches = (batch for group in groups for batch in _parquet_batches(file, group, names))
        yield from columns.blocks(batches, row)


def _parquet_batches(file: Any, group: int, names: list[str]) -> Iterator[Any]:
    """Each batch gives the size of the next. The file's metadata has only the encoded sizes."""
    for batch in file.iter_batches(1, [group], names, use_threads=False):
        yield batch
        # Each batch gets a copy of a categorical column's dictionary, so it may be as large.
        shared = sum(c.dictionary.nbytes for c in batch.columns if pa.types.is_dictionary(c.type))
        row_bytes = max((batch.nbytes - shared) // max(len(batch), 1), _LEAST_ROW_BYTES)
        rows = max(SPAN_BYTES, shared) // row_bytes
        file.reader.set_batch_size(max(min(rows, 32 * len(batch)), 1))


def _arrow_batches(source: Any) -> tuple[Any, Iterable[Any]]:
    """The schema and the record batches. The name `.arrow` is used for files and streams alike."""
    source.seek(0)
    magic = source.read(4)
    source.seek(0)
    if magic == b"FEA1":
        from pyarrow import feather

        table = feather.read_table(source)
        return table.schema, table.to_batches()
    if magic == b"ARRO":
        file = pa.ipc.open_file(source)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    stream = pa.ipc.open_stream(source)
    return stream.schema, stream


def _read_arrow(path: Path, options: InputOptions) -> Iterator[RowBlock]:
    def checked(batch: Any) -> Any:
        batch = batch.select(names)
        batch.validate(full=True)  # Arrow's reader doesn't check a file's offsets
        return batch

    with _opened(path, "Arrow") as source:
        schema, batches = _arrow_batches(source)
        columns = _Columns(path, schema, options)
        names = list(dict.fromkeys(keys[0] for keys in columns.keys.values()))
        yield from columns.blocks(map(checked, batches), 0)
