"""Whether the Cython modules were built. Without them everything still runs, slowly."""

import functools
import importlib
from typing import Any

from fastai_fasttok.errors import warn

MISSING = "the compiled modules are missing"

arrays: Any
try:
    arrays = importlib.import_module("fastai_fasttok.native.arrays")
except ImportError:
    arrays = None


@functools.cache
def available() -> bool:
    """True if compiled engines can run. Otherwise warns, once per process."""
    if arrays is None:
        warn(
            f"fastai_fasttok runs on its slow general engine because {MISSING}. "
            "The tokens are the same. For speed, install a C++ compiler and reinstall."
        )
    return arrays is not None
