"""A `TextList`'s `items` in a compact form. fastai's array has a Python object for every row."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.errors import require_version
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of, translate

PICKLE_VERSION = 2


class CompactItems(np.lib.mixins.NDArrayOperatorsMixin, ABC):
    """Acts as fastai's array of items. It makes that array when it is first needed.

    The array is used from then on, since it may be edited.
    """

    made: Any = None
    __array_ufunc__: Any  # there is none, so the operators use `__array__`

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _make(self) -> NDArray[Any]:
        """The items as fastai would hold them."""

    def _array(self) -> Any:
        if self.made is None:
            self.made = self._make()
        return self.made

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array(), dtype) if copy else np.asarray(self._array(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._array(), name)

    def __getitem__(self, index: Any) -> Any:
        return self._array()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array()[index] = value

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return repr(self._array())

    def __reduce__(self) -> tuple[Any, ...]:
        # This unpickles as the array, and names no class of this package.
        return operator.getitem, ([self._array()], 0)


class FlatRows(CompactItems):
    """Rows of ids in one array. Each row is a view of it."""

    def __init__(self, ids: Ids, offsets: Offsets) -> None:
        self._ids, self._offsets = ids, offsets
        self._starts, self._ends = offsets[:-1], offsets[1:]

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        if self.made is None and isinstance(index, (int, np.integer)):
            return self._ids[self._starts[index] : self._ends[index]]
        return super().__getitem__(index)

    @property
    def lengths(self) -> Offsets:
        return self._ends - self._starts if self.made is None else lengths_of(self.made)

    def _make(self) -> NDArray[Any]:
        spans = map(slice, self._offsets[:-1].tolist(), self._offsets[1:].tolist())
        return np.fromiter(map(self._ids.__getitem__, spans), object, len(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows in one array, even after an edit. fastai would pickle them one by one."""
        if (rows := self.made) is None:
            return _pickled(self._ids, self.lengths)
        if set(map(type, rows)) == {np.ndarray} and {row.dtype for row in rows} == {
            self._ids.dtype
        }:
            return _pickled(np.concatenate(rows.tolist()), self.lengths)
        return super().__reduce__()


@dataclass(eq=False)
class CorpusRows:
    """Chosen rows of a corpus, each read and given a vocabulary's ids only when it is needed.

    A corpus may not fit in memory, so this is never replaced with an array.
    """

    corpus: TokenizedCorpus
    lookup: Ids
    rows: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        if np.ndim(rows):
            return np.fromiter(CorpusRows(self.corpus, self.lookup, rows), object, len(rows))
        return self.lookup[self.corpus[int(rows)]]

    def __iter__(self) -> Iterator[Ids]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> Offsets:
        return self.corpus.lengths[self.rows]

    def __deepcopy__(self, memo: dict[int, Any]) -> "CorpusRows":
        return self  # the rows can't be edited

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds these rows' ids, and neither the corpus's path nor its other words."""
        ids = self.corpus[self.rows].ids
        translate(ids, self.lookup, ids)
        return _pickled(ids, self.lengths)


# A loader's workers open the corpus themselves.
ForkingPickler.register(CorpusRows, lambda rows: (CorpusRows, tuple(vars(rows).values())))


def _pickled(ids: Ids, lengths: Offsets) -> tuple[Any, ...]:
    """A result for `__reduce__`. The ids are stored as uint16 if they all fit."""
    fits = ids.size and ids.view(np.uint32).max() < 1 << 16
    return unpickle_rows, (PICKLE_VERSION, ids.astype(np.uint16) if fits else ids, lengths)


@_pickles.named
def unpickle_rows(version: int, *fields: Any) -> FlatRows:
    require_version("This saved data", version, PICKLE_VERSION)
    ids, lengths = fields[:2]
    return FlatRows(ids.astype(np.int32), offsets_of(lengths))


def lengths_of(rows: Any) -> Offsets:
    """The current length of each of a `TextList`'s items."""
    if isinstance(rows, FlatRows | CorpusRows):
        return rows.lengths
    return np.fromiter(map(len, rows), np.int64, len(rows))
