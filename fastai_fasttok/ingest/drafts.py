"""What a worker does. Blocks are tokenized into drafts, which are then renumbered into shards.

A token's id depends on all the rows before it, so a draft has ids and a table of tokens of its
own. It is filed under a key of its input, and a rerun that reads the same input keeps it.
"""

import contextlib
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from fastai_fasttok.corpus import translate
from fastai_fasttok.errors import FastTokError, FormatError, InputError
from fastai_fasttok.ingest.labels import as_text, spelled_type
from fastai_fasttok.ingest.readers.common import Block, Part
from fastai_fasttok.ingest.remarks import Remarks
from fastai_fasttok.pipeline import Pipeline, progress
from fastai_fasttok.pipeline.runner import worker_engine
from fastai_fasttok.storage import arrow_files, folder
from fastai_fasttok.storage.arrow_files import Entry, Shard, VocabularyFile
from fastai_fasttok.storage.fingerprint import result_key
from fastai_fasttok.texts import Markers, Texts, check_column


@dataclass(frozen=True)
class Job:
    unfinished: Path
    recipe_key: str
    markers: Markers
    keep: tuple[str, ...]

    @property
    def drafts(self) -> Path:
        return self.unfinished / "drafts"


class Draft(NamedTuple):
    """All that a worker reports of a block. The files stay on disk."""

    place: str
    shard: Entry
    vocabulary: Entry
    label_types: list[Any]
    # How many such rows there are, and the first.
    missing: tuple[int, int]
    faulty: tuple[int, int]


def draft_in_worker(
    job: Job, number: int, part: Part, pickled_recipe: bytes
) -> tuple[list[Draft], Remarks]:
    if not job.drafts.is_dir():
        raise InputError(
            f"A worker can't see {job.unfinished.parent}. The input and the output must be on a "
            "file system that all workers share, under the same paths."
        )
    pipeline = Pipeline(*worker_engine(pickled_recipe), n_cpus=1)
    return draft_blocks(job, named_blocks([part], number), pipeline)


def named_blocks(parts: list[Part], first_number: int = 0) -> Iterator[tuple[str, Block]]:
    for number, part in enumerate(parts, first_number):
        for place, block in enumerate(part.read()):
            yield f"{number}-{place}", block


def draft_blocks(
    job: Job, blocks: Iterable[tuple[str, Block]], pipeline: Pipeline
) -> tuple[list[Draft], Remarks]:
    drafted, remarks = [], Remarks()
    for name, block in blocks:
        remarks.add(block)
        if len(block.texts[0]):
            drafted.append(_draft_block(job, name, block, pipeline))
    return drafted, remarks


def checked_texts(block: Block, markers: Markers, missing_rows: list[int]) -> Texts:
    with rows_counted_from(block.place):
        return Texts([check_column(column, missing_rows) for column in block.texts], markers)


@contextlib.contextmanager
def rows_counted_from(place: str) -> Iterator[None]:
    try:
        yield
    except FastTokError as error:
        error.args = (f"{error} (Row 0 is at {place}.)",)
        raise


def _draft_block(job: Job, name: str, block: Block, pipeline: Pipeline) -> Draft:
    missing_rows: list[int] = []
    texts = checked_texts(block, job.markers, missing_rows)
    labels = pa.table(dict(zip(job.keep, block.labels, strict=True))).combine_chunks()
    labels_key = xxhash.xxh3_128_hexdigest(pickle.dumps(labels))
    record_path = job.drafts / f"{name}-{result_key(job.recipe_key + labels_key, texts)}.json"
    record = _whole_record(record_path)
    if record:
        progress.advance(len(texts))
    else:
        faulty_rows: list[int] = []
        with rows_counted_from(block.place):
            corpus = pipeline.compute(texts, faulty_rows)
        counts = corpus.counts()
        tokens = arrow_files.token_bytes(corpus.spellings)
        rows = corpus.ids, corpus.offsets, labels
        # A draft that a power cut damages fails its check, and is made again.
        record = {
            "shard": arrow_files.write_shard(job.drafts, 0, *rows, durable=False),
            "vocabulary": arrow_files.write_vocabulary(job.drafts, tokens, counts, durable=False),
            "faulty": _summary(faulty_rows),
        }
        folder.write_json(record_path, record, job.drafts)
    types = [spelled_type(column) if block.untyped else column.type for column in block.labels]
    files = record["shard"], record["vocabulary"]
    return Draft(block.place, *files, types, _summary(missing_rows), record["faulty"])


def _summary(rows: list[int]) -> tuple[int, int]:
    return len(rows), int(min(rows, default=0))


def _whole_record(path: Path) -> dict[str, Any] | None:
    try:
        record = folder.read_json(path)
        Shard(path.parent, record["shard"]).check()
        VocabularyFile(path.parent, record["vocabulary"]).check()
    except (FileNotFoundError, FormatError):
        return None
    return record


def finish_shard(job: Job, number: int, entry: Entry, lookup: bytes | None, schema: Any) -> Entry:
    """Write a draft as the corpus's shard `number`. `lookup` holds the final id of each id."""
    draft = Shard(job.drafts, entry)
    ids = draft.ids
    if lookup is not None:
        ids = np.empty_like(draft.ids)
        translate(draft.ids, np.frombuffer(lookup, np.int32), ids)
    labels = None
    if job.keep:
        labels = pa.table([_cast(draft.columns[f.name], f) for f in schema], schema=schema)
    return arrow_files.write_shard(job.unfinished, number, ids, draft.offsets, labels)


def _cast(column: Any, field: Any) -> Any:
    if column.null_count == len(column):
        return pa.nulls(len(column), field.type)
    if pa.types.is_floating(column.type) and field.type == pa.large_string():
        column = as_text(column.to_pylist())
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {field.name!r} has values of several types, and not all fit {field.type} "
            f"({error}). Make them agree."
        ) from None
