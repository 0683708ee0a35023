"""Reads Parquet files, which are split between row groups, and Arrow files and streams."""

import contextlib
import functools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.parquet

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import (
    ColumnNames,
    InputOptions,
    InputPart,
    RowBlock,
    group_by_size,
)
from fastai_fasttok.files.readers.compression import is_compressed, read_pieces

_BATCH_ROWS = 512


def parquet_parts(path: Path, options: InputOptions) -> list[InputPart]:
    read = functools.partial(_read_parquet, path, options)
    if is_compressed(path):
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
    if not is_compressed(path):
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
        options = self._options
        untyped = tuple(name for name in options.keep if name in self._constants)
        for run in group_by_size(batches, lambda batch: batch.nbytes, options.block_bytes):
            table = pa.Table.from_batches(run)
            columns = [self._column(table, name) for name in options.wanted]
            location = f"{self._path}, row {row}"
            yield options.block(location, columns, untyped=untyped, size=table.nbytes)
            row += len(table)

    def _column(self, table: Any, name: str) -> Any:
        if name in self._constants:
            return pa.repeat(pa.scalar(self._constants[name], pa.large_string()), len(table))
        top, *fields = self.keys[name]
        column = compute.struct_field(table[top], fields) if fields else table[top]
        if name in self._options.text and pa.types.is_struct(column.type):
            inner = ", ".join(repr(f"{name}.{field.name}") for field in list(column.type)[:50])
            raise InputError(
                f"{self._path}: {name!r} is not text. Name one of its fields: {inner}."
            )
        return _plain(column)


def _nested_fields(field: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for inner in field.type if pa.types.is_struct(field.type) else ():
        yield (*above, field.name, inner.name)
        yield from _nested_fields(inner, (*above, field.name))


def _partition(path: Path) -> dict[str, str | None]:
    """The columns that folders such as `label=a` stand for. They are text, so 007 is not 7."""
    folders = {name.partition("=")[0]: name for name in path.parent.parts if "=" in name[1:]}
    if not folders:
        return {}
    from pyarrow import dataset

    # The names are percent-encoded, as the values are.
    names = [unquote(name) for name in folders]
    partitioning = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    try:
        found = dataset.get_partition_keys(partitioning.parse("/".join([*folders.values(), ""])))
    except pa.ArrowException:
        return {}  # the folders are not partitions, and the file's columns can still be read
    return {name: found.get(name) for name in names}


def _plain(column: Any) -> Any:
    """Decode a dictionary column, since each row group may number its values differently."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


@contextlib.contextmanager
def _opened(path: Path, format: str) -> Iterator[Any]:
    source: Any
    with contextlib.ExitStack() as stack:
        if is_compressed(path):
            # The reader seeks to the file's end, which a compressed stream can't do.
            source = stack.enter_context(tempfile.TemporaryFile())
            source.writelines(read_pieces(path))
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
    path: Path, options: InputOptions, groups: list[int] | None, row: int
) -> Iterator[RowBlock]:
    with _open_parquet(path, options) as (file, columns):
        names = list(dict.fromkeys(map(".".join, columns.keys.values())))
        yield from columns.blocks(file.iter_batches(_BATCH_ROWS, groups, names, False), row)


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
    with _opened(path, "Arrow") as source:
        schema, batches = _arrow_batches(source)
        columns = _Columns(path, schema, options)
        names = list(dict.fromkeys(keys[0] for keys in columns.keys.values()))
        slices = (each for batch in batches for each in _slices(batch.select(names)))
        yield from columns.blocks(slices, 0)


def _slices(batch: Any) -> Iterator[Any]:
    """Yield `batch` a few rows at a time, with string views converted to plain strings."""
    batch.validate(full=True)  # Arrow's reader doesn't check a file's offsets
    schema = pa.schema(map(_without_views, batch.schema))
    for start in range(0, len(batch), _BATCH_ROWS):
        rows = pa.Table.from_batches([batch.slice(start, _BATCH_ROWS)])
        yield from rows.cast(schema).to_batches()


def _without_views(field: Any) -> Any:
    """polars writes strings as views, and a slice of views keeps the whole column in memory."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_without_views, kind))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_without_views(kind.value_field))
    elif pa.types.is_dictionary(kind) and str(kind.value_type) == "string_view":
        kind = pa.dictionary(kind.index_type, pa.large_string())
    elif str(kind) == "string_view":
        kind = pa.large_string()
    return field.with_type(kind)
