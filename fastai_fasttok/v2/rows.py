"""`TokenRow`, the cell that holds one text's tokens in fastai's items."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.v2.row_order import Indices

from fastai.text.core import L

_WHOLE = 0, 1 << 62


@_pickles.named
class TokenRow(L):  # type: ignore[misc]
    """An `L` of tokens that only refers to a row of a corpus, until its list is needed."""

    # Defaults for a plain `L` that a transform returned, and that fastai cast to this class.
    _corpus: Any = None
    _has_list = True
    # The start and stop of this cell's slice of the row.
    _span = _WHOLE

    def __init__(self, corpus: TokenizedCorpus, row: int) -> None:
        self._corpus, self._row, self._has_list = corpus, row, False

    def _tokens(self) -> list[str]:
        tokens: list[str] = self._corpus.tokens(self._row)
        return tokens[slice(*self._span)]

    @property
    def items(self) -> list[str]:
        if not self._has_list:
            self.items = self._tokens()
        tokens: list[str] = self.__dict__["items"]
        return tokens

    @items.setter
    def items(self, tokens: list[str]) -> None:
        self.__dict__["items"], self._has_list = tokens, True

    def fresh(self, span: tuple[int, int] = _WHOLE) -> "TokenRow":
        """A new cell for the same row of the corpus, or for a slice of that row."""
        row = object.__new__(TokenRow)
        row._corpus, row._row, row._has_list, row._span = self._corpus, self._row, False, span
        return row

    def __getitem__(self, index: Any) -> Any:
        # A getter often cuts texts short, and needs no strings for that.
        if type(index) is slice and index.step is None and not self._has_list:
            start, stop = index.start or 0, _WHOLE[1] if index.stop is None else index.stop
            is_plain = type(start) is type(stop) is int and max(abs(start), abs(stop)) <= _WHOLE[1]
            if is_plain and self._span == _WHOLE:
                return self.fresh((start, stop))
        return super().__getitem__(index)

    def __len__(self) -> int:
        found = self.corpus_ids()
        return len(found[1] if found else self.items)

    def __iter__(self) -> Iterator[str]:
        return iter(self.items if self._has_list else self._tokens())

    def corpus_ids(self) -> tuple[TokenizedCorpus, Ids] | None:
        """The corpus and this cell's ids in it. None if the tokens may have been edited."""
        if self._has_list:
            return None
        return self._corpus, self._corpus[self._row][slice(*self._span)]

    def _new(self, items: Any, *args: Any, **kwargs: Any) -> Any:
        return L(items, *args, use_list=None, **kwargs)

    def __copy__(self) -> Any:
        return L(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        is_stored = self._corpus is not None and type(self._corpus) is not TokenizedCorpus
        is_whole = is_stored and self._span == _WHOLE
        if is_whole and (not self._has_list or self.items == self._tokens()):
            # A stored corpus pickles as its path, and may not fit in memory.
            return TokenRow, (self._corpus, self._row)
        return L, (list(self),)


def token_rows(corpus: TokenizedCorpus, numbers: Any = None) -> NDArray[Any]:
    """A cell for each row of `corpus`, or for the rows with these `numbers`."""
    numbers = np.ascontiguousarray(np.arange(len(corpus)) if numbers is None else numbers, np.int64)
    shared = {"_corpus": corpus, "_has_list": False}
    rows = compiled.arrays.numbered_objects(TokenRow, numbers, "_row", shared)
    return np.fromiter(rows, object, len(numbers))


def corpus_spans(cells: list[Any]) -> tuple[TokenizedCorpus, Indices, Indices] | None:
    """The corpus, starts and lengths of `cells`, if they are all unedited rows of one corpus."""
    if set(map(type, cells)) != {TokenRow}:
        return None
    # A cell whose list has been handed out may have been changed.
    if any(map(attrgetter("_has_list"), cells)):
        return None
    corpus, *others = set(map(attrgetter("_corpus"), cells))
    rows = np.fromiter(map(attrgetter("_row"), cells), np.int64, len(cells))
    if others:
        return None
    origins = corpus.offsets[rows]
    lengths = corpus.offsets[rows + 1] - origins
    spans = list(map(attrgetter("_span"), cells))
    if spans.count(_WHOLE) == len(spans):
        return corpus, origins, lengths
    bounds = np.array(spans, np.int64).T
    starts, stops = np.clip(np.where(bounds < 0, bounds + lengths, bounds), 0, lengths)
    return corpus, origins + starts, np.maximum(stops - starts, 0)


def counter_of(
    corpus: TokenizedCorpus, counted: NDArray[np.int64], order: Ids | None = None
) -> Counter[str]:
    """A `Counter` of the tokens that occur, ordered by id, or else as their ids are in `order`."""
    tokens = corpus.itos if order is None else map(corpus.itos.__getitem__, order.tolist())
    counts = (counted if order is None else counted[order]).tolist()
    counter: Counter[str] = Counter()
    dict.update(counter, compress(zip(tokens, counts, strict=True), counts))
    return counter
