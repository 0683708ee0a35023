"""Tokenizes each shard's input, and writes it to the output's unfinished folder.

A token's id depends on all the rows before it. A single process has read those rows, so it writes
final ids, and its shards usually need no rewriting. A cluster's worker can't wait for the earlier
rows, so it gives each shard a separate vocabulary, and `finishing` renumbers the shard later.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core import progress
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.processes import worker_engine
from fastai_fasttok.errors import FastTokError, InputError, WorkerError
from fastai_fasttok.files import overlap, resuming
from fastai_fasttok.files.labels import cast_columns, inferred_types
from fastai_fasttok.files.readers.common import InputOptions, group_by_size
from fastai_fasttok.files.resuming import EncodedRows
from fastai_fasttok.files.shard_inputs import (
    FlaggedRows,
    PartGroup,
    ShardInput,
    checked_blocks,
    rows_counted_from,
)
from fastai_fasttok.store import arrow_files
from fastai_fasttok.store.arrow_files import Entry
from fastai_fasttok.texts import Markers, Texts


@dataclass(frozen=True)
class IngestJob:
    """The settings of one call of `encode_files`, which each worker is sent."""

    output: Path
    work_dir: Path  # holds the unfinished shards
    recipe_key: str
    markers: Markers
    options: InputOptions
    is_rerun: bool  # whether an earlier run left unfinished work

    def inputs(self, groups: Iterable[PartGroup], flagged: FlaggedRows) -> Iterator[ShardInput]:
        for group in groups:
            blocks = checked_blocks(group, flagged)
            # Blocks with no rows count too, as they do when a file is cut into a cluster's parts.
            for run in group_by_size(blocks, attrgetter("size"), self.options.block_bytes):
                if filled := [block for block in run if len(block.texts[0])]:
                    yield ShardInput(filled, self.options.keep, self.markers, self.recipe_key)


class LabelFile(NamedTuple):
    """A file with kept columns as they were read, and the types inferred from its rows alone."""

    location: str
    entry: Entry
    types: list[Any]


class UnfinishedShard(NamedTuple):
    """The entries of a written shard's files."""

    entry: Entry
    # The shard's separate vocabulary, or None if the shard has its final ids and number.
    vocabulary: Entry | None
    labels: list[LabelFile]
    has_text: bool


def encode_locally(
    job: IngestJob,
    groups: list[PartGroup],
    pipeline: EncodingPipeline,
    flagged: FlaggedRows,
    pool: Executor | None,
) -> tuple[list[UnfinishedShard], Entry]:
    """Tokenize in this process. Returns the shards and the corpus's vocabulary file."""
    encoder, last_tokens = _Encoder(job, pipeline, flagged), None

    def write(
        number: int, source: ShardInput, rows: EncodedRows, new_tokens: Any
    ) -> UnfinishedShard:
        nonlocal last_tokens
        if new_tokens is not None and (len(new_tokens) or last_tokens is None):
            last_tokens = resuming.write_tokens(job.work_dir, new_tokens, last_tokens)
        return _write_unfinished(job, number, source, rows, last_tokens)

    def encode(number: int, source: ShardInput) -> Callable[[], UnfinishedShard]:
        rows = encoder.rows(source)
        return functools.partial(write, number, source, rows, encoder.new_tokens())

    sources = overlap.one_ahead(job.inputs(groups, flagged), pool)
    unfinished = overlap.one_behind(map(encode, itertools.count(), sources), pool)
    return unfinished, encoder.write_vocabulary()


def encode_in_worker(
    job: IngestJob, group: PartGroup, pickled_recipe: bytes
) -> tuple[list[UnfinishedShard], FlaggedRows]:
    if not job.work_dir.is_dir():
        raise InputError(
            f"A worker can't see {job.output}. The input and the output must be on a "
            "file system that all workers share, under the same paths."
        )
    pipeline = EncodingPipeline(*worker_engine(pickled_recipe), n_cpus=1)
    unfinished, flagged = [], FlaggedRows()
    for source in job.inputs([group], flagged):
        encoder = _Encoder(job, pipeline, flagged)
        rows, vocabulary = encoder.rows(source), encoder.write_vocabulary()
        shard = _write_unfinished(job, 0, source, rows, vocabulary)
        unfinished.append(shard._replace(vocabulary=vocabulary))
    return unfinished, flagged


class _Encoder:
    """Encodes consecutive shards with one shared vocabulary, reusing earlier runs' results."""

    def __init__(self, job: IngestJob, pipeline: EncodingPipeline, flagged: FlaggedRows) -> None:
        self._job, self._pipeline, self._flagged = job, pipeline, flagged
        self._numbering = None if pipeline.vocabulary else Numbering()
        self._earlier = None
        if job.is_rerun:
            self._earlier = resuming.EarlierRuns(job.work_dir, job.output, self._numbering)
        self._tokens_given = 0
        # `Numbering` counts the tokens, but a model's ids don't pass through it.
        self._model_itos = pipeline.vocabulary.itos if pipeline.vocabulary else []
        self._model_counts: NDArray[np.int64] = np.zeros(len(self._model_itos), np.int64)

    def rows(self, source: ShardInput) -> EncodedRows:
        if self._earlier and (rows := self._earlier.rows(source.key)):
            progress.advance(len(source.texts))
        else:
            rows = self._tokenized(source)
        self._flagged.add("faulty", rows.faulty[0], *source.place_of(rows.faulty[1]))
        if self._numbering is None:
            self._model_counts += TokenizedCorpus(rows.ids, rows.offsets, self._model_itos).counts()
        return rows

    def new_tokens(self) -> Any:
        """The tokens first seen since the last call, or None if the vocabulary is a model's."""
        if self._numbering is None:
            return None
        start, self._tokens_given = self._tokens_given, len(self._numbering)
        return arrow_files.token_bytes(self._numbering.tokens(start))

    def write_vocabulary(self) -> Entry:
        numbering = self._numbering
        tokens = self._model_itos if numbering is None else numbering.tokens()
        counts = self._model_counts if numbering is None else numbering.counts()
        encoded = arrow_files.token_bytes(tokens)
        return arrow_files.write_vocabulary(self._job.work_dir, encoded, counts)

    def _tokenized(self, source: ShardInput) -> EncodedRows:
        faulty: list[int] = []
        try:
            corpus = self._pipeline.compute(source.texts, faulty, self._numbering)
        except FastTokError as error:
            # The error names a row of the shard. Find the block that has it, to name its file.
            for block in () if isinstance(error, WorkerError) else source.blocks:
                with rows_counted_from(block.location):
                    self._pipeline.compute(Texts(block.texts, self._job.markers), [])
            raise
        return EncodedRows(corpus.ids, corpus.offsets, (len(faulty), int(min(faulty, default=0))))


def _write_unfinished(
    job: IngestJob, number: int, source: ShardInput, rows: EncodedRows, tokens: Entry | None
) -> UnfinishedShard:
    """Write a shard with the column types inferred from its rows, which are usually final."""
    runs = source.labels
    types = [inferred_types(run.table, run.untyped) for run in runs]
    columns = cast_columns([runs[0].table], types[0]) if len(runs) == 1 else None
    shard = arrow_files.write_shard(job.work_dir, number, rows.ids, rows.offsets, columns)
    resuming.write_record(job.work_dir, source.key, shard, tokens, rows)
    files = []
    for run, suitable in zip(runs, types, strict=True):
        entry = shard
        # Keep the original values too: a later shard may need text, and "1.10" is lost in 1.1.
        if columns is None or suitable != run.table.schema.types:
            original = arrow_files.arrays_of(run.table)
            entry = arrow_files.write_columns(job.work_dir, "labels", original)
        files.append(LabelFile(run.location, entry, suitable))
    return UnfinishedShard(shard, None, files, bool(source.texts.sizes().any()))
