"""The general engine: calls any rules and any tokenizer, one text at a time."""

import threading
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.rules import apply_to_row, resolve_rules
from fastai_fasttok.engines.words.protect import StringFinder, count_added_tokens, join_pieces
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Split
from fastai_fasttok.errors import RuleError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.texts import Texts


class GeneralEngine(Engine):
    """`make_split` gives a function from a text to its words, or to a subclass's tokens.

    With `is_renewed`, it is called again for each job, as stock fastai does with a `tok_func`.
    """

    name = "general"

    def __init__(
        self,
        settings: WordSettings,
        code: Sequence[Any],
        make_split: Callable[[], Split],
        reason: str,
        is_renewed: bool = False,
    ) -> None:
        self.reason, self._make_split, self._is_renewed = reason, make_split, is_renewed
        self._pre_rules = resolve_rules(settings["pre_rules"], code)
        self._post_rules = resolve_rules(settings["post_rules"], code)
        self._finder = StringFinder(settings["protect"]) if settings["protect"] else None
        self._added: tuple[int, int] | None = None
        # One splitter per thread, since nothing says that the user's class is safe to share.
        self._local = threading.local()
        self._local.split = self._make_split()

    def renew(self) -> None:
        if self._is_renewed:
            self._local = threading.local()

    def encode(self, texts: Texts) -> Encoded:
        local = self._local
        if not hasattr(local, "split"):
            local.split = self._make_split()
        numbered = enumerate(texts.joined(), texts.first_row)
        rows = [self._tokenize(text, row, local.split) for row, text in numbered]
        table = compiled.token_table()
        try:
            ids = table.add_all(chain.from_iterable(rows))
        except TypeError:
            row = next(i for i, row in enumerate(rows) if not all(isinstance(t, str) for t in row))
            raise not_strings(texts.first_row + row) from None
        return Encoded(ids, offsets_of(list(map(len, rows))), table)

    def _tokenize(self, text: str, row: int, split: Split) -> list[str]:
        parts, pieces = self._finder.cut(text) if self._finder else [text], []
        for piece in parts[::2]:
            words = apply_to_row([split], apply_to_row(self._pre_rules, piece, row, str), row, list)
            pieces.append(apply_to_row(self._post_rules, words, row, list))
        if len(pieces) > 1:
            self._added = self._added or count_added_tokens(self)
            return join_pieces(pieces, parts[1::2], *self._added)
        return pieces[0]  # type: ignore[no-any-return]


def not_strings(row: int) -> RuleError:
    return RuleError(
        f"Row {row} has tokens that aren't strings. Make tok_func and the post-rules return lists "
        "of strings."
    )
