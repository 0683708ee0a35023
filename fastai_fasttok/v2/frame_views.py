"""Reads a DataFrame's rows by column, since making a pandas row is slower than making a batch."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.native.id_arrays import lengths_at
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.rows import TokenRow, token_rows

_COPIES_ON_WRITE = int(pandas.__version__.partition(".")[0]) >= 3
_NUMBERS = "iufc"
_FEW_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class FrameView:
    """Some `rows` of a DataFrame, or all of them.

    With a `corpus`, which has a row for each row of the frame, the view looks like the result of
    `tokenize_df`: it lacks the text columns in `replaced`, and has the tokens in `column`.
    """

    frame: Any
    rows: Indices | None = None
    corpus: TokenizedCorpus | None = None
    column: str = ""
    replaced: tuple[Any, ...] = ()
    # Caches the frame's names and columns, which pandas is slow to give. That is safe because a
    # view lasts for more than one epoch only if its frame can't change.
    _memo: dict[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame if self.rows is None else self.rows)

    def at(self, indices: Indices) -> "FrameView":
        rows = self.frame_rows(indices)
        return FrameView(self.frame, rows, self.corpus, self.column, self.replaced, self._memo)

    def frame_rows(self, indices: Indices | None = None) -> Indices:
        """The indices in the frame and the corpus of these rows of the view, or of all its rows."""
        if self.rows is not None:
            return self.rows if indices is None else self.rows[indices]
        if indices is None:
            return np.arange(len(self), dtype=np.int64)
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(self):
            return np.arange(len(self), dtype=np.int64)[indices]
        return indices

    def detached(self) -> "FrameView":
        """A view that later changes to the frame don't affect."""
        return replace(self, frame=self.frame.copy(deep=not _COPIES_ON_WRITE), _memo={})

    @property
    def columns(self) -> list[Any]:
        if "names" not in self._memo:
            names = [name for name in self.frame.columns.tolist() if name not in self.replaced]
            added = [] if self.corpus is None else [self.column, self.length_column]
            self._memo["names"] = [*names, *(name for name in added if name not in names)]
        return self._memo["names"]  # type: ignore[no-any-return]

    @property
    def column_index(self) -> Any:
        if "index" not in self._memo:
            self._memo["index"] = pandas.Index(self.columns, name=self.frame.columns.name)
        return self._memo["index"]

    @property
    def length_column(self) -> str:
        return f"{self.column}_length"

    def lengths(self) -> Indices:
        """The number of tokens in each row."""
        assert self.corpus is not None
        return lengths_at(self.corpus.offsets, self.frame_rows())

    def is_added(self, name: Any) -> bool:
        return self.corpus is not None and name in (self.column, self.length_column)

    def cells(self, name: Any) -> list[Any]:
        """For each row, what `table().iloc[row][name]` would be."""
        rows = self.frame_rows()
        if self.corpus is not None and self.is_added(name):
            return list(self._token_cells() if name == self.column else self.lengths())
        if (column := self._memo.get(("column", name))) is None:
            column = self._memo["column", name] = self.frame[name]
        if column.dtype.kind in _NUMBERS and self.corpus is None:
            dtypes = set(self.frame.dtypes)
            if len(dtypes) > 1 and all(dtype.kind in _NUMBERS for dtype in dtypes):
                # pandas gives the numbers in such a row one type.
                return [self.frame.iloc[row][name] for row in rows]
        return cells_at(column, rows)

    @property
    def has_edited_cells(self) -> bool:
        return any(map(TokenRow.is_edited, self._memo.get("cells", {}).values()))

    def _token_cells(self) -> Any:
        """A row has the same cell in every view, as in pandas's subsets, since it may be edited."""
        assert self.corpus is not None
        cells, rows = self._memo.setdefault("cells", {}), self.frame_rows().tolist()
        new = [row for row in rows if row not in cells]
        cells.update(zip(new, token_rows(self.corpus, new), strict=True))
        return np.fromiter(map(cells.__getitem__, rows), object, len(rows))

    def lazy_rows(self) -> list[Any]:
        """`table().iloc[i]` for each `i`."""
        source, rows = _RowSource(self), list(map(object.__new__, [LazyRow] * len(self)))
        for index, row in enumerate(rows):
            object.__setattr__(row, "origin", (source, index))
        return rows

    def table(self) -> Any:
        if self.rows is None:
            table = self.frame
        elif len(self.rows) == 1:  # for `take`, Arrow would first join all of the texts' chunks
            table = self.frame.iloc[self.rows[0] :].head(1).copy()
        else:
            table = self.frame.take(self.rows)
        if self.corpus is None:
            return table
        table = table.drop(columns=list(self.replaced))
        table[self.column] = self._token_cells()
        table[self.length_column] = self.lengths()
        return table


def cells_at(column: Any, rows: Indices) -> list[Any]:
    """`column.iloc[row]` for each of `rows`."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        return list(column.to_numpy()[rows])
    array = column.array
    if isinstance(dtype, pandas.StringDtype) and dtype.storage != "python":
        chunks = array.__arrow_array__()
        if chunks.num_chunks == 1:
            cells = chunks.take(rows).to_pylist()
        else:  # to take any rows, Arrow would first join all of the chunks
            cells = [chunks[row].as_py() for row in rows.tolist()]
        return [dtype.na_value if cell is None else cell for cell in cells]
    return list(map(array.__getitem__, rows.tolist()))


class _RowSource(dict[Any, list[Any]]):
    """The cells of a view, each column read when a row first asks for it."""

    def __init__(self, view: FrameView) -> None:
        self.view = view
        counts = Counter(view.columns)
        self.keys_of_row = {name for name in counts if type(name) is str and counts[name] == 1}
        self.attributes = {name for name in self.keys_of_row if not hasattr(pandas.Series, name)}

    def __missing__(self, name: Any) -> list[Any]:
        cells = self[name] = self.view.cells(name)
        return cells

    def series(self, index: int) -> Any:
        if self.view.corpus is None:
            return self.view.frame.iloc[self.view.frame_rows()[index]]
        return self._table._ixs(index)  # `iloc` without its checks  # noqa: SLF001

    @cached_property
    def _table(self) -> Any:
        """The view's table as one block of objects, from which pandas takes rows much faster."""
        view, names = self.view, self.view.columns
        if len(self.keys_of_row) < len(names) or len(names) > _FEW_COLUMNS or view.frame.attrs:
            return view.table()
        cells = np.stack([np.fromiter(self[name], object, len(view)) for name in names], 1)
        labels = view.frame.index.take(view.frame_rows())
        return pandas.DataFrame(cells, labels, view.column_index, object, copy=False)


@_pickles.named
class LazyRow(pandas.Series):  # type: ignore[misc]
    """A row for the user's getter. It only looks up cells, and becomes a `Series` for the rest."""

    def __getitem__(self, key: Any) -> Any:
        origin = _attribute(self, "__dict__").get("origin")
        if origin and type(key) is str and key in origin[0].keys_of_row:
            return origin[0][key][origin[1]]
        return _as_series(self)[key]

    def __getattribute__(self, name: str) -> Any:
        origin = _attribute(self, "__dict__").get("origin")
        if origin and name in origin[0].attributes:
            return origin[0][name][origin[1]]
        # `isinstance` asks for the class.
        return pandas.Series if name == "__class__" else getattr(_as_series(self), name)


_attribute = object.__getattribute__


def _as_series(row: Any) -> Any:
    attributes = _attribute(row, "__dict__")
    # There is no origin if fastai cast a transform's real `Series` to this class.
    if origin := attributes.pop("origin", None):
        attributes.update(vars(origin[0].series(origin[1])))
    object.__setattr__(row, "__class__", pandas.Series)
    return row
