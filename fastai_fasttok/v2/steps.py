"""Tells what the steps of a fastai pipeline do, where that can be known without running them."""

from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import Any

from fastai.data.transforms import ColReader
from fastai.imports import noop


def function_of(step: Any) -> Any:
    """The plain function that a pipeline has made `step` of, or None."""
    methods = getattr(vars(step).get("encodes"), "methods", ())
    functions = {method.implementation for method in methods}
    return functions.pop() if len(functions) == 1 else None


def working_steps(steps: Iterable[Any]) -> list[Any]:
    return [step for step in steps if function_of(step) is not noop]


def columns_read_by(step: Any) -> list[Any]:
    """The columns whose cells `step` hands on as they are. Empty if it does anything else."""
    if type(step) is ColReader:
        return [] if step.pref or step.suff or step.label_delim is not None else list(step.cols)
    # A getter has no name, so the pipeline wraps it in a function that closes over it.
    function = function_of(step)
    if getattr(function, "__module__", None) == "fasttransform.transform":
        for cell in function.__closure__ or ():
            if type(cell.cell_contents) in (attrgetter, itemgetter):
                return list(cell.cell_contents.__reduce__()[1])
    return []
