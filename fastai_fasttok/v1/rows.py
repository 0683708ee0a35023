"""The compact forms of a `TextList`'s items once they are ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.errors import require_version
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of, translate
from fastai_fasttok.v1.lazy import LazyItems, peek

PICKLE_VERSION = 1
_INTEGERS = (int, np.integer)
_INT32 = np.dtype(np.int32)


class FlatRows(LazyItems):
    """Rows of ids in one array. With `widens`, the real items are int64, as fastai's are."""

    def __init__(self, ids: Ids, offsets: Offsets, widens: bool = False) -> None:
        self._ids, self._widens = ids, widens
        self._starts, self._ends = offsets[:-1], offsets[1:]

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, row: Any) -> Any:
        if self.made is not None or not isinstance(row, _INTEGERS):
            return self.real()[row]
        return self._ids[self._starts[row] : self._ends[row]]

    @property
    def lengths(self) -> Offsets:
        return self._ends - self._starts

    def _make(self) -> NDArray[Any]:
        ids, lengths = self._ids.astype(np.int64) if self._widens else self._ids, self.lengths
        if self._widens and len(self) and (lengths == lengths[0]).all():
            return ids.reshape(len(self), lengths[0])  # fastai gets a 2-D array from equal rows
        spans = map(slice, self._starts.tolist(), self._ends.tolist())
        return np.fromiter(map(ids.__getitem__, spans), object, len(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows in one array, even after an edit. fastai would pickle them one by one."""
        if (rows := self.made) is None:
            return _pickled(self._ids, self.lengths, self._widens)
        are_arrays = set(map(type, rows)) == {np.ndarray}
        if not are_arrays or set(map(attrgetter("dtype", "ndim"), rows)) != {(_INT32, 1)}:
            return super().__reduce__()
        return _pickled(np.concatenate(rows.tolist()), _lengths_of(rows), False)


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
            return np.asarray(CorpusRows(self.corpus, self.lookup, rows))
        ids = self.lookup[self.corpus[int(rows)]]
        ids.flags.writeable = False  # it is a copy, so an edit would be lost
        return ids

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        return np.fromiter(self, object, len(self))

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
        return _pickled(ids, self.lengths, False)


# A loader's workers open the corpus themselves.
ForkingPickler.register(CorpusRows, lambda rows: (CorpusRows, tuple(vars(rows).values())))


def _pickled(ids: Ids, lengths: Offsets, widens: bool) -> tuple[Any, ...]:
    """A result for `__reduce__`. The ids are stored as uint16 if they all fit."""
    fits = ids.size and ids.view(np.uint32).max() < 1 << 16
    return unpickle_rows, (PICKLE_VERSION, ids.astype(np.uint16) if fits else ids, lengths, widens)


@_pickles.named
def unpickle_rows(version: int, *fields: Any) -> FlatRows:
    require_version("This saved data", version, PICKLE_VERSION)
    ids, lengths, widens = fields
    return FlatRows(ids.astype(np.int32), offsets_of(lengths), widens)


def row_lengths(texts: Any) -> Offsets:
    """The current length of each item of a `TextList`."""
    rows = peek(texts)
    return rows.lengths if isinstance(rows, FlatRows | CorpusRows) else _lengths_of(rows)


def _lengths_of(rows: Any) -> Offsets:
    return np.fromiter(map(len, rows), np.int64, len(rows))
