"""Repairs to how fastai and its models' layers use torch."""

import inspect
import sys
import types
from typing import Any

import torch

from fastai_fasttok.v1.wrapping import Call, fastai_module, wrap


def repair_pinning() -> None:
    if hasattr(torch, "accelerator") and not torch.accelerator.is_available():
        # fastai pins memory by default, and torch now warns at every epoch that it can't.
        start_loader = fastai_module("basic_data").intercept_args
        start_loader.__defaults__ = tuple(
            False if parameter.name == "pin_memory" else parameter.default
            for parameter in inspect.signature(start_loader).parameters.values()
            if parameter.default is not parameter.empty
        )


def repair_accumulation() -> None:
    """`AccumulateScheduler` divides every gradient, but torch 2's `zero_grad` sets them to None."""
    scheduler = fastai_module("train").AccumulateScheduler
    wrap(scheduler, "on_backward_end", before=_fill_missing_gradients, when=_is_about_to_step)
    wrap(scheduler, "on_epoch_end", before=_fill_missing_gradients)


def _is_about_to_step(call: Call) -> bool:
    return bool(call.instance.acc_batches % call.instance.n_step == 0)


def _fill_missing_gradients(call: Call) -> None:
    scheduler = call.instance
    for parameter in scheduler.learn.model.parameters():
        if parameter.requires_grad and parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
            # Just after a step there may be no sample, and 0 / 0 would ruin the weights.
            scheduler.acc_samples = scheduler.acc_samples or 1


def repair_byte_masks() -> None:
    transformer, learner = fastai_module("text.models.transformer"), fastai_module("text.learner")
    for layer in (transformer.MultiHeadAttention, transformer.MultiHeadRelativeAttention):
        for name in ("_apply_attention", "_attention_einsum"):
            wrap(layer, name, before=_make_mask_boolean)
    wrap(transformer.DecoderLayer, "forward", instead=_retry_with_boolean_mask)
    wrap(learner, "masked_concat_pool", before=_make_mask_boolean)


def _make_mask_boolean(call: Call) -> None:
    if getattr(call.arguments.get("mask"), "dtype", None) == torch.uint8:
        call.arguments["mask"] = call.arguments["mask"].bool()


def _retry_with_boolean_mask(call: Call) -> Any:
    """The user's own attention class may rely on a mask of bytes, so that is tried first."""
    try:
        return call.run_original()
    except RuntimeError as error:
        if "bool" not in str(error).lower():
            raise
    _make_mask_boolean(call)
    return call.run_original()


def repair_qrnn() -> None:
    """The QRNN's CUDA kernels don't compile with torch 1.11 or later, so it runs without them."""
    # Importing it calls `load`, which compiles the kernels wherever CUDA is available.
    name = "torch.utils.cpp_extension"
    real: Any = sys.modules.get(name)
    sys.modules[name] = types.SimpleNamespace(load=lambda **_: None)  # type: ignore[assignment]
    try:
        qrnn = fastai_module("text.models.qrnn")
    finally:
        del sys.modules[name]
        if real:
            sys.modules[name] = real
    qrnn.dispatch_cuda = lambda kernel, in_torch, source: in_torch
    wrap(qrnn.QRNNLayer, "forward", instead=_with_separate_gates)


def _with_separate_gates(call: Call) -> Any:
    """fastai cuts a layer's output into gates and changes them in place, which torch refuses."""

    def copied_when_cut(_: Any, inputs: Any, gates: Any) -> Any:
        return types.SimpleNamespace(
            chunk=lambda count, dim: [gate.clone() for gate in gates.chunk(count, dim)]
        )

    with call.instance.linear.register_forward_hook(copied_when_cut):
        return call.run_original()
