"""Keeps chosen strings whole, by cutting them out before the general engine sees the text.

The word engine does the same in `kernel/protect.pxi`, and is tested against this module.
"""

import re
from collections.abc import Sequence

from fastai_fasttok.engines.base import Engine
from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Texts

# fastai writes these into texts, sometimes before it calls the tokenizer.
_MARKER = re.compile(r"(?<!\S)xx(?:bos|eos|fld [0-9]{1,9})(?!\S)")
_LONGEST_MARKER = 16
# The search first looks for this many leading characters of a protected string.
_HEAD = 4
# A search may read this far at every position of a text, only to find no match.
_LONGEST_STRING = 1000


def check_lengths(protected: list[str]) -> list[str]:
    for string in protected:
        if len(string) > _LONGEST_STRING:
            raise InputError(
                f"protect takes strings of up to {_LONGEST_STRING:,} characters, but "
                f"{string[:30]!r}... has {len(string):,}. Replace it with a short marker before "
                "you tokenize, and protect the marker."
            )
    return protected


class StringFinder:
    """Finds protected strings in time that doesn't grow with their number."""

    def __init__(self, protected: Sequence[str]) -> None:
        self._strings = set(protected)
        self._head = min(_HEAD, *map(len, protected))
        sizes: dict[str, set[int]] = {}
        for string in protected:
            sizes.setdefault(string[: self._head], set()).add(len(string))
        self._sizes = {head: sorted(each, reverse=True) for head, each in sizes.items()}
        classes = ("".join(map(re.escape, set(index))) for index in zip(*sizes, strict=True))
        self._find_head = re.compile("".join(f"[{members}]" for members in classes)).search

    def cut(self, text: str) -> list[str]:
        """Alternating text and protected strings, as from `re.split`. The longest match wins."""
        parts: list[str] = []
        done = start = 0
        while head := self._find_head(text, start):
            start = head.start()
            for size in self._sizes.get(head[0], ()):
                string = text[start : start + size]
                if string in self._strings and not _cuts_marker(text, start, start + len(string)):
                    parts += text[done:start], string
                    done = start = start + len(string)
                    break
            else:
                start += 1
        return [*parts, text[done:]]


def _cuts_marker(text: str, start: int, stop: int) -> bool:
    # Searching to the end of the text for each protected string would take quadratic time.
    first, last = max(start - _LONGEST_MARKER, 0), stop + _LONGEST_MARKER
    if text.find("xx", first, last) < 0:
        return False
    spans = (marker.span() for marker in _MARKER.finditer(text, first, last))
    return any(left < edge < right for left, right in spans for edge in (start, stop))


def count_added_tokens(engine: Engine) -> tuple[int, int]:
    """How many tokens the rules add to every text for `xxbos`, and for `xxeos`.

    fastai 2's rule `lowercase` adds them, and a SentencePiece model may split them.
    """
    empty = engine.encode(Texts([[""]]))
    line = "".join(f"{empty.itos[i]} " for i in empty.ids)
    found = (re.search(rf"(?<!\S)(▁ ?)?{' ?'.join(word)} ", line) for word in ("xxbos", "xxeos"))
    bos, eos = (match[0].count(" ") if match else 0 for match in found)
    return bos, eos


def join_pieces(
    pieces: list[list[str]], protected: list[str], adds_bos: int, adds_eos: int
) -> list[str]:
    """One row of the pieces' tokens, as if a word stood where each protected string stands."""
    first, *later = [piece[: -adds_eos or None] for piece in pieces[:-1]] + pieces[-1:]
    for string, piece in zip(protected, later, strict=True):
        tokens = piece[adds_bos:]
        if tokens and str(tokens[0]).startswith(" "):
            # One space after a word is no token, but at the start of a text it is.
            tokens[:1] = filter(None, [tokens[0][1:]])
        first += [string, *tokens]
    return first
