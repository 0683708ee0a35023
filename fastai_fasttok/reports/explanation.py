"""How one text became its tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from fastai_fasttok import display


class Step(NamedTuple):
    """The text after a rule that changed it."""

    rule: str
    text: str


class Token(NamedTuple):
    text: str
    # Why it was cut off or added. Empty for a whole word, and for what the cuts leave of one.
    reason: str = ""
    id: int | None = None
    is_unknown: bool = False


class Word(NamedTuple):
    text: str
    tokens: list[Token]


class Trace(NamedTuple):
    """An engine's account of a text."""

    steps: list[Step]
    words: list[Word]
    # The reason for any token that the engine gives and the words lack.
    otherwise: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """`steps` has the text after each rule that changed it, and `words` each word's tokens."""

    text: str
    steps: list[Step]
    words: list[Word]

    @property
    def tokens(self) -> list[str]:
        return [token.text for word in self.words for token in word.tokens]

    def _tables(self) -> list[display.Table]:
        steps = [[name, display.Literal(text)] for name, text in [("text", self.text), *self.steps]]
        rows: list[list[display.Cell]] = [["word", "token", "reason", "id", ""]]
        for word in self.words:
            # A word that was cut off by `max_length`, or dropped by a rule, has no token.
            for place, token in enumerate(word.tokens or [Token("", "dropped")]):
                spelled = display.Literal("" if place else word.text), display.Literal(token.text)
                number = "" if token.id is None else str(token.id)
                rows.append([*spelled, token.reason, number, "unknown" * token.is_unknown])
        has_ids = any(row[3] != "" for row in rows[1:])
        header, *body = (row if has_ids else row[:3] for row in rows)
        return [display.Table([], steps), display.Table(header, body)]

    def __repr__(self) -> str:
        return display.as_text(self._tables())

    def _repr_html_(self) -> str:
        return display.as_html(self._tables())


def reconcile(trace: Trace, tokens: Sequence[str]) -> list[Word]:
    """The traced words, with exactly these `tokens`, which are what the engine really gave."""
    traced = [(place, token) for place, word in enumerate(trace.words) for token in word.tokens]
    spelled = [token.text for _, token in traced]
    if spelled == tokens:
        return trace.words
    kept: list[list[Token]] = [[] for _ in trace.words]
    # Tokens of no word, by the word that they stand before.
    added: list[list[Token]] = [[] for _ in range(len(kept) + 1)]
    for change, start, stop, first, last in SequenceMatcher(
        None, spelled, tokens, False
    ).get_opcodes():
        if change == "equal":
            for place, token in traced[start:stop]:
                kept[place].append(token)
            continue
        new = [Token(text, trace.otherwise) for text in tokens[first:last]]
        before = traced[start - 1][0] if start else -1
        is_inside_a_word = stop < len(traced) and traced[stop][0] == before
        (kept[before] if is_inside_a_word else added[before + 1]).extend(new)
    words = [Word("", added[0])]
    for word, own, after in zip(trace.words, kept, added[1:], strict=True):
        words += Word(word.text, own), Word("", after)
    return [word for word in words if word.text or word.tokens]


def with_ids(words: list[Word], stoi: Mapping[str, int], unknown: str | None) -> list[Word]:
    """A token that `stoi` lacks gets the id of the `unknown` one, which in fastai is 0."""

    def numbered(token: Token) -> Token:
        number = stoi.get(token.text, stoi.get(unknown or "", 0))
        return token._replace(id=number, is_unknown=token.text == unknown or token.text not in stoi)

    return [Word(word.text, list(map(numbered, word.tokens))) for word in words]
