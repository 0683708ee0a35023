"""One progress bar for a whole job, shown only once the job proves to be long."""

import contextlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import tqdm

DELAY_SECONDS = 1.0
# A job with this many rows or fewer gets no bar, which would cost more than tokenizing them.
_FEW_ROWS = 16

_current: ContextVar[Callable[[int], object] | None] = ContextVar("progress", default=None)


@contextlib.contextmanager
def progress_bar(total_rows: int | None) -> Iterator[None]:
    """Within this block `advance` moves one bar. Nested blocks share the outermost one's."""
    in_jupyter = "ipykernel" in sys.modules
    is_short = total_rows is not None and total_rows <= _FEW_ROWS
    if is_short or _current.get() is not None or not (in_jupyter or _on_a_terminal()):
        yield
        return
    options = {"desc": "Tokenizing", "unit": " rows", "unit_scale": True, "leave": False}
    with _bar_class(in_jupyter)(total=total_rows, delay=DELAY_SECONDS, **options) as bar:
        try:
            _current.set(bar.update)
            yield
        finally:
            _current.set(None)


def advance(rows: int) -> None:
    update = _current.get()
    if update is not None:
        update(rows)


def _on_a_terminal() -> bool:
    return bool(getattr(sys.stderr, "isatty", bool)())


def _bar_class(in_jupyter: bool) -> Any:
    """A tqdm subclass with a new lock. A forked child shares tqdm's lock, and can leave it held."""
    has_widgets = in_jupyter and importlib.util.find_spec("ipywidgets")
    base = importlib.import_module("tqdm.auto").tqdm if has_widgets else tqdm.tqdm
    unshared = {"_lock": threading.RLock(), "_instances": WeakSet(), "monitor_interval": 0}
    return type("Bar", (base,), unshared)
