"""The cells that stand for tokenized texts in fastai's items."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.native import compiled

from fastai.text.core import L


class TokenRow(L):  # type: ignore[misc]
    """Stock's `L` of tokens, which is only a place in a corpus until its list is needed."""

    # A transform that returns an `L` for one of these has fastai cast it to this class.
    _corpus: Any = None
    _has_list = True

    def __init__(self, corpus: TokenizedCorpus, row: int) -> None:
        self._corpus, self._row, self._has_list = corpus, row, False

    @property
    def items(self) -> list[str]:
        if not self._has_list:
            self.items = self._corpus.tokens(self._row)
        tokens: list[str] = self.__dict__["items"]
        return tokens

    @items.setter
    def items(self, tokens: list[str]) -> None:
        self.__dict__["items"], self._has_list = tokens, True

    def place(self) -> tuple[TokenizedCorpus, int] | None:
        """The corpus and the row that hold these tokens, unless they have been changed."""
        if self._has_list and (
            self._corpus is None or self.items != self._corpus.tokens(self._row)
        ):
            return None
        return self._corpus, self._row

    def __len__(self) -> int:
        return len(self.items if self._has_list else self._corpus[self._row])

    def __iter__(self) -> Iterator[str]:
        return iter(self.items if self._has_list else self._corpus.tokens(self._row))

    def _new(self, items: Any, *args: Any, **kwargs: Any) -> Any:
        return L(items, *args, use_list=None, **kwargs)

    def __copy__(self) -> Any:
        return L(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        place = self.place()
        if place and type(place[0]) is not TokenizedCorpus:
            return TokenRow, place  # a stored corpus pickles as its path, and may not fit in memory
        return L, (list(self),)


def token_rows(corpus: TokenizedCorpus, numbers: Any = None) -> NDArray[Any]:
    """A cell for each row of `corpus`, or for those of these `numbers`."""
    numbers = np.arange(len(corpus)) if numbers is None else np.ascontiguousarray(numbers)
    rows: Iterable[TokenRow] = map(TokenRow, repeat(corpus), map(int, numbers))
    if compiled.arrays:
        shared = {"_corpus": corpus, "_has_list": False}
        rows = compiled.arrays.numbered_objects(TokenRow, numbers, "_row", shared)
    return np.fromiter(rows, object, len(numbers))


def corpus_rows(cells: list[Any]) -> tuple[TokenizedCorpus, NDArray[np.int64]] | None:
    """The corpus and the rows that `cells` stand for, if they all do, and for one."""
    if set(map(type, cells)) != {TokenRow}:
        return None
    # Without a Python call for each cell, of which there may be millions.
    if not all(map(TokenRow.place, filter(attrgetter("_has_list"), cells))):
        return None
    corpus, *others = set(map(attrgetter("_corpus"), cells))
    rows = np.fromiter(map(attrgetter("_row"), cells), np.int64, len(cells))
    return None if others else (corpus, rows)


def counter_of(corpus: TokenizedCorpus) -> Counter[str]:
    counts = corpus.counts().tolist()
    counter: Counter[str] = Counter()
    dict.update(counter, compress(zip(corpus.itos, counts, strict=True), counts))
    return counter
