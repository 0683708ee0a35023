"""What a learner of either version of fastai tells its model about its data."""

# ruff: noqa: SLF001
import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch

from fastai_fasttok import _pickles
from fastai_fasttok.errors import InputError
from fastai_fasttok.training import architectures, checks, parameter_groups, trial
from fastai_fasttok.training.batch_formats import Pad, observed_format
from fastai_fasttok.training.hf_model import HFModel, engine_of, has_own_forward


def unwrapped(model: Any) -> Any:
    """The model without the wrappers of `torch.compile` and of parallel training."""
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if "_orig_mod" in getattr(model, "_modules", ()) else model


def hf_model_in(model: Any) -> HFModel | None:
    """The `HFModel` that gets `model`'s input, also at the start of a `Sequential`."""
    model = unwrapped(model)
    if isinstance(model, torch.nn.Sequential) and len(model):
        return hf_model_in(model[0])
    return model if isinstance(model, HFModel) else None


def hf_models_within(model: Any) -> list[HFModel]:
    """The `HFModel`s anywhere in `model` that share the first one's tokenizer."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    found = [module for module in modules if isinstance(module, HFModel)]
    return [each for each in found if each.tokenizer is found[0].tokenizer]


def gives_heads_logits(model: Any) -> bool:
    return isinstance(unwrapped(model), HFModel) and not has_own_forward(unwrapped(model))


def expect_rows(model: HFModel, pad: Pad, rows: checks.Rows, eos: bool, pairs: bool | None) -> None:
    """Get ready for a loader's padded rows. `pairs` is None for ids that the user made."""
    form = observed_format(engine_of(model), pad)
    form["ends_in_eos"], form["may_hold_pairs"] = eos, pairs is not False
    model._expect(form)
    layout = model._plan.layout
    if pairs and layout.pair and layout.separator is None:
        raise InputError(
            "This tokenizer puts no token between a pair's texts, so the ids don't tell their "
            "token types. Join the texts into one column."
        )
    checks.check_rows(model.model, engine_of(model), layout, pad, rows)


def expect_streams(model: HFModel, width: int, rows: checks.Rows) -> None:
    """Get ready for a language model's batches, which have no padding."""
    model._expect(None, reads_streams=True)
    checks.check_streams(model.model, width, rows)


def has_new_model(outer: Any) -> bool:
    """Whether a learner's model has an `HFModel` that hasn't been told the data's classes."""
    return any(model._is_new for model in hf_models_within(outer))


def expect_classes(outer: Any, targets: Any, name: str, is_by_class: bool) -> None:
    """Order the logits as `targets` lists its classes under `name`, and check their number."""
    classes: Any = getattr(targets, name, None)
    for model in hf_models_within(outer):
        order = _order_of(model, classes)
        if gives_heads_logits(outer):
            _reorder(model, order, getattr(targets, "c", None) if is_by_class else None)
        elif order and model.class_order is None:
            # The user's code reads these logits, and may already expect either order.
            labels = architectures.labels_of(model.model)
            raise InputError(
                f"The model's id2label lists the classes as {labels}, and the data as "
                f"{list(classes)}. Give the data the model's order, as with "
                "CategoryBlock(vocab=..., sort=False) or classes=. If your own code reorders the "
                "logits, set id2label to the data's order."
            )
        model._is_new = False


def _reorder(model: HFModel, order: list[int] | None, count: Any) -> None:
    model.class_order = logits = None
    with trial.trying(model):
        logits = model.forward(trial.sample_row(model, engine_of(model), 2))
    if isinstance(count, int) and logits is not None and logits.ndim == 2:
        checks.check_outputs(logits.shape[1], count)
    if order and (logits is None or logits.shape[-1] == len(order)):
        model.class_order = torch.tensor(order, device=next(model.parameters()).device)


def _order_of(model: HFModel, classes: Any) -> list[int] | None:
    """The head's output for each class, if it has the same classes in another order."""
    labels = architectures.labels_of(model.model)
    wanted = [] if classes is None else [str(each).lower() for each in classes]
    order = [labels.index(label) for label in wanted if label in labels]
    return order if len(set(order)) == len(labels) == len(wanted) and labels != wanted else None


def mask_in_lstm(encoder: Any, pad_id: int) -> None:
    """fastai's classifier masks id 1 and never trains its embedding, whichever id pads the data."""
    if pad_id != 1:
        for module in encoder.modules():
            for name in ("pad_idx", "padding_idx"):
                if vars(module).get(name) == 1:
                    setattr(module, name, pad_id)


@_pickles.named
def default_groups(model: Any) -> list[parameter_groups.Group]:
    """The parameter groups, without parameters that were frozen before the first call, as by LoRA.

    Parameters that fastai's `freeze` froze later stay in their groups, so `unfreeze` finds them.
    """
    left_out = {parameter for parameter in model.parameters() if not parameter.requires_grad}
    if (inner := hf_model_in(model)) is not None:
        named = dict(inner.named_parameters())
        if inner._frozen_by_user is None:
            inner._frozen_by_user = [name for name in named if named[name] in left_out]
        left_out -= {named[name] for name in named.keys() - inner._frozen_by_user}
    groups = ([p for p in group if p not in left_out] for group in parameter_groups.split(model))
    return [group for group in groups if group]


@contextlib.contextmanager
def without_folder_names(model: Any) -> Iterator[None]:
    """Hide the folder that the model was loaded from, which transformers and peft record."""
    with contextlib.ExitStack() as undo:
        for module in model.modules() if hf_models_within(model) else ():
            adapters = getattr(module, "peft_config", {}).values()
            for holder in (module, getattr(module, "config", module), *adapters):
                for name, value in list(getattr(holder, "__dict__", {}).items()):
                    if name.endswith("name_or_path") and os.path.exists(value or ""):
                        undo.callback(vars(holder).__setitem__, name, value)
                        vars(holder)[name] = ""
        yield
