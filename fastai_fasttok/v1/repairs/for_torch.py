"""Repairs to how fastai uses torch."""

import functools
import inspect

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
