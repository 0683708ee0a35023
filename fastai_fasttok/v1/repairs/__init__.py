"""Makes fastai 1.0.61's text API run on today's numpy, pandas, torch, spaCy and sentencepiece.

Each repair changes only what fastai's own code sees, and acts only where fastai would fail or
garble its input. docs/reference/fastai-v1.md lists them.
"""

import importlib.metadata
import importlib.util
import sys
import types
from typing import Any

from fastai_fasttok.checks import require_fastai
from fastai_fasttok.v1.wrapping import fastai_module


def import_repaired_fastai() -> None:
    require_fastai(1)
    _import_without_pkg_resources()
    # Only now, so that a user who lacks fastai is told of that and not of torch or pandas.
    from fastai_fasttok.v1.repairs import (
        for_data,
        for_loading,
        for_tokenizers,
        for_torch,
        for_workers,
    )

    for_data.repair_numpy()
    for_data.name_missing_columns()
    for_data.repair_missing_fields()
    for_data.repair_single_rows()
    for_data.repair_widening()
    for_loading.repair_loading()
    for_torch.repair_pinning()
    for_torch.repair_accumulation()
    for_torch.repair_byte_masks()
    for_torch.repair_qrnn()
    for_tokenizers.repair_spacy_blank()
    for_tokenizers.repair_sentencepiece_paths()
    for_workers.repair_workers()


def _import_without_pkg_resources() -> None:
    if "pkg_resources" not in sys.modules and importlib.util.find_spec("pkg_resources") is None:
        stand_in: Any = types.ModuleType("pkg_resources")
        stand_in.require = _require
        sys.modules["pkg_resources"] = stand_in
        # The stand-in exists only while fastai imports it, so that no other library finds it.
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
