"""The engine for a subclass of `FastTokenizer` that overrides `process_text`."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.rules import apply_rules
from fastai_fasttok.engines.words.general import encode_rows
from fastai_fasttok.engines.words.splitters import Splitter, takes_arguments
from fastai_fasttok.native.id_arrays import to_strings
from fastai_fasttok.texts import Texts


class SubclassEngine(Engine):
    name = "general"
    reason = "the tokenizer's class overrides process_text"

    def __init__(self, process_text: Any, make_tok: Callable[[], "LazyBaseTokenizer"]) -> None:
        self._process_text = process_text
        self._make_tok = make_tok if takes_arguments(process_text, 2) else None
        self._local = threading.local()

    def renew(self) -> None:
        self._local = threading.local()

    def encode(self, texts: Texts) -> Encoded:
        local = self._local
        if not hasattr(local, "arguments"):
            local.arguments = [self._make_tok()] if self._make_tok else []

        @functools.wraps(self._process_text)
        def process(text: str) -> Any:
            return self._process_text(text, *local.arguments)

        rows = apply_rules([process], texts.joined(), texts.first_row, list)
        return encode_rows(rows, texts.first_row)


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
