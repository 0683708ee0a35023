"""fastai's and Python's getters for columns, whose work is done for many rows at once."""

from operator import attrgetter, itemgetter
from typing import Any

import pandas

from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.overrides import kind_of

from fastai.data.core import L
from fastai.data.transforms import AttrGetter, ColReader, ItemGetter


def columns_read_by(step: Any) -> list[Any]:
    """The columns that `step` reads, if it is one of these getters. `ColReader` takes positions."""
    kind = kind_of(step)
    if kind is ColReader:
        return list(step.cols)
    if kind is AttrGetter or kind is ItemGetter:
        names = [step.nm if kind is AttrGetter else step.i]
    elif type(kind) in (attrgetter, itemgetter):
        names = list(kind.__reduce__()[1])
    else:
        return []
    if len(names) > 1 or not isinstance(names[0], str):
        return []
    is_attribute = kind is AttrGetter or type(kind) is attrgetter
    return [] if is_attribute and hasattr(pandas.Series, names[0]) else names


def changes_cells(step: Any) -> bool:
    """Whether a getter for columns returns anything other than one unchanged cell."""
    return isinstance(step, ColReader) and bool(
        step.pref or step.suff or step.label_delim is not None or len(step.cols) > 1
    )


def columns_in(view: FrameView, step: Any) -> list[Any]:
    """The names of the columns that `step` reads. Empty unless `view` has each exactly once."""
    present = view.columns
    names = [
        present[column] if isinstance(column, int) and abs(column) < len(present) else column
        for column in columns_read_by(step)
    ]
    return names if all(present.count(name) == 1 for name in names) else []


def read_columns(view: FrameView, step: Any, names: list[Any]) -> list[Any]:
    """The result of `step` for each row of `view`. `names` come from `columns_in`."""
    columns = [view.cells(name) for name in names]
    if not changes_cells(step):
        return columns[0]
    read = step._do_one  # noqa: SLF001
    columns = [[read([cell], 0) for cell in column] for column in columns]
    return columns[0] if len(columns) == 1 else [L(list(row)) for row in zip(*columns, strict=True)]
