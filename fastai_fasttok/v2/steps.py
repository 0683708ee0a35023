"""Tells what the steps of a fastai pipeline do, where that can be known without running them."""

from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Any

from fastai.data import transforms
from fastai.data.transforms import ColReader
from fastai.imports import noop

# Each gives a result that depends on its input alone.
_LABEL_STEPS = (
    transforms.Categorize,
    transforms.MultiCategorize,
    transforms.OneHotEncode,
    transforms.EncodedMultiCategorize,
    transforms.RegressionSetup,
)


def function_of(step: Any) -> Any:
    """The plain function that a pipeline has made `step` of, or None."""
    encodes = vars(step).get("encodes")
    if by_type := getattr(encodes, "funcs", None):  # fastai 2.7
        functions = {function for table in by_type.d.values() for function in table.d.values()}
    else:
        functions = {method.implementation for method in getattr(encodes, "methods", ())}
    return functions.pop() if len(functions) == 1 else None


def working_steps(steps: Iterable[Any]) -> list[Any]:
    return [step for step in steps if function_of(step) is not noop]


def columns_read_by(step: Any) -> list[Any]:
    """The columns whose cells `step` hands on as they are. Empty if it does anything else."""
    if type(step) is ColReader:
        return [] if step.pref or step.suff or step.label_delim is not None else list(step.cols)
    function = function_of(step)
    # A getter has no name, so fastai 2.8 wraps it in a function that closes over it.
    held = [function]
    if getattr(function, "__module__", None) == "fasttransform.transform":
        held = [cell.cell_contents for cell in function.__closure__ or ()]
    getters = (getter for getter in held if type(getter) in (attrgetter, itemgetter))
    return next((list(getter.__reduce__()[1]) for getter in getters), [])


def label_source(steps: list[Any]) -> Any:
    """The step that reads the labels, if all after it are fastai's own steps for labels."""
    return steps[0] if steps and all(type(step) in _LABEL_STEPS for step in steps[1:]) else None


def label_columns(steps: list[Any], frame: Any) -> list[Any]:
    """The columns of `frame` that alone decide what these steps give. Empty if that is unknown."""
    if type(reader := label_source(steps)) is not ColReader:
        return []
    return [frame.iloc[:, c] if isinstance(c, int) else frame[c] for c in reader.cols]
