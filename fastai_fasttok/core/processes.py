"""Runs tasks in joblib's worker processes, or on the caller's cluster."""

import contextlib
import functools
import os
import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from fastai_fasttok.core.numbering import with_own_table
from fastai_fasttok.engines import build_engine
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import WorkerError, warn
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

# Workers take a second or two to import their libraries, so they must save more than that.
STARTING_SECONDS = 1.5
REUSING_SECONDS = 0.15
# If a worker grows by 300 MB, joblib assumes a leak, warns, and replaces the worker.
_WORKER_CACHE_BYTES = 224 << 20


class _Workers:
    """The state of joblib's one pool of processes, which it keeps alive between calls."""

    started = False
    # joblib kills every worker when any job fails, so only one job uses the pool at a time.
    # Nothing waits for this lock: a job that finds the pool taken goes on in the calling process.
    lock = threading.Lock()

    @classmethod
    def forget_after_fork(cls) -> None:
        """A forked child can't use the pool that it inherits, so mark the pool as always busy."""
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
    """Yield the results in order. `where` has `backend` and `n_jobs`, to override the caller's."""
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


def seconds_to_start() -> float:
    return REUSING_SECONDS if _Workers.started else STARTING_SECONDS


def encode_in_processes(
    recipe: Recipe, chunks: Iterable[Texts], first_row: int, n_cpus: int
) -> Generator[Encoded, None, None]:
    """Yield each chunk's result. If the workers can't be used, `chunks` is left unread."""
    lock = _Workers.lock
    if lock.acquire(blocking=False):
        try:
            if (payload := _pickled(recipe)) is not None:
                yield from _in_processes(payload, chunks, first_row, n_cpus)
        finally:
            lock.release()


def _pickled(recipe: Recipe) -> bytes | None:
    try:
        return pickle.dumps(recipe.to_state())
    except Exception as error:  # whatever the user's objects raise when pickled
        warn(
            f"Tokenizing on one core, because a rule or tok_func can't be pickled ({error}). "
            "Pass n_cpus=1 to silence this warning."
        )
        return None


def _in_processes(
    payload: bytes, chunks: Iterable[Texts], row: int, n_cpus: int
) -> Iterator[Encoded]:
    _Workers.started = True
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
    engine = build_engine(recipe)
    engine.limit_cache(_WORKER_CACHE_BYTES)
    return recipe, engine


def _encode_in_worker(payload: bytes, texts: Texts) -> Encoded:
    engine = worker_engine(payload)[1]
    result = engine.encode(texts)
    # Don't send the engine's whole table: it keeps growing, or is a model's, which the caller has.
    return result._replace(itos=[]) if engine.vocabulary else with_own_table(result)
