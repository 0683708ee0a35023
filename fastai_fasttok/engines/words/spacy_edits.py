"""Notices edits to the spaCy rules that a splitter was read from, cheaply enough for every call."""

import contextlib
import copy
import sys
from typing import Any

from fastai_fasttok.engines.words import languages, splitters
from fastai_fasttok.errors import InputError
from fastai_fasttok.native import compiled

_DEFAULTS = ("tokenizer_exceptions", "prefixes", "suffixes", "infixes", "token_match", "url_match")
_OF_A_TOKENIZER = ("rules", *splitters.PATTERN_METHODS)


class Watch:
    """Reads the `splitter` of a `tok_func`, and watches what stock fastai would read again."""

    def __init__(self, tok_func: Any, lang: str, keep_class: bool, fastai: int) -> None:
        self.tok_func = tok_func
        # The objects that the splitter depends on, each with the names of its attributes.
        self._sources: list[tuple[Any, tuple[str, ...]]] = []
        self.splitter = splitters.read_splitter(tok_func, lang, keep_class, self._add_spacy)
        # fastai 1 makes a new spaCy tokenizer for each call, from the language's `Defaults`.
        is_given = isinstance(tok_func, splitters.Splitter) or splitters.is_spacy(tok_func)
        is_made_anew = fastai == 1 and not is_given and self.splitter.settings["type"] == "spacy"
        self._awaits_spacy = is_made_anew and "spacy" not in sys.modules
        if is_made_anew and not self._awaits_spacy:
            self._sources.append((splitters.stock_class(), splitters.STOCK_METHODS))
            with contextlib.suppress(InputError):  # the user's class may give `lang` a meaning
                self._sources.append((languages.class_of(lang).Defaults, _DEFAULTS))
        values = self._read()
        self._seen = [copy.copy(v) if isinstance(v, dict | list | set) else v for v in values]
        # Comparing a language's exceptions takes longer than tokenizing a text, so a dict is
        # compared only when its version has changed.
        self._versions: dict[int, object] = {
            i: None for i, v in enumerate(values) if type(v) is dict
        }

    def _add_spacy(self, source: Any) -> None:
        tokenizer = getattr(source, "tokenizer", source)
        self._sources += (source, ("tokenizer",)), (tokenizer, _OF_A_TOKENIZER)

    def _read(self) -> list[Any]:
        return [getattr(owner, name, None) for owner, names in self._sources for name in names]

    def has_changed(self) -> bool:
        if self._awaits_spacy:
            return "spacy" in sys.modules
        values = self._read()
        for index, known in self._versions.items():
            version = compiled.arrays.version_of(values[index])
            if version != known and values[index] != self._seen[index]:
                return True
            self._versions[index], values[index] = version, self._seen[index]
        return values != self._seen
