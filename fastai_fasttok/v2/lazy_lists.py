"""A `TfmdLists` that holds only indices into one DataFrame, until its `items` are needed.

fastai copies a frame's rows for each split and for each transform's set-up, and each row needs a
cell for its tokens. That takes longer than tokenizing, and the fast path needs none of it.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.overrides import overridden
from fastai_fasttok.v2.row_order import Indices, LazyIndices, arrays_of, as_array
from fastai_fasttok.v2.rows import TokenRow

from fastai.data.core import L, TfmdLists
from fastai.imports import noop

_ROWS_AT_ONCE = 4096
_FEW_ROWS = 16
# Making one row alone takes about as long as making this many as part of `items`.
_COST_OF_ONE_ROW = 2000


@_pickles.named  # fastai 2.7 pickles the types that its transforms have dispatched on
class LazyLists(TfmdLists):  # type: ignore[misc]
    """Turns into a plain `TfmdLists` as soon as anything needs its `items`."""

    view: FrameView
    rows_read: int

    @classmethod
    def of(
        cls, view: FrameView, steps: Any, splits: list[Indices], split_idx: int | None = None
    ) -> Any:
        lists = TfmdLists([], steps, do_setup=False, split_idx=split_idx)
        del lists.items
        lists.__class__, lists.view, lists.splits = cls, view, LazyIndices(splits)
        lists.rows_read = 0
        return lists

    def split_arrays(self) -> list[Indices]:
        rows = range(len(self.view.frame))
        return arrays_of(self.splits) or [
            as_array(rows[split] if type(split) is slice else split) for split in self.splits
        ]

    @property
    def items(self) -> Any:
        self.items = items = self.view.table()
        return items

    @items.setter
    def items(self, items: Any) -> None:
        self.__class__ = TfmdLists
        self.items = items
        del self.view, self.rows_read

    def __len__(self) -> int:
        return len(self.view)

    def __getitem__(self, idx: Any) -> Any:
        # fastai reads a few rows to learn their types. For many, making `items` costs less.
        if isinstance(idx, int | np.integer) and not overridden(TfmdLists, "__getitem__"):
            self.rows_read += 1
            if self.rows_read <= _FEW_ROWS + len(self) // _COST_OF_ONE_ROW:
                return self._after_item(self.view.at(np.array([idx])).table().iloc[0])
        if isinstance(idx, str):  # fastai tries a missing attribute's name as an index
            raise TypeError(f"Rows are chosen by their numbers, not by {idx!r}.")
        return TfmdLists.__getitem__(self, idx)

    def __iter__(self) -> Iterator[Any]:
        # A transform's set-up, such as finding the classes, goes through every row.
        view = self.view
        if overridden(self, "__getitem__", "_after_item"):
            yield from TfmdLists.__iter__(self)
            return
        for start in range(0, len(view), _ROWS_AT_ONCE):
            block = view.at(np.arange(start, min(start + _ROWS_AT_ONCE, len(view))))
            yield from map(self.tfms, block.lazy_rows())

    def subset(self, i: int) -> Any:
        splits = self.split_arrays()
        # Until it is tokenized, the frame is the user's object. Stock's subsets are copies of it.
        view = self.view.detached() if self.view.corpus is None else self.view
        subset = self.of(view.at(splits[i]), self.tfms, splits, i)
        subset.types = self.types
        return subset

    def _new(self, items: Any, split_idx: int | None = None, **kwargs: Any) -> Any:
        plain = TfmdLists([], self.tfms, split_idx=self.split_idx, types=self.types)
        new = plain._new(items, split_idx, **kwargs)  # noqa: SLF001
        # fastai would convert every index again, at each prediction.
        new.splits = LazyIndices(self.split_arrays())
        return new

    def setup(self, train_setup: bool = True) -> None:
        self.tfms.setup(self, train_setup)
        LazyLists.note_types(self)  # the steps may have made this a plain `TfmdLists`

    def note_types(self) -> None:
        """Finish fastai's set-up: record the type of the first training row after each step."""
        if is_lazy(self):
            first = self.view.at(self.split_arrays()[0][:1]).table()
        else:
            first = self.train.items
        trial = TfmdLists(first, None, do_setup=False)
        trial.tfms = SimpleNamespace(fs=self.tfms.fs, setup=noop)
        trial.setup()
        self.types = [L if kind is TokenRow else kind for kind in trial.types]
        self.pretty_types = trial.pretty_types

    def __reduce_ex__(self, protocol: Any) -> Any:
        _ = self.items
        return self.__reduce_ex__(protocol)


def is_lazy(lists: Any) -> bool:
    return type(lists) is LazyLists
