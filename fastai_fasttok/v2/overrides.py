"""Detects where the user has overridden fastai's code, so that the fast path must fall back.

Users override code by subclassing, by setting an attribute, by `@patch`, by adding an `encodes` to
a class, and by assigning a function to one of fastai's modules. These checks see all five. Code is
"known" if it comes from fastai, its dependencies or this package.
"""

import functools
from collections.abc import Collection, Mapping
from types import FunctionType
from typing import Any

from fastai.data import load, transforms
from fastai.data.core import Pipeline, Transform
from fastai.imports import noop
from fastai.text import data

_PACKAGES = ("fastai", "fastcore", "fasttransform", "fastai_fasttok")
_CALLING = ("__call__", "_call", "_do_call")
_HELPERS = ("_call1", "_do_one", "_tokenize1", "before_call")
# The functions whose work the fast path does, under the module in which fastai looks them up.
_FUNCTIONS = {
    data: ("pad_chunk", "pad_input_chunk", "reverse_text", "_maybe_first", "_default_sort"),
    load: ("fa_collate", "chunked"),
    transforms: ("one_hot",),
}
_adopted: set[Any] = set()


class NoFastPath(Exception):
    """Raised to fall back to fastai's per-item code. The message completes "because ..."."""


def _is_known_module(module: str) -> bool:
    return module.partition(".")[0] in _PACKAGES


@functools.lru_cache(1024)
def _is_known_function(function: FunctionType) -> bool:
    # Not `__module__`, which `functools.wraps` copies to the user's function.
    return _is_known_module(function.__globals__.get("__name__", ""))


def is_known(function: Any) -> bool:
    return type(function) is FunctionType and _is_known_function(function)


def replaced_method(owner: Any, names: Collection[str]) -> str | None:
    """The first of these methods that the user has overridden, on `owner` or on its classes."""
    kind: type = type(owner)
    attributes = getattr(owner, "__dict__", ())
    for name in names:
        if name in attributes:
            return name
    return _first_unknown(_namespaces(kind), names)


def is_patched(owner: Any, stand_in: type, name: str) -> bool:
    """Whether the method `name` of `stand_in` hides a user's version later in the MRO."""
    kind: type = type(owner)
    return bool(_first_unknown(_namespaces(kind)[kind.__mro__.index(stand_in) + 1 :], [name]))


@functools.lru_cache(256)
def _namespaces(kind: type) -> list[Mapping[str, Any]]:
    """Each class's attributes in the MRO. They are live views, so they show later patches."""
    return [vars(base) for base in kind.__mro__[:-1]]


def _first_unknown(namespaces: list[Mapping[str, Any]], names: Collection[str]) -> str | None:
    for namespace in namespaces:
        for name in names:
            if name in namespace and not (namespace[name] is None or is_known(namespace[name])):
                return name
    return None


def require_methods(owner: Any, names: Collection[str]) -> None:
    if name := replaced_method(owner, names):
        raise NoFastPath(f"{type(owner).__name__}.{name} has been overridden")


def require_functions() -> None:
    for module, names in _FUNCTIONS.items():
        if name := _first_unknown([vars(module)], names):
            raise NoFastPath(f"{module.__name__}.{name} has been overridden")


def _implementations(encodes: Any) -> list[Any]:
    if encodes is None:
        return []
    if hasattr(encodes, "methods"):
        return [method.implementation for method in encodes.methods]
    if hasattr(encodes, "funcs"):  # fastai 2.7
        return [function for table in encodes.funcs.d.values() for function in table.d.values()]
    return [encodes]


def adopt_additions(stand_in: Any, name: str) -> None:
    """Copy to `stand_in` each `encodes` or `decodes` that the user added to its base class.

    fastai copies them only once, when the subclass is defined.
    """
    for function in _implementations(vars(stand_in.__base__).get(name)):
        if not is_known(function) and function not in _adopted:
            _adopted.add(function)
            stand_in(function)  # calling a transform class on a function adds the function


def known_class(step: Any) -> type | None:
    """The known transform class that `step` encodes exactly like, or None."""
    if not isinstance(step, Transform) or "encodes" in vars(step):
        return None
    step_class: Any = type(step)
    kind, classes, methods = _lineage(step_class)
    for each in classes:
        if not all(map(is_known, _implementations(each.__dict__.get("encodes")))):
            return None
    return None if replaced_method(step, methods) else kind


@functools.lru_cache(256)
def _lineage(kind: Any) -> tuple[type, list[type], list[str]]:
    """The nearest known class, the classes that may have an `encodes`, and the methods to check."""
    classes = list(kind.__mro__[: kind.__mro__.index(Transform)])
    known = next(each for each in kind.__mro__ if _is_known_module(each.__module__))
    return known, classes, [*_CALLING, *(name for name in _HELPERS if hasattr(known, name))]


def function_of(step: Any) -> Any:
    """The plain function that a `Pipeline` wrapped to make `step`, or None."""
    if type(step) is not Transform:
        return None
    functions = _implementations(vars(step).get("encodes"))
    if len(set(map(id, functions))) != 1:  # a function with defaults is listed several times
        return None
    function = functions[0]
    if getattr(function, "__module__", None) == "fasttransform.transform" and function.__closure__:
        # fastai 2.8 wraps a callable that has no name in a function that closes over it.
        return function.__closure__[0].cell_contents
    return function


def name_of_step(step: Any) -> str:
    named = function_of(step) or step
    return getattr(named, "__name__", type(named).__name__)


def active_steps(pipeline: Any) -> list[Any]:
    """The steps of `pipeline`, without those that do nothing or are for another split."""
    if type(pipeline) is not Pipeline or not is_known(Pipeline.__call__):
        return [pipeline]
    return [
        step
        for step in pipeline.fs
        if function_of(step) is not noop
        and (
            getattr(step, "split_idx", None) in (None, pipeline.split_idx)
            or type(step).__call__ is not Transform.__call__
            or replaced_method(step, _CALLING)
        )
    ]
