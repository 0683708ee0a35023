"""The DataFrames that `from_df` gets, on their way to our processor."""

from typing import Any

import numpy as np
import pandas

from fastai_fasttok.adapters.dataframes import spelled

from fastai.core import df_names_to_idx


class FrameRows(np.ndarray[Any, Any]):
    """Row numbers that stand for texts, so that fastai doesn't copy each out of its column."""

    source: list[Any]

    @classmethod
    def of(cls, frame: Any, text_cols: Any) -> "FrameRows | None":
        """None unless the columns all hold strings: fastai spells numbers by their common type."""
        columns = [frame.iloc[:, place] for place in df_names_to_idx(text_cols, frame)]
        if not all(isinstance(column.dtype, pandas.StringDtype) for column in columns):
            return None
        rows = np.arange(len(frame)).view(cls)
        rows.source = columns
        return rows

    def __array_finalize__(self, parent: Any) -> None:
        self.source = getattr(parent, "source", [])

    def columns(self) -> list[Any]:
        # Labelling drops the rows whose class is unknown.
        return [c if len(c) == len(self) else c.iloc[np.asarray(self)] for c in self.source]


def as_fastai_spells(values: Any) -> Any:
    """A column of fastai's items, of which it makes a frame again before it joins them."""
    if len(values) == 0 or isinstance(values[0], str):
        return values
    return spelled(pandas.Series(values))


def fill_missing(frame: Any, text_cols: Any) -> tuple[Any, list[int]]:
    """`frame` with empty text for missing cells, which fastai refuses, and their rows."""
    rows: list[int] = []
    for place in df_names_to_idx(text_cols, frame):
        column = frame.iloc[:, place]
        if column.hasnans:
            rows += np.flatnonzero(column.isna()).tolist()
            frame = frame.copy()
            frame.isetitem(place, spelled(column).astype(object).mask(column.isna(), ""))
    return frame, rows
