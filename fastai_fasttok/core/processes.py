"""Runs tasks on the joblib backend that the user has configured, such as a cluster."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from typing import Any

import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError

from fastai_fasttok.engines import build_engine
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.errors import WorkerError
from fastai_fasttok.recipe import Recipe

# If a worker grows by 300 MB, joblib assumes a leak, warns, and replaces the worker.
WORKER_CACHE_BYTES = 224 << 20
DIED = "it was killed, ran out of memory or crashed"


@functools.cache
def available_cpus() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    return int(joblib.cpu_count())


def has_cluster() -> bool:
    """Whether the caller has chosen one of joblib's backends, for several jobs."""
    backend, n_jobs = joblib.parallel.get_active_backend()
    # Only a backend that was chosen prevails over a preference.
    is_chosen = type(joblib.parallel.get_active_backend(prefer="threads")[0]) is type(backend)
    return is_chosen and (n_jobs or backend.default_n_jobs) != 1


def run_tasks(
    function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]
) -> Generator[Any, None, None]:
    """Yield the results in order."""
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    run = joblib.Parallel(batch_size=1, return_as="generator" if streams else "list")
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
            raise WorkerError(DIED) from error
        raise


@functools.lru_cache(maxsize=2)
def worker_engine(pickled_recipe: bytes) -> tuple[Recipe, Engine]:
    recipe = Recipe.from_state(pickle.loads(pickled_recipe))
    engine = build_engine(recipe)
    engine.limit_cache(WORKER_CACHE_BYTES)
    return recipe, engine
