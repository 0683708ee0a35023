"""Other libraries' tables, for the functions that take a pandas DataFrame."""

from collections.abc import Mapping
from typing import Any

from fastai_fasttok.errors import InputError, InputTypeError


def as_frame(table: Any) -> Any:
    """A polars frame, an Arrow table or a `datasets.Dataset` as pandas's. Anything else stays."""
    if isinstance(table, Mapping) or hasattr(type(table), "collect"):
        raise InputTypeError(
            f"Expected a table, not a {type(table).__name__}. Pass a DataFrame, such as "
            "pd.DataFrame(columns) or lazy_frame.collect(), or one split of a DatasetDict."
        )
    if not hasattr(type(table), "to_pandas"):
        return table
    if hasattr(type(table), "set_transform") and table.format["type"] == "custom":
        raise InputError(
            "This Dataset has a transform, which reading its columns would skip. Apply it with "
            "map() instead, or drop it with reset_format()."
        )
    return table.to_pandas()
