"""Repairs fastai in its worker processes too.

On macOS, Windows and Python 3.14, workers are not forked. They import the main script, if there is
one, and then the modules that their task needs. In a notebook, they would import fastai unrepaired.
"""

import copy
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from fastai_fasttok.v1.wrapping import Call, fastai_module, wrap


class Worker(multiprocessing.Process):
    """A new process unpickles this class first, and so imports the repairs before fastai."""


def repair_workers() -> None:
    for module in ("core", "text.transform", "text.data"):
        fastai_module(module).ProcessPoolExecutor = _Pool
    wrap(fastai_module("basic_data").DeviceDataLoader, "__iter__", before=_use_repaired_workers)


def _use_repaired_workers(call: Call) -> None:
    loader = call.instance.dl
    if getattr(loader, "num_workers", 0) and not getattr(loader, "multiprocessing_context", True):
        loader.multiprocessing_context = _context()


class _Pool(ProcessPoolExecutor):
    # It takes every argument, since `from fastai.text import *` gives users this class too.
    def __init__(
        self, max_workers: int | None = None, mp_context: Any = None, *more: Any, **options: Any
    ) -> None:
        super().__init__(max_workers, mp_context or _context(), *more, **options)


def _context() -> Any:
    """A context that starts `Worker`s, or None (the default context) where processes are forked."""
    context: Any = copy.copy(multiprocessing.get_context())
    context.Process = Worker
    return None if context.get_start_method() == "fork" else context
