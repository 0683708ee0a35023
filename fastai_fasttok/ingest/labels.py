"""One type for each kept column, although its blocks are read apart from one another."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as compute

from fastai_fasttok.errors import InputError, warn

_EXACT_IN_FLOATS = 2**53
# Only spellings that lose nothing as numbers: 007, +1 and a key of 16 digits stay text.
_SPELLINGS = {
    r"0|-?[1-9]\d{0,14}": pa.int64(),
    r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d\d?)?|e[-+]\d\d)?": pa.float64(),
    r"True|False|true|false|TRUE|FALSE": pa.bool_(),
}


def spelled_type(strings: Any) -> Any:
    """The type that all the values of a column of text spell."""
    if strings.null_count == len(strings):
        return pa.null()
    distinct = strings.unique()
    for pattern, kind in _SPELLINGS.items():
        if compute.all(compute.match_substring_regex(distinct, f"^(?:{pattern})$")).as_py():
            return kind
    return pa.large_string()


def as_labels(values: list[Any]) -> Any:
    """JSON's `values` as an Arrow array: of their spellings, if no one type holds them."""
    try:
        # Arrow would take true for 1.0.
        if not {bool, float} <= set(map(type, values)):
            return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeEncodeError):
        pass
    return as_text(values)


def as_text(values: list[Any]) -> Any:
    return pa.array([None if value is None else _spelling(value) for value in values], pa.string())


def _spelling(value: Any) -> bytes:
    # An integer becomes a float among floats, and must be spelled alike in every block.
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_IN_FLOATS:
        value = int(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return text.encode("utf-8", "backslashreplace")


def common_type(name: str, types: Sequence[Any], places: Sequence[str]) -> Any:
    """A type for values of all `types`, which were found at `places`."""
    try:
        schemas = [pa.schema([(name, kind)]) for kind in dict.fromkeys(types)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        if not any(map(pa.types.is_nested, types)):
            return pa.large_string()
    first_places = {kind: places[types.index(kind)] for kind in dict.fromkeys(types)}
    found = "; ".join(f"{kind} from {place}" for kind, place in first_places.items())
    raise InputError(f"Column {name!r} has values of several types: {found}. Make them agree.")


def lossless_type(name: str, floats: Any, blocks: list[Any]) -> Any:
    """The type `floats`, or text if that would round an integer or make two labels one."""
    loss = _rounded(floats, blocks) or _merged(floats, blocks)
    if loss:
        warn(f"Column {name!r} is kept as text, because as floats {loss}.")
    return pa.large_string() if loss else floats


def _rounded(floats: Any, blocks: list[Any]) -> str | None:
    try:
        for block in blocks:
            if pa.types.is_integer(block.type):
                block.cast(floats)
    except pa.ArrowInvalid:
        return "its largest integers would be rounded"
    return None


def _merged(floats: Any, blocks: list[Any]) -> str | None:
    spelled = [block for block in blocks if block.type == pa.large_string()]
    # Of two spellings of a number, one is not the shortest. Only such numbers are held in memory.
    suspects = []
    for texts in map(_distinct, spelled):
        numbers = texts.cast(floats)
        suspects.append(numbers.filter(compute.not_equal(numbers.cast(texts.type), texts)))
    doubtful = pa.chunked_array(suspects, floats).unique()
    first_spellings: dict[float, str] = {}
    for texts in map(_distinct, spelled if len(doubtful) else ()):
        for text in texts.filter(compute.is_in(texts.cast(floats), doubtful)).to_pylist():
            if (first := first_spellings.setdefault(float(text), text)) != text and float(text):
                return f"{first} and {text} would be equal"
    return None


def _distinct(texts: Any) -> Any:
    # 1 and 1.0 are one label: pandas writes the second wherever a column has a gap.
    return compute.replace_substring_regex(texts.unique().drop_null(), r"\.0$", "").unique()
