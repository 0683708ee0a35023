"""Chooses the Cython modules if they were built, and otherwise their slow Python fallbacks.

Write `compiled.arrays.f(...)` at each call, so that a test can replace `arrays` with `fallbacks`.
"""

import functools
import importlib
from contextlib import suppress
from typing import TYPE_CHECKING

from fastai_fasttok.errors import warn
from fastai_fasttok.native import fallbacks

MISSING = "the compiled modules are missing"

arrays = fallbacks
if not TYPE_CHECKING:  # The fallbacks' annotations serve for the compiled functions too.
    with suppress(ImportError):
        arrays = importlib.import_module("fastai_fasttok.native.arrays")


def is_built() -> bool:
    return arrays is not fallbacks


@functools.cache
def available() -> bool:
    """Whether the compiled engines can run. If they can't, this warns, once per process."""
    if not is_built():
        warn(
            f"fastai_fasttok runs on its slow general engine because {MISSING}. "
            "The tokens are the same. For speed, install a C++ compiler and reinstall."
        )
    return is_built()


def token_table() -> fallbacks.TokenList:
    """An empty `TokenTable`, compiled if possible."""
    if not is_built():
        return fallbacks.TokenTable()
    from fastai_fasttok.native.tokens import TokenTable

    return TokenTable()  # type: ignore[return-value]
