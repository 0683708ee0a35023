"""Repairs fastai in its worker processes too.

On macOS, Windows and Python 3.14, workers are not forks. They import the main script, if there is
one, and then whatever their work names, which in a notebook would be fastai before its repairs.
"""

import copy
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from fastai_fasttok.v1.repairs.amending import fastai_module


class Worker(multiprocessing.Process):
    """Its class is the first thing that the new process unpickles, which imports the repairs."""


def repair_workers() -> None:
    for module in ("core", "text.transform", "text.data"):
        fastai_module(module).ProcessPoolExecutor = _Pool
    loader = fastai_module("basic_data").DeviceDataLoader
    iterate = loader.__iter__

    @functools.wraps(iterate)
    def with_repaired_workers(self: Any) -> Any:
        if getattr(self.dl, "num_workers", 0) and not getattr(
            self.dl, "multiprocessing_context", True
        ):
            self.dl.multiprocessing_context = _context()
        return iterate(self)

    loader.__iter__ = with_repaired_workers


class _Pool(ProcessPoolExecutor):
    # With all of its arguments, since `from fastai.text import *` gives users this name too.
    def __init__(
        self, max_workers: int | None = None, mp_context: Any = None, *more: Any, **options: Any
    ) -> None:
        super().__init__(max_workers, mp_context or _context(), *more, **options)


def _context() -> Any:
    """None, which means the default one, where that forks."""
    context: Any = copy.copy(multiprocessing.get_context())
    context.Process = Worker
    return None if context.get_start_method() == "fork" else context
