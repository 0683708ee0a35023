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

from fastai_fasttok.errors import FastTokError, warn
from fastai_fasttok.files.readers.common import InputPart, RowBlock
from fastai_fasttok.store.fingerprint import result_key
from fastai_fasttok.texts import Markers, Texts, check_column

# Consecutive parts that are read together.
PartGroup = list[InputPart]


class FlaggedRows(dict[str, tuple[int, int, str]]):
    """For "skipped", "missing" and "faulty" rows: their number, and the first one's place.

    The place is a row's index, and the location that it is counted from.
    """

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
        self, blocks: list[RowBlock], keep: tuple[str, ...], markers: Markers, recipe_key: str
    ) -> None:
        self.blocks = blocks
        columns = zip(*(block.texts for block in blocks), strict=True)
        self.texts = Texts(list(map(_joined_texts, columns)), markers)
        # Consecutive blocks whose columns have the same types share one table.
        kept = (KeptColumns(b.location, pa.table(b.labels, list(keep)), b.untyped) for b in blocks)
        runs = groupby(kept, attrgetter("untyped", "table.schema"))
        self.labels = [_joined_labels(list(run)) for _, run in runs]
        labels_key = xxhash.xxh3_128()
        for labels in self.labels:
            labels_key.update(pickle.dumps(labels.table))
        # The key changes whenever the rows or the tokenizer change.
        self.key = result_key(recipe_key + labels_key.hexdigest(), self.texts)

    def place_of(self, row: int) -> tuple[int, str]:
        """The row's index in its block, and that block's location."""
        for block in self.blocks:
            if row < len(block.texts[0]):
                break
            row -= len(block.texts[0])
        return row, block.location


def group_parts(parts: list[InputPart], block_bytes: int) -> list[PartGroup]:
    """Group consecutive parts that fit in one shard together. A larger part stays alone."""
    groups: list[PartGroup] = []
    room = -1
    for part in parts:
        if part.size > room:
            groups.append([])
            room = block_bytes
        groups[-1].append(part)
        room -= part.size
    return groups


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
