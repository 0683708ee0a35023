"""Runs an engine over chunks of rows, in order: here, on threads or in worker processes."""

import contextlib
import functools
import os
import pickle
import threading
import time
import warnings
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from fastai_fasttok import progress
from fastai_fasttok.engines import build_engine
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import WorkerError, warn
from fastai_fasttok.merge import self_contained
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

# Workers take a second or two to import their libraries, so shorter jobs gain nothing from them.
WORTH_STARTING_SECONDS = 3.0
WORTH_REUSING_SECONDS = 0.3


class _Workers:
    """The state of joblib's one pool of processes, which it keeps alive between calls."""

    started = False
    # Held by the job that uses the pool: joblib kills every worker when any job fails.
    lock = threading.Lock()

    @classmethod
    def forget_after_fork(cls) -> None:
        """A child can't use the pool that it inherits, so for a child it is busy for ever."""
        if cls.started:
            cls.lock = threading.Lock()
            cls.lock.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Workers.forget_after_fork)


@functools.cache
def available_cpus() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    return int(joblib.cpu_count())


def encode_chunks(
    engine: Engine, recipe: Recipe, texts: Texts, n_cpus: int
) -> Generator[Encoded, None, None]:
    """Encode `texts` chunk by chunk, with one warning for all the rows that the engine flags."""
    chunks = texts.chunks(engine.chunk_size)
    if len(chunks) > 2:
        engine.expect((len(chunks) - 1) * engine.chunk_size)
    faulty_rows: list[int] = []
    if n_cpus <= 1 or len(chunks) == 1 or engine.concurrency == "none":
        results: Iterator[Encoded] = map(engine.encode, chunks)
    elif engine.concurrency == "threads":
        results = _run("threading", n_cpus, map(joblib.delayed(engine.encode), chunks))
    else:
        results = _here_or_in_processes(engine, recipe, chunks, n_cpus)
    try:
        for result in results:
            faulty_rows += result.faulty_rows
            progress.advance(len(result.offsets) - 1)
            yield result
    finally:
        if isinstance(results, Generator):
            results.close()  # stops the workers now, not when the traceback is dropped
    if faulty_rows:
        warn(engine.describe_faults(len(faulty_rows), faulty_rows[0]))


def _here_or_in_processes(
    engine: Engine, recipe: Recipe, chunks: list[Texts], n_cpus: int
) -> Iterator[Encoded]:
    """Work here, timing it, until what remains is worth sending to processes."""
    seconds = 0.0
    for done, chunk in enumerate(chunks):
        remaining = len(chunks) - done
        worthwhile = WORTH_REUSING_SECONDS if _Workers.started else WORTH_STARTING_SECONDS
        slow = done and remaining > 1 and seconds / done * remaining > worthwhile
        if slow and n_cpus > 1 and _Workers.lock.acquire(blocking=False):
            try:
                payload = _pickled(recipe)
                if payload is not None:
                    yield from _in_processes(payload, chunks[done:], n_cpus)
                    return
                n_cpus = 1
            finally:
                _Workers.lock.release()
        start = time.perf_counter()
        result = engine.encode(chunk)
        seconds += time.perf_counter() - start
        yield result


def _pickled(recipe: Recipe) -> bytes | None:
    try:
        return pickle.dumps(recipe.to_state())
    except Exception as error:  # whatever the user's objects raise when they refuse
        warn(
            f"Tokenizing on one core, because a rule or tok_func can't be pickled ({error}). "
            "Pass n_cpus=1 to silence this warning."
        )
        return None


def _in_processes(payload: bytes, chunks: list[Texts], n_cpus: int) -> Iterator[Encoded]:
    _Workers.started = True
    row = chunks[0].first_row
    tasks = (joblib.delayed(_encode_in_worker)(payload, chunk) for chunk in chunks)
    try:
        with contextlib.closing(_run("loky", n_cpus, tasks)) as results:
            for result in results:
                row += len(result.offsets) - 1
                yield result
    except TerminatedWorkerError as error:
        raise WorkerError(
            f"A worker process died at or after row {row}: it was killed, ran out of memory or "
            "crashed. Try again, or pass n_cpus=1 to run without workers."
        ) from error


def _run(backend: str, n_cpus: int, tasks: Iterable[Any]) -> Generator[Encoded, None, None]:
    results = joblib.Parallel(n_cpus, backend=backend, return_as="generator", batch_size=1)(tasks)
    try:
        # Not `yield from`, which would close `results` before the filter below is in place.
        for result in results:  # noqa: UP028
            yield result
    except GeneratorExit:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # joblib's advice about unused results
            results.close()
        raise


@functools.lru_cache(maxsize=2)
def _worker_engine(payload: bytes) -> Engine:
    return build_engine(Recipe.from_state(pickle.loads(payload)))


def _encode_in_worker(payload: bytes, texts: Texts) -> Encoded:
    engine = _worker_engine(payload)
    result = engine.encode(texts)
    return result if engine.vocabulary else self_contained(result)
