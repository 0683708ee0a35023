"""Chooses one type for each kept column, although the column's blocks are read separately."""

import json
import math
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as compute

from fastai_fasttok.errors import InputError, warn

# Arrow gives every row room for every field, so keys that vary by row take quadratic memory.
_MOST_FIELDS = 100
_MOST_LEVELS = 32
_TOO_MANY_FIELDS = f"has over {_MOST_FIELDS} different keys"
_JSON_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_EXACT_IN_FLOATS = 2**53
# Text is converted only if nothing is lost: 007 and +1 stay text. See also `lossless_type`.
_TYPE_PATTERNS = {
    r"0|-?[1-9]\d*": pa.int64(),
    r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d\d?)?|[eE][-+]\d\d)?": pa.float64(),
    r"True|False|true|false|TRUE|FALSE": pa.bool_(),
}


def inferred_types(table: Any, names: Sequence[str]) -> list[Any]:
    """The type of each column. For the text columns in `names`, it is inferred from the values."""
    columns = zip(table.column_names, table.columns, strict=True)
    return [_inferred_type(column) if name in names else column.type for name, column in columns]


def _inferred_type(column: Any) -> Any:
    if len(texts := column.unique().drop_null()) == 0:
        return pa.null()
    for pattern, kind in _TYPE_PATTERNS.items():
        # Try one value first, because Arrow compiles the pattern in each call.
        if re.fullmatch(pattern, texts[0].as_py()):
            matched = compute.match_substring_regex(texts, f"^(?:{pattern})$")
            if matched.false_count == 0 and _fits(texts, kind):
                return kind
    return column.type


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
        if pa.types.is_nested(kind) and column.type != kind:
            return pa.array(column.to_pylist(), kind)  # `cast` can't add or reorder fields
        return column.cast(kind)
    except pa.ArrowException as error:
        raise InputError(
            f"Column {name!r} has values of several types, and not all fit {kind} "
            f"({error}). Use only one type."
        ) from None


def as_labels(name: str, values: list[Any], location: str) -> Any:
    """JSON `values` as an Arrow array. Plain values of several types become text.

    Lists and objects must have one type. So the result is the same as if each value were read
    alone, and their types were joined by `common_type`.
    """
    try:
        return pa.array(values, _json_type(values, _MOST_LEVELS))
    except (ValueError, OverflowError) as error:
        if {list, dict}.isdisjoint(map(type, values)):
            return as_text(values)
        cause = error if type(error) is ValueError else f"has a value that Arrow refuses ({error})"
        raise _unfit_column(name, f"in the rows from {location} {cause}") from None


def _json_type(values: list[Any], levels: int) -> Any:
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        raise ValueError("has values of several types")
    if kinds.isdisjoint((list, dict)):
        return _JSON_TYPES[float if float in kinds else kinds.pop()] if kinds else pa.null()
    if levels == 0:
        raise ValueError(f"is nested over {_MOST_LEVELS} levels deep")
    filled = list(filter(None, values))
    if list in kinds:
        return pa.list_(_json_type(list(chain.from_iterable(filled)), levels - 1))
    by_key: dict[str, list[Any]] = {}
    for key, value in chain.from_iterable(map(dict.items, filled)):
        by_key.setdefault(key, []).append(value)
    if len(by_key) <= _MOST_FIELDS:
        kind = pa.struct([(key, _json_type(each, levels - 1)) for key, each in by_key.items()])
        if _count_fields(kind) <= _MOST_FIELDS:
            return kind
    raise ValueError(_TOO_MANY_FIELDS)


def _count_fields(kind: Any) -> int:
    inner = sum(_count_fields(kind.field(index).type) for index in range(kind.num_fields))
    return inner + int(kind.num_fields) * bool(pa.types.is_struct(kind))


def _unfit_column(name: str, cause: str) -> InputError:
    return InputError(
        f"Column {name!r} {cause}. Keep only some of its fields, by names such as '{name}.id', or "
        "write its values as strings."
    )


def as_text(values: list[Any]) -> Any:
    texts = [None if _is_missing(value) else _value_as_text(value) for value in values]
    return pa.array(texts, pa.large_string())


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
    firsts = dict(zip(reversed(types), reversed(locations), strict=True))
    common = types[0]
    for kind in list(dict.fromkeys(types))[1:]:
        try:
            schemas = [pa.schema([(name, each)]) for each in (common, kind)]
            common = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            if not any(map(pa.types.is_nested, types)):
                return pa.large_string()
            found = f"{common} from {locations[0]}, and {kind} from {firsts[kind]}"
            raise _unfit_column(name, f"has values of several types: {found}") from None
        if _count_fields(common) > max(_MOST_FIELDS, _count_fields(types[0]), _count_fields(kind)):
            raise _unfit_column(name, f"{_TOO_MANY_FIELDS} by {firsts[kind]}")
    return common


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
