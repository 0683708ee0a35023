"""Everything that decides a tokenizer's tokens, as plain data.

The recipe is what gets pickled, stored, sent to workers and fingerprinted. Engines are rebuilt
from it, so its tokens don't depend on the libraries installed where it is opened.
"""

from __future__ import annotations

import functools
import importlib
import io
import os
import pickle
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from fastai_fasttok import _pickles
from fastai_fasttok.errors import require_version

# Version 2 adds the key "fastai".
FORMAT_VERSION = 2
_V1_PACKAGE = "fastai_fasttok.v1"


@_pickles.named
@dataclass(frozen=True)
class Recipe:
    """`settings` is JSON data, whose keys and types the engine of this `kind` declares.

    The user's own rules and tokenizers can't be JSON. They are kept in `code`, and `settings`
    refers to them by their index there.
    """

    kind: str
    settings: Mapping[str, Any]
    code: tuple[Any, ...] = ()
    # The version of fastai that the tokenizer follows, if its rules don't show that. It decides
    # how a vocabulary is built, and changes no token.
    fastai: int | None = field(default=None, compare=False)

    @property
    def rules_version(self) -> int | None:
        """The version of fastai whose stock rules the recipe has, or None if it has none."""
        entries = [*self.settings.get("pre_rules", ()), *self.settings.get("post_rules", ())]
        return max((int(entry[1]) for entry in entries if isinstance(entry, str)), default=None)

    @property
    def fastai_version(self) -> int:
        return self.fastai or self.rules_version or 1

    @property
    def is_for_a_model(self) -> bool:
        """Whether the ids are a pretrained model's."""
        return self.kind == "huggingface" or bool(self.settings.get("vocabulary"))

    def to_state(self, dumps: Callable[[Any], bytes] | None = None) -> dict[str, Any]:
        """The stored form: built-in types only, and JSON too when there is no `code`."""
        state = {"version": FORMAT_VERSION, "kind": self.kind, "settings": self.settings}
        state["fastai"] = self.fastai
        if self.code:
            state["code"] = code = (dumps or dump_code)(self.code)
            if b"fastai." in code and _V1_PACKAGE in sys.modules:
                # The code refers to fastai 1, which imports only after this package's repairs.
                state["imports"] = [_V1_PACKAGE]
        return state

    @classmethod
    def from_state(
        cls, state: dict[str, Any], loads: Callable[[bytes], Any] = pickle.loads
    ) -> Recipe:
        require_version("This tokenizer", state.get("version"), FORMAT_VERSION)
        code = ()
        if "code" in state:
            for module in state.get("imports", ()):
                importlib.import_module(module)
            code = loads(state["code"])
        return cls(state["kind"], _pickles.current_settings(state), code, state.get("fastai"))


def dump_code(code: Any, owner: object = None, outside: Mapping[int, str] = {}) -> bytes:
    """Pickle the user's code. Lambdas and what a notebook defines are stored by value.

    An object whose `id` is in `outside` is stored as that name, and a method of `owner` by name.
    """
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> str | None:
            return outside.get(id(value))

        def reducer_override(self, value: Any) -> Any:
            # cloudpickle might copy the method's whole class.
            is_method = isinstance(value, MethodType) and value.__self__ is owner
            if is_method and getattr(type(owner), value.__name__, None) is value.__func__:
                return getattr, (owner, value.__name__)
            # The code runs without the paths of the user's machine.
            if isinstance(value, CodeType):
                bare = value.replace(co_filename=os.path.basename(value.co_filename))
                return self.dispatch_table[CodeType](bare)
            reduced = super().reducer_override(value)
            if isinstance(value, FunctionType) and reduced is not NotImplemented:
                for name in ("__file__", "__path__"):
                    reduced[1][1].pop(name, None)
            return reduced

    file = io.BytesIO()
    Pickler(file).dump(code)
    return file.getvalue()


class WithCode(NamedTuple):
    """Pickles as `value`, with the code of any lambda or notebook function that it has."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (dump_code(self.value),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self.value, memo)


class Origin(NamedTuple):
    """What is recorded of how a corpus was made, beside its recipe. None means unknown."""

    # Each text column's name, or None for a column that has no name.
    text_columns: tuple[str | None, ...] | None = None
    # Whether `itos` is a model's or the user's vocabulary, and not a list of the texts' tokens.
    has_vocab: bool | None = None
    # The recipe with a name in place of each piece of code, for a corpus stored without its code.
    outline: Recipe | None = None

    def to_state(self) -> dict[str, Any]:
        """The stored form, as JSON data."""
        return self._asdict() | {"outline": self.outline and dict(vars(self.outline))}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Origin:
        columns, outline = state["text_columns"], state["outline"]
        outline = outline and Recipe(**{**outline, "code": tuple(outline["code"])})
        return cls(columns and tuple(columns), state["has_vocab"], outline)


def outline_of(recipe: Recipe) -> Recipe:
    return replace(recipe, code=tuple(map(name_of, recipe.code)))


def module_of(function: object) -> str:
    """Where a function was written, or "". A wrapper copies `__module__`, but not the globals."""
    return str(getattr(function, "__globals__", {}).get("__name__", ""))


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))
