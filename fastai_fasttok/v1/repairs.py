"""Makes fastai 1.0.61's text API run on today's numpy, pandas, torch and spaCy.

Each repair is made only if its fault is present, and changes only names in fastai's own modules.
docs/fastai-v1.md lists them.
"""

import functools
import importlib
import importlib.metadata
import importlib.util
import inspect
import sys
import types
from typing import Any

import numpy as np

from fastai_fasttok.adapters.generation import require_fastai


class _Amended(types.ModuleType):
    """A library as one of fastai's modules sees it: itself, but for a few names."""

    def __init__(self, library: types.ModuleType, **changes: Any) -> None:
        super().__init__(library.__name__)
        vars(self).update(changes, _library=library)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def import_repaired_fastai() -> None:
    require_fastai(1)
    _import_without_pkg_resources()
    _repair_numpy()
    _repair_torch_load()
    _repair_pinning()
    _repair_spacy_blank()
    _repair_missing_fields()
    _repair_single_rows()


def _fastai(module: str) -> Any:
    return importlib.import_module(f"fastai.{module}")


def _import_without_pkg_resources() -> None:
    if "pkg_resources" not in sys.modules and importlib.util.find_spec("pkg_resources") is None:
        stand_in: Any = types.ModuleType("pkg_resources")
        stand_in.require = _require
        sys.modules["pkg_resources"] = stand_in
        # Only while the one module that asks for it loads, so that no other library finds it.
        try:
            _fastai("imports.core")
        finally:
            del sys.modules["pkg_resources"]
    _fastai("text")


def _require(requirement: str) -> None:
    from packaging.requirements import Requirement

    wanted = Requirement(requirement)
    version = importlib.metadata.version(wanted.name)
    if not wanted.specifier.contains(version, prereleases=True):
        raise ImportError(f"fastai needs {requirement}, but version {version} is installed.")


def _repair_numpy() -> None:
    if np.lib.NumpyVersion(np.__version__) < "1.24.0":
        return
    random = _Amended(np.random, permutation=_ragged_permutation)
    old_numpy = _Amended(np, array=_ragged_array, random=random, int=int, object=object)
    for module in ("core", "data_block", "text.data"):
        _fastai(module).np = old_numpy


def _ragged_array(items: Any, dtype: Any = None, **options: Any) -> Any:
    try:
        return np.array(items, dtype, **options)
    except ValueError as error:
        if dtype is not None or "inhomogeneous" not in str(error):
            raise
        return np.fromiter(items, object, len(items))


def _ragged_permutation(items: Any) -> Any:
    return np.random.permutation(_ragged_array(items) if isinstance(items, list) else items)


def _repair_torch_load() -> None:
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 6):
        # fastai stores whole objects. As ever with pickles, open only files that you trust.
        old_torch = _Amended(torch, load=functools.partial(torch.load, weights_only=False))
        for module in ("basic_data", "basic_train", "data_block", "text.learner"):
            _fastai(module).torch = old_torch


def _repair_pinning() -> None:
    import torch

    if hasattr(torch, "accelerator") and not torch.accelerator.is_available():
        # fastai pins memory by default, and torch now warns at every epoch that it can't.
        start_loader = _fastai("basic_data").intercept_args
        start_loader.__defaults__ = tuple(
            False if parameter.name == "pin_memory" else parameter.default
            for parameter in inspect.signature(start_loader).parameters.values()
            if parameter.default is not parameter.empty
        )


def _repair_spacy_blank() -> None:
    import spacy

    parameters = inspect.signature(spacy.blank).parameters.values()
    if not any(p.name == "disable" or p.kind is p.VAR_KEYWORD for p in parameters):
        # A blank pipeline has nothing to disable.
        def blank(lang: str, disable: object = ()) -> Any:
            return spacy.blank(lang)

        _fastai("text.transform").spacy = _Amended(spacy, blank=blank)


def _repair_missing_fields() -> None:
    import pandas

    if not pandas.Series([None], dtype=object).astype(str).isna().any():
        return
    data = _fastai("text.data")
    join_texts = data._join_texts

    @functools.wraps(join_texts)
    def join_spelled_out(texts: Any, *arguments: Any, **options: Any) -> Any:
        if np.any(pandas.isna(texts)):
            texts = np.frompyfunc(str, 1, 1)(np.asarray(texts, object))
        return join_texts(texts, *arguments, **options)

    data._join_texts = join_spelled_out


def _repair_single_rows() -> None:
    data_block = _fastai("data_block")
    squeeze = data_block._maybe_squeeze

    @functools.wraps(squeeze)
    def squeeze_columns_only(table: Any) -> Any:
        if np.ndim(table) == 2 and len(table) == 1:
            return np.asarray(table)[:, 0] if table.shape[1] == 1 else table
        return squeeze(table)

    data_block._maybe_squeeze = squeeze_columns_only
