"""Joins the engines' chunks into one corpus, numbered the same however the work was split."""

from collections.abc import Iterable

import numpy as np

from fastai_fasttok.corpus import Ids, TokenizedCorpus, offsets_of, translate
from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.vocab import ModelVocabulary


class FirstSeenNumbering:
    """Renumbers ids in the order in which their tokens first occur.

    An engine's own ids depend on what it tokenized before and on the timing of its threads.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._engine_itos: list[str] | None = None
        self._lookup: Ids = np.empty(0, np.int32)

    @property
    def itos(self) -> list[str]:
        return list(self._numbers)

    def renumber(self, ids: Ids, engine_itos: list[str], out: Ids) -> None:
        # Chunks from one word cache share a growing list, so what is known of it stays true.
        known = self._lookup if engine_itos is self._engine_itos else self._lookup[:0]
        unknown = np.full(len(engine_itos) - len(known), -1, np.int32)
        self._engine_itos, self._lookup = engine_itos, np.concatenate([known, unknown])
        if translate(ids, self._lookup, out) >= 0:
            return
        places = np.flatnonzero(out < 0)
        unseen = ids[places]
        new = list(dict.fromkeys(unseen.tolist()))
        numbers = self._numbers
        self._lookup[new] = [numbers.setdefault(engine_itos[i], len(numbers)) for i in new]
        out[places] = self._lookup[unseen]


def merge(chunks: Iterable[Encoded], vocabulary: ModelVocabulary | None) -> TokenizedCorpus:
    """One corpus of all `chunks`. With a model's `vocabulary`, their ids are final already."""
    numbering = FirstSeenNumbering()
    ids: Ids = np.empty(0, np.int32)
    size = 0
    lengths = [np.empty(0, np.int64)]
    for chunk in chunks:
        start, size = size, size + len(chunk.ids)
        # Grown in place as chunks arrive: concatenating at the end would hold every id twice.
        ids.resize(size, refcheck=False)
        if vocabulary is None:
            numbering.renumber(chunk.ids, chunk.itos, ids[start:])
        else:
            ids[start:] = chunk.ids
        lengths.append(np.diff(chunk.offsets))
    itos = numbering.itos if vocabulary is None else list(vocabulary.itos)
    return TokenizedCorpus(ids, offsets_of(np.concatenate(lengths)), itos)


def self_contained(chunk: Encoded) -> Encoded:
    """`chunk` with a table of its own tokens only, in the order first seen."""
    corpus = merge([chunk], None)
    return chunk._replace(ids=corpus.ids, itos=corpus.itos)
