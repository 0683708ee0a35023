"""Everything that decides a tokenizer's tokens, as plain data.

The recipe is what gets pickled, stored, sent to workers and fingerprinted. Engines are rebuilt
from it, so its tokens don't depend on the libraries installed where it is opened.
"""

from __future__ import annotations

import functools
import importlib
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fastai_fasttok import _pickles
from fastai_fasttok.errors import require_version

# Version 2 adds the key "fastai". Without that key, 1 is written, so older releases can read it.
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

    def to_state(self, dumps: Callable[[Any], bytes] | None = None) -> dict[str, Any]:
        """The stored form: built-in types only, and JSON too when there is no `code`."""
        state = {"version": 1, "kind": self.kind, "settings": self.settings}
        if self.fastai:
            state |= {"version": FORMAT_VERSION, "fastai": self.fastai}
        if self.code:
            import cloudpickle

            # Unlike pickle, this carries lambdas and what a notebook defines, by value.
            state["code"] = code = (dumps or cloudpickle.dumps)(self.code)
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
        return cls(state["kind"], state["settings"], code, state.get("fastai"))


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))
