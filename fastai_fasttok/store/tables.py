"""The columns that are kept with a corpus's rows, as an Arrow table."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.store.arrow_files import IDS, as_arrow

# Arrow can't choose rows from these types.
_WITHOUT_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def choose_rows(table: Any, rows: NDArray[np.int64]) -> Any:
    indices = as_arrow(rows, np.int64)

    def chosen(column: Any) -> Any:
        if plain := _WITHOUT_VIEWS.get(str(column.type)):
            return column.cast(plain).take(indices).cast(column.type)
        if "_view" in str(column.type):
            return pa.array([column[row].as_py() for row in rows.tolist()], column.type)
        return column.take(indices)

    return pa.Table.from_arrays(list(map(chosen, table.columns)), schema=table.schema)


def with_own_values(table: Any) -> Any:
    """A copy that holds no values but its rows'. A slice or a categorical column holds others."""
    return pa.Table.from_arrays(list(map(_own_values, table.columns)), table.column_names)


def _own_values(column: Any) -> Any:
    kind = column.type
    if plain := _WITHOUT_VIEWS.get(str(kind)):
        return _own_values(column.cast(plain)).cast(kind)
    if "_view" in str(kind) or "dictionary" in str(kind).removeprefix("dictionary"):
        return pa.array(column.to_pylist(), kind)
    if not pa.types.is_dictionary(kind):
        return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in column.chunks], kind)
    import pyarrow.compute as compute

    # The categories keep their order, by which fastai numbers its classes.
    whole = column.combine_chunks()
    used = whole.indices.unique().drop_null().sort()
    indices = compute.index_in(whole.indices, used).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(
        indices, whole.dictionary.take(used), ordered=kind.ordered
    )


def as_table(columns: Any, rows: int) -> Any:
    if columns is None:
        return None
    if hasattr(columns, "iloc") and columns.ndim == 2:
        columns = pa.Table.from_arrays(
            [_as_array(name, values) for name, values in columns.items()],
            [str(name) for name in columns.columns],
        )
    elif isinstance(columns, dict):
        arrays = {str(name): _as_array(name, values) for name, values in columns.items()}
        for name, array in arrays.items():
            _require_length(f"Column {name!r}", len(array), rows)
        columns = pa.table(arrays)
    try:
        table = pa.table(columns)
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"columns takes a DataFrame, an Arrow table or a dict, not {type(columns).__name__}. "
            "Pass columns={'label': labels}."
        ) from error
    if table.num_columns == 0:
        return None
    _require_length("columns", len(table), rows)
    require_free_names(table.column_names)
    return table


def _as_array(name: object, values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        if isinstance(values, str):
            raise TypeError("it is one string")
        if isinstance(values, np.ndarray) and values.ndim > 1:
            values = list(values)
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputTypeError(
            f"Column {name!r} can't be stored ({error}). Give it one value per row, of one type."
        ) from error


def _require_length(what: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(f"{what} has {length:,} rows, but the corpus has {rows:,}.")


def require_free_names(names: list[str]) -> None:
    for name, count in Counter([IDS, *names]).items():
        if count > 1:
            raise InputError(f"The stored corpus would have two columns {name!r}. Rename one.")
