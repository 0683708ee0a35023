"""Repairs to how fastai uses torch."""

import functools
import inspect
from typing import Any

from fastai_fasttok.v1.repairs.amending import Amended, fastai_module


def repair_torch_load() -> None:
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 6):
        # fastai stores whole objects. As ever with pickles, open only files that you trust.
        old_torch = Amended(torch, load=functools.partial(torch.load, weights_only=False))
        for module in ("basic_data", "basic_train", "data_block", "text.learner"):
            fastai_module(module).torch = old_torch


def repair_pinning() -> None:
    import torch

    if hasattr(torch, "accelerator") and not torch.accelerator.is_available():
        # fastai pins memory by default, and torch now warns at every epoch that it can't.
        start_loader = fastai_module("basic_data").intercept_args
        start_loader.__defaults__ = tuple(
            False if parameter.name == "pin_memory" else parameter.default
            for parameter in inspect.signature(start_loader).parameters.values()
            if parameter.default is not parameter.empty
        )


def repair_zero_grad() -> None:
    import torch

    if not _drops_gradients(torch.optim.Optimizer):
        return
    wrapper = fastai_module("callback").OptimWrapper
    zero_grad = wrapper.zero_grad

    # AccumulateScheduler divides the gradients at the end of an epoch, even just after a step.
    @functools.wraps(zero_grad)
    def fill_with_zeros(self: Any) -> None:
        if _drops_gradients(self.opt.__class__):
            self.opt.zero_grad(set_to_none=False)
        else:
            zero_grad(self)

    wrapper.zero_grad = fill_with_zeros


@functools.cache
def _drops_gradients(optimizer_class: Any) -> bool:
    option = inspect.signature(optimizer_class.zero_grad).parameters.get("set_to_none")
    return option is not None and option.default is True
