"""Splits and sets up a DataFrame of texts for `DataBlock`, with no Python work for each row."""

import inspect
from itertools import chain
from typing import Any

import numpy as np
import pandas
import torch

from fastai_fasttok.v2.column_readers import read_columns
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.labels import checked_steps, label_columns
from fastai_fasttok.v2.lazy_lists import LazyLists
from fastai_fasttok.v2.row_order import Indices, as_array

from fastai.data.core import Datasets, L, TfmdLists, is_listy
from fastai.data.transforms import Categorize, ColSplitter, MultiCategorize, RandomSplitter


def frame_datasets(block: Any, view: FrameView, verbose: bool) -> Any:
    splits = _split(block.splitter or RandomSplitter(), view.frame)
    pipelines = block._combine_type_tfms()  # noqa: SLF001
    for i in range(block.n_inp, len(pipelines)):
        pipelines[i] = checked_steps(view, pipelines[i], splits)
    if verbose or any(isinstance(each, slice) for each in splits) or not len(splits[0]):
        options = {"splits": splits, "verbose": verbose}
        return Datasets(view.table(), pipelines, None, block.n_inp, block.dl_type, **options)
    lists = [LazyLists.of(view, steps, splits) for steps in pipelines]
    for each in lists:
        _set_up(each)
    return Datasets(tls=lists, n_inp=block.n_inp, dl_type=block.dl_type)


def _set_up(lists: Any) -> None:
    """fastai finds the classes by making a Series of every row.

    If the first step reads columns and the rest are fastai's steps for labels, one row for each
    distinct label is enough.
    """
    if not (names := label_columns(lists.view, lists.fs)):
        lists.setup()
        return
    view, rows, (getter, *steps) = lists.view, lists.split_arrays()[0], lists.fs
    needs_classes = any(isinstance(step, Categorize) and step.vocab is None for step in steps)
    found = [_first_of_each(view.frame[name], rows) for name in names if needs_classes]
    labels = read_columns(view.at(rows[np.unique(np.concatenate([[0], *found]))]), getter, names)
    if needs_classes and type(steps[0]) is MultiCategorize:
        labels = [list(set(chain.from_iterable(labels)))]  # fastai copies its set for each item
    TfmdLists(labels, steps)
    lists.note_types()


def _first_of_each(column: Any, rows: Indices) -> Indices:
    """The index in `rows` of the first occurrence of each distinct value of `column`."""
    dtype = column.dtype
    is_arrow_text = isinstance(dtype, pandas.StringDtype) and dtype.storage != "python"
    if dtype.kind != "O" or is_arrow_text or isinstance(dtype, pandas.CategoricalDtype):
        cells = pandas.factorize(column)[0][rows]
    else:
        # Before pandas 3, `factorize` compares Python's strings only as far as a NUL.
        cells = column.to_numpy()[rows]
        if pandas.api.types.infer_dtype(cells) != "string":
            hashable = (c if c.__hash__ and not isinstance(c, L) else tuple(c) for c in cells)
            cells = np.fromiter(hashable, object, len(cells))
    return np.flatnonzero(~pandas.Series(cells, dtype=cells.dtype, copy=False).duplicated())


def _split(splitter: Any, frame: Any) -> list[Any]:
    """The result of `splitter(frame)`, with arrays where fastai makes lists. Slices are kept."""
    code = getattr(splitter, "__code__", None)
    if code is RandomSplitter().__code__:
        return _at_random(len(frame), **inspect.getclosurevars(splitter).nonlocals)
    if code is ColSplitter().__code__:
        return _by_column(frame, **inspect.getclosurevars(splitter).nonlocals)
    return [each if isinstance(each, slice) else as_array(each) for each in splitter(frame)]


def _at_random(size: int, valid_pct: float, seed: int | None) -> list[Indices]:
    if seed is not None:
        torch.manual_seed(seed)
    valid, train = np.split(torch.randperm(size).numpy(), [int(valid_pct * size)])
    return [train, valid]


def _by_column(frame: Any, col: Any, on: Any) -> list[Indices]:
    column = frame.iloc[:, col] if isinstance(col, int) else frame[col]
    if on is not None:
        column = column.isin(on) if is_listy(on) else column == on
    is_valid = np.asarray(column.values.astype(bool))
    return [np.flatnonzero(~is_valid), np.flatnonzero(is_valid)]
