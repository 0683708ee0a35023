"""What the pickles and exports of the `Tokenizer` and `Numericalize` transforms hold."""

from typing import Any

from fastai.data.core import L, Pipeline

# Attributes that a pickle holds in another form, or that are made again when it is opened.
_NOT_PICKLED = {"__signature__", "_tok", "_rules_in_tok", "_counter", "_uncounted", "_exported"}
_NOT_PICKLED |= {"_followed", "files", "has_warned", "_rules", "_given"}
# The key for a subclass's attribute `version`, since the key "version" has the format's version.
_SUBCLASS_VERSION = "attribute version"


def pickled_attributes(step: Any) -> dict[str, Any]:
    """The attributes of a transform for its pickle, with any that a user's subclass added."""
    attributes = {name: value for name, value in vars(step).items() if name not in _NOT_PICKLED}
    if "version" in attributes:
        attributes[_SUBCLASS_VERSION] = attributes.pop("version")
    return attributes


def restore_attributes(step: Any, state: dict[str, Any]) -> None:
    if _SUBCLASS_VERSION in state:
        state["version"] = state.pop(_SUBCLASS_VERSION)
    vars(step).update(state)


def pipeline_to_export(pipeline: Any, tokenizer: Any) -> Any:
    """`pipeline` with a twin of its `tokenizer`, whose pickle omits the training set's counts.

    The twin shares the transform's attributes, and loaders that shared their steps still do.
    """
    attributes, kind = vars(tokenizer), tokenizer.__class__
    twin, last = attributes["_exported"] or (kind.__new__(kind), Pipeline())
    twin.__dict__ = attributes
    steps = [twin if step is tokenizer else step for step in pipeline.fs]
    if list(map(id, steps)) != list(map(id, last.fs)):
        last = Pipeline()
        last.fs = L(steps)
    attributes["_exported"] = twin, last
    return Pipeline(last, pipeline.split_idx)
