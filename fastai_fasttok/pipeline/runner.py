"""Runs an engine over chunks of rows, in order: here, on threads or in worker processes."""

import contextlib
import functools
import os
import pickle
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import Context
from typing import Any

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from fastai_fasttok.engines import build_engine
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import WorkerError, warn
from fastai_fasttok.native import interrupts
from fastai_fasttok.pipeline.numbering import merge
from fastai_fasttok.pipeline.progress import advance, progress_bar
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

# Workers take a second or two to import their libraries, so shorter jobs gain nothing from them.
WORTH_STARTING_SECONDS = 3.0
WORTH_REUSING_SECONDS = 0.3


class _Workers:
    """The state of joblib's one pool of processes, which it keeps alive between calls."""

    started = False
    # joblib kills every worker when any job fails, so one job has them at a time. Nothing ever
    # waits for this: a job that finds the pool taken goes on in its own process.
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


def has_cluster() -> bool:
    """Whether the caller has given joblib a cluster, or asked it for several jobs."""
    backend, n_jobs = joblib.parallel.get_active_backend()
    return bool((n_jobs or backend.default_n_jobs) != 1)


def run_tasks(
    function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], **where: Any
) -> Generator[Any, None, None]:
    """The results in order, from joblib's `backend` and `n_jobs`, or else from the caller's."""
    streams = where or joblib.parallel.get_active_backend()[0].supports_return_generator
    run = joblib.Parallel(batch_size=1, return_as="generator" if streams else "list", **where)
    try:
        results = run(joblib.delayed(function)(*task) for task in tasks)
        # Not `yield from`, which would close `results` before the handler below runs.
        for result in results:  # noqa: UP028
            yield result
    except GeneratorExit:
        # Not close(), which would warn of unused results.
        with contextlib.suppress(CancelledError, StopIteration):
            if streams:
                results.throw(CancelledError())
        raise
    except Exception as error:
        # Dask has by now tried the task on several workers.
        if isinstance(error, TerminatedWorkerError) or type(error).__name__ == "KilledWorker":
            raise WorkerError("it was killed, ran out of memory or crashed") from error
        raise


@contextlib.contextmanager
def encode_chunks(
    engine: Engine, recipe: Recipe, texts: Texts, n_cpus: int, faulty_rows: list[int] | None = None
) -> Iterator[Iterator[Encoded]]:
    """Encode `texts` chunk by chunk. Leaving the block stops any workers at once."""
    chunks = texts.chunks(engine.chunk_size)
    if len(chunks) > 1:
        engine.renew()  # or it might differ from the workers', which are made now
    size = (len(chunks) - 1) * engine.chunk_size
    job = engine.expecting(size) if len(chunks) > 2 else contextlib.nullcontext()
    if n_cpus <= 1 or len(chunks) == 1 or engine.concurrency == "none":
        results = (engine.encode(chunk) for chunk in chunks)
    elif engine.concurrency == "threads":
        results = _on_threads(engine, chunks, n_cpus)
    else:
        results = _here_or_in_processes(engine, recipe, chunks, n_cpus)
    faults = [] if faulty_rows is None else faulty_rows

    def counted(result: Encoded) -> Encoded:
        faults.extend(result.faulty_rows)
        advance(len(result.offsets) - 1)
        return result

    with job, contextlib.closing(results), progress_bar(len(texts)):
        yield map(counted, results)
    if faults and faulty_rows is None:
        warn(engine.describe_faults(len(faults), faults[0]))


def _on_threads(engine: Engine, chunks: list[Texts], n_cpus: int) -> Generator[Encoded, None, None]:
    is_over = False

    def encode(chunk: Texts) -> Encoded:
        interrupts.is_abandoned.set(lambda: is_over)
        return engine.encode(chunk)

    # Each in a context of its own, since joblib may choose to run them on this very thread.
    tasks = ((Context(), encode, chunk) for chunk in chunks)
    try:
        yield from run_tasks(Context.run, tasks, backend="threading", n_jobs=n_cpus)
    finally:
        is_over = True


def _here_or_in_processes(
    engine: Engine, recipe: Recipe, chunks: list[Texts], n_cpus: int
) -> Generator[Encoded, None, None]:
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
    tasks = ((payload, chunk) for chunk in chunks)
    results = run_tasks(_encode_in_worker, tasks, backend="loky", n_jobs=n_cpus)
    try:
        with contextlib.closing(results):
            for result in results:
                row += len(result.offsets) - 1
                yield result
    except WorkerError as error:
        raise WorkerError(
            f"A worker process died at or after row {row}: {error}. Try again, or pass n_cpus=1 "
            "to run without workers."
        ) from error.__cause__


@functools.lru_cache(maxsize=2)
def worker_engine(pickled_recipe: bytes) -> tuple[Recipe, Engine]:
    recipe = Recipe.from_state(pickle.loads(pickled_recipe))
    return recipe, build_engine(recipe)


def _encode_in_worker(payload: bytes, texts: Texts) -> Encoded:
    engine = worker_engine(payload)[1]
    result = engine.encode(texts)
    if engine.vocabulary:
        return result
    # With a table of its own tokens only, since the engine's keeps growing.
    ids, offsets, itos = merge([result], None)
    return Encoded(ids, offsets, list(itos), result.faulty_rows)
