"""The result of `FastTokenizer.explain`."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

from fastai_fasttok import _pickles
from fastai_fasttok.inspection import display
from fastai_fasttok.inspection.display import Verbatim


@_pickles.named
class Step(NamedTuple):
    """The text after a rule that changed it."""

    rule: str
    text: str


@_pickles.named
class Token(NamedTuple):
    text: str
    # Why the token was split off or added. It is empty for a whole word, and for the rest of a
    # word whose prefixes and suffixes were split off.
    reason: str = ""
    id: int | None = None
    is_unknown: bool = False


@_pickles.named
class Word(NamedTuple):
    text: str
    tokens: list[Token]


@_pickles.named
@dataclass(frozen=True, repr=False)
class Explanation:
    """How one `text` became its `tokens`. `FastTokenizer.explain` returns one.

    Attributes:
        steps: Each `rule` that changed the text, with the `text` that it returned.
        words: Each word's `text` and `tokens`, which have `text`, `reason`, `id` and `is_unknown`.
    """

    text: str
    steps: list[Step]
    words: list[Word]
    # Each token as readable text, if any of them is written as bytes.
    _readable: tuple[str, ...] = ()

    @property
    def tokens(self) -> list[str]:
        return [token.text for word in self.words for token in word.tokens]

    def _tables(self) -> list[display.Table]:
        steps = [[rule, Verbatim(text)] for rule, text in [("text", self.text), *self.steps]]
        readable = iter(self._readable)
        rows: list[list[display.Cell]] = []
        for word in self.words:
            for index, token in enumerate(word.tokens):
                texts = "" if index else word.text, token.text, next(readable, "")
                reason = "special token" if token.reason == "boundary" else token.reason
                number = "" if token.id is None else str(token.id)
                rows.append([*map(Verbatim, texts), reason, number, "unknown" * token.is_unknown])
            if not word.tokens:  # `max_length` or a rule removed it
                rows.append([Verbatim(word.text), "", "", "dropped", "", ""])
        header: list[display.Cell] = ["word", "token", "as text", "reason", "id", ""]
        has_ids = any(row[4] for row in rows)
        shown = [True, True, bool(self._readable), True, has_ids, has_ids]
        first, *body = (list(compress(row, shown)) for row in [header, *rows])
        return [display.Table([], steps), display.Table(first, body)]

    def __repr__(self) -> str:
        return display.as_text(self._tables())

    def _repr_html_(self) -> str:
        return display.as_html(self._tables())
