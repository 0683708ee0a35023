"""Takes one text of prose through its recipe step by step."""

from collections.abc import Iterator
from itertools import accumulate
from typing import cast

from fastai_fasttok.engines import rules
from fastai_fasttok.engines.words import bare_engine
from fastai_fasttok.engines.words.protect import StringFinder
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.reports.explanation import Step, Token, Trace, Word
from fastai_fasttok.texts import Texts

_REASONS = {
    "PREFIX": "prefix",
    "SUFFIX": "suffix",
    "INFIX": "infix",
    "SPECIAL": "exception",
    "URL_MATCH": "URL",
    "TOKEN_MATCH": "token_match",
    "TOKEN": "",
}


class Tracer:
    """The engine makes the cuts, and spaCy names those that it makes too."""

    def __init__(self, recipe: Recipe, splitter: Splitter) -> None:
        settings = cast(WordSettings, recipe.settings)
        self._pre_rules, self._post_rules = (rules.of(recipe, stage) for stage in rules.STAGES)
        self._splitter, self._special_cases = splitter, settings["special_cases"]
        self._engine = bare_engine(settings, splitter)
        self._explain = splitter.explainer(self._special_cases)
        self._finder = StringFinder(settings["protect"]) if settings["protect"] else None

    def trace(self, text: str) -> Trace:
        # Text and protected strings in turn.
        parts = self._finder.cut(text) if self._finder else [text]
        steps = []
        for rule in self._pre_rules:
            ruled = rules.apply_rules([rule], parts[::2], 0, str)
            if rules.adds_bos([rule]):
                ruled[1:] = (part.removeprefix("xxbos ") for part in ruled[1:])
            if ruled != parts[::2]:
                parts[::2] = ruled
                steps.append(Step(rules.label_of(rule), "".join(parts)))
        words = []
        for place, part in enumerate(parts):
            if place % 2:
                words.append(Word(part, [Token(part, "protected")]))
            else:
                words += self._words_of(part.removeprefix(" ") if place else part)
        for rule in self._post_rules:
            ruled_words = [_after(rule, word) for word in words]
            if ruled_words != words:
                words = ruled_words
                line = " ".join(token.text for word in words for token in word.tokens)
                steps.append(Step(rules.label_of(rule), line))
        return Trace(steps, words, "your own code")

    def _words_of(self, text: str) -> Iterator[Word]:
        ids, _, itos, _ = self._engine.encode(Texts([[text]]))
        pieces = [itos[i] for i in ids.tolist()]
        tokens = list(map(Token, pieces, self._reasons(text, pieces)))
        first = start = stop = 0
        for place, piece in enumerate(pieces):
            found = text.find(piece, stop)
            if found < 0:  # the splitter respells its pieces, so the rest stands for one word
                stop = len(text)
                break
            if place == 0 or found > stop or piece.isspace() or pieces[place - 1].isspace():
                if place:
                    yield self._word(text[start:stop], tokens[first:place])
                first, start = place, found
            stop = found + len(piece)
        if pieces:
            yield self._word(text[start:stop], tokens[first:])

    def _word(self, text: str, tokens: list[Token]) -> Word:
        if self._splitter.settings["type"] == "spacy" or len(tokens) == 1:
            return Word(text, tokens)
        return Word(text, [Token(token.text, repr(self._splitter)) for token in tokens])

    def _reasons(self, text: str, pieces: list[str]) -> Iterator[str]:
        named = self._explain(text)
        names = dict(zip(_spans([piece for _, piece in named]), named, strict=True))
        for piece, span in zip(pieces, _spans(pieces), strict=True):
            reason = _REASONS[names[span][0].partition("-")[0]] if span in names else ""
            yield (
                "special case" if reason == "exception" and piece in self._special_cases else reason
            )


def _spans(pieces: list[str]) -> Iterator[tuple[int, int]]:
    """Where the pieces stand in their text, less its whitespace, which spaCy's account omits."""
    sizes = [len("".join(piece.split())) for piece in pieces]
    return zip(accumulate(sizes), sizes, strict=True)


def _after(rule: rules.Rule, word: Word) -> Word:
    """A word's tokens after a post-rule. Any that it adds, such as `xxmaj`, get its name."""
    tokens = []
    for token in word.tokens:
        try:
            new = [token.text] if token.reason == "protected" else list(rule([token.text]))
        except Exception:  # a rule of the user's may need a whole row
            new = [token.text]
        tokens += [Token(text, rules.label_of(rule)) for text in new[:-1]]
        tokens += [Token(text, token.reason) for text in new[-1:]]
    return Word(word.text, tokens)
