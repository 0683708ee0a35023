"""`FastTokenizer.decode`: from fastai's tokens, or a model's ids, back to text."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastai_fasttok.checks import row_of_ids
from fastai_fasttok.engines.base import BuiltRecipe, Engine
from fastai_fasttok.engines.cubert.settings import NEWLINE, SENTINEL
from fastai_fasttok.engines.words import sentencepiece_model
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.inspection.detokenizer import MARKERS, Detokenizer, as_string

_CUBERT_ESCAPE = re.compile(r"\\(u|\\|[0-9]{1,7};)")
_CUBERT_INDENT = "___INDENT___"

# By engine and version of fastai. They are kept because building one reads all spaCy's exceptions.
_detokenizers: WeakKeyDictionary[Engine, dict[int, Detokenizer]] = WeakKeyDictionary()


def decode(built: BuiltRecipe, tokens: Any, skip_special_tokens: bool) -> str | list[str]:
    decode_row = _row_decoder(built, skip_special_tokens)
    is_table = getattr(tokens, "ndim", None) == 2
    if hasattr(tokens, "tolist"):
        tokens = tokens.tolist()
    elif is_table:  # iterating over a DataFrame would give the names of its columns
        tokens = np.asarray(tokens).tolist()
    elif _is_row(tokens) and not hasattr(tokens, "text"):
        tokens = list(tokens)
    if not (is_table or (isinstance(tokens, list) and tokens and _is_row(tokens[0]))):
        return decode_row(tokens)
    texts: list[str] = []
    try:
        for row in tokens:
            texts.append(decode_row(row))
    except (InputError, InputTypeError) as error:
        raise type(error)(f"Row {len(texts)} can't be decoded. {error}") from None
    return texts


def _is_row(value: Any) -> bool:
    # A 0-d tensor counts as an `Iterable`, although iterating over it fails.
    return (
        isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _row_decoder(built: BuiltRecipe, skip_special: bool) -> Callable[[Any], str]:
    if model := built.vocabulary:
        return lambda ids: decode_ids(built, row_of_ids(ids, len(model.itos)), skip_special)
    if not built.is_natural_language:
        raise InputError(
            "Source code can be decoded only from a model's ids. Pass vocab= to from_cubert()."
        )
    settings, by_version = (
        built.engine.splitter.settings,
        _detokenizers.setdefault(built.engine, {}),
    )
    has_pieces = settings["type"] == "sentencepiece"
    if (fastai := built.fastai) not in by_version:
        exceptions = settings.get("exceptions", {})
        by_version[fastai] = Detokenizer(exceptions, settings["lang"], fastai, has_pieces)
    join = by_version[fastai].join
    if not has_pieces:
        return lambda row: join(row if type(row) is list else _as_list(row), skip_special)
    # fastai's vocabulary has its own markers beside the model's, and a protected string has no ▁.
    changes = {word: f"▁{word}▁" for word in (*MARKERS, *built.recipe.settings["protect"])}
    changes |= dict.fromkeys(("xxunk", "<unk>"), "" if skip_special else "xxunk")
    return lambda row: join(_words_of(_as_list(row), changes, settings["model"]), skip_special)


def _as_list(tokens: Any) -> list[Any]:
    line = getattr(tokens, "text", tokens)  # fastai 1's `Text`
    if isinstance(line, str):
        return line.split(" ")
    return list(tokens) if isinstance(tokens, Iterable) else [tokens]


def _words_of(pieces: list[Any], changes: dict[str, str], model: str) -> list[str]:
    """The words that a SentencePiece model's pieces join up to."""
    if set(map(type, pieces)) != {str}:
        pieces = list(map(as_string, pieces, count()))
    pieces = list(map(changes.get, pieces, pieces))
    text = "".join(pieces)
    if "<0x" in text:  # a piece may stand for one byte
        text = sentencepiece_model.load(model).processor.DecodePieces(list(filter(None, pieces)))
    return text.replace("▁", " ").split(" ")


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
