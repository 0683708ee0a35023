"""Recognises fastai's own steps by their type, unless the user has patched them."""

from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from fastai_fasttok.recipe import module_of

from fastai.data.core import Pipeline, Transform
from fastai.imports import noop

_PACKAGES = ("fastai", "fastcore", "fasttransform", "fastai_fasttok")
_CALLING = ("__call__", "_call", "_do_call", "_call1", "_do_one", "_tokenize1", "before_call")
_adopted: set[Any] = set()


class NoFastPath(Exception):
    """Raised to fall back to fastai's per-item code. The message completes "because ..."."""


def is_fastais(function: Any) -> bool:
    """Whether a function is from fastai, its dependencies or this package."""
    return type(function) is FunctionType and module_of(function).partition(".")[0] in _PACKAGES


def overridden(owner: Any, *names: str) -> str | None:
    """The first of `names` that the user has replaced in a module, a class or an object."""
    if isinstance(owner, type | ModuleType):
        namespaces = [vars(owner)]
    else:
        namespaces = list(map(vars, type(owner).__mro__[:-1]))
        if assigned := [name for name in names if name in vars(owner)]:
            return assigned[0]
    for namespace in namespaces:
        for name in filter(namespace.__contains__, names):
            if not is_fastais(namespace[name]):
                return name
    return None


def require_stock(owner: Any, *names: str) -> None:
    if name := overridden(owner, *names):
        shown = owner if isinstance(owner, type | ModuleType) else type(owner)
        raise NoFastPath(f"{shown.__name__}.{name} has been overridden")


def _implementations(encodes: Any) -> list[Any]:
    if hasattr(encodes, "methods"):
        return [method.implementation for method in encodes.methods]
    if hasattr(encodes, "funcs"):  # fastai 2.7
        return [function for table in encodes.funcs.d.values() for function in table.d.values()]
    return [] if encodes is None else [encodes]


def adopt_additions(stand_in: Any, name: str) -> None:
    """Copy to `stand_in` each `encodes` or `decodes` that the user added to its base class.

    fastai copies them only once, when the subclass is defined.
    """
    for function in _implementations(vars(stand_in.__base__).get(name)):
        if not is_fastais(function) and function not in _adopted:
            _adopted.add(function)
            stand_in(function)  # calling a transform class on a function adds the function


def kind_of(step: Any) -> Any:
    """The class of a transform, or the function that a `Pipeline` wrapped. None if patched."""
    if not isinstance(step, Transform) or overridden(step, *_CALLING):
        return None
    if type(step) is Transform:
        return _function_in(step)
    return None if has_additions(type(step), "encodes") or "encodes" in vars(step) else type(step)


def has_additions(kind: type, name: str) -> bool:
    """Whether a transform class has an `encodes` or a `setups` of the user's."""
    tables = (vars(base).get(name) for base in kind.__mro__)
    return not all(is_fastais(each) for table in tables for each in _implementations(table))


def _function_in(step: Any) -> Any:
    functions = _implementations(vars(step).get("encodes"))
    if len(set(map(id, functions))) != 1:  # a function with defaults is listed several times
        return None
    function = functions[0]
    if getattr(function, "__module__", None) == "fasttransform.transform" and function.__closure__:
        # fastai 2.8 wraps a callable that has no name in a function that closes over it.
        return function.__closure__[0].cell_contents
    return function


def names_of(steps: Iterable[Any]) -> str:
    named = (kind_of(step) or step for step in steps)
    return ", ".join(getattr(each, "__name__", type(each).__name__) for each in named)


def active_steps(pipeline: Any, split_idx: int | None) -> list[Any]:
    """The steps of `pipeline`, without those that do nothing or are for another split."""
    if type(pipeline) is not Pipeline:
        raise NoFastPath(f"{names_of([pipeline])} is in the place of a Pipeline")
    require_stock(Pipeline, "__call__")
    return [
        step
        for step in pipeline.fs
        if (kind := kind_of(step)) is None
        or (kind is not noop and step.split_idx in (None, split_idx))
    ]
