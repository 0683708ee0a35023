"""How Ctrl-C reaches work that runs without the GIL, on this thread or on a job's others."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from typing import Any

# Set on a thread that works for a job, and true once that job has been given up.
is_abandoned: ContextVar[Callable[[], bool]] = ContextVar("is_abandoned", default=lambda: False)


def check() -> None:
    """Compiled loops call this now and then. On the main thread, the call runs signal handlers."""
    if is_abandoned.get()():
        raise CancelledError


def interruptibly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call another library's long function, which can't be stopped, but can be left behind."""
    result: Future[Any] = Future()

    def work() -> None:
        try:
            result.set_result(function(*arguments, **options))
        except BaseException as error:  # Rust's panics are no Exception
            result.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.05)  # not for ever, which Ctrl-C can't interrupt on Windows
        check()
    return result.result()
