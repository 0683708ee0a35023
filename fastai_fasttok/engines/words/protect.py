"""Keeps chosen strings whole, by cutting them out before the general engine sees the text.

The word engine does the same in `kernel/protect.pxi`, and is tested against this module.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import InputError, RuleError
from fastai_fasttok.native.id_arrays import offsets_of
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


class ProtectingEngine(Engine):
    """The text between protected strings is tokenized as if a word stood on either side."""

    def __init__(self, inner: Engine, protected: Sequence[str]) -> None:
        self.name, self.reason, self.versions = inner.name, inner.reason, inner.versions
        self._inner = inner
        self._cut = StringFinder(protected).cut
        self._added: tuple[int, int] | None = None

    def renew(self) -> None:
        self._inner.renew()

    def encode(self, texts: Texts) -> Encoded:
        rows = [self._cut(text) for text in texts.joined()]
        pieces = [piece for row in rows for piece in row[::2]]
        if len(pieces) == len(rows):
            return self._inner.encode(texts)
        try:
            encoded = self._inner.encode(Texts([pieces]))
        except RuleError:
            # The error has a piece's index. Encoding row by row raises it with the row's index.
            for row, parts in enumerate(rows, texts.first_row):
                for piece in parts[::2]:
                    self._inner.encode(Texts([[piece]], first_row=row))
            raise
        return self._reassemble(rows, encoded)

    def _reassemble(self, rows: list[list[str]], encoded: Encoded) -> Encoded:
        adds_bos, adds_eos = self._added = self._added or count_added_tokens(self._inner)
        ids, itos = encoded.ids, cast(Any, encoded.itos)
        pieces = pairwise(encoded.offsets.tolist())
        keep = np.zeros(len(ids), bool)
        positions: list[int] = []
        inserted: list[str] = []
        lengths = []
        for parts in rows:
            length = 0
            for index in range(0, len(parts), 2):
                start, stop = first, _ = next(pieces)
                if index + 1 < len(parts):
                    stop -= adds_eos
                if index:
                    start += adds_bos
                    new_tokens = [parts[index - 1]]
                    if start < stop and (token := itos[ids[start]]).startswith(" "):
                        # One space after a word is no token, but at the start of a text it is.
                        start += 1
                        new_tokens += [token[1:]] if token[1:] else []
                    positions += [first] * len(new_tokens)
                    inserted += new_tokens
                    length += len(new_tokens)
                keep[start:stop] = True
                length += stop - start
            lengths.append(length)
        ids = np.insert(ids, positions, itos.add_all(inserted))[np.insert(keep, positions, True)]
        return Encoded(ids, offsets_of(lengths), itos)
