"""From fastai's tokens back to text. The rules lose some case and spacing, so those are guessed."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

# A model may generate any count.
MOST_REPEATS = 1000
_DROPPED = {"xxbos", "xxeos", "xxpad", ""}
_CLOSES = re.compile(r"[.,!?;:%…。、،؟]+|['’]\w{1,2}|n['’]t", re.IGNORECASE).fullmatch
_OPENS = re.compile(r"[#$£¿¡\u200d]|(?:[cdjlmnst]|qu)['’]", re.IGNORECASE).fullmatch
# Closing brackets and quotes, and the parts of a composed emoji.
_ATTACHED = {"Pe", "Pf", "Mn", "Cf"}
_QUOTES = {'"', "'", "*", "_"}
# After a run of one letter, a token this short is taken for the rest of the word, unless it is one.
_ENDS_A_WORD = re.compile(
    r"(?!(a[mnst]?|b[ey]|[dgnst]o|[hmw]e|i[fnst]?|my|o[fnr]|u[ps])$)[^\W\d]{1,2}"
).fullmatch


@dataclass
class _Piece:
    text: str
    marker: str = ""


class Joiner:
    def __init__(self, exceptions: Mapping[str, list[str]], lang: str, fastai: int) -> None:
        self._is_english, self._fastai = lang == "en", fastai
        # What spaCy cuts by exception, such as "gon" and "na".
        self._halves = {
            (pieces[0].lower(), pieces[1].lower())
            for pieces in exceptions.values()
            if len(pieces) == 2
        }

    def join(self, tokens: Iterable[str]) -> str:
        pieces = list(self._without_markers(iter(tokens)))
        parts: list[str] = []
        open_quotes: set[str] = set()
        starts_sentence, is_glued, shouts = True, True, False
        for place, piece in enumerate(pieces):
            text = piece.text
            is_glued = is_glued or self._is_attached(pieces, place, open_quotes)
            # fastai 2 marks a whole word, which may then be cut.
            shouts = piece.marker == "xxup" or (shouts and is_glued and self._fastai == 2)
            # Neither generation marks a capital that stands alone.
            is_lone = len(text) == 1 and (starts_sentence or (text == "i" and self._is_english))
            if shouts:
                text = text.upper()
            elif piece.marker == "xxmaj" or (is_lone and piece.marker != "xxrep"):
                text = text[0].upper() + text[1:]
            parts += "" if is_glued else " ", text
            if text in _QUOTES and not self._is_possessive(pieces, place, open_quotes):
                open_quotes ^= {text}
            is_glued = text in open_quotes or text.isspace() or _opens(text)
            if text[-1].isalnum() or text[-1] in ".!?":
                starts_sentence = text[-1] in ".!?" and not text.endswith("..")
        return "".join(parts)

    def _without_markers(self, tokens: Iterator[str]) -> Iterator[_Piece]:
        case, repeats, count = "", "", 1
        for token in tokens:
            if token in ("xxmaj", "xxup"):
                case = token
            elif token in ("xxrep", "xxwrep"):
                repeats, count = token, self._count(next(tokens, ""))
            elif token == "xxfld":
                next(tokens, None)
            elif token not in _DROPPED:
                text = self._spelled(token)
                if repeats == "xxrep":
                    yield _Piece(text[0] * count + text[1:], case or repeats)
                else:
                    yield from [_Piece(text, case)] * count
                case, repeats, count = "", "", 1

    def _count(self, token: str) -> int:
        """A rare count reaches a model as `xxunk`. It was at least what sets the rule off."""
        if not token.isdecimal():
            return 4 if self._fastai == 1 else 3
        return max(min(int(token[:9]), MOST_REPEATS), 1)

    def _spelled(self, token: str) -> str:
        if (spaces := token.replace("▁", " ")).isspace():
            # A token of spaces follows one that is no token. fastai 1 pads line breaks.
            return spaces.replace(" ", "") or spaces + " "
        return "..." if token == "…" and self._fastai == 2 else token

    def _is_attached(self, pieces: list[_Piece], place: int, open_quotes: set[str]) -> bool:
        """Whether no space comes before this piece."""
        before, piece = pieces[place - 1], pieces[place]
        left, text = before.text, piece.text
        if text in _QUOTES:
            return text in open_quotes or self._is_possessive(pieces, place, open_quotes)
        if text.isspace() or _CLOSES(text) or unicodedata.category(text[0]) in _ATTACHED:
            return True
        if "/" in (left, text) or (left.lower(), text.lower()) in self._halves:
            return True
        if _is_hyphen(pieces, place) or _is_hyphen(pieces, place - 1):
            return True
        if piece.marker == "xxrep":
            is_thousands = left == "," and place > 1 and pieces[place - 2].text.isdigit()
            if text.isdigit():
                return left.isdigit() or is_thousands
            return text.isalpha() and left.isalpha()
        if before.marker == "xxrep" and left.isalpha() and text.isalpha():
            return bool(_ENDS_A_WORD(text)) and not piece.marker
        return _is_unspaced(left[-1]) and _is_unspaced(text[0])

    def _is_possessive(self, pieces: list[_Piece], place: int, open_quotes: set[str]) -> bool:
        if pieces[place].text != "'" or "'" in open_quotes:
            return False
        # One that opens a quotation has another to close it.
        return place > 0 and all(piece.text != "'" for piece in pieces[place + 1 : place + 50])


def _opens(text: str) -> bool:
    return bool(_OPENS(text)) or (len(text) == 1 and unicodedata.category(text) in ("Ps", "Pi"))


def _is_hyphen(pieces: list[_Piece], place: int) -> bool:
    around = [piece.text for piece in pieces[max(place - 1, 0) : place + 2]]
    return len(around) == 3 and around[1] == "-" and (around[0][-1] + around[2][0]).isalnum()


def _is_unspaced(character: str) -> bool:
    """Chinese, Japanese and emoji, but not Korean."""
    is_wide = unicodedata.east_asian_width(character) in "WF"
    return is_wide and "HANGUL" not in unicodedata.name(character, "")
