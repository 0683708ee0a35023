"""`HFModel`'s part of `_pickles`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fastai_fasttok.errors import require_version

HOMES = {
    "_pickles_model": "make_optimizer",
    "training.hf_model": "HFModel",
    "training.learners": "default_groups",
    "v2.learners": "AdaptLearner NoActivations RepaddingEncoder",
}
RELEASED = {
    "adapters.models": "HFModel",
    "hf_model": "HFModel default_groups",
    "v2.learners": "AdaptLearner CheckHFModel=AdaptLearner NoActivations make_optimizer",
}


def current_model(state: dict[str, Any], newest: int) -> dict[str, Any]:
    """The attributes of a pickled `HFModel`."""
    version = state.get("version")
    require_version("This saved HFModel", version, newest)
    found = dict(state["attributes"] if version != 1 else state)
    if version == 1:
        del found["version"]
    if version in (1, 2):
        found["_buffers"] = {**found["_buffers"], "class_order": None}
        # A module that holds no transformers model was trained on batches as they were padded.
        modules = found["_modules"]["model"].modules()
        found["_moves_padding"] = any(hasattr(type(each), "base_model_prefix") for each in modules)
        found = {"_format": None, "_frozen_by_user": None, "_passed_trial": None, **found}
        found["_half_weights"] = []
    return found


def current_weights(state: dict[str, Any], prefix: str, metadata: Any, class_order: Any) -> None:
    """In version 1 of an `HFModel`'s state dict, the head's outputs are in the data's order."""
    if metadata.get("version") == 1 and class_order is not None:
        state[f"{prefix}class_order"] = class_order.sort().values


def make_optimizer(opt_func: Any, model: Any, groups: Any, /, **options: Any) -> Any:
    """A fastai 2 optimizer that also loads a state with one group, as an `HFModel` once had."""
    optimizer = opt_func(groups, **options)
    optimizer.load_state_dict = partial(_load_ungrouped, optimizer, model)
    return optimizer


make_optimizer.__module__ = "fastai_fasttok._pickles"


def _load_ungrouped(optimizer: Any, model: Any, state: dict[str, Any]) -> None:
    groups = [list(group) for group in optimizer.param_lists]
    held = {parameter for group in groups for parameter in group}
    in_one_group = [parameter for parameter in model.parameters() if parameter in held]
    if "param_groups" in state:
        load_regrouped(optimizer.opt, [in_one_group], state)
        return

    def regroup(values: Any) -> list[list[Any]]:
        by_parameter = dict(zip(in_one_group, values, strict=True))
        return [[by_parameter[parameter] for parameter in group] for group in groups]

    if len(hypers := state["hypers"]) == 1 < len(groups):
        state = {
            **state,
            "hypers": type(hypers)([dict(hypers[0]) for _ in groups]),
            "state": [each for group in regroup(state["state"]) for each in group],
        }
        if state.get("slow_weights") is not None:  # Lookahead's
            state["slow_weights"] = regroup(state["slow_weights"][0])
    type(optimizer).load_state_dict(optimizer, state)


def load_regrouped(optimizer: Any, saved: Sequence[Sequence[Any]], state: dict[str, Any]) -> None:
    """Load a torch optimizer's state, which may have the `saved` groups instead of its own."""
    groups, wanted = state["param_groups"], [group["params"] for group in optimizer.param_groups]
    if [len(group["params"]) for group in groups] == [*map(len, saved)]:
        numbers = (number for group in groups for number in group["params"])
        keys = dict(zip((each for group in saved for each in group), numbers, strict=True))
        if all(parameter in keys for group in wanted for parameter in group):
            regrouped = [
                {**groups[index % len(groups)], "params": [keys[each] for each in group]}
                for index, group in enumerate(wanted)
            ]
            state = {**state, "param_groups": regrouped}
    optimizer.load_state_dict(state)
