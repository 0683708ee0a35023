"""The general engine: calls any rules and any tokenizer, one text at a time."""

import functools
import importlib
import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.rules import apply_to_row, resolve_rules
from fastai_fasttok.engines.words import sentencepiece_model
from fastai_fasttok.engines.words.protect import StringFinder, count_added_tokens, join_pieces
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Split, Splitter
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
        self._finder = StringFinder(settings["protect"]) if settings["protect"] else None
        self._added: tuple[int, int] | None = None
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
        rows = enumerate(texts.joined(), texts.first_row)
        return encode_rows(
            [self._tokenize(text, row, local.split) for row, text in rows], texts.first_row
        )

    def _tokenize(self, text: str, row: int, split: Split) -> list[str]:
        parts, pieces = self._finder.cut(text) if self._finder else [text], []
        for piece in parts[::2]:
            words = apply_to_row([split], apply_to_row(self._pre_rules, piece, row, str), row, list)
            pieces.append(apply_to_row(self._post_rules, words, row, list))
        if len(pieces) > 1:
            self._added = self._added or count_added_tokens(self)
            return join_pieces(pieces, parts[1::2], *self._added)
        return pieces[0]  # type: ignore[no-any-return]


def encode_rows(rows: list[list[str]], first_row: int) -> Encoded:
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
