"""Keeps chosen strings whole, by cutting them out before another engine sees the text."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise

import numpy as np

from fastai_fasttok.corpus import offsets_of, own_tokens
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import RuleError
from fastai_fasttok.texts import Texts

# fastai writes these into texts, in some routes before we see them.
_MARKER = re.compile(r"(?<!\S)xx(?:bos|eos|fld \d+)(?!\S)")
_LONGEST_MARKER = 16
# So many characters tell where a protected string may start.
_HEAD = 4


class StringFinder:
    """Finds protected strings in time that doesn't grow with their number."""

    def __init__(self, protected: Sequence[str]) -> None:
        self._strings = set(protected)
        self._head = min(_HEAD, *map(len, protected))
        sizes: dict[str, set[int]] = {}
        for string in protected:
            sizes.setdefault(string[: self._head], set()).add(len(string))
        self._sizes = {head: sorted(each, reverse=True) for head, each in sizes.items()}
        classes = ("".join(map(re.escape, set(place))) for place in zip(*sizes, strict=True))
        self._find_head = re.compile("".join(f"[{members}]" for members in classes)).search

    def cut(self, text: str) -> list[str]:
        """Text and protected strings in turn, as `re.split` gives them. The longest wins."""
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
    # Not to the end of the text, or many protected strings in it would take quadratic time.
    first, last = max(start - _LONGEST_MARKER, 0), stop + _LONGEST_MARKER
    if text.find("xx", first, last) < 0:
        return False
    spans = (marker.span() for marker in _MARKER.finditer(text, first, last))
    return any(left < edge < right for left, right in spans for edge in (start, stop))


class ProtectingEngine(Engine):
    """The text between protected strings is tokenized as if a word stood on either side."""

    def __init__(self, inner: Engine, protected: Sequence[str]) -> None:
        self.name, self.reason, self.versions = inner.name, inner.reason, inner.versions
        self.concurrency, self.chunk_size = inner.concurrency, inner.chunk_size
        self._inner = inner
        self._cut = StringFinder(protected).cut
        self._boundary_tokens: set[str] | None = None

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self._inner.expecting(characters)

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
            # The error counts pieces. Going row by row finds the row that the user knows.
            for row, parts in enumerate(rows, texts.first_row):
                for piece in parts[::2]:
                    self._inner.encode(Texts([[piece]], first_row=row))
            raise
        return self._reassemble(rows, encoded)

    def _reassemble(self, rows: list[list[str]], encoded: Encoded) -> Encoded:
        if self._boundary_tokens is None:
            # fastai 2's rule `lowercase` adds these to every text, and so to every piece.
            empty = self._inner.encode(Texts([[""]]))
            self._boundary_tokens = {empty.itos[i] for i in empty.ids}
        ids, itos = own_tokens(encoded.ids, encoded.itos)
        adds_bos, adds_eos = ("xxbos" in self._boundary_tokens, "xxeos" in self._boundary_tokens)
        pieces = pairwise(encoded.offsets.tolist())
        numbers = {token: i for i, token in enumerate(itos)}
        keep = np.zeros(len(ids), bool)
        places: list[int] = []
        inserted: list[int] = []
        lengths = []
        for parts in rows:
            length = 0
            for place in range(0, len(parts), 2):
                start, stop = first, _ = next(pieces)
                if adds_eos and place + 1 < len(parts):
                    stop -= 1
                if place:
                    start += adds_bos
                    new_tokens = [parts[place - 1]]
                    if start < stop and (token := itos[ids[start]]).startswith(" "):
                        # One space after a word is no token, but at the start of a text it is.
                        start += 1
                        new_tokens += [token[1:]] if token[1:] else []
                    for token in new_tokens:
                        if numbers.setdefault(token, len(itos)) == len(itos):
                            itos.append(token)
                        places.append(first)
                        inserted.append(numbers[token])
                    length += len(new_tokens)
                keep[start:stop] = True
                length += stop - start
            lengths.append(length)
        ids = np.insert(ids, places, inserted)[np.insert(keep, places, True)]
        return Encoded(ids, offsets_of(lengths), itos)
