"""Reading and writing on other threads, while this one tokenizes or numbers."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Each holds a block, and more wouldn't make the disk faster.
_MOST_THREADS = 2


@contextlib.contextmanager
def helpers(cores: int) -> Iterator[Executor | None]:
    """None for one core. Work that has begun is awaited, so nothing is written after the block."""
    if cores <= 1:
        yield None
        return
    pool = ThreadPoolExecutor(_MOST_THREADS)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead(items: Iterator[T], pool: Executor | None) -> Iterator[T]:
    """`items`, none of which is None. Each is made while the one before it is in use."""
    if pool is None:
        yield from items
        return
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item
