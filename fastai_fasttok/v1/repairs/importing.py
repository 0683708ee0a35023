"""Imports fastai where setuptools no longer has pkg_resources."""

import importlib.metadata
import importlib.util
import sys
import types
from typing import Any

from fastai_fasttok.v1.repairs.amending import fastai_module


def import_without_pkg_resources() -> None:
    if "pkg_resources" not in sys.modules and importlib.util.find_spec("pkg_resources") is None:
        stand_in: Any = types.ModuleType("pkg_resources")
        stand_in.require = _require
        sys.modules["pkg_resources"] = stand_in
        # Only while the one module that asks for it loads, so that no other library finds it.
        try:
            fastai_module("imports.core")
        finally:
            del sys.modules["pkg_resources"]
    fastai_module("text")


def _require(requirement: str) -> None:
    from packaging.requirements import Requirement

    wanted = Requirement(requirement)
    version = importlib.metadata.version(wanted.name)
    if not wanted.specifier.contains(version, prereleases=True):
        raise ImportError(f"fastai needs {requirement}, but version {version} is installed.")
