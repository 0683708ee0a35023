"""Tools for patching fastai, and for telling whether the user has patched it."""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from fastai_fasttok.recipe import module_of


class Call(inspect.BoundArguments):
    """One call of a wrapped function. A hook may read and change its `arguments`."""

    original: Callable[..., Any]
    result: Any  # set before the `after` hook runs

    @property
    def instance(self) -> Any:
        return self.arguments["self"]

    def run_original(self) -> Any:
        return self.original(*self.args, **self.kwargs)


Hook = Callable[[Call], Any]


def wrap(
    owner: Any,
    name: str,
    *,
    before: Hook | None = None,
    instead: Hook = Call.run_original,
    after: Hook | None = None,
    when: Hook | None = None,
) -> None:
    """Run hooks before, instead of or after a function of a class or a module.

    If `when` returns false for a call, only the original function runs.
    """
    attribute = inspect.getattr_static(owner, name)
    original = getattr(attribute, "__func__", attribute)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        call = Call(signature, signature.bind(*args, **kwargs).arguments)
        call.original = original
        if when and not when(call):
            return original(*args, **kwargs)
        if before:
            before(call)
        call.result = instead(call)
        if after:
            after(call)
        return call.result

    setattr(owner, name, classmethod(hooked) if isinstance(attribute, classmethod) else hooked)


def wrap_per_row(owner: type, name: str, hook: Callable[..., Any]) -> None:
    """A cheaper `wrap`, for a method that runs for each row. `hook` gets the original first."""
    original = vars(owner)[name]

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs) if kwargs else hook(original, *args)

    if _is_stock(original):
        setattr(owner, name, hooked)


@contextlib.contextmanager
def replaced(owner: Any, **values: Any) -> Iterator[None]:
    """Replace some of an instance's attributes within this block."""
    before = {name: vars(owner)[name] for name in values}
    try:
        vars(owner).update(values)
        yield
    finally:
        vars(owner).update(before)


def has_stock_methods(value: Any, *names: str) -> bool:
    """Whether these methods are fastai's: no subclass, patch or attribute has replaced them."""
    return all(_is_stock(getattr(value, name, None)) for name in names)


def _is_stock(function: Any) -> bool:
    module = module_of(function)
    if module.startswith("fastai_fasttok."):  # a hook or a repair, which may wrap a user's patch
        return _is_stock(getattr(function, "__wrapped__", None))
    return module.startswith("fastai.")


class Amended(ModuleType):
    """A stand-in for a library with a few names changed, which only fastai's modules are given."""

    def __init__(self, library: Any, **changes: Any) -> None:
        super().__init__(library.__name__)
        vars(self).update(changes, _library=library)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def fastai_module(module: str) -> Any:
    return importlib.import_module(f"fastai.{module}")
