"""One progress bar for a whole job, shown only once the job proves to be long."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar

DELAY_SECONDS = 1.0
# Up to this a job is too short for a bar, which costs more than a short text does.
_FEW_ROWS = 16

_current: ContextVar[Callable[[int], object] | None] = ContextVar("progress", default=None)


@contextlib.contextmanager
def progress_bar(total_rows: int | None) -> Iterator[None]:
    """Within this block `advance` moves one bar. Nested blocks share the outermost one's."""
    if _current.get() is not None or (total_rows is not None and total_rows <= _FEW_ROWS):
        yield
        return
    in_jupyter = "ipykernel" in sys.modules
    if in_jupyter and importlib.util.find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm
    with tqdm(
        total=total_rows,
        desc="Tokenizing",
        unit=" rows",
        unit_scale=True,
        delay=DELAY_SECONDS,
        leave=False,
        disable=False if in_jupyter else None,  # None: only on a terminal
    ) as bar:
        token = _current.set(bar.update)
        try:
            yield
        finally:
            _current.reset(token)


def advance(rows: int) -> None:
    update = _current.get()
    if update is not None:
        update(rows)
