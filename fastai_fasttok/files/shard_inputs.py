"""Decides which rows go into which shard. Small files share a shard, and a large file fills many.

The decision depends only on the input, so a cluster and a rerun make the same shards.
"""

import contextlib
import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from fastai_fasttok.errors import FastTokError
from fastai_fasttok.files.readers.common import (
    InputOptions,
    InputPart,
    InputWarnings,
    RowBlock,
    group_by_size,
)
from fastai_fasttok.store.fingerprint import result_key
from fastai_fasttok.texts import Markers, Texts, check_column

# Consecutive parts that are read together.
PartGroup = list[InputPart]


class FlaggedRows(NamedTuple):
    """The number of rows that need a warning, and the first one's index from `location`."""

    total: int
    first: int
    location: str


class KeptColumns(NamedTuple):
    """The kept columns of consecutive rows, as they were read."""

    location: str
    table: Any
    untyped: tuple[str, ...]


class CheckedBlock(NamedTuple):
    texts: Texts
    labels: KeptColumns
    missing_rows: list[int]
    size: int


class ShardInput:
    """The blocks whose rows make one shard."""

    def __init__(self, blocks: list[CheckedBlock], recipe_key: str) -> None:
        self.blocks = blocks
        self.texts = _joined_texts([block.texts for block in blocks])
        # Consecutive blocks whose columns have the same types share one table.
        self.labels = _joined_labels(block.labels for block in blocks)
        labels_key = xxhash.xxh3_128()
        for labels in self.labels:
            labels_key.update(pickle.dumps(labels.table))
        # The key changes whenever the rows or the tokenizer change.
        self.key = result_key(recipe_key + labels_key.hexdigest(), self.texts)

    def missing(self) -> list[FlaggedRows]:
        """The rows whose text is missing."""
        return [
            FlaggedRows(
                len(block.missing_rows), int(min(block.missing_rows)), block.labels.location
            )
            for block in self.blocks
            if block.missing_rows
        ]

    def flagged_rows(self, total: int, first: int) -> list[FlaggedRows]:
        """Locate the block that holds row `first` of the shard. Empty if `total` is 0."""
        for block in self.blocks if total else ():
            if first < len(block.texts):
                return [FlaggedRows(total, first, block.labels.location)]
            first -= len(block.texts)
        return []


def group_parts(parts: list[InputPart], options: InputOptions) -> list[PartGroup]:
    """Group consecutive parts that fit in one block together. A larger part stays alone."""
    groups: list[PartGroup] = []
    room = -1
    for part in parts:
        if part.size > room:
            groups.append([])
            room = options.block_bytes
        groups[-1].append(part)
        room -= part.size
    return groups


def read_group(
    group: PartGroup, options: InputOptions, markers: Markers, input_warnings: InputWarnings
) -> Iterator[list[CheckedBlock]]:
    """Yield the blocks of each shard. A group of compressed files may fill several shards."""

    def checked_blocks() -> Iterator[CheckedBlock]:
        for part in group:
            for block in part.read():
                input_warnings.add(block)
                if len(block.texts[0]):
                    yield _checked(block, options, markers)

    if len(group) == 1:
        return ([block] for block in checked_blocks())
    return group_by_size(checked_blocks(), attrgetter("size"), options.block_bytes)


def checked_texts(block: RowBlock, markers: Markers, missing_rows: list[int]) -> Texts:
    with rows_counted_from(block.location):
        return Texts([check_column(column, missing_rows) for column in block.texts], markers)


@contextlib.contextmanager
def rows_counted_from(location: str) -> Iterator[None]:
    try:
        yield
    except FastTokError as error:
        error.args = (f"{error} (Row 0 is at {location}.)",)
        raise


def _checked(block: RowBlock, options: InputOptions, markers: Markers) -> CheckedBlock:
    missing_rows: list[int] = []
    texts = checked_texts(block, markers, missing_rows)
    table = pa.Table.from_arrays(block.labels, list(options.keep))
    labels = KeptColumns(block.location, table, block.untyped)
    return CheckedBlock(texts, labels, missing_rows, block.size)


def _joined_texts(blocks: list[Texts]) -> Texts:
    def joined(column: int) -> Any:
        if any(isinstance(texts.columns[column], list) for texts in blocks):
            return list(chain.from_iterable(texts.strings(column) for texts in blocks))
        chunks = [chunk for texts in blocks for chunk in texts.columns[column].chunks]
        return pa.chunked_array(chunks, pa.large_string())

    if len(blocks) == 1:
        return blocks[0]
    return Texts(list(map(joined, range(len(blocks[0].columns)))), blocks[0].markers)


def _joined_labels(blocks: Iterable[KeptColumns]) -> list[KeptColumns]:
    runs = (list(run) for _, run in groupby(blocks, attrgetter("untyped", "table.schema")))
    return [
        run[0]._replace(table=pa.concat_tables(each.table for each in run).combine_chunks())
        for run in runs
    ]
