"""Files to a stored corpus, a block at a time, here or on a cluster."""

import dataclasses
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.errors import InputError, WorkerError, warn
from fastai_fasttok.ingest import drafts, overlap, readers
from fastai_fasttok.ingest.drafts import Draft, Job
from fastai_fasttok.ingest.labels import common_type, lossless_type
from fastai_fasttok.ingest.readers.common import BLOCK_BYTES, InputOptions, Part
from fastai_fasttok.ingest.remarks import Remarks
from fastai_fasttok.pipeline import Pipeline, progress
from fastai_fasttok.pipeline.runner import has_cluster, run_tasks
from fastai_fasttok.storage import arrow_files, folder
from fastai_fasttok.storage.arrow_files import Entry, Shard, VocabularyFile
from fastai_fasttok.storage.fingerprint import NoFingerprint, recipe_key
from fastai_fasttok.storage.stored import absolute, load_corpus, require_free_names
from fastai_fasttok.texts import warn_of_missing
from fastai_fasttok.tokenizer import FastTokenizer, as_tokenizer, within_fastai_2

PathLike = str | os.PathLike[str]

# Drafts are renumbered in groups with at least this many tokens in their tables.
_GROUP_TOKENS = 1 << 21


def encode_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    tokenizer: FastTokenizer | None = None,
    *,
    text: str | Sequence[str] = "text",
    keep: str | Sequence[str] | None = None,
    fastai: int | None = None,
    include_bos: bool | None = None,
    include_eos: bool = False,
    mark_fields: bool | None = None,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quotes: bool = True,
    header_line: int | None = None,
    suffix: str = ".txt",
    block_bytes: int = BLOCK_BYTES,
    skip_bad_rows: bool = False,
) -> TokenizedCorpus:
    """Tokenize files of any size into the stored corpus `output`, and open it.

    A rerun after a failure keeps the blocks that were finished. Inside
    `joblib.parallel_config(backend="dask")`, the cluster's workers do the work.

    Args:
        inputs: CSV, TSV, JSON, Parquet or text files, compressed or not, or folders of them.
        tokenizer: By default `FastTokenizer()`.
        text: The column or columns to tokenize.
        keep: Columns to store with the rows. For text files, by default "label" and "path".
        fastai: Whose tokens to give, 1 or 2. By default the tokenizer's. With 2, a `tokenizer`
            acts as it does as fastai 2's `tok=`.
        include_bos: Start rows with `xxbos`. By default yes, unless the tokenizer's rules add it
            or it is a Hugging Face or CuBERT tokenizer.
        include_eos: End rows with `xxeos`.
        mark_fields: Put `xxfld 1`, `xxfld 2`, ... before the text columns. By default only for
            fastai 2 with several columns.
        format: "csv", "tsv", "json", "jsonl", "parquet", "text", or "lines" for a text on each
            line. By default as each file's name says.
        encoding: By default as a byte-order mark says, or else UTF-8, or else Windows-1252.
        delimiter: By default the comma, semicolon, tab or bar that the header has, or with no
            header the one that the name gives.
        quotes: Whether a `"` at the start of a field quotes it.
        header_line: The header's line, from 1. With 0, columns are named "0", "1", ...
        suffix: How the names of text files end.
        block_bytes: About how much input is held at once, and goes into one shard.
        skip_bad_rows: Leave out rows with too many or too few fields, and lines that are no JSON
            object. A warning counts them.
    """
    paths = list(map(absolute, [inputs] if isinstance(inputs, str | os.PathLike) else inputs))
    if not paths:
        raise InputError("There are no input files. Pass at least one file or folder.")
    reading = format, encoding, delimiter, quotes, header_line, suffix, max(block_bytes, 1)
    options = InputOptions(_names(text), _names(keep or ()), *reading, skip_bad_rows)
    if keep is None and readers.only_documents(paths, options):
        options = dataclasses.replace(options, keep=("label", "path"))
    require_free_names(list(options.keep))
    output = absolute(output)
    folder.require_ours(output)
    parts = readers.find_parts(paths, options)

    pipeline = _pipeline_for(tokenizer, fastai, include_bos)
    recipe, engine = pipeline.recipe, pipeline.engine
    markers = pipeline.markers(len(options.text), include_bos, include_eos, mark_fields)
    with folder.writing(output) as unfinished, overlap.helpers(pipeline.cores) as pool:
        job = Job(unfinished, _key_of(pipeline, unfinished), markers, options.keep)
        job.drafts.mkdir(exist_ok=True)
        drafted, remarks = _draft_all(job, parts, pipeline, pool)
        folder.commit(output, *_finish_all(job, drafted, engine, pool), recipe, markers)
    remarks.tell()
    _warn_of_oddities(drafted, engine)
    return load_corpus(output)


def _pipeline_for(tokenizer: Any, fastai: int | None, include_bos: bool | None) -> Pipeline:
    tokenizer = as_tokenizer(tokenizer, 1 if fastai is None else fastai)
    if fastai == 2 and tokenizer.pipeline.fastai == 1:
        if tokenizer.pipeline.recipe.code and tokenizer.pipeline.is_prose:
            # It isn't stored, so predictions will need a tokenizer that gives the same tokens.
            raise InputError("Make a tokenizer with your own code as FastTokenizer(..., fastai=2).")
        tokenizer = within_fastai_2(tokenizer, pre_rules=None, post_rules=None)
    pipeline: Pipeline = tokenizer.pipeline
    if fastai not in (None, pipeline.fastai):
        raise InputError(f"This tokenizer is for fastai {pipeline.fastai}. Leave fastai= out.")
    if fastai == 2 and include_bos is False and pipeline.is_prose:
        raise InputError("fastai 2's rules always add xxbos. Leave include_bos= out.")
    return pipeline


def _names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return (str(columns),) if isinstance(columns, str | int) else tuple(map(str, columns))


def _key_of(pipeline: Pipeline, unfinished: Any) -> str:
    pipeline.engine.renew()  # the key describes the user's code as it stands now
    try:
        return recipe_key(pipeline.recipe, pipeline.engine.versions)
    except NoFingerprint as error:
        if any(unfinished.iterdir()):
            warn(f"Starting again instead of resuming, because {error}.")
        return uuid.uuid4().hex


def _start(
    function: Callable[..., Any], tasks: list[tuple[Any, ...]], pool: Executor | None
) -> Iterator[Any]:
    """The results in order, from the cluster or else from the pool, if there is either."""
    if has_cluster():
        return _on_cluster(function, tasks)
    return pool.map(lambda task: function(*task), tasks) if pool else starmap(function, tasks)


def _on_cluster(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> Iterator[Any]:
    try:
        # As bytes, which joblib sends with each task. An object it would put on one Dask worker,
        # and lose with that worker.
        yield from run_tasks(_call, ((pickle.dumps((function, task)),) for task in tasks))
    except WorkerError as error:
        raise WorkerError(
            f"A worker died: {error}. Run this again to resume from the blocks that are finished."
        ) from error.__cause__


def _call(pickled_call: bytes) -> Any:
    function, task = pickle.loads(pickled_call)
    return function(*task)


def _draft_all(
    job: Job, parts: list[Part], pipeline: Pipeline, pool: Executor | None
) -> tuple[list[Draft], Remarks]:
    known = [part.rows for part in parts if part.rows is not None]
    with progress.progress_bar(sum(known) if len(known) == len(parts) else None):
        if not has_cluster():
            blocks = overlap.one_ahead(drafts.named_blocks(parts), pool)
            return drafts.draft_blocks(job, blocks, pipeline)
        drafted, remarks, recipe = [], Remarks(), pickle.dumps(pipeline.recipe.to_state())
        tasks = [(job, *task, recipe) for task in enumerate(parts)]
        for of_part, told in _on_cluster(drafts.draft_in_worker, tasks):
            drafted += of_part
            remarks.merge(told)
            progress.advance(sum(draft.shard["rows"] for draft in of_part))
    return drafted, remarks


def _label_schema(job: Job, drafted: list[Draft]) -> Any:
    places, fields = [draft.place for draft in drafted], []
    types = zip(*(draft.label_types for draft in drafted), strict=True)
    for name, of_blocks in zip(job.keep, types, strict=False):
        kind = common_type(name, of_blocks, places)
        if pa.types.is_floating(kind):
            blocks = [Shard(job.drafts, draft.shard).columns[name] for draft in drafted]
            kind = lossless_type(name, kind, blocks)
        fields.append((name, kind))
    return pa.schema(fields)


def _finish_all(
    job: Job, drafted: list[Draft], engine: Engine, pool: Executor | None
) -> tuple[list[Entry], Entry]:
    """Give every token its final id, and have the shards and the vocabulary written."""
    schema = _label_schema(job, drafted)
    tokens = arrow_files.token_bytes(engine.vocabulary.itos if engine.vocabulary else [])
    counts = np.zeros(len(tokens), np.int64)
    shards: list[Entry] = []
    # One group's shards are written while the next is numbered.
    coming: Iterable[Entry] = ()
    begun = 0
    while begun < len(drafted):
        tables = _next_tables(job, drafted[begun:], max(len(tokens), _GROUP_TOKENS))
        lookups: Sequence[NDArray[np.int32] | None] = [None] * len(tables)
        if engine.vocabulary is None:
            tokens, lookups = _number(tokens, [table.batch["token"] for table in tables])
            counts = np.pad(counts, (0, len(tokens) - len(counts)))
        tasks = []
        for number, (table, lookup) in enumerate(zip(tables, lookups, strict=True), begun):
            counts[slice(None) if lookup is None else lookup] += table.counts
            as_bytes = None if lookup is None else lookup.tobytes()
            tasks.append((job, number, drafted[number].shard, as_bytes, schema))
        shards += coming
        coming, begun = _start(drafts.finish_shard, tasks, pool), begun + len(tasks)
    shards += coming
    if not shards:
        no_rows = np.empty(0, np.int32), np.zeros(1, np.int64)
        labels = pa.table({name: pa.nulls(0) for name in job.keep})
        shards = [arrow_files.write_shard(job.unfinished, 0, *no_rows, labels)]
    return shards, arrow_files.write_vocabulary(job.unfinished, tokens, counts)


def _next_tables(job: Job, drafted: list[Draft], size: int) -> list[VocabularyFile]:
    """The tables of tokens of the first drafts, with `size` tokens in all."""
    tables = []
    for draft in drafted:
        tables.append(VocabularyFile(job.drafts, draft.vocabulary))
        size -= len(tables[-1].counts)
        if size <= 0:
            break
    return tables


def _number(known: Any, tables: list[Any]) -> tuple[Any, list[NDArray[np.int32]]]:
    """`known` tokens followed by the new ones of `tables`, and each table's ids among them."""
    # Arrow numbers values in the order first seen, in a fraction of the memory of a dict.
    chunks = [known, *(table.cast(pa.large_binary()) for table in tables)]
    if not any(map(len, chunks)):  # which old versions of Arrow can't number
        return known, [np.empty(0, np.int32)] * len(tables)
    numbered = pa.chunked_array(chunks).dictionary_encode().combine_chunks()
    ends = np.cumsum([len(chunk) for chunk in chunks])
    ids = arrow_files.as_numpy(numbered.indices, np.int32)
    return numbered.dictionary, np.split(ids, ends[:-1])[1:]


def _warn_of_oddities(drafted: list[Draft], engine: Engine) -> None:
    if missing := [draft for draft in drafted if draft.missing[0]]:
        count, first = sum(draft.missing[0] for draft in missing), missing[0]
        warn_of_missing([first.missing[1]], f"the rows that start at {first.place}", count)
    if faulty := [draft for draft in drafted if draft.faulty[0]]:
        count, first = sum(draft.faulty[0] for draft in faulty), faulty[0]
        warn(f"{engine.describe_faults(count, first.faulty[1])} (Row 0 is at {first.place}.)")
