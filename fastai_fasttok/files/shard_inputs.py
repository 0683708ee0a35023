"""Decides which rows go into which shard. Small files share a shard, and a large file fills many.

The decision depends only on the input, so a cluster and a rerun make the same shards.
"""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import pyarrow as pa

from fastai_fasttok.errors import FastTokError, warn
from fastai_fasttok.files.readers.common import InputOptions, InputPart, RowBlock, group_by_size
from fastai_fasttok.store.fingerprint import result_key
from fastai_fasttok.texts import Markers, Texts, check_column


class FlaggedRows(dict[str, tuple[int, int, str]]):
    """For "skipped", "missing" and "faulty" rows: their number, and the first one's place.

    The place is a row's index, and the location that it is counted from.
    """

    @classmethod
    def total(cls, consecutive: Iterable["FlaggedRows"]) -> "FlaggedRows":
        flagged = cls()
        for each in consecutive:
            for kind, rows in each.items():
                flagged.add(kind, *rows)
        return flagged

    def add(self, kind: str, total: int, first: int, location: str) -> None:
        if total:
            earlier, first, location = self.get(kind, (0, first, location))
            self[kind] = earlier + total, first, location

    def report_skipped(self) -> None:
        if "skipped" in self:
            total, _, fault = self["skipped"]
            warn(f"Skipped {total:,} bad row(s). The first is {fault}.")


class KeptColumns(NamedTuple):
    """The kept columns of consecutive rows, as they were read."""

    location: str
    table: Any
    untyped: tuple[str, ...]


class ShardInput:
    """The checked blocks whose rows make one shard."""

    def __init__(
        self, blocks: list[RowBlock], keep: tuple[str, ...], markers: Markers, earlier_key: str
    ) -> None:
        self.blocks = blocks
        columns = zip(*(block.texts for block in blocks), strict=True)
        self.texts = Texts(list(map(_joined_texts, columns)), markers)
        # Consecutive blocks whose columns have the same types share one table.
        kept = (KeptColumns(b.location, pa.table(b.labels, list(keep)), b.untyped) for b in blocks)
        runs = groupby(kept, attrgetter("untyped", "table.schema"))
        self.labels = [_joined_labels(list(run)) for _, run in runs]
        # The key changes with the tokenizer, with these texts, and with the run's earlier texts.
        self.key = result_key(earlier_key, self.texts)

    def place_of(self, row: int) -> tuple[int, str]:
        """The row's index in its block, and that block's location."""
        for block in self.blocks:
            if row < len(block.texts[0]):
                break
            row -= len(block.texts[0])
        return row, block.location


def group_parts(parts: list[InputPart], block_bytes: int) -> list[list[InputPart]]:
    """Group consecutive parts that fit in one shard together. A larger part stays alone."""
    groups: list[list[InputPart]] = []
    room = -1
    for part in parts:
        if part.size > room:
            groups.append([])
            room = block_bytes
        groups[-1].append(part)
        room -= part.size
    return groups


def shard_inputs(
    groups: list[list[InputPart]],
    options: InputOptions,
    markers: Markers,
    key: str,
    flagged: FlaggedRows,
) -> Iterator[ShardInput]:
    """The input of each shard of a run. `key` is the tokenizer's."""
    for group in groups:
        blocks = checked_blocks(group, flagged)
        # Blocks with no rows count too, as they do when a file is cut into a cluster's parts.
        for run in group_by_size(blocks, attrgetter("size"), options.block_bytes):
            if filled := [block for block in run if len(block.texts[0])]:
                yield (source := ShardInput(filled, options.keep, markers, key))
                key = source.key


def checked_blocks(parts: Iterable[InputPart], flagged: FlaggedRows) -> Iterator[RowBlock]:
    """The blocks of `parts`, with their texts ready for an engine."""
    for block in chain.from_iterable(part.read() for part in parts):
        missing: list[int] = []
        with rows_counted_from(block.location):
            texts = [check_column(column, missing) for column in block.texts]
        flagged.add("skipped", len(block.skipped), 0, next(iter(block.skipped), ""))
        flagged.add("missing", len(missing), min(missing, default=0), block.location)
        yield block._replace(texts=texts)


@contextlib.contextmanager
def rows_counted_from(location: str) -> Iterator[None]:
    try:
        yield
    except FastTokError as error:
        error.args = (f"{error} (Row 0 is at {location}.)",)
        raise


def _joined_texts(columns: tuple[Any, ...]) -> Any:
    if any(isinstance(column, list) for column in columns):
        return list(chain.from_iterable(Texts([column]).strings() for column in columns))
    return pa.chunked_array([chunk for each in columns for chunk in each.chunks], pa.large_string())


def _joined_labels(run: list[KeptColumns]) -> KeptColumns:
    return run[0]._replace(table=pa.concat_tables(each.table for each in run).combine_chunks())
