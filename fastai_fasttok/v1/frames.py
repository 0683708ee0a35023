"""The text columns of the DataFrames that are passed to `from_df`."""

from typing import Any

import numpy as np
import pandas
import pyarrow
from numpy.typing import NDArray

from fastai_fasttok.texts import as_text
from fastai_fasttok.v1.lazy import LazyItems

from fastai.core import df_names_to_idx


class FrameTexts(LazyItems):
    """Texts that stay in their pandas columns, so that no Python string is made for each row."""

    def __init__(self, frame: Any, indices: list[int]) -> None:
        # Later edits to the frame must not change the items. Copying Arrow's strings is free.
        self._columns, self.indices = [frame.iloc[:, i].array.copy() for i in indices], indices

    @classmethod
    def of(cls, frame: Any, text_cols: Any) -> "FrameTexts | None":
        """None if fastai would convert the values, as with missing values, floats or one row."""
        indices = list(df_names_to_idx(text_cols, frame))
        columns = [frame.iloc[:, index] for index in indices]
        others = [column for column in columns if not _holds_strings(column.dtype)]
        # Without a string column beside them, fastai converts numbers to a common type.
        if len(frame) < 2 or len(others) == len(columns) or any(c.hasnans for c in columns):
            return None
        if not all(isinstance(c.dtype, np.dtype) and c.dtype.kind in "iu" for c in others):
            return None
        return cls(frame, indices)

    def are_in(self, frame: Any) -> bool:
        """Whether `frame` still has these texts in the same columns."""
        if not isinstance(frame, pandas.DataFrame) or frame.shape[1] <= max(self.indices):
            return False
        pairs = zip(self._columns, self.indices, strict=True)
        return all(column.equals(frame.iloc[:, index].array) for column, index in pairs)

    def __len__(self) -> int:
        return len(self._columns[0])

    def columns(self) -> list[Any]:
        return list(map(_as_strings, self._columns))

    def _make(self) -> NDArray[Any]:
        columns = [np.array(column, object) for column in self._columns]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def _holds_strings(dtype: Any) -> bool:
    if isinstance(dtype, pandas.CategoricalDtype):
        return bool(dtype.categories.inferred_type == "string")
    return not isinstance(dtype, np.dtype) and dtype.type is str


def _as_strings(column: Any) -> Any:
    if column.dtype.kind in "iu":
        return pyarrow.array(np.asarray(column)).cast(pyarrow.large_string())
    return column


def as_stock_strings(values: Any) -> Any:
    """A column of items as the strings that fastai makes of them, by way of a new DataFrame."""
    if len(values) == 0 or isinstance(values[0], str):
        return values
    if values.dtype == object and set(map(type, values)) <= {int, float, bool}:
        return values if pandas.isna(values).any() else list(map(str, values))
    return as_text(pandas.Series(values))


def fill_missing(frame: Any, text_cols: Any) -> tuple[Any, list[int]]:
    """`frame` with "" in its missing text cells, which fastai refuses, and those cells' rows."""
    rows: list[int] = []
    for index in df_names_to_idx(text_cols, frame):
        column = frame.iloc[:, index]
        if column.hasnans:
            rows += np.flatnonzero(column.isna()).tolist()
            if not isinstance(column.dtype, pandas.StringDtype):
                column = as_text(column).astype(object)
            frame = frame.copy()
            frame.isetitem(index, column.mask(column.isna(), ""))
    return frame, rows
