"""Reads and writes on background threads while the calling thread tokenizes."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")

# Each thread holds a block in memory, and more threads wouldn't make the disk faster.
_MOST_THREADS = 2


@contextlib.contextmanager
def io_threads(cores: int) -> Iterator[Executor | None]:
    """A thread pool, or None on one core. Exiting waits for running tasks, so none writes later."""
    if cores <= 1:
        yield None
        return
    pool = ThreadPoolExecutor(_MOST_THREADS)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead(items: Iterator[T], pool: Executor | None) -> Iterator[T]:
    """Yield `items`, fetching each while the previous one is in use. No item may be None."""
    if pool is None:
        yield from items
        return
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item


def one_behind(calls: Iterator[Callable[[], T]], pool: Executor | None) -> list[T]:
    """Run `calls` one at a time in `pool`, each while the iterator prepares the next call."""
    if pool is None:
        return [call() for call in calls]
    started: list[Future[T]] = []

    def start(call: Callable[[], T]) -> Future[T]:
        if started:
            started[-1].result()
        return pool.submit(call)

    try:
        for future in map(start, calls):
            started.append(future)
    finally:
        wait(started[-1:])  # let the last call finish, even if the iterator raised
    return [future.result() for future in started]
