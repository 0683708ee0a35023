"""Chooses one type for each kept column, although the column's blocks are read separately."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as compute

from fastai_fasttok.errors import InputError, warn

_EXACT_IN_FLOATS = 2**53
# Text is converted only if nothing is lost: 007 and +1 stay text. See also `lossless_type`.
_TYPE_PATTERNS = {
    r"0|-?[1-9]\d*": pa.int64(),
    r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d\d?)?|e[-+]\d\d)?": pa.float64(),
    r"True|False|true|false|TRUE|FALSE": pa.bool_(),
}


def inferred_types(table: Any, names: Sequence[str]) -> list[Any]:
    """The type of each column. For the text columns in `names`, it is inferred from the values."""
    types = list(table.schema.types)
    untyped = {i: table[i].unique() for i, name in enumerate(table.column_names) if name in names}
    for index, distinct in list(untyped.items()):
        if distinct.null_count == len(distinct):
            types[index] = pa.null()
            del untyped[index]
    for pattern, kind in _TYPE_PATTERNS.items():
        if not untyped:
            break
        # All columns in one call, because each call compiles the pattern.
        values = pa.concat_arrays(list(untyped.values()))
        matched = compute.match_substring_regex(values, f"^(?:{pattern})$")
        start = 0
        for index, distinct in list(untyped.items()):
            if matched[start : start + len(distinct)].false_count == 0 and _fits(distinct, kind):
                types[index] = kind
                del untyped[index]
            start += len(distinct)
    return types


def _fits(values: Any, kind: Any) -> bool:
    try:
        values.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def cast_columns(tables: list[Any], types: list[Any]) -> Any:
    """The rows of all `tables` as one table, whose columns have these `types`."""
    names = tables[0].column_names
    return pa.concat_tables(
        pa.Table.from_arrays(list(map(_cast, names, table.columns, types)), names)
        for table in tables
    )


def _cast(name: str, column: Any, kind: Any) -> Any:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    if pa.types.is_floating(column.type) and kind == pa.large_string():
        column = as_text(column.to_pylist())
    try:
        return column.cast(kind)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {name!r} has values of several types, and not all fit {kind} "
            f"({error}). Use only one type."
        ) from None


def as_labels(values: list[Any]) -> Any:
    """JSON `values` as an Arrow array. If no single type holds them all, they become text."""
    try:
        # Among floats, Arrow would convert true to 1.0.
        if not {bool, float} <= set(map(type, values)):
            return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass
    return as_text(values)


def as_text(values: list[Any]) -> Any:
    return pa.array([None if _is_missing(v) else _value_as_text(v) for v in values], pa.string())


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _value_as_text(value: Any) -> bytes:
    # Arrow converts integers among floats to floats, but every block must give the same text.
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_IN_FLOATS:
        value = int(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return text.encode("utf-8", "backslashreplace")


def common_type(name: str, types: Sequence[Any], locations: Sequence[str]) -> Any:
    """A type that holds values of all `types`, which were found at `locations`."""
    try:
        schemas = [pa.schema([(name, kind)]) for kind in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        if not any(map(pa.types.is_nested, types)):
            return pa.large_string()
    found = "; ".join(f"{t} from {locations[types.index(t)]}" for t in dict.fromkeys(types))
    raise InputError(f"Column {name!r} has values of several types: {found}. Use only one type.")


def lossless_type(name: str, floats: Any, blocks: list[Any]) -> Any:
    """The type `floats`, or text if floats would round an integer or merge two labels."""
    loss = _rounded(floats, blocks) or _merged(floats, blocks)
    if loss:
        cause = f"not all its values are 64-bit integers, and as floats {loss}"
        warn(f"Column {name!r} is kept as text, because {cause}.")
    return pa.large_string() if loss else floats


def _rounded(floats: Any, blocks: list[Any]) -> str | None:
    def is_exact(block: Any) -> bool:
        if block.type == pa.large_string():
            return not compute.any(compute.match_substring_regex(block, r"^-?\d{16}")).as_py()
        return not pa.types.is_integer(block.type) or _fits(block, floats)

    return None if all(map(is_exact, blocks)) else "its largest integers would be rounded"


def _merged(floats: Any, blocks: list[Any]) -> str | None:
    as_strings = [block for block in blocks if block.type == pa.large_string()]
    # If two texts give the same float, one isn't its shortest form. Collect only those floats.
    suspects = []
    for texts in map(_distinct, as_strings):
        numbers = texts.cast(floats)
        suspects.append(numbers.filter(compute.not_equal(numbers.cast(texts.type), texts)))
    doubtful = pa.chunked_array(suspects, floats).unique()
    first_texts: dict[float, str] = {}
    for texts in map(_distinct, as_strings if len(doubtful) else ()):
        for text in texts.filter(compute.is_in(texts.cast(floats), doubtful)).to_pylist():
            if (first := first_texts.setdefault(float(text), text)) != text and float(text):
                return f"{first} and {text} would be equal"
    return None


def _distinct(texts: Any) -> Any:
    # 1 and 1.0 are one label: pandas writes 1.0 in any column that has a missing value.
    return compute.replace_substring_regex(texts.unique().drop_null(), r"\.0$", "").unique()
