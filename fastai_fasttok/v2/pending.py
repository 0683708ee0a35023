"""A dataset's rows as places in one frame, until somebody looks at them.

fastai copies a frame's rows for each split and for each transform's set-up, and each row needs a
cell for its tokens. That takes longer than tokenizing, and batches need none of it.
"""

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.v2.rows import token_rows

from fastai.data.core import TfmdLists
from fastai.imports import noop


class FrameView(NamedTuple):
    """Some `rows` of a frame. Once it is tokenized, its `column` holds rows of `corpus`."""

    frame: Any
    rows: NDArray[np.int64]
    corpus: TokenizedCorpus | None = None
    column: str = ""

    def at(self, places: Any) -> "FrameView":
        return self._replace(rows=self.rows[places])

    def corpus_rows(self) -> NDArray[np.int64]:
        return self.frame[self.column].to_numpy()[self.rows]  # type: ignore[no-any-return]

    def table(self) -> Any:
        size = len(self.frame)
        if len(self.rows) == size and np.array_equal(self.rows, np.arange(size)):
            table = self.frame
        elif len(self.rows) == 1:  # to take it, Arrow would first join all of the texts' chunks
            table = self.frame.iloc[self.rows[0] :].head(1).copy()
        else:
            table = self.frame.take(self.rows)
        if self.corpus is None:
            return table
        table = table.copy(deep=False)
        table[self.column] = token_rows(self.corpus, self.corpus_rows())
        return table


class PendingLists(TfmdLists):  # type: ignore[misc]
    """Turns into a plain `TfmdLists` as soon as anything needs its `items`."""

    view: FrameView

    @classmethod
    def of(cls, view: FrameView, steps: Any, splits: Any, split_idx: int | None = None) -> Any:
        lists = TfmdLists([], steps, do_setup=False, split_idx=split_idx)
        del lists.items
        lists.__class__, lists.view, lists.splits = cls, view, splits
        return lists

    @property
    def items(self) -> Any:
        self.items = items = self.view.table()
        return items

    @items.setter
    def items(self, items: Any) -> None:
        self.__class__ = TfmdLists
        self.items = items
        del self.view

    def __len__(self) -> int:
        return len(self.view.rows)

    def __getitem__(self, idx: Any) -> Any:
        # fastai tries the first row out several times.
        if type(idx) is int and idx == 0:
            return self.tfms(self.view.at([0]).table().iloc[0])
        if isinstance(idx, str):  # its way of looking for an attribute that isn't there
            raise TypeError(f"Rows are chosen by their numbers, not by {idx!r}.")
        return TfmdLists.__getitem__(self, idx)

    def subset(self, i: int) -> Any:
        subset = self.of(
            self.view.at(np.fromiter(self.splits[i], np.int64)), self.tfms, self.splits, i
        )
        subset.types = self.types
        return subset

    def _new(self, items: Any, split_idx: int | None = None, **kwargs: Any) -> Any:
        plain = TfmdLists([], self.tfms, split_idx=self.split_idx, types=self.types)
        plain.splits = self.splits
        return plain._new(items, split_idx, **kwargs)  # noqa: SLF001

    def setup(self, train_setup: bool = True) -> None:
        self.tfms.setup(self, train_setup)
        PendingLists.note_types(self)  # the steps may have made this a plain `TfmdLists`

    def note_types(self) -> None:
        """The rest of fastai's set-up: the types that the first training row goes through."""
        first = self.view.at(self.splits[0][:1]).table() if is_pending(self) else self.train.items
        trial = TfmdLists(first, None, do_setup=False)
        trial.tfms = SimpleNamespace(fs=self.tfms.fs, setup=noop)
        trial.setup()
        self.types, self.pretty_types = trial.types, trial.pretty_types

    def __reduce_ex__(self, protocol: Any) -> Any:
        _ = self.items
        return self.__reduce_ex__(protocol)


def is_pending(lists: Any) -> bool:
    return type(lists) is PendingLists
