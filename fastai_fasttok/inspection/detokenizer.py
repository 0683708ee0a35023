# cython: annotation_typing=False, boundscheck=True, wraparound=True, no_gc=True
"""Joins fastai's tokens into a text. fastai's rules lose some case and spacing, which are guessed.

Cython compiles this module with the types in `detokenizer.pxd`. It also runs as it is.
"""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from fastai_fasttok.errors import InputTypeError

_Int = int  # Cython 3.1 refuses a parameter that is an `int` here and a C integer in the .pxd file.

# A language model may generate any count after `xxrep`, however large.
_MOST_REPEATS = 1000
_MOST_WORDS_KEPT = 200_000
# A word has these very strings, so that `is` can compare them.
_FIELD, _CAPITAL, _UPPER, _REPEATED, _UNKNOWN = "xxfld", "xxmaj", "xxup", "xxrep", "xxunk"
MARKERS = ("xxbos", "xxeos", "xxpad", "xxwrep", _FIELD, _CAPITAL, _UPPER, _REPEATED)
_SPECIAL = {text: text for text in (*MARKERS, _UNKNOWN)}
_CLOSES = re.compile(r"[.,!?;:%…。、،؟]+|['’]\w{1,2}|n['’]t", re.IGNORECASE).fullmatch
_OPENS = re.compile(r"[#$£¿¡\u200d]|(?:[cdjlmnst]|qu)['’]", re.IGNORECASE).fullmatch
# Closing brackets and quotes, and the parts of a composed emoji.
_ATTACHED = {"Pe", "Pf", "Mn", "Cf"}
_QUOTES = {"'": 1, '"': 2, "*": 4, "_": 8}
# After a repeated letter, one or two letters end that word, unless they are an English word.
_ENDS_A_WORD = re.compile(
    r"(?!(a[mnst]?|b[ey]|[dgnst]o|[hmw]e|i[fnst]?|my|o[fnr]|u[ps])$)[^\W\d]{1,2}"
).fullmatch


class _Word:
    """A token's text, and all that the text alone says about the spaces around it."""

    def __init__(self, token: str, second_halves: dict[str, set[str]]) -> None:
        self.text = token
        text = self.text  # which Cython knows to be a string
        first, last = text[0], text[-1]
        self.special = _SPECIAL.get(text) if first == "x" else None
        self.capitalized: _Word | None = None
        self.second_halves = second_halves.get(text.lower())
        self.is_slash, self.is_hyphen, self.is_single = text == "/", text == "-", len(text) == 1
        self.starts_alnum, self.ends_alnum = first.isalnum(), last.isalnum()
        # No character before U+1100 is wide.
        self.starts_unspaced = ord(first) >= 0x1100 and _is_unspaced(first)
        self.ends_unspaced = ord(last) >= 0x1100 and _is_unspaced(last)
        self.decides_sentence = self.ends_alnum or last in ".!?"
        self.ends_sentence = last in ".!?" and not text.endswith("..")
        self.quote, self.closes, self.opens = 0, False, False
        if not text.isalnum():
            category = unicodedata.category(first)
            is_bracket = self.is_single and category in ("Ps", "Pi")
            self.quote = _QUOTES.get(text, 0)
            self.closes = text.isspace() or category in _ATTACHED or bool(_CLOSES(text))
            self.opens = text.isspace() or is_bracket or bool(_OPENS(text))


class Detokenizer:
    """With `keeps_spaces`, the tokens are a text's words, and only fastai's rules added spaces."""

    def __init__(
        self, exceptions: Mapping[str, list[str]], lang: str, fastai: int, keeps_spaces: bool
    ) -> None:
        self._is_english, self._fastai, self._keeps_spaces = lang == "en", fastai, keeps_spaces
        # The pairs that spaCy's exceptions split a word into, such as "gon" and "na".
        self._second_halves: dict[str, set[str]] = {}
        for pieces in exceptions.values():
            if len(pieces) == 2:
                self._second_halves.setdefault(pieces[0].lower(), set()).add(pieces[1].lower())
        self._words: dict[str, _Word] = {}

    def join(self, tokens: list[Any], skips_unknown: bool) -> str:
        words, markers = self._without_markers(tokens, skips_unknown)
        parts, open_quotes = [], 0
        starts_sentence, is_glued, is_upper = True, True, False
        for index in range(len(words)):
            word, marker = words[index], markers[index]
            is_glued = is_glued or self._is_attached(words, markers, index, open_quotes)
            # fastai 2 puts one `xxup` before a whole word, which spaCy may then split.
            is_upper = marker is _UPPER or (is_upper and is_glued and self._fastai == 2)
            # Neither version of fastai marks a single capital letter.
            is_lone = word.is_single and (
                starts_sentence or (self._is_english and word.text == "i")
            )
            if is_upper:
                word = self._word(word.text.upper())
            elif marker is _CAPITAL or (is_lone and marker is not _REPEATED):
                if word.capitalized is None:
                    word.capitalized = self._word(word.text[0].upper() + word.text[1:])
                word = word.capitalized
            if not is_glued:
                parts.append(" ")
            parts.append(word.text)
            if word.quote and not _is_possessive(words, index, open_quotes):
                open_quotes ^= word.quote
            is_glued = word.opens or word.quote & open_quotes != 0
            if self._keeps_spaces and is_glued:
                is_glued = word.text == "#"
            if word.decides_sentence:
                starts_sentence = word.ends_sentence
        return "".join(parts)

    def _without_markers(
        self, tokens: list[Any], skips_unknown: bool
    ) -> tuple[list[_Word], list[str | None]]:
        """The words, and for each the marker that changes it, if any."""
        words: list[_Word] = []
        markers: list[str | None] = []
        case = repeats = takes_number = None
        count = 1
        for word in self._look_up(tokens):
            if word.special is _UNKNOWN and skips_unknown:
                continue
            if takes_number is not None:
                if takes_number is not _FIELD:
                    repeats, count = takes_number, self._count(word.text)
                takes_number = None
            elif word.special is None or word.special is _UNKNOWN:
                if repeats is _REPEATED:
                    word = self._word(word.text[0] * count + word.text[1:])
                    case, count = case or repeats, 1
                for _ in range(count):
                    words.append(word)
                    markers.append(case)
                case, repeats, count = None, None, 1
            elif word.special is _CAPITAL or word.special is _UPPER:
                case = word.special
            elif word.special in ("xxrep", "xxwrep", "xxfld"):
                takes_number = word.special
        return words, markers

    def _look_up(self, tokens: list[Any]) -> list[_Word]:
        """A loop of its own, since the CPU can then wait for many tokens' memory at once."""
        words: list[Any] = [self._words.get(t) if type(t) is str else None for t in tokens]
        for index in range(len(words)):
            if words[index] is None:
                token = (
                    tokens[index] if type(tokens[index]) is str else as_string(tokens[index], index)
                )
                if len(self._words) >= _MOST_WORDS_KEPT:
                    self._words.clear()
                words[index] = self._word(self._text_of(token))
                if len(token) < 50:
                    self._words[token] = words[index]
        return words

    def _count(self, token: str) -> int:
        """The number of repeats. A rare count becomes `xxunk`; then use the rule's minimum."""
        if not token.isdecimal():
            return 4 if self._fastai == 1 else 3
        return max(min(int(token[:9]), _MOST_REPEATS), 1)

    def _text_of(self, token: str) -> str:
        if token.isalnum():
            return token
        if (spaces := token.replace("▁", " ")).isspace():
            # spaCy drops the first space of a run, and fastai 1 puts spaces around line breaks.
            return spaces.replace(" ", "") or spaces + " "
        return "..." if token == "…" and self._fastai == 2 else token or "xxpad"

    def _word(self, text: str) -> _Word:
        return _Word(text, self._second_halves)

    def _is_attached(
        self, words: list[_Word], markers: list[str | None], index: _Int, open_quotes: _Int
    ) -> bool:
        """Whether no space comes before this word."""
        left, word = words[index - 1], words[index]
        if (
            self._keeps_spaces
            and markers[index] is not _REPEATED
            and markers[index - 1] is not _REPEATED
        ):
            # fastai 2 puts a space before "...".
            is_ellipsis = self._fastai == 2 and word.closes and word.text.startswith("...")
            return left.is_slash or word.is_slash or is_ellipsis
        if word.quote:
            return word.quote & open_quotes != 0 or _is_possessive(words, index, open_quotes)
        if word.closes or left.is_slash or word.is_slash:
            return True
        if left.second_halves is not None and word.text.lower() in left.second_halves:
            return True
        if word.is_hyphen and _is_between_words(words, index):
            return True
        if left.is_hyphen and _is_between_words(words, index - 1):
            return True
        if markers[index] is _REPEATED:
            is_thousands = left.text == "," and index > 1 and words[index - 2].text.isdigit()
            if word.text.isdigit():
                return left.text.isdigit() or is_thousands
            return word.text.isalpha() and left.text.isalpha()
        if markers[index - 1] is _REPEATED and left.text.isalpha() and word.text.isalpha():
            return bool(_ENDS_A_WORD(word.text)) and markers[index] is None
        return left.ends_unspaced and word.starts_unspaced


def as_string(token: object, index: int) -> str:
    if not isinstance(token, str):
        raise InputTypeError(
            f"fastai's tokens are decoded from strings, but item {index} is a "
            f"{type(token).__name__}. Look ids up in their vocabulary first, as in "
            "decode([vocab[i] for i in ids])."
        )
    return str.__str__(token)


def _is_possessive(words: list[_Word], index: int, open_quotes: int) -> bool:
    if words[index].text != "'" or _QUOTES["'"] & open_quotes or index == 0:
        return False
    # An apostrophe opens a quotation only if another one follows to close it.
    return all(later.text != "'" for later in words[index + 1 : index + 50])


def _is_between_words(words: list[_Word], index: int) -> bool:
    if not 0 < index < len(words) - 1:
        return False
    return words[index - 1].ends_alnum and words[index + 1].starts_alnum


def _is_unspaced(character: str) -> bool:
    """Whether a character is written without spaces: Chinese, Japanese or emoji, but not Korean."""
    is_wide = unicodedata.east_asian_width(character) in "WF"
    return is_wide and "HANGUL" not in unicodedata.name(character, "")
