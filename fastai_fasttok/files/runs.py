"""Tokenizes a run, which is consecutive shards with one vocabulary, into the unfinished folder.

A token's id depends on all the rows before it. One process makes one run of the whole input, so
its ids are final. A cluster's worker can't wait for the earlier rows, so it makes a run of its own
part, and `finishing` renumbers that run.

Each shard gets a record, which is named after the key of the run's input up to the shard's end. A
rerun that finds the record takes the shard's ids and new tokens from it.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastai_fasttok.core import progress
from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.errors import FastTokError, FormatError, WorkerError
from fastai_fasttok.files.labels import cast_columns, inferred_types
from fastai_fasttok.files.readers.common import InputOptions, InputPart
from fastai_fasttok.files.shard_inputs import (
    FlaggedRows,
    ShardInput,
    rows_counted_from,
    shard_inputs,
)
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.store import arrow_files, folder
from fastai_fasttok.store.arrow_files import Entry, Shard, VocabularyFile
from fastai_fasttok.texts import Markers, Texts


class IngestJob(NamedTuple):
    """The settings of one call of `encode_files`, which each worker is sent."""

    output: Path
    work_dir: Path  # holds the unfinished shards
    recipe_key: str
    markers: Markers
    options: InputOptions


class LabelFile(NamedTuple):
    """A file with kept columns as they were read, and the types inferred from its rows alone."""

    location: str
    entry: Entry
    types: list[Any]


class UnfinishedShard(NamedTuple):
    entry: Entry
    labels: list[LabelFile]
    has_text: bool


class Run(NamedTuple):
    shards: list[UnfinishedShard]
    vocabulary: Entry
    flagged: FlaggedRows


class _EncodedRows(NamedTuple):
    ids: Ids
    offsets: Offsets
    new_tokens: Sequence[str]
    # The number of rows that the engine warns about, and the index of the first.
    faulty: tuple[int, int]


class RunWriter:
    """Writes one run."""

    def __init__(self, job: IngestJob, pipeline: EncodingPipeline) -> None:
        self._job, self._pipeline, self._flagged = job, pipeline, FlaggedRows()
        self._numbering = Numbering(counting=False)  # stays empty if the ids are a model's
        self._model_itos = pipeline.vocabulary.itos if pipeline.vocabulary else []
        self._counts = np.zeros(len(self._model_itos), np.int64)
        self._shards: list[UnfinishedShard] = []

    def write(self, groups: list[list[InputPart]]) -> Run:
        job = self._job
        sources = shard_inputs(groups, job.options, job.markers, job.recipe_key, self._flagged)
        if self._pipeline.cores > 1:
            self._write_with_threads(sources)
        else:
            for source in sources:
                self._write_shard(source, self._encode(source))
        tokens = self._model_itos or self._numbering.tokens()
        vocabulary = arrow_files.write_vocabulary(job.work_dir, tokens, self._counts)
        return Run(self._shards, vocabulary, self._flagged)

    def _write_with_threads(self, sources: Iterator[ShardInput]) -> None:
        """Read the next shard and write the previous one while this thread tokenizes."""
        with ThreadPoolExecutor(2) as pool:
            reading = pool.submit(next, sources, None)
            writing: Future[None] = pool.submit(lambda: None)
            while source := reading.result():
                reading = pool.submit(next, sources, None)
                rows = self._encode(source)
                writing.result()
                writing = pool.submit(self._write_shard, source, rows)
                del rows  # frees the ids as soon as they are written
            writing.result()

    def _encode(self, source: ShardInput) -> _EncodedRows:
        rows = self._recorded(source) or self._tokenized(source)
        self._flagged.add("faulty", rows.faulty[0], *source.place_of(rows.faulty[1]))
        return rows

    def _recorded(self, source: ShardInput) -> _EncodedRows | None:
        """What an earlier run made of `source`, unless a file is missing or damaged."""
        work_dir = self._job.work_dir
        try:
            record = folder.read_json(work_dir / f"{source.key}.json")
            # A run may have been killed while it was moving its shards to the output folder.
            is_moved = not (work_dir / record["shard"]["file"]).exists()
            shard = Shard(self._job.output if is_moved else work_dir, record["shard"])
            new_tokens = VocabularyFile(work_dir, record["tokens"]).tokens
            rows = _EncodedRows(shard.ids, shard.offsets, new_tokens, record["faulty"])
        except (FileNotFoundError, FormatError):
            return None
        self._numbering.number(new_tokens)
        progress.advance(len(source.texts))
        return rows

    def _tokenized(self, source: ShardInput) -> _EncodedRows:
        faulty: list[int] = []
        known = len(self._numbering)
        try:
            corpus = self._pipeline.compute(source.texts, faulty, self._numbering)
        except FastTokError as error:
            # The error names a row of the shard. Find the block that has it, to name its file.
            for block in () if isinstance(error, WorkerError) else source.blocks:
                with rows_counted_from(block.location):
                    self._pipeline.compute(Texts(block.texts, self._job.markers), [])
            raise
        new_tokens, first_faulty = self._numbering.tokens(known), int(min(faulty, default=0))
        return _EncodedRows(corpus.ids, corpus.offsets, new_tokens, (len(faulty), first_faulty))

    def _write_shard(self, source: ShardInput, rows: _EncodedRows) -> None:
        """Write a shard with the column types inferred from its rows, which are usually final."""
        work_dir, number, labels = self._job.work_dir, len(self._shards), source.labels
        types = [inferred_types(each.table, each.untyped) for each in labels]
        columns = cast_columns([labels[0].table], types[0]) if len(labels) == 1 else None
        shard = arrow_files.write_shard(work_dir, number, rows.ids, rows.offsets, columns)
        new_tokens = {"token": arrow_files.token_bytes(rows.new_tokens)}
        tokens = arrow_files.write_columns(work_dir, "tokens", new_tokens)
        record = {"shard": shard, "tokens": tokens, "faulty": rows.faulty}
        folder.write_json(work_dir / f"{source.key}.json", record)

        files = []
        for each, inferred in zip(labels, types, strict=True):
            entry = shard
            # Keep the original values too: a later shard may need text, and "1.10" is lost in 1.1.
            if columns is None or inferred != each.table.schema.types:
                original = arrow_files.arrays_of(each.table)
                entry = arrow_files.write_columns(work_dir, "labels", original)
            files.append(LabelFile(each.location, entry, inferred))
        self._shards.append(UnfinishedShard(shard, files, bool(source.texts.sizes().any())))
        self._counts.resize(len(self._counts) + len(rows.new_tokens), refcheck=False)
        compiled.arrays.add_counts(rows.ids, self._counts)
