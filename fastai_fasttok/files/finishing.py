"""Joins runs into one corpus, by rewriting the shards whose ids or column types are not final."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.files.labels import cast_columns, common_type, lossless_type
from fastai_fasttok.files.runs import IngestJob, LabelFile, Run, UnfinishedShard
from fastai_fasttok.native.id_arrays import translate
from fastai_fasttok.store import arrow_files
from fastai_fasttok.store.arrow_files import ArrowFile, Entry, Shard, VocabularyFile

# Calls a function with each task's arguments, and returns the results in order.
RunTasks = Callable[[Callable[..., Entry], Iterable[tuple[Any, ...]]], Iterable[Entry]]


def finish(
    job: IngestJob, runs: list[Run], is_for_a_model: bool, run_tasks: RunTasks
) -> tuple[list[Entry], Entry]:
    """The corpus's shards and its vocabulary file."""
    vocabulary, lookups = _joined_vocabulary(job, runs, is_for_a_model)
    shards = [(s, lookup) for run, lookup in zip(runs, lookups, strict=True) for s in run.shards]
    types = _label_types(job, [file for shard, _ in shards for file in shard.labels])
    tasks = [(job, number, shard, lookup, types) for number, (shard, lookup) in enumerate(shards)]
    return list(run_tasks(_final_shard, tasks)), vocabulary


def _joined_vocabulary(
    job: IngestJob, runs: list[Run], is_for_a_model: bool
) -> tuple[Entry, list[Entry | None]]:
    """The vocabulary file, and for each run a file with the final number of each of its tokens."""
    if len(runs) == 1:
        return runs[0].vocabulary, [None]
    numbering, counts = Numbering(counting=False), np.zeros(0, np.int64)
    lookups: list[Entry | None] = []
    for run in runs:
        own = VocabularyFile(job.work_dir, run.vocabulary)
        numbers = np.arange(len(own.counts)) if is_for_a_model else numbering.number(own.tokens)
        counts.resize(max(len(numbering), len(numbers)), refcheck=False)
        counts[numbers] += own.counts
        column = {"number": arrow_files.as_arrow(numbers, np.int32)}
        lookups.append(arrow_files.write_columns(job.work_dir, "numbers", column))
    tokens = own.tokens if is_for_a_model else numbering.tokens()
    return arrow_files.write_vocabulary(job.work_dir, tokens, counts), lookups


def _label_types(job: IngestJob, files: list[LabelFile]) -> list[Any]:
    """The type of each kept column across all shards."""
    locations, types = [file.location for file in files], []
    tables = functools.cache(lambda: _read_labels(job, files))
    by_column = zip(*(file.types for file in files), strict=True)
    for name, found in zip(job.options.keep, by_column, strict=True):
        kind = common_type(name, found, locations)
        if pa.types.is_floating(kind):
            kind = lossless_type(name, kind, [table[name] for table in tables()])
        types.append(kind)
    return types


def _read_labels(job: IngestJob, files: list[LabelFile]) -> list[Any]:
    batches = (ArrowFile(job.work_dir, file.entry).batch for file in files)
    return [pa.Table.from_batches([batch]).select(job.options.keep) for batch in batches]


def _final_shard(
    job: IngestJob, number: int, old: UnfinishedShard, lookup: Entry | None, types: list[Any]
) -> Entry:
    """`old` as the corpus's shard `number`. `lookup` is None if the corpus has only one run."""
    if lookup is None and [file.types for file in old.labels] == [types]:
        return old.entry
    shard = Shard(job.work_dir, old.entry)
    ids = shard.ids
    if lookup is not None:
        numbers = ArrowFile(job.work_dir, lookup).batch["number"]
        translate(shard.ids, arrow_files.as_numpy(numbers, np.int32), ids := np.empty_like(ids))
    columns = cast_columns(_read_labels(job, old.labels), types)
    return arrow_files.write_shard(job.work_dir, number, ids, shard.offsets, columns)
