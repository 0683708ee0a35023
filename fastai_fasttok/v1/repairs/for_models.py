"""Repairs to the models' layers."""

import functools
import types
import warnings
from collections.abc import Callable
from typing import Any

from fastai_fasttok.v1.repairs.amending import fastai_module


def repair_byte_masks() -> None:
    if _accepts_byte_masks():
        return
    transformer, learner = fastai_module("text.models.transformer"), fastai_module("text.learner")
    # Both, since a DecoderLayer takes any attention class, and attention is also used on its own.
    for layer in (transformer.DecoderLayer, transformer.MultiHeadAttention):
        layer.forward = _with_boolean_mask(layer.forward, position=2)
    learner.masked_concat_pool = _with_boolean_mask(learner.masked_concat_pool, position=1)


def _accepts_byte_masks() -> bool:
    import torch

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.zeros(1).masked_fill(torch.zeros(1).byte(), 0)
    except RuntimeError:
        return False
    return True


def _with_boolean_mask(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    import torch

    def boolean(mask: Any) -> Any:
        return mask.bool() if getattr(mask, "dtype", None) == torch.uint8 else mask

    @functools.wraps(function)
    def masked(*args: Any, **kwargs: Any) -> Any:
        if "mask" in kwargs:
            kwargs["mask"] = boolean(kwargs["mask"])
        elif len(args) > position:
            args = (*args[:position], boolean(args[position]), *args[position + 1 :])
        return function(*args, **kwargs)

    return masked


def repair_qrnn() -> None:
    import torch

    # This came with the rule that the results of `chunk` can't be changed in place.
    if not hasattr(torch, "unsafe_chunk"):
        return
    models = fastai_module("text.models")
    if hasattr(models, "qrnn"):
        _separate_gates(models.qrnn.QRNNLayer)
    else:
        models.__class__ = _AwaitingQrnn


class _AwaitingQrnn(types.ModuleType):
    """fastai.text.models until its qrnn is imported, which is slow: with CUDA it compiles.

    Python binds a submodule to its package after any kind of import, an unpickler's too.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "qrnn":
            _separate_gates(value.QRNNLayer)
            super().__setattr__("__class__", types.ModuleType)


def _separate_gates(layer_class: Any) -> None:
    forward = layer_class.forward

    @functools.wraps(forward)
    def forward_with_separate_gates(self: Any, *args: Any, **kwargs: Any) -> Any:
        return forward(_LayerWithSeparateGates(self), *args, **kwargs)

    layer_class.forward = forward_with_separate_gates


class _LayerWithSeparateGates:
    """A QRNNLayer for the length of one call, so that the model holds nothing of ours to pickle."""

    def __init__(self, layer: Any) -> None:
        vars(self)["_layer"] = layer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._layer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._layer, name, value)

    def linear(self, source: Any) -> Any:
        gates = self._layer.linear(source)
        # All that fastai does with the result is cut it into gates, which it changes in place.
        return types.SimpleNamespace(
            chunk=lambda count, dim: [gate.clone() for gate in gates.chunk(count, dim)]
        )
