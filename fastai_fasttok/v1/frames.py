"""The text columns of the DataFrames that are passed to `from_df`."""

from typing import Any

import numpy as np
import pandas
import pyarrow
from numpy.typing import NDArray

from fastai_fasttok.texts import as_text
from fastai_fasttok.v1.lazy import ROW_NUMBER, LazyItems

from fastai.core import df_names_to_idx

# Pickles from earlier releases name this class. Nothing reads the row numbers that it holds.
FrameRows = np.ndarray


class FrameTexts(LazyItems):
    """Texts that stay in their pandas columns, so that no Python string is made for each row."""

    def __init__(
        self, columns: list[Any], indices: list[int], rows: NDArray[np.int64] | None = None
    ) -> None:
        self._columns, self._indices, self._rows = columns, indices, rows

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
        # Later edits to the frame must not change the items. Copying Arrow's strings is free.
        return cls([column.array.copy() for column in columns], indices)

    def found_in(self, frame: Any) -> "FrameTexts | None":
        """The texts in the same columns of another `frame`."""
        is_wide = isinstance(frame, pandas.DataFrame) and frame.shape[1] > max(self._indices)
        return FrameTexts.of(frame, self._indices) if is_wide else None

    def matches(self, frame: Any) -> bool:
        others = self.found_in(frame) if self._rows is None else None
        if others is None:
            return False
        return all(a.equals(b) for a, b in zip(self._columns, others._columns, strict=True))  # noqa: SLF001

    def __len__(self) -> int:
        return len(self._columns[0] if self._rows is None else self._rows)

    def columns(self) -> list[Any]:
        return list(map(_as_strings, self._chosen()))

    def _chosen(self) -> list[Any]:
        return [c if self._rows is None else c.take(self._rows) for c in self._columns]

    def _pick(self, index: Any) -> Any:
        is_one_row = isinstance(index, ROW_NUMBER)
        if isinstance(index, slice | tuple) or (is_one_row and len(self._columns) > 1):
            return self.real()[index]  # a view, through which the items can be edited
        if is_one_row:
            return self._columns[0][index if self._rows is None else self._rows[index]]
        rows = np.arange(len(self)) if self._rows is None else self._rows
        return FrameTexts(self._columns, self._indices, rows[index])

    def _make(self) -> NDArray[Any]:
        columns = [np.array(column, object) for column in self._chosen()]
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
