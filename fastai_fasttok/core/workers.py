"""Encodes the chunks of one call in other processes, when the user's rules are slow.

A rule may depend on anything in the caller's process. So the workers are forked for each call, as
stock fastai's are, and see what the caller sees. Where they can't be, the work stays in the calling
process, unless the user has configured a joblib backend and so chosen its workers.
"""

import contextlib
import ctypes
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections import deque
from collections.abc import Generator, Iterable
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from fastai_fasttok.core import processes
from fastai_fasttok.core.numbering import with_own_table
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import WorkerError
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

Span = tuple[int, int]

_FORKING_SECONDS = 0.15
# joblib's workers must first import their libraries.
_JOBLIB_SECONDS = 1.5
_PR_SET_PDEATHSIG = 1


class _Failure(NamedTuple):
    """A worker's error, and its cause and traceback, which a pickle of the error would lose."""

    start: int
    stop: int
    pickled: bytes | None
    traceback: str


class _InWorker(Exception):
    """Shows a worker's traceback in the caller's."""


def seconds_to_start() -> float:
    if _can_fork():
        return _FORKING_SECONDS
    return _JOBLIB_SECONDS if processes.has_cluster() else float("inf")


def _can_fork() -> bool:
    # Forking is unsafe on macOS, and in a program that chose to spawn, as for CUDA.
    is_safe = sys.platform == "linux" and multiprocessing.get_start_method(True) != "spawn"
    return is_safe and not multiprocessing.current_process().daemon


def encode_in_workers(
    engine: Engine, recipe: Recipe, texts: Texts, spans: Iterable[Span], row: int, count: int
) -> Generator[Encoded, None, None]:
    """Yield the result for each span of rows, in order. The first span starts at `row`."""
    if _can_fork():
        results = _in_forks(engine, texts, spans, count)
    else:
        try:
            payload = pickle.dumps(recipe.to_state())
        except Exception as error:  # whatever the user's objects raise when pickled
            raise WorkerError(
                f"A rule or tok_func can't be sent to joblib's workers ({error}). Pass n_cpus=1."
            ) from error
        tasks = ((payload, texts.rows(*span), span) for span in spans)
        results = processes.run_tasks(_encode_with_recipe, tasks)
    try:
        with contextlib.closing(results):
            for result in results:
                if isinstance(result, _Failure):
                    result = _raise_or_repeat(result, engine, texts)
                row += len(result.offsets) - 1
                yield result
    except WorkerError as error:
        raise WorkerError(
            f"A worker process died at or after row {texts.first_row + row}: {error}. Try again, "
            "or pass n_cpus=1 to run without workers."
        ) from error.__cause__


def _raise_or_repeat(failure: _Failure, engine: Engine, texts: Texts) -> Encoded:
    try:
        error, cause = pickle.loads(failure.pickled or b"")
    except Exception:  # the user's exception can't travel, so cause it again here
        return engine.encode(texts.rows(failure.start, failure.stop))
    (cause or error).__cause__ = _InWorker(f"\n{failure.traceback}")
    raise error from cause or error.__cause__


def _encode(engine: Engine, texts: Texts, span: Span) -> Encoded | _Failure:
    try:
        result = engine.encode(texts)
    except Exception as error:
        pickled = None
        with contextlib.suppress(Exception):
            pickled = pickle.dumps((error, error.__cause__))
        return _Failure(*span, pickled, "".join(traceback.format_exception(error)))
    # Don't send the engine's whole table: it keeps growing, or is a model's, which the caller has.
    return result._replace(itos=[]) if engine.vocabulary else with_own_table(result)


def _encode_with_recipe(payload: bytes, texts: Texts, span: Span) -> Encoded | _Failure:
    return _encode(processes.worker_engine(payload)[1], texts, span)


def _in_forks(
    engine: Engine, texts: Texts, spans: Iterable[Span], count: int
) -> Generator[Encoded | _Failure, None, None]:
    context, workers = multiprocessing.get_context("fork"), {}
    try:
        for _ in range(count):
            ours, theirs = context.Pipe()
            arguments = theirs, engine, texts, os.getpid()
            workers[ours] = context.Process(target=_serve, args=arguments, daemon=True)
            with theirs:
                workers[ours].start()
        yield from _results_in_order(list(workers), spans)
        for connection, worker in workers.items():
            connection.send(None)  # a worker that ends by itself flushes what its rules printed
            worker.join(1)
    except (EOFError, ConnectionError) as error:
        raise WorkerError(processes.DIED) from error
    finally:
        for connection, worker in workers.items():
            if worker.pid is not None:
                worker.kill()
                worker.join()
            connection.close()


def _results_in_order(connections: list[Any], spans: Iterable[Span]) -> Generator[Any, None, None]:
    tasks, due = enumerate(spans), 0
    done: dict[int, Any] = {}
    sent: dict[Any, deque[int]] = {connection: deque() for connection in connections}
    # Each worker has a second span waiting, so it needn't pause while the caller is busy.
    free: list[Any] = connections * 2
    while True:
        for connection, (number, span) in zip(free, tasks, strict=False):
            connection.send(span)
            sent[connection].append(number)
        while due in done:
            yield done.pop(due)
            due += 1
        if not (busy := [connection for connection in connections if sent[connection]]):
            return
        free = list[Any](wait(busy))
        for connection in free:
            done[sent[connection].popleft()] = connection.recv()


def _serve(connection: Any, engine: Engine, texts: Texts, parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller gets Ctrl-C too, and stops this
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool of threads doesn't survive a fork
    engine.limit_cache(processes.WORKER_CACHE_BYTES)
    while os.getppid() == parent and (span := connection.recv()):
        connection.send(_encode(engine, texts.rows(*span), span))
