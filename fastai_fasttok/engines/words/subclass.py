"""Calls the method of a subclass of `FastTokenizer` that overrides `process_text`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.words.splitters import Split, Splitter, takes_arguments
from fastai_fasttok.native.id_arrays import to_strings
from fastai_fasttok.texts import Texts


def with_tok(process_text: Any, make_tok: Callable[[], "LazyBaseTokenizer"]) -> Split:
    """`process_text` as a function of the text alone."""
    arguments = [make_tok()] if takes_arguments(process_text, 2) else []
    return functools.wraps(process_text)(lambda text: process_text(text, *arguments))


class LazyBaseTokenizer:
    """The `tok` for `process_text`. Using any attribute but `tokenizer` builds the real one."""

    def __init__(
        self, owner: object, engine: Engine, splitter: Splitter, special_cases: Sequence[str]
    ) -> None:
        self._owner, self._engine = owner, engine
        self._build = functools.partial(splitter.base_tokenizer, special_cases)
        self._real: Any = None

    def stands_for(self, tokenizer: object) -> bool:
        """Whether this splits as `tokenizer` does. The user may have edited the real one."""
        return self._owner is tokenizer and self._real is None

    def tokenizer(self, t: str) -> Any:
        if self._real is None:
            return to_strings([self._engine.encode(Texts.check([[t]]))[:3]])[0]
        return self._real.tokenizer(t)

    def __getattr__(self, name: str) -> Any:
        if self._real is None:
            self._real = self._build()
        return getattr(self._real, name)
