"""Checks a DataFrame's label columns, where fastai would silently train on the wrong targets."""

from typing import Any

import numpy as np
import pandas

from fastai_fasttok.errors import InputError
from fastai_fasttok.v2.collating import LABEL_STEPS
from fastai_fasttok.v2.column_readers import columns_in
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.overrides import has_additions, kind_of

from fastai.data.core import Pipeline
from fastai.data.transforms import EncodedMultiCategorize, MultiCategorize


def label_columns(view: FrameView, steps: Any) -> list[Any]:
    """The columns that `steps` read, if they are a getter for columns and fastai's label steps."""
    getter, *rest = steps or [None]
    is_plain = all(kind_of(step) in LABEL_STEPS and step.split_idx is None for step in rest)
    is_plain = is_plain and not any(has_additions(type(step), "setups") for step in rest)
    names = columns_in(view, getter) if is_plain else []
    return [] if any(map(view.is_added, names)) else names


def checked_steps(view: FrameView, steps: Any, splits: list[Any]) -> Any:
    """A target's `steps`, but with one target for each of several columns of 0 and 1."""
    ordered = Pipeline(steps).fs
    names = label_columns(view, ordered)
    first: Any = ordered[1] if len(ordered) > 1 else None
    if getattr(first, "add_na", False):
        return steps
    for name in names:
        if (missing := view.frame[name].isna().to_numpy()).any():
            used = np.concatenate([np.arange(len(view))[split] for split in splits])
            if len(rows := used[missing[used]]):
                raise InputError(
                    f"{len(rows):,} row(s) have no label in the column {name!r}; the first is row "
                    f"{rows.min()}. Fill or drop them, or use CategoryBlock(add_na=True)."
                )
    if len(names) < 2 or type(first) is not MultiCategorize or first.vocab is not None:
        return steps
    columns = [view.frame[name] for name in names]
    if all(
        column.isin([0, 1]).all() or pandas.api.types.is_bool_dtype(column) for column in columns
    ):
        return [ordered[0], EncodedMultiCategorize(names)]
    if all(pandas.api.types.is_numeric_dtype(c) or c.isin(["0", "1"]).all() for c in columns):
        raise InputError(
            f"The label columns {names} hold numbers, but not just the integers 0 and 1. Use "
            "RegressionBlock for scores, MultiCategoryBlock(encoded=True, vocab=columns) for "
            "probabilities, or MultiCategoryBlock(vocab=classes) if each number names a class."
        )
    return steps
