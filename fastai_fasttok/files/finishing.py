"""Finishes the shards, by rewriting those whose ids or column types are not final."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.files.labels import cast_columns, common_type, lossless_type
from fastai_fasttok.files.unfinished_shards import IngestJob, LabelFile, UnfinishedShard
from fastai_fasttok.native.id_arrays import translate
from fastai_fasttok.store import arrow_files
from fastai_fasttok.store.arrow_files import ArrowFile, Entry, Shard, VocabularyFile

# Calls a function with each task's arguments, and returns the results in order.
RunTasks = Callable[[Callable[..., Entry], Iterable[tuple[Any, ...]]], Iterable[Entry]]


def finish_local_shards(
    job: IngestJob, unfinished: list[UnfinishedShard], run: RunTasks
) -> list[Entry]:
    """The final shards, from unfinished shards that already have their final ids."""
    types = _label_types(job, unfinished)
    shards = [shard.entry for shard in unfinished]
    unfit = [n for n, shard in enumerate(unfinished) if [f.types for f in shard.labels] != [types]]
    tasks = [(job, number, unfinished[number], None, types) for number in unfit]
    for number, shard in zip(unfit, run(_write_again, tasks), strict=True):
        shards[number] = shard
    return shards


def finish_cluster_shards(
    job: IngestJob, unfinished: list[UnfinishedShard], model: ModelVocabulary | None, run: RunTasks
) -> tuple[list[Entry], Entry]:
    """The final shards and vocabulary, from shards that each have a separate vocabulary."""
    types, numbering = _label_types(job, unfinished), Numbering(counting=False)
    counts = np.zeros(len(model.itos) if model else 0, np.int64)

    # A generator, so that only the tasks under way hold a table of ids.
    def tasks() -> Iterator[tuple[Any, ...]]:
        nonlocal counts
        for number, shard in enumerate(unfinished):
            table = VocabularyFile(job.work_dir, shard.vocabulary or {})
            lookup = None if model else numbering.number(table.tokens)
            if len(counts) < len(numbering):
                counts = np.pad(counts, (0, len(numbering)))
            counts[slice(None) if lookup is None else lookup] += table.counts
            yield job, number, shard, None if lookup is None else lookup.tobytes(), types

    shards = list(run(_write_again, tasks()))
    tokens = arrow_files.token_bytes(model.itos if model else numbering.tokens())
    vocabulary = arrow_files.write_vocabulary(job.work_dir, tokens, counts[: len(tokens)])
    return shards, vocabulary


def _label_types(job: IngestJob, unfinished: list[UnfinishedShard]) -> list[Any]:
    """The type of each kept column across all shards."""
    files = [file for shard in unfinished for file in shard.labels]
    locations, types = [file.location for file in files], []
    tables = functools.cache(lambda: _read_labels(job, files))
    by_column = zip(*(file.types for file in files), strict=True)
    for name, found in zip(job.options.keep, by_column, strict=False):
        kind = common_type(name, found, locations)
        if pa.types.is_floating(kind):
            kind = lossless_type(name, kind, [table[name] for table in tables()])
        types.append(kind)
    return types


def _read_labels(job: IngestJob, files: list[LabelFile]) -> list[Any]:
    batches = (ArrowFile(job.work_dir, file.entry).batch for file in files)
    return [pa.Table.from_batches([batch]).select(job.options.keep) for batch in batches]


def _write_again(
    job: IngestJob, number: int, old: UnfinishedShard, lookup: bytes | None, types: list[Any]
) -> Entry:
    """Rewrite `old` as the corpus's shard `number`. `lookup` maps its ids to the final ids."""
    shard = Shard(job.work_dir, old.entry)
    ids = shard.ids
    if lookup is not None:
        ids = np.empty_like(shard.ids)
        translate(shard.ids, np.frombuffer(lookup, np.int32), ids)
    columns = cast_columns(_read_labels(job, old.labels), types)
    return arrow_files.write_shard(job.work_dir, number, ids, shard.offsets, columns)
