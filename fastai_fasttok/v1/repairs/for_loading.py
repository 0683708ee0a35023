"""Repairs to how fastai loads files: weights safely, and whole objects from any year."""

import io
import pickle
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from pandas.compat import pickle_compat

from fastai_fasttok.errors import FormatError
from fastai_fasttok.v1.wrapping import Amended, Call, fastai_module, wrap

_wants_weights = ContextVar("wants_weights", default=False)
# The numpy functions that make a scalar or an array, such as a learning rate or a vocabulary.
_NUMPY_MAKERS: dict[str, Any] = {"numpy.dtype": np.dtype, "numpy.ndarray": np.ndarray} | {
    f"numpy.{core}.multiarray.{name}": sample.__reduce__()[0]
    for core in ("core", "_core")
    for name, sample in (("scalar", np.float64()), ("_reconstruct", np.empty(0)))
}
# What fastai's classes have gained since 1.0.46, and so their older pickles lack.
_LATER_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "LabelSmoothingCrossEntropy": {"reduction": "mean"},
    "MultiBatchEncoder": {"pad_idx": 1},
    "SPProcessor": {"enc": "utf8"},
    "TextList": {"sep": " "},
    "TokenizeProcessor": {"include_bos": True, "include_eos": False},
    "TransformerXL": {"init": False},
    "WeightDropout": {"idxs": None},
}


def repair_loading() -> None:
    for module in ("basic_data", "basic_train", "data_block"):
        fastai_module(module).torch = Amended(torch, load=_load)
    # `load` shares its module with `load_learner`, and may call `purge`, which pickles a learner.
    learner, text_learner = fastai_module("basic_train").Learner, fastai_module("text.learner")
    wrap(learner, "load", instead=partial(_run_wanting_weights, True))
    wrap(learner, "purge", instead=partial(_run_wanting_weights, False))
    text_learner.torch = Amended(torch, load=_load_weights)
    text_learner.pickle = Amended(pickle, load=lambda file: _TokensUnpickler(file).load())

    text = fastai_module("text")
    for name, defaults in _LATER_ATTRIBUTES.items():
        for attribute, value in defaults.items():
            setattr(getattr(text, name), attribute, value)
    text.FlattenedLoss.__setstate__ = _restore_loss
    text.models.awd_lstm.PoolingLinearClassifier = text.PoolingLinearClassifier  # it has moved


def _run_wanting_weights(wants_weights: bool, call: Call) -> Any:
    before = _wants_weights.set(wants_weights)
    try:
        return call.run_original()
    finally:
        _wants_weights.reset(before)


def _load_weights(source: Any, **options: Any) -> Any:
    """From torch 2.6 on, this loads only tensors and plain data, to which numpy's is added."""
    if torch.__version__ < "2.6":
        return torch.load(source, **options)
    allowed = [(maker, name) for name, maker in _NUMPY_MAKERS.items()]
    with torch.serialization.safe_globals([*allowed, *(type(np.dtype(c)) for c in "?ilqfd")]):
        return torch.load(source, **options)


class _TokensUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in {*_NUMPY_MAKERS, "_codecs.encode"}:
            raise FormatError(
                f"This vocabulary would run {module}.{name}. If you trust the file, load it with "
                "pickle and save it again as a plain list of strings."
            )
        return super().find_class(module, name)


def _load(source: Any, **options: Any) -> Any:
    if _wants_weights.get():
        return _load_weights(source, **options)
    load = partial(torch.load, source, weights_only=False, **options)
    start = source.tell() if isinstance(source, io.IOBase) else None
    try:
        loaded = load()
    except (AttributeError, ImportError, TypeError):  # old pandas or torch objects
        if start is not None:
            source.seek(start)
        old_pickle = SimpleNamespace(__name__="pickle", Unpickler=_OldUnpickler, load=pickle.load)
        loaded = load(pickle_module=old_pickle)
    if isinstance(loaded, dict):  # an export
        _update_loss(loaded.get("loss_func"))
        # torch 1.13 unpickles an old LSTM without an error, and fails when it is used.
        for module in getattr(loaded.get("model"), "modules", tuple)():
            _add_flat_weights(module, vars(module))
    return loaded


class _OldUnpickler(pickle_compat.Unpickler):  # type: ignore[misc]
    """pandas' unpickler for its own old files. It is written in Python, and so is slow."""

    def load_build(self) -> None:
        _add_flat_weights(*self.stack[-2:])
        super().load_build()

    dispatch = {**pickle_compat.Unpickler.dispatch, pickle.BUILD[0]: load_build}  # noqa: RUF012


def _add_flat_weights(module: Any, state: Any) -> None:
    if isinstance(module, torch.nn.RNNBase) and "_flat_weights_names" not in state:
        names = [name for layer in state["_all_weights"] for name in layer]
        state["_flat_weights_names"] = names
        state["_flat_weights"] = [state["_parameters"][name] for name in names]


def _restore_loss(flattened: Any, state: dict[str, Any]) -> None:
    vars(flattened).update(state)
    _update_loss(state.get("func"))


def _update_loss(loss: Any) -> None:
    if isinstance(loss, torch.nn.CrossEntropyLoss):
        vars(loss).setdefault("label_smoothing", 0.0)
