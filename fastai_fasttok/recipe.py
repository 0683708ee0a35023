"""All that decides a tokenizer's tokens, as plain data.

The recipe is what gets pickled, stored, sent to workers and fingerprinted. Engines are rebuilt
from it, so its tokens don't depend on the libraries installed where it is opened.
"""

from __future__ import annotations

import functools
import importlib
import pickle
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastai_fasttok.errors import require_version

FORMAT_VERSION = 1
_V1_PACKAGE = "fastai_fasttok.v1"


@dataclass(frozen=True)
class Recipe:
    """`settings` is JSON data, whose keys and types the engine of this `kind` declares.

    The user's own rules and tokenizers can't be JSON. They stand in `code`, and `settings` refers
    to them by their index there.
    """

    kind: str
    settings: Mapping[str, Any]
    code: tuple[Any, ...] = ()

    def to_state(self) -> dict[str, Any]:
        """The stored form: built-in types only, and JSON too when there is no `code`."""
        state = {"version": FORMAT_VERSION, "kind": self.kind, "settings": self.settings}
        if self.code:
            import cloudpickle

            # Unlike pickle, this carries lambdas and what a notebook defines, by value.
            state["code"] = code = cloudpickle.dumps(self.code)
            if b"fastai." in code and _V1_PACKAGE in sys.modules:
                # The code refers to fastai 1, which a fresh process can't import unrepaired.
                state["imports"] = [_V1_PACKAGE]
        return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Recipe:
        require_version("This tokenizer", state.get("version"), FORMAT_VERSION)
        code = ()
        if "code" in state:
            for module in state.get("imports", ()):
                importlib.import_module(module)
            code = pickle.loads(state["code"])
        return cls(state["kind"], state["settings"], code)


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))
