"""The threads of one job, for work that releases the GIL.

The standard library's executor refuses work once the main thread has returned, and joblib's takes
its tasks all at once and polls for their results.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# On each of a job's threads, a function that says whether the job has been abandoned.
is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("is_abandoned", default=lambda: False)


def check_interrupts() -> None:
    """Lets Ctrl-C stop a compiled loop. On the main thread, this call runs the signal handlers."""
    if is_abandoned.get()():
        raise CancelledError


class Task(Generic[T]):
    """A call that one thread runs, and whose result another takes, once."""

    def __init__(self, function: Callable[..., T], *arguments: Any) -> None:
        self._call = [function, *arguments]
        self._outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def run(self) -> None:
        try:
            # The task lets go of its arguments, which may be a chunk's buffers.
            (function, *arguments), self._call = self._call, []
            self._outcome.put((function(*arguments), None))
        except BaseException as error:  # Rust's panics are no Exception
            self._outcome.put((None, error))

    def result(self) -> T:
        while True:
            with contextlib.suppress(Empty):
                # On Windows, Ctrl-C can't interrupt a wait that has no timeout.
                value, error = self._outcome.get(timeout=0.05)
                break
            check_interrupts()
        if error is not None:
            raise error
        return value  # type: ignore[no-any-return]


class Threads:
    """A pool of threads. Leaving its `with` block abandons the tasks that are not done.

    With a count of 0, the caller's thread runs each task when the task is submitted.
    """

    def __init__(self, count: int) -> None:
        self._count, self._started = count, 0
        self.read_ahead = 2 * count
        self._tasks: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._is_over = False

    @classmethod
    def for_cores(cls, cores: int) -> "Threads":
        return cls(cores if cores > 1 else 0)

    def __enter__(self) -> "Threads":
        return self

    def __exit__(self, *error: object) -> None:
        self._is_over = True
        self._tasks.put(None)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Start a call. The function that this returns waits for the call's result."""
        if not self._count:
            value = function(*arguments)
            return lambda: value
        if self._started < self._count:
            threading.Thread(target=self._work, daemon=True).start()
            self._started += 1
        self._tasks.put(task := Task(function, *arguments))
        return task.result

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """The results in order. `items` is read just far enough ahead to keep the threads busy."""
        pending: deque[Callable[[], T]] = deque()
        for item in items:
            pending.append(self.submit(function, item))
            if len(pending) > self.read_ahead:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()

    def _work(self) -> None:
        is_abandoned.set(lambda: self._is_over)
        while (task := self._tasks.get()) and not self._is_over:
            task.run()
        self._tasks.put(None)  # for the next thread


def interruptibly(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Call a slow function that can't be stopped on a thread, which Ctrl-C leaves behind."""
    with Threads(1) as threads:
        return threads.submit(lambda: function(*arguments, **options))()
