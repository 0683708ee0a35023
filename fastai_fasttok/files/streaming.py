"""`encode_files`: tokenizes files block by block, in this process or on a cluster."""

import dataclasses
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import starmap
from numbers import Integral
from typing import Any

from fastai_fasttok.checks import installed_fastai
from fastai_fasttok.core import progress
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.processes import has_cluster, run_tasks, worker_engine
from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer, within_fastai_2
from fastai_fasttok.engines import rules
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.errors import InputError, WorkerError, warn
from fastai_fasttok.files.finishing import finish
from fastai_fasttok.files.readers.common import InputOptions, InputPart
from fastai_fasttok.files.readers.formats import find_files, find_parts
from fastai_fasttok.files.runs import IngestJob, Run, RunWriter
from fastai_fasttok.files.shard_inputs import FlaggedRows, group_parts
from fastai_fasttok.recipe import Origin
from fastai_fasttok.store import folder
from fastai_fasttok.store.files import absolute
from fastai_fasttok.store.fingerprint import NoFingerprint, recipe_key
from fastai_fasttok.store.tables import require_free_names
from fastai_fasttok.texts import warn_of_missing

PathLike = str | os.PathLike[str]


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
    quotes: bool | None = None,
    quote_char: str = '"',
    escape_char: str | None = None,
    header_line: int | None = None,
    suffix: str = ".txt",
    block_bytes: int = 32 << 20,
    skip_bad_rows: bool = False,
) -> TokenizedCorpus:
    """Tokenize files into a stored corpus. The files may be larger than memory.

    After a failure, call it again with the same arguments: the blocks that were finished are not
    tokenized again. Inside `joblib.parallel_config(backend="dask")`, it runs on the Dask cluster.

    Args:
        inputs: One or more CSV, TSV, JSON, Parquet, Arrow or text files, or folders of them.
            Files may be compressed, and a path may have wildcards.
        output: The folder to store the corpus in. It must be new, be empty, or hold a stored
            corpus, which is replaced.
        tokenizer: The tokenizer to use. By default one with the rules of version `fastai`.
        text: The column or columns to tokenize. "translation.en" names a nested field.
        keep: The columns to store with the rows, such as labels. Text files have the columns
            "label" (the name of the file's folder) and "path", which are kept by default.
        fastai: The version of fastai whose tokens to give, 1 or 2. By default the tokenizer's
            version. With no tokenizer, it is the installed fastai's, or 1 if there is none. With
            2, `tokenizer` behaves as it does when passed to fastai 2 as `tok=`.
        include_bos: Whether to start each row with `xxbos`. By default true, unless the
            tokenizer's rules add `xxbos` or it is a Hugging Face or CuBERT tokenizer.
        include_eos: Whether to end each row with `xxeos`, or with a model's end token.
        mark_fields: Whether to put `xxfld 1`, `xxfld 2`, ... before the text columns. By default
            true only for fastai 2 with several text columns.
        format: "csv", "tsv", "json", "jsonl", "parquet", "arrow", "text" (one text per file) or
            "lines" (one text per line). By default each file's extension decides. In a folder
            with several formats, it chooses the files to read.
        encoding: The encoding of the files that have no BOM. By default UTF-8.
        delimiter: The character between a CSV's fields. By default the `,`, `;`, `|` or tab that
            the header uses, or with no header the one that splits the first rows evenly.
        quotes: Whether a CSV's fields may be quoted. If false, quotes are ordinary text. By default
            they may, but in a TSV file, quotes around lines that look like rows are an error.
        quote_char: The character that encloses a CSV's quoted fields.
        escape_char: A character, such as a backslash, that makes the next character of a CSV
            ordinary text. By default there is none, and a quote inside a field is written twice.
        header_line: The line of a CSV's header, counted from 1. By default the first line that
            names the wanted columns. 0 means no header: the columns are named "0", "1", ...
        suffix: The extension of the files to read as text files.
        block_bytes: About how many bytes of input are held at a time and go into one shard.
            Smaller files share a shard.
        skip_bad_rows: Whether to skip rows with too many or too few fields, and lines that aren't
            JSON objects, instead of raising an error. A warning says how many were skipped.

    Returns:
        The stored corpus, as `TokenizedCorpus.load(output)` opens it.
    """
    csv_options = delimiter, quotes, quote_char, escape_char, header_line
    reading = format, encoding, *csv_options, suffix, max(int(block_bytes), 1), skip_bad_rows
    options = InputOptions(
        _names(text), _names(() if keep is None else keep), *reading, has_cluster()
    )
    files = find_files([inputs] if isinstance(inputs, str | os.PathLike) else inputs, options)
    if keep is None and all(each.format == "text" for each in files):
        options = dataclasses.replace(options, keep=("label", "path"))
    require_free_names(list(options.keep))
    output = absolute(output)
    folder.require_corpus_folder(output)
    parts = list(find_parts(files, options))

    pipeline = _pipeline_for(tokenizer, fastai, include_bos)
    markers = pipeline.markers(len(options.text), include_bos, include_eos, mark_fields)
    has_names = header_line != 0 and any(each.format not in ("text", "lines") for each in files)
    names = options.text if has_names else (None,) * len(options.text)
    origin = Origin(names, pipeline.recipe.is_for_a_model)
    with folder.writing(output) as work_dir:
        key = _key_of(pipeline, is_rerun=any(work_dir.iterdir()))
        job = IngestJob(output, work_dir, key, markers, options)
        runs = _write_runs(job, parts, pipeline)
        flagged = FlaggedRows.total(run.flagged for run in runs)
        flagged.report_skipped()
        has_text = [shard.has_text for run in runs for shard in run.shards]
        if not has_text or (not any(has_text) and (output / folder.MANIFEST).exists()):
            first = files[0].root / files[0].names[0]
            raise InputError(
                f"The input has no text, so nothing is stored in {output}. Check {first}."
            )
        run_all = _on_cluster if has_cluster() else starmap
        shards, vocabulary = finish(job, runs, bool(pipeline.vocabulary), run_all)
        folder.commit(output, shards, vocabulary, pipeline.recipe, markers, origin)
    _warn_of_flagged_rows(flagged, pipeline.engine)
    return TokenizedCorpus.load(output)


def _pipeline_for(tokenizer: Any, fastai: int | None, include_bos: bool | None) -> EncodingPipeline:
    if tokenizer is None and fastai is None:
        fastai = installed_fastai()
    tokenizer = as_tokenizer(tokenizer, 1 if fastai is None else fastai)
    if fastai == 2 and tokenizer.pipeline.fastai == 1:
        if tokenizer.pipeline.recipe.code and tokenizer.pipeline.is_natural_language:
            # User code isn't stored, so predictions need this tokenizer to give the same tokens.
            raise InputError(
                "This tokenizer runs your code. Make it as FastTokenizer(..., fastai=2)."
            )
        tokenizer = within_fastai_2(tokenizer, pre_rules=None, post_rules=None)
    pipeline: EncodingPipeline = tokenizer.pipeline
    if fastai not in (None, pipeline.fastai):
        raise InputError(f"This tokenizer is for fastai {pipeline.fastai}. Leave fastai= out.")
    if include_bos is False and rules.adds_bos(rules.of(pipeline.recipe, "pre_rules")):
        raise InputError(
            "fastai 2's rules always add xxbos. Leave include_bos= (--no-bos) out, or use fastai "
            "1's rules, with fastai=1 (--fastai 1)."
        )
    return pipeline


def _names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return (str(columns),) if isinstance(columns, str | Integral) else tuple(map(str, columns))


def _key_of(pipeline: EncodingPipeline, is_rerun: bool) -> str:
    pipeline.engine.renew()  # the key describes the user's code as it stands now
    try:
        return recipe_key(pipeline.recipe, pipeline.engine.versions)
    except NoFingerprint as error:
        if is_rerun:
            warn(f"Starting again instead of resuming, because {error}.")
        return uuid.uuid4().hex


def _write_runs(job: IngestJob, parts: list[InputPart], pipeline: EncodingPipeline) -> list[Run]:
    groups = group_parts(parts, job.options.block_bytes)
    known = [part.rows for part in parts if part.rows is not None]
    with progress.progress_bar(sum(known) if len(known) == len(parts) else None):
        if not has_cluster():
            return [RunWriter(job, pipeline).write(groups)]
        runs, recipe = [], pickle.dumps(pipeline.recipe.to_state())
        for run in _on_cluster(_write_in_worker, [(job, group, recipe) for group in groups]):
            runs.append(run)
            progress.advance(sum(shard.entry["rows"] for shard in run.shards))
        return runs


def _write_in_worker(job: IngestJob, group: list[InputPart], pickled_recipe: bytes) -> Run:
    if not job.work_dir.is_dir():
        raise InputError(
            f"A worker can't see {job.output}. The input and the output must be on a "
            "file system that all workers share, under the same paths."
        )
    pipeline = EncodingPipeline(*worker_engine(pickled_recipe), n_cpus=1)
    return RunWriter(job, pipeline).write([group])


def _on_cluster(function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    try:
        # joblib sends bytes with each task. It would store any other object on one Dask worker,
        # and lose the object if that worker died.
        yield from run_tasks(_call, ((pickle.dumps((function, task)),) for task in tasks))
    except WorkerError as error:
        raise WorkerError(
            f"A worker died: {error}. Run this again to resume from the finished blocks."
        ) from error.__cause__


def _call(pickled_call: bytes) -> Any:
    function, task = pickle.loads(pickled_call)
    return function(*task)


def _warn_of_flagged_rows(flagged: FlaggedRows, engine: Engine) -> None:
    if "missing" in flagged:
        total, first, location = flagged["missing"]
        warn_of_missing([first], f"the rows that start at {location}", total)
    if "faulty" in flagged:
        total, first, location = flagged["faulty"]
        warn(f"{engine.describe_faults(total, first)} (Row 0 is at {location}.)")
