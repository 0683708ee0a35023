"""One type for each kept column, although its blocks are read apart from one another."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as compute

from fastai_fasttok.errors import InputError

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
    for pattern, kind in _SPELLINGS.items():
        if compute.all(compute.match_substring_regex(strings, f"^(?:{pattern})$")).as_py():
            return kind
    return pa.large_string()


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
