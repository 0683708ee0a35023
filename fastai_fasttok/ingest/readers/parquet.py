"""Parquet, cut between row groups."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_column, gathered
from fastai_fasttok.ingest.readers.compression import is_compressed, read_pieces

_BATCH_ROWS = 512


def parts(path: Path, options: InputOptions) -> list[Part]:
    if is_compressed(path):
        return [Part(functools.partial(_read, path, options, None, 0), None)]
    with _open(path, options) as (file, _):
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
    result, first_row = [], 0
    for run in gathered(range(len(groups)), lambda n: groups[n].total_byte_size, options):
        rows = sum(groups[number].num_rows for number in run)
        result.append(Part(functools.partial(_read, path, options, run, first_row), rows))
        first_row += rows
    return result


@contextlib.contextmanager
def _open(path: Path, options: InputOptions) -> Iterator[tuple[Any, list[str]]]:
    """The file, and its names for the wanted columns."""
    # Parquet is read from its end, and a compressed file can only be read from its start.
    compressed = is_compressed(path)
    with tempfile.TemporaryFile() if compressed else open(path, "rb") as stream:
        if compressed:
            stream.writelines(read_pieces(path))
        try:
            file = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            names = file.schema_arrow.names
            yield file, [names[find_column(path, names, name)] for name in options.wanted]
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} can't be read as Parquet: {error}") from None


def _read(path: Path, options: InputOptions, groups: list[int] | None, row: int) -> Iterator[Block]:
    with _open(path, options) as (file, names):
        batches = file.iter_batches(_BATCH_ROWS, groups, list(dict.fromkeys(names)), False)
        for table in map(pa.Table.from_batches, gathered(batches, lambda b: b.nbytes, options)):
            yield options.block(f"{path}, row {row}", [_plain(table[name]) for name in names])
            row += len(table)


def _plain(column: Any) -> Any:
    """Categories as their values, since each row group may number them differently."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
