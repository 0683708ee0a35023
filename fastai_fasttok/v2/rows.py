"""`TokenRow`, the cell that holds one text's tokens in fastai's items."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from multiprocessing.reduction import ForkingPickler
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

_WHOLE = slice(None)


@_pickles.named
class TokenRow(L):  # type: ignore[misc]
    """An `L` of tokens that only refers to a row of a corpus, until its list is needed."""

    # Defaults for a plain `L` that a transform returned, and that fastai cast to this class.
    _corpus: Any = None
    _has_list = True
    _span = _WHOLE

    def __init__(self, corpus: TokenizedCorpus, row: int) -> None:
        self._corpus, self._row, self._has_list = corpus, row, False

    def _tokens(self) -> list[str]:
        if self._has_list:
            return self.__dict__["items"]  # type: ignore[no-any-return]
        return self._corpus.tokens(self._row)[self._span]  # type: ignore[no-any-return]

    @property
    def items(self) -> list[str]:
        self.items = tokens = self._tokens()
        return tokens

    @items.setter
    def items(self, tokens: list[str]) -> None:
        self.__dict__["items"], self._has_list = tokens, True

    def is_edited(self) -> bool:
        if not self._has_list:
            return self._span is not _WHOLE
        return not self._corpus or self.items != self._corpus.tokens(self._row)

    def corpus_ids(self) -> tuple[TokenizedCorpus, Ids] | None:
        """The corpus and this cell's ids in it. None if the tokens may have been edited."""
        return None if self._has_list else (self._corpus, self._corpus[self._row][self._span])

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not slice or self._has_list or self._span is not _WHOLE:
            return L(self._tokens())[index]
        part = TokenRow(self._corpus, self._row)  # getters often cut texts, and need no strings
        part._span = index
        return part

    def __len__(self) -> int:
        return len(self.items if self._has_list else self._corpus[self._row][self._span])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tokens())

    def _new(self, items: Any, *args: Any, **kwargs: Any) -> Any:
        return L(items, *args, use_list=None, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return L, (list(self),)

    def reduce_for_worker(self) -> tuple[Any, ...]:
        """A worker maps a stored corpus by its path, since the tokens may not fit in memory."""
        return self.__reduce__() if self.is_edited() else (TokenRow, (self._corpus, self._row))


ForkingPickler.register(TokenRow, TokenRow.reduce_for_worker)


def token_rows(corpus: TokenizedCorpus, numbers: Any = None) -> NDArray[Any]:
    """A cell for each row of `corpus`, or for the rows with these `numbers`."""
    numbers = np.ascontiguousarray(np.arange(len(corpus)) if numbers is None else numbers, np.int64)
    shared = {"_corpus": corpus, "_has_list": False}
    rows = compiled.arrays.numbered_objects(TokenRow, numbers, "_row", shared)
    return np.fromiter(rows, object, len(numbers))


def corpus_rows(cells: list[Any]) -> tuple[TokenizedCorpus, Indices] | None:
    """The corpus and row numbers of `cells`, if they are all unedited rows of one corpus."""
    if set(map(type, cells)) != {TokenRow} or any(map(TokenRow.is_edited, cells)):
        return None
    corpus, *others = set(map(attrgetter("_corpus"), cells))
    return None if others else (corpus, np.fromiter(map(attrgetter("_row"), cells), np.int64))


def counter_of(
    corpus: TokenizedCorpus, counted: NDArray[np.int64], order: Ids | None = None
) -> Counter[str]:
    """A `Counter` of the tokens that occur, ordered by id, or else as their ids are in `order`."""
    tokens = corpus.itos if order is None else map(corpus.itos.__getitem__, order.tolist())
    counts = (counted if order is None else counted[order]).tolist()
    counter: Counter[str] = Counter()
    dict.update(counter, compress(zip(tokens, counts, strict=True), counts))
    return counter
