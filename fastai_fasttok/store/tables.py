"""The columns that are kept with a corpus's rows, as an Arrow table."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.store.arrow_files import IDS, as_arrow


def plain_type(kind: Any, keeps_dictionaries: bool = False) -> Any:
    """`kind` without views and dictionaries. A slice of either holds all the values."""
    if pa.types.is_dictionary(kind):
        values = plain_type(kind.value_type)
        return (
            pa.dictionary(kind.index_type, values, kind.ordered) if keeps_dictionaries else values
        )
    if pa.types.is_map(kind):
        return pa.map_(plain_type(kind.key_type), plain_type(kind.item_type))
    fields = map(kind.field, range(kind.num_fields))
    inner = [field.with_type(plain_type(field.type, keeps_dictionaries)) for field in fields]
    if pa.types.is_struct(kind):
        return pa.struct(inner)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(*inner, kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(*inner)
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def without_views(column: Any) -> Any:
    """polars makes views, from which Arrow can neither take rows nor decode a dictionary."""
    return column.cast(plain_type(column.type, True)) if "_view" in str(column.type) else column


def choose_rows(table: Any, rows: NDArray[np.int64]) -> Any:
    indices = as_arrow(rows, np.int64)
    columns = [without_views(column).take(indices).cast(column.type) for column in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema)


def choose_columns(table: Any, names: list[str], rows: int) -> Any:
    """These columns, which must have so many `rows`, in types that pandas can read."""
    chosen = as_table(table.select(list(dict.fromkeys(names))), rows)
    return pa.Table.from_arrays([without_views(chosen[name]) for name in names], names)


def with_own_values(table: Any, is_part: bool) -> Any:
    """A copy that holds no other rows' values, as a slice does, and the categories of a part."""

    def copied(column: Any) -> Any:
        plain = _used_categories(without_views(column)) if is_part else without_views(column)
        chunks = [pa.concat_arrays([chunk]) for chunk in plain.chunks]
        return pa.chunked_array(chunks, plain.type).cast(column.type)

    return pa.Table.from_arrays(list(map(copied, table.columns)), table.column_names)


def _used_categories(column: Any) -> Any:
    if len(column) == 0:
        return pa.chunked_array([], column.type)
    if not pa.types.is_dictionary(kind := column.type):
        is_nested = "dictionary<" in str(kind)
        return pa.chunked_array([pa.array(column.to_pylist(), kind)]) if is_nested else column
    import pyarrow.compute as compute

    # The categories keep their order, by which fastai numbers its classes.
    whole = column.combine_chunks()
    used = whole.indices.unique().drop_null().sort()
    indices = compute.index_in(whole.indices, used).cast(kind.index_type)
    values = whole.dictionary.take(used)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)])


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
