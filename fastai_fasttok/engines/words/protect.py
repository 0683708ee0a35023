"""Keeps chosen strings whole, by cutting them out before another engine sees the text."""

import functools
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fastai_fasttok.corpus import offsets_of
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import RuleError
from fastai_fasttok.texts import Texts


class ProtectingEngine(Engine):
    """The text between protected strings is tokenized as if a word stood on either side."""

    def __init__(self, inner: Engine, protected: Sequence[str]) -> None:
        self.name, self.reason = inner.name, inner.reason
        self.concurrency, self.chunk_size = inner.concurrency, inner.chunk_size
        self._inner = inner
        longest_first = sorted(protected, key=len, reverse=True)
        self._cut = re.compile("(" + "|".join(map(re.escape, longest_first)) + ")").split

    def expect(self, characters: int) -> None:
        self._inner.expect(characters)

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

    @functools.cached_property
    def _boundary_tokens(self) -> set[str]:
        """fastai 2's rule `lowercase` adds these to every text, and so to every piece."""
        empty = self._inner.encode(Texts([[""]]))
        return {empty.itos[i] for i in empty.ids}

    def _reassemble(self, rows: list[list[str]], encoded: Encoded) -> Encoded:
        ids, itos = encoded.ids, list(encoded.itos)
        adds_bos, adds_eos = ("xxbos" in self._boundary_tokens, "xxeos" in self._boundary_tokens)
        pieces = pairwise(encoded.offsets.tolist())
        numbers = {itos[i]: i for i in np.unique(ids).tolist()}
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
