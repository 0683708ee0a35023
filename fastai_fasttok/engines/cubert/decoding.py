"""From subwords back to readable code.

Batches and generated ids start and stop anywhere, so nothing here refuses a fragment.
"""

import re
import sys
from collections.abc import Iterable, Iterator

from fastai_fasttok.engines.cubert.settings import NEWLINE, SENTINEL

_ESCAPE = re.compile(r"\\(u|\\|[0-9]{1,7};)")
_INDENT = "___INDENT___"


def join_subwords(subwords: Iterable[str]) -> list[str]:
    """The pieces that `subwords` spell."""
    return [_ESCAPE.sub(_unescape, piece) for piece in "".join(subwords).split("_") if piece]


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if not code.endswith(";"):
        return "_" if code == "u" else code
    return chr(int(code[:-1])) if int(code[:-1]) <= sys.maxunicode else match[0]


def join_pieces(pieces: Iterable[str], mappings: dict[str, str]) -> Iterator[list[str]]:
    """Each token as its pieces, with the sentinel removed and `mappings` undone."""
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


def lay_out(tokens: Iterable[list[str]]) -> str:
    """Code with its lines and indentation, and one space between tokens."""
    lines: list[str] = []
    line: list[str] = []
    indents = [""]
    # Only a token in one piece is a label: a name that is spelled like one gets cut.
    for token in tokens:
        if token in ([NEWLINE], ["___NL___"]):
            lines.append(" ".join(line))
            line = []
        elif token == ["___DEDENT___"]:
            del indents[max(len(indents) - 1, 1) :]
        elif token[0].startswith(_INDENT) and token[0][len(_INDENT) :].isspace():
            indents.append(token[0][len(_INDENT) :])
        else:
            line.append(("" if line else indents[-1]) + "".join(token))
    return "\n".join([*lines, " ".join(line)]).rstrip("\n")
