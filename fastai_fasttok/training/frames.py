"""Other libraries' tables, for the functions that take a pandas DataFrame."""

from typing import Any


def as_frame(table: Any) -> Any:
    """A polars frame, an Arrow table or a `datasets.Dataset` as pandas's. Anything else stays."""
    return table.to_pandas() if hasattr(type(table), "to_pandas") else table
