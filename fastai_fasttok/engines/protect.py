"""Keeps chosen strings whole, by cutting them out before another engine sees the text."""

import re
from collections.abc import Sequence

import numpy as np

from fastai_fasttok.corpus import offsets_of
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.errors import RuleError
from fastai_fasttok.texts import Texts


class ProtectingEngine(Engine):
    """The text between protected strings is tokenized as if a word stood on either side."""

    def __init__(self, inner: Engine, protected: Sequence[str], adds_bos: bool) -> None:
        self.name, self.reason = inner.name, inner.reason
        self.concurrency, self.chunk_size = inner.concurrency, inner.chunk_size
        self._inner = inner
        self._adds_bos = adds_bos
        longest_first = sorted(protected, key=len, reverse=True)
        self._cut = re.compile("(" + "|".join(map(re.escape, longest_first)) + ")").split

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
        ids, bounds, itos = encoded.ids, encoded.offsets.tolist(), list(encoded.itos)
        added: dict[str, int] = {}
        keep = np.ones(len(ids), bool)
        places: list[int] = []
        inserted: list[int] = []
        lengths = []

        def insert(place: int, token: str) -> None:
            places.append(place)
            inserted.append(added.setdefault(token, len(itos) + len(added)))
            lengths[-1] += 1

        piece = 0
        for parts in rows:
            lengths.append(bounds[piece + 1] - bounds[piece])
            piece += 1
            for protected in parts[1::2]:
                first = start = bounds[piece]
                stop = bounds[piece + 1]
                insert(first, protected)
                if self._adds_bos and start < stop and itos[ids[start]] == "xxbos":
                    start += 1
                if start < stop and (token := itos[ids[start]]).startswith(" "):
                    # One space after a word is no token, but at the start of a text it is.
                    start += 1
                    if token[1:]:
                        insert(first, token[1:])
                keep[first:start] = False
                lengths[-1] += stop - start
                piece += 1
        ids = np.insert(ids, places, inserted)[np.insert(keep, places, True)]
        return Encoded(ids, offsets_of(lengths), itos + list(added))
