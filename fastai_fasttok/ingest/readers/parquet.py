"""Parquet, cut between row groups."""

import contextlib
import functools
import gzip
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_columns
from fastai_fasttok.ingest.readers.text_files import open_bytes

_BATCH_ROWS = 512


def parts(path: Path, options: InputOptions) -> list[Part]:
    with open_bytes(path) as stream:
        if isinstance(stream, gzip.GzipFile):
            return [Part(functools.partial(_read, path, options, None, 0), None)]
    with _open(path) as file:
        find_columns(path, file.schema_arrow.names, options)
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    result, start, first_row, rows, size = [], 0, 0, 0, 0
    for stop, group in enumerate(groups, 1):
        rows, size = rows + group.num_rows, size + group.total_byte_size
        if size >= options.block_bytes or stop == len(groups):
            read = functools.partial(_read, path, options, list(range(start, stop)), first_row)
            result.append(Part(read, rows))
            start, first_row, rows, size = stop, first_row + rows, 0, 0
    return result


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    with open_bytes(path) as stream, contextlib.ExitStack() as stack:
        if isinstance(stream, gzip.GzipFile):
            # Parquet is read from its end, and gzip can only be read from its start.
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, unpacked)
            stream = unpacked
        try:
            yield pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} can't be read as Parquet: {error}") from None


def _read(path: Path, options: InputOptions, groups: list[int] | None, row: int) -> Iterator[Block]:
    with _open(path) as file:
        found = file.schema_arrow.names
        names = [found[place] for place in find_columns(path, found, options)]
        batches = file.iter_batches(_BATCH_ROWS, groups, list(dict.fromkeys(names)), False)
        for table in _gathered(batches, options.block_bytes):
            columns = [_plain(table[name]) for name in names]
            texts, labels = columns[: len(options.text)], columns[len(options.text) :]
            yield Block(f"{path}, row {row}", texts, labels)
            row += len(table)


def _gathered(batches: Iterator[Any], limit: int) -> Iterator[Any]:
    pending, size = [], 0
    for batch in batches:
        pending.append(batch)
        size += batch.nbytes
        if size >= limit:
            yield pa.Table.from_batches(pending)
            pending, size = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def _plain(column: Any) -> Any:
    """Categories as their values, since each row group may number them differently."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
