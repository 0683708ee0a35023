"""`FastTokenizer.decode`: from fastai's tokens, or a model's ids, back to text."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastai_fasttok.checks import row_of_ids
from fastai_fasttok.engines.base import BuiltRecipe, Engine
from fastai_fasttok.engines.cubert.settings import NEWLINE, SENTINEL
from fastai_fasttok.errors import InputError, InputTypeError

# A language model may generate any count after `xxrep`, however large.
_MOST_REPEATS = 1000
_DROPPED = {"xxbos", "xxeos", "xxpad", ""}
_CLOSES = re.compile(r"[.,!?;:%…。、،؟]+|['’]\w{1,2}|n['’]t", re.IGNORECASE).fullmatch
_OPENS = re.compile(r"[#$£¿¡\u200d]|(?:[cdjlmnst]|qu)['’]", re.IGNORECASE).fullmatch
# Closing brackets and quotes, and the parts of a composed emoji.
_ATTACHED = {"Pe", "Pf", "Mn", "Cf"}
_QUOTES = {'"', "'", "*", "_"}
# After a repeated letter, one or two letters end that word, unless they are an English word.
_ENDS_A_WORD = re.compile(
    r"(?!(a[mnst]?|b[ey]|[dgnst]o|[hmw]e|i[fnst]?|my|o[fnr]|u[ps])$)[^\W\d]{1,2}"
).fullmatch


_CUBERT_ESCAPE = re.compile(r"\\(u|\\|[0-9]{1,7};)")
_CUBERT_INDENT = "___INDENT___"

# By engine and version of fastai. They are kept because building one reads all spaCy's exceptions.
_detokenizers: WeakKeyDictionary[Engine, dict[int, "_Detokenizer"]] = WeakKeyDictionary()


def decode(built: BuiltRecipe, tokens: Any, skip_special_tokens: bool) -> str | list[str]:
    is_table = getattr(tokens, "ndim", None) == 2
    if hasattr(tokens, "tolist"):
        tokens = tokens.tolist()
    elif is_table:  # iterating over a DataFrame would give the names of its columns
        tokens = np.asarray(tokens).tolist()
    elif _is_row(tokens) and not hasattr(tokens, "text"):
        tokens = list(tokens)
    if not (is_table or (isinstance(tokens, list) and tokens and _is_row(tokens[0]))):
        return _decode_row(built, tokens, skip_special_tokens)
    texts: list[str] = []
    try:
        for row in tokens:
            texts.append(_decode_row(built, row, skip_special_tokens))
    except (InputError, InputTypeError) as error:
        raise type(error)(f"Row {len(texts)} can't be decoded. {error}") from None
    return texts


def _is_row(value: Any) -> bool:
    # A 0-d tensor counts as an `Iterable`, although iterating over it fails.
    return (
        isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _decode_row(built: BuiltRecipe, tokens: Any, skip_special_tokens: bool) -> str:
    if model := built.vocabulary:
        return decode_ids(built, row_of_ids(tokens, len(model.itos)), skip_special_tokens)
    if not built.is_natural_language:
        raise InputError(
            "Source code can be decoded only from a model's ids. Pass vocab= to from_cubert()."
        )
    splitter, by_version = built.engine.splitter, _detokenizers.setdefault(built.engine, {})
    if (fastai := built.fastai) not in by_version:
        by_version[fastai] = _Detokenizer(
            splitter.settings.get("exceptions", {}), splitter.lang, fastai
        )
    strings = _strings_of(tokens)
    return by_version[fastai].join(t for t in strings if not (skip_special_tokens and t == "xxunk"))


def _strings_of(tokens: Any) -> list[str]:
    line = getattr(tokens, "text", tokens)  # fastai 1's `Text`
    if isinstance(line, str):
        return line.split(" ")
    strings = list(tokens) if isinstance(tokens, Iterable) else [tokens]
    for index, token in enumerate(strings):
        if not isinstance(token, str):
            raise InputTypeError(
                f"fastai's tokens are decoded from strings, but item {index} is a "
                f"{type(token).__name__}. Look ids up in their vocabulary first, as in "
                "decode([vocab[i] for i in ids])."
            )
    return list(map(str, strings))


def decode_ids(built: BuiltRecipe, ids: list[int], skip_special: bool = False) -> str:
    """The text of one row of a model's ids."""
    engine: Any = built.engine
    if built.recipe.kind == "huggingface":
        decoder = engine.backend.load()
        return str(decoder.decode(list(map(int, ids)), skip_special_tokens=skip_special))
    model = engine.vocabulary
    special = {model.pad_id, model.cls_id, model.sep_id, model.mask_id} if skip_special else ()
    subwords = (model.itos[i] for i in row_of_ids(ids, len(model.itos)) if i not in special)
    return _as_code(join_pieces(join_subwords(subwords), built.recipe.settings["mappings"]))


@dataclass
class _Piece:
    text: str
    marker: str = ""


class _Detokenizer:
    """Joins fastai's tokens. fastai's rules lose some case and spacing, so those are guessed."""

    def __init__(self, exceptions: Mapping[str, list[str]], lang: str, fastai: int) -> None:
        self._is_english, self._fastai = lang == "en", fastai
        # The pairs that spaCy's exceptions split a word into, such as "gon" and "na".
        self._halves = {
            (pieces[0].lower(), pieces[1].lower())
            for pieces in exceptions.values()
            if len(pieces) == 2
        }

    def join(self, tokens: Iterable[str]) -> str:
        pieces = list(self._without_markers(iter(tokens)))
        parts: list[str] = []
        open_quotes: set[str] = set()
        starts_sentence, is_glued, is_upper = True, True, False
        for index, piece in enumerate(pieces):
            text = piece.text
            is_glued = is_glued or self._is_attached(pieces, index, open_quotes)
            # fastai 2 puts one `xxup` before a whole word, which spaCy may then split.
            is_upper = piece.marker == "xxup" or (is_upper and is_glued and self._fastai == 2)
            # Neither version of fastai marks a single capital letter.
            is_lone = len(text) == 1 and (starts_sentence or (text == "i" and self._is_english))
            if is_upper:
                text = text.upper()
            elif piece.marker == "xxmaj" or (is_lone and piece.marker != "xxrep"):
                text = text[0].upper() + text[1:]
            parts += "" if is_glued else " ", text
            if text in _QUOTES and not self._is_possessive(pieces, index, open_quotes):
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
                text = self._as_text(token)
                if repeats == "xxrep":
                    yield _Piece(text[0] * count + text[1:], case or repeats)
                else:
                    yield from [_Piece(text, case)] * count
                case, repeats, count = "", "", 1

    def _count(self, token: str) -> int:
        """The number of repeats. A rare count becomes `xxunk`; then use the rule's minimum."""
        if not token.isdecimal():
            return 4 if self._fastai == 1 else 3
        return max(min(int(token[:9]), _MOST_REPEATS), 1)

    def _as_text(self, token: str) -> str:
        if (spaces := token.replace("▁", " ")).isspace():
            # spaCy drops the first space of a run, and fastai 1 puts spaces around line breaks.
            return spaces.replace(" ", "") or spaces + " "
        return "..." if token == "…" and self._fastai == 2 else token

    def _is_attached(self, pieces: list[_Piece], index: int, open_quotes: set[str]) -> bool:
        """Whether no space comes before this piece."""
        before, piece = pieces[index - 1], pieces[index]
        left, text = before.text, piece.text
        if text in _QUOTES:
            return text in open_quotes or self._is_possessive(pieces, index, open_quotes)
        if text.isspace() or _CLOSES(text) or unicodedata.category(text[0]) in _ATTACHED:
            return True
        if "/" in (left, text) or (left.lower(), text.lower()) in self._halves:
            return True
        if _is_hyphen(pieces, index) or _is_hyphen(pieces, index - 1):
            return True
        if piece.marker == "xxrep":
            is_thousands = left == "," and index > 1 and pieces[index - 2].text.isdigit()
            if text.isdigit():
                return left.isdigit() or is_thousands
            return text.isalpha() and left.isalpha()
        if before.marker == "xxrep" and left.isalpha() and text.isalpha():
            return bool(_ENDS_A_WORD(text)) and not piece.marker
        return _is_unspaced(left[-1]) and _is_unspaced(text[0])

    def _is_possessive(self, pieces: list[_Piece], index: int, open_quotes: set[str]) -> bool:
        if pieces[index].text != "'" or "'" in open_quotes:
            return False
        # An apostrophe opens a quotation only if another one follows to close it.
        return index > 0 and all(piece.text != "'" for piece in pieces[index + 1 : index + 50])


def _opens(text: str) -> bool:
    return bool(_OPENS(text)) or (len(text) == 1 and unicodedata.category(text) in ("Ps", "Pi"))


def _is_hyphen(pieces: list[_Piece], index: int) -> bool:
    around = [piece.text for piece in pieces[max(index - 1, 0) : index + 2]]
    return len(around) == 3 and around[1] == "-" and (around[0][-1] + around[2][0]).isalnum()


def _is_unspaced(character: str) -> bool:
    """Whether a character is written without spaces: Chinese, Japanese or emoji, but not Korean."""
    is_wide = unicodedata.east_asian_width(character) in "WF"
    return is_wide and "HANGUL" not in unicodedata.name(character, "")


def join_subwords(subwords: Iterable[str]) -> list[str]:
    """The pieces that CuBERT's subwords join up to. A row may start or stop inside a piece."""
    return [_CUBERT_ESCAPE.sub(_unescape, piece) for piece in "".join(subwords).split("_") if piece]


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if not code.endswith(";"):
        return "_" if code == "u" else code
    return chr(int(code[:-1])) if int(code[:-1]) <= sys.maxunicode else match[0]


def join_pieces(pieces: Iterable[str], mappings: dict[str, str]) -> Iterator[list[str]]:
    """Each CuBERT token as its pieces, with the sentinel removed and `mappings` undone."""
    originals = {replacement: character for character, replacement in mappings.items()}
    replacements = re.compile("|".join(map(re.escape, originals)))
    token: list[str] = []
    for piece in pieces:
        token.append(replacements.sub(lambda m: originals[m[0]], piece.removesuffix(SENTINEL)))
        if not piece.endswith(SENTINEL):
            yield token
            token = []
    if token:
        yield token


def _as_code(tokens: Iterable[list[str]]) -> str:
    """Python code with its lines and indentation, and one space between tokens."""
    lines: list[str] = []
    line: list[str] = []
    indents = [""]
    # A variable named like `___NL___` has several pieces, so it isn't taken for a line break.
    for token in tokens:
        if token in ([NEWLINE], ["___NL___"]):
            lines.append(" ".join(line))
            line = []
        elif token == ["___DEDENT___"]:
            del indents[max(len(indents) - 1, 1) :]
        elif token[0].startswith(_CUBERT_INDENT) and token[0][len(_CUBERT_INDENT) :].isspace():
            indents.append(token[0][len(_CUBERT_INDENT) :])
        else:
            line.append(("" if line else indents[-1]) + "".join(token))
    return "\n".join([*lines, " ".join(line)]).rstrip("\n")
