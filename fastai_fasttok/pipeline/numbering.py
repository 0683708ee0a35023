"""Joins the engines' chunks into one corpus, numbered the same however the work was split."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastai_fasttok.corpus import Ids, Offsets, offsets_of, own_tokens, translate
from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.native import compiled

_MOST_RESERVED = 1 << 28
# A job with this many times fewer ids than the cache has tokens shouldn't pay for them all.
_SPARSE = 100


class FirstSeenNumbering:
    """Renumbers ids in the order in which their tokens first occur.

    An engine's own ids depend on what it tokenized before and on the timing of its threads.
    """

    def __init__(self) -> None:
        self._table: Any = []
        self._lookup: Ids = np.empty(0, np.int32)
        # The first table's ids in the order of their numbers, and how many they are.
        self._order, self._count = [self._lookup], 0
        # Needed only once a second table turns up, whose tokens may have numbers already.
        self._numbers: dict[str, int] | None = None

    def tokens(self) -> Sequence[str]:
        if self._numbers is not None:
            return list(self._numbers)
        order = np.concatenate(self._order)
        if isinstance(self._table, list):
            return list(map(self._table.__getitem__, order.tolist()))
        return self._table.take(order)  # type: ignore[no-any-return]

    def renumber(self, ids: Ids, table: Sequence[str], out: Ids) -> None:
        # Chunks from one word cache share a growing table, so what is known of it stays true.
        if table is not self._table:
            if self._count and self._numbers is None:
                self._numbers = {token: i for i, token in enumerate(self.tokens())}
            self._table, self._lookup = table, self._lookup[:0]
        if (missing := len(table) - len(self._lookup)) > 0:
            unknown = np.full(max(missing, len(self._lookup)), -1, np.int32)
            self._lookup = np.concatenate([self._lookup, unknown])
        new = _number_new(ids, self._lookup, out, self._count)
        if (numbers := self._numbers) is None:
            self._order.append(new)
            self._count += len(new)
        elif len(new):
            self._lookup[new] = [numbers.setdefault(table[i], len(numbers)) for i in new.tolist()]
            translate(ids, self._lookup, out)


def _number_new(ids: Ids, lookup: Ids, out: Ids, first_number: int) -> Ids:
    """Translate `ids`, giving those that `lookup` lacks the next numbers. Returns those ids."""
    if compiled.arrays:
        return np.frombuffer(compiled.arrays.number_new(ids, lookup, out, first_number), np.int32)
    new = np.array(list(dict.fromkeys(ids[lookup[ids] < 0].tolist())), np.int32)
    lookup[new] = np.arange(first_number, first_number + len(new))
    translate(ids, lookup, out)
    return new


def merge(
    chunks: Iterable[Encoded], model_itos: list[str] | None, total_rows: int = 0
) -> tuple[Ids, Offsets, Sequence[str]]:
    """The rows of all `chunks`. With a model's tokens, their ids are final already."""
    numbering = FirstSeenNumbering()
    ids: Ids = np.empty(0, np.int32)
    size = 0
    lengths = [np.empty(0, np.int64)]
    # One array, grown in place: concatenating at the end would hold every id twice.
    for chunk in chunks:
        start, size = size, size + len(chunk.ids)
        lengths.append(np.diff(chunk.offsets))
        if start == 0:
            # Growing is slow, and room that is never written to costs no memory.
            expected = size * total_rows // max(len(lengths[-1]), 1)
            ids = np.empty(max(size, min(expected * 5 // 4, _MOST_RESERVED)), np.int32)
        elif size > len(ids):
            ids.resize(size, refcheck=False)
        if model_itos is not None:
            ids[start:size] = chunk.ids
        elif len(lengths[-1]) == total_rows and _SPARSE * size + 10_000 < len(chunk.itos):
            numbering.renumber(*own_tokens(chunk.ids, chunk.itos), ids[start:size])
        else:
            numbering.renumber(chunk.ids, chunk.itos, ids[start:size])
    ids.resize(size, refcheck=False)
    itos = numbering.tokens() if model_itos is None else model_itos
    return ids, offsets_of(np.concatenate(lengths)), itos
