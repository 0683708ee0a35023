"""Notices edits to the spaCy rules that a splitter was read from, cheaply enough for every call."""

import copy
import sys
from collections.abc import Callable
from typing import Any

from fastai_fasttok.engines.words import languages
from fastai_fasttok.engines.words.splitters import PATTERN_METHODS, Splitter, is_spacy
from fastai_fasttok.errors import InputError
from fastai_fasttok.native import compiled

_DEFAULTS = ("tokenizer_exceptions", "prefixes", "suffixes", "infixes", "token_match", "url_match")


class Watch:
    """`read` returns spaCy's exceptions, and then the other values that `tok_func` depends on."""

    def __init__(self, tok_func: Any, read: Callable[[], list[Any]]) -> None:
        self.tok_func, self._read = tok_func, read
        self._exceptions, *self._others = (
            copy.copy(value) if isinstance(value, dict | list | set) else value for value in read()
        )
        self._version: object = None

    def has_changed(self) -> bool:
        exceptions, *others = self._read()
        # Comparing a language's exceptions takes longer than tokenizing a text.
        if (version := compiled.arrays.version_of(exceptions)) != self._version:
            if exceptions != self._exceptions:
                return True
            self._version = version
        return others != self._others


def watch(tok_func: Any, splitter: Splitter | None, fastai: int) -> Watch | None:
    """Watch what stock fastai would read again for each call, if anything."""
    if is_spacy(tok_func):
        return Watch(tok_func, lambda: _rules_of(getattr(tok_func, "tokenizer", tok_func)))
    # fastai 1 makes a new spaCy tokenizer for each call, from the language's `Defaults`.
    is_made_anew = fastai == 1 and not isinstance(tok_func, Splitter)
    if not (is_made_anew and splitter and splitter.settings["type"] == "spacy"):
        return None
    if "spacy" not in sys.modules:
        return Watch(tok_func, lambda: [None, "spacy" in sys.modules])
    try:
        language = languages.class_of(splitter.lang)
    except InputError:  # the user's class gives `lang` a meaning of its own
        return None
    return Watch(tok_func, lambda: [getattr(language.Defaults, name, None) for name in _DEFAULTS])


def _rules_of(tokenizer: Any) -> list[Any]:
    return [*(getattr(tokenizer, name, None) for name in ("rules", *PATTERN_METHODS)), tokenizer]
