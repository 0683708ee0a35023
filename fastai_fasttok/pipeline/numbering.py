"""Joins the engines' chunks into one corpus, numbered the same however the work was split."""

from collections.abc import Iterable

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
        self.itos: list[str] = []
        # Needed only once a second table turns up, whose tokens may have numbers already.
        self._numbers: dict[str, int] | None = None
        self._engine_itos: list[str] | None = None
        self._lookup: Ids = np.empty(0, np.int32)

    def renumber(self, ids: Ids, engine_itos: list[str], out: Ids) -> None:
        # Chunks from one word cache share a growing list, so what is known of it stays true.
        if engine_itos is not self._engine_itos:
            self._engine_itos, self._lookup = engine_itos, self._lookup[:0]
            if self.itos and self._numbers is None:
                self._numbers = {token: i for i, token in enumerate(self.itos)}
        if (missing := len(engine_itos) - len(self._lookup)) > 0:
            unknown = np.full(max(missing, len(self._lookup)), -1, np.int32)
            self._lookup = np.concatenate([self._lookup, unknown])
        new = _number_new(ids, self._lookup, out, len(self.itos))
        tokens = list(map(engine_itos.__getitem__, new))
        if (numbers := self._numbers) is not None and new:
            distinct_tokens = [token for token in tokens if token not in numbers]
            self._lookup[new] = [numbers.setdefault(token, len(numbers)) for token in tokens]
            translate(ids, self._lookup, out)
            tokens = distinct_tokens
        self.itos += tokens


def _number_new(ids: Ids, lookup: Ids, out: Ids, first_number: int) -> list[int]:
    """Translate `ids`, giving those that `lookup` lacks the next numbers. Returns those ids."""
    if compiled.arrays:
        found = compiled.arrays.number_new(ids, lookup, out, first_number)
        return memoryview(found).cast("i").tolist()
    new = list(dict.fromkeys(ids[lookup[ids] < 0].tolist()))
    lookup[new] = np.arange(first_number, first_number + len(new))
    translate(ids, lookup, out)
    return new


def merge(
    chunks: Iterable[Encoded], model_itos: list[str] | None, total_rows: int = 0
) -> tuple[Ids, Offsets, list[str]]:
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
    itos = numbering.itos if model_itos is None else model_itos
    return ids, offsets_of(np.concatenate(lengths)), itos
