"""A list's texts as columns, whether they are in its `items` or still in a DataFrame."""

from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from fastai_fasttok.texts import as_text
from fastai_fasttok.v1.lazy import LazyItems

from fastai.core import df_names_to_idx


class FrameTexts(LazyItems):
    """Texts that stay in their pandas columns, so that no Python string is made for each row."""

    def __init__(self, frame: Any, indices: list[int]) -> None:
        # Later edits to the frame must not change the items. Copying Arrow's strings is free.
        self.columns, self.indices = [frame.iloc[:, i].array.copy() for i in indices], indices

    @classmethod
    def of(cls, frame: Any, text_cols: Any) -> "FrameTexts | None":
        """None if no column has a type for strings, or fastai treats the frame specially."""
        indices = list(df_names_to_idx(text_cols, frame))
        columns = [frame.iloc[:, index] for index in indices]
        is_usual = len(frame) > 1 and not any(column.hasnans for column in columns)
        return cls(frame, indices) if is_usual and any(map(_holds_strings, columns)) else None

    def are_in(self, frame: Any) -> bool:
        """Whether `frame` still has these texts in the same columns."""
        if not isinstance(frame, pandas.DataFrame) or frame.shape[1] <= max(self.indices):
            return False
        pairs = zip(self.columns, self.indices, strict=True)
        return all(column.equals(frame.iloc[:, index].array) for column, index in pairs)

    def __len__(self) -> int:
        return len(self.columns[0])

    def _make(self) -> NDArray[Any]:
        columns = [np.array(column, object) for column in self.columns]
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def _holds_strings(column: Any) -> bool:
    return not isinstance(column.dtype, np.dtype) and column.dtype.type is str


def columns_of(items: Any) -> list[Any]:
    if isinstance(items, FrameTexts):
        return [c if _holds_strings(c) else _as_strings(np.array(c, object)) for c in items.columns]
    items = items if isinstance(items, np.ndarray) else np.array(items, object)
    return [*map(_as_strings, items.T if items.ndim == 2 else [items])]


def one_row(item: Any) -> NDArray[Any]:
    """The items of a list that has only this one, which is a text or a row of texts."""
    fields = item if isinstance(item, list | tuple) or np.ndim(item) else [item]
    # As in fastai, numbers are converted to a common type only if no field is a string.
    has_text = any(isinstance(field, str) for field in fields)
    return np.array([list(fields)], object) if has_text else np.array([fields])


def _as_strings(values: Any) -> Any:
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
