"""fastai's `DataBlock`, which for texts in a DataFrame does no Python work for each row."""

from typing import Any

import numpy as np
import pandas

from fastai_fasttok.v2.pending import FrameView, PendingLists
from fastai_fasttok.v2.steps import label_columns, working_steps
from fastai_fasttok.v2.transforms import Tokenizer

from fastai.data import block
from fastai.data.core import Datasets, L, TfmdLists, mask2idxs
from fastai.data.transforms import Categorize, RandomSplitter


class DataBlock(block.DataBlock):  # type: ignore[misc]
    """Reads a frame's texts and labels by column. For any other data, it is fastai's own."""

    def datasets(self, source: Any, verbose: bool = False) -> Any:
        has_texts = any(isinstance(step, Tokenizer) for step in self.type_tfms.concat())
        if isinstance(source, FrameView):
            view = source
        elif isinstance(source, pandas.DataFrame) and has_texts and not self.get_items:
            # A copy, since the user may change the frame before its rows are taken.
            view = FrameView(source.copy(), np.arange(len(source)))
        else:
            return super().datasets(source, verbose)
        self.source, frame = source, view.frame
        splits = L(list(map(_as_list, (self.splitter or RandomSplitter())(frame))))
        pipelines = self._combine_type_tfms()
        if verbose or not all(isinstance(split, list) for split in splits) or not splits[0]:
            options = {"splits": splits, "verbose": verbose}
            return Datasets(view.table(), pipelines, None, self.n_inp, self.dl_type, **options)
        lists = [PendingLists.of(view, steps, splits) for steps in pipelines]
        for each in lists:
            _set_up(each)
        return Datasets(tls=lists, n_inp=self.n_inp, dl_type=self.dl_type)


def _as_list(split: Any) -> Any:
    is_places = isinstance(split, np.ndarray) and split.dtype.kind == "i"
    return split.tolist() if is_places else mask2idxs(split)


def _set_up(lists: Any) -> None:
    """fastai finds the classes by making a Series of every row. A dict for each label will do."""
    view, steps = lists.view, working_steps(lists.fs)
    if not (columns := label_columns(steps, view.frame)):
        lists.setup()
        return
    rows = np.fromiter(lists.splits[0], np.int64)
    if not any(isinstance(step, Categorize) and step.vocab is None for step in steps):
        rows = rows[:1]
    cells = [column.array[rows] for column in columns]
    repeats = pandas.DataFrame(dict(enumerate(map(_hashable, cells)))).duplicated()
    named = list(zip(steps[0].cols, cells, strict=True))
    firsts = [{name: each[row] for name, each in named} for row in np.flatnonzero(~repeats)]
    distinct = TfmdLists(firsts, lists.tfms)
    distinct.setup()
    lists.tfms = distinct.tfms
    lists.note_types()


def _hashable(cells: Any) -> Any:
    if cells.dtype.kind != "O" or pandas.api.types.infer_dtype(cells) == "string":
        return cells
    return np.fromiter(
        (c if c.__hash__ and not isinstance(c, L) else tuple(c) for c in cells), object, len(cells)
    )
