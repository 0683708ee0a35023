"""The general engine: calls any rules and any tokenizer, one text at a time."""

import functools
import importlib
import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.rules import Rule, apply_rules, resolve_rules
from fastai_fasttok.engines.words import sentencepiece_model
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.errors import RuleError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.texts import Texts


class GeneralEngine(Engine):
    name = "general"

    def __init__(
        self, settings: WordSettings, code: Sequence[Any], splitter: Splitter, reason: str
    ) -> None:
        self.reason = reason
        self._pre_rules = resolve_rules(settings["pre_rules"], code)
        self._post_rules = resolve_rules(settings["post_rules"], code)
        self._make_splitter = functools.partial(splitter.build, settings["special_cases"])
        self._runs_a_class = splitter.settings["type"] == "class"
        if "spacy_version" in splitter.settings:
            self.versions = (importlib.import_module("spacy").__version__,)
        elif "model" in splitter.settings:
            self.versions = (sentencepiece_model.library().__version__,)
        # One splitter per thread, since nothing says that the user's class is safe to share.
        self._local = threading.local()
        self._local.split = self._make_splitter()

    def renew(self) -> None:
        if self._runs_a_class:
            self._local = threading.local()

    def encode(self, texts: Texts) -> Encoded:
        local = self._local
        if not hasattr(local, "split"):
            local.split = self._make_splitter()
        rows = apply_rules(self._pre_rules, texts.joined(), texts.first_row, str)
        rows = apply_rules([local.split], rows, texts.first_row, list)
        return finish_rows(self._post_rules, rows, texts.first_row)


def finish_rows(post_rules: Sequence[Rule], rows: list[list[str]], first_row: int) -> Encoded:
    """Apply `post_rules` to rows of tokens, and turn the resulting tokens into ids."""
    rows = apply_rules(post_rules, rows, first_row, list)
    table = compiled.token_table()
    try:
        ids = table.add_all(chain.from_iterable(rows))
    except TypeError:
        row = next(i for i, row in enumerate(rows) if not all(isinstance(t, str) for t in row))
        raise not_strings(first_row + row) from None
    return Encoded(ids, offsets_of(list(map(len, rows))), table)


def not_strings(row: int) -> RuleError:
    return RuleError(
        f"Row {row} has tokens that aren't strings. Make tok_func and the post-rules return lists "
        "of strings."
    )
