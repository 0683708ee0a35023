"""The compact forms of a `TextList`'s items after tokenizing, and after numericalizing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.errors import require_version
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of
from fastai_fasttok.training.corpora import NumberedRows
from fastai_fasttok.v1.lazy import ROW_NUMBER, LazyItems, peek
from fastai_fasttok.v1.wrapping import has_stock_methods

PICKLE_VERSION = 1


class TokenLists(LazyItems):
    """The tokenized rows, which a `TokenizeProcessor` leaves for the next processor."""

    def __init__(self, corpus: TokenizedCorpus, counts: NDArray[np.int64], cores: int) -> None:
        self.corpus, self.counts, self.cores = corpus, counts, cores

    def __len__(self) -> int:
        return len(self.corpus)

    def _make(self) -> list[list[str]]:
        return self.corpus.to_lists()


class FlatRows(LazyItems):
    """Rows of ids in one array. With `widens`, the real items are int64, as fastai's are."""

    def __init__(self, ids: Ids, offsets: Offsets, widens: bool = False) -> None:
        self._ids, self._widens = ids, widens
        self._starts, self._ends, self._offsets = offsets[:-1], offsets[1:], offsets

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> Offsets:
        return self._ends - self._starts

    def _pick(self, index: Any) -> Any:
        if not isinstance(index, ROW_NUMBER):
            return self.real()[index]
        return self._ids[self._starts[index] : self._ends[index]]

    def _make(self) -> NDArray[Any]:
        if not self._widens:
            return row_views(self._ids, self._offsets)
        ids, lengths = self._ids.astype(np.int64), self.lengths
        if len(self) and (lengths == lengths[0]).all():  # fastai gets a 2-D array from equal rows
            return ids.reshape(len(self), lengths[0])
        return row_views(ids, self._offsets)

    def _pickled(self) -> tuple[Any, ...]:
        return unpickle_rows, (PICKLE_VERSION, narrowed(self._ids), self.lengths, self._widens)


@_pickles.named
def unpickle_rows(version: int, *fields: Any) -> FlatRows:
    require_version("This saved data", version, PICKLE_VERSION)
    ids, lengths, widens = fields
    return FlatRows(ids.astype(np.int32), offsets_of(lengths), widens)


def narrowed(ids: Ids) -> NDArray[Any]:
    """`ids` as uint16 if they all fit, so that pickles are smaller."""
    return ids.astype(np.uint16) if ids.size and ids.view(np.uint32).max() < 1 << 16 else ids


def row_views(ids: NDArray[Any], offsets: Offsets) -> NDArray[Any]:
    """The rows as fastai's `items`: an object array with a view of `ids` for each row."""
    rows = np.empty(len(offsets) - 1, object)
    compiled.arrays.row_views(ids, offsets, rows)
    return rows


def returns_rows_unchanged(dataset: Any) -> bool:
    """Whether `dataset[i]` gives row `i`'s stored ids, with no transform or overridden method."""
    return (
        has_stock_methods(dataset, "__getitem__")
        and not (dataset.tfms or dataset.tfmargs or dataset.tfm_y or dataset.item is not None)
        and has_stock_methods(dataset.x, "__getitem__", "get")
    )


def row_lengths(texts: Any) -> Offsets:
    """The current length of each item of a `TextList`."""
    rows = peek(texts)
    if isinstance(rows, FlatRows | NumberedRows):
        return rows.lengths
    return np.fromiter(map(len, rows), np.int64, len(rows))
