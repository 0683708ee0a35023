"""What both generations leave to pandas: reading a CSV file, and spelling values as text."""

import inspect
from typing import Any

import pandas

# Since pandas 3.1, `delimiter=None` asks for a guess. fastai passes it to mean a comma.
PANDAS_GUESSES = inspect.signature(pandas.read_csv).parameters["delimiter"].default is not None


def read_csv(file: Any, delimiter: str | None = None, **options: Any) -> Any:
    """Without pandas's wilder guesses: in a file of one column, it cuts texts at some letter."""
    if delimiter is None and PANDAS_GUESSES:
        first_row = pandas.read_csv(file, header=None, nrows=1, dtype=str).iloc[0]
        others = [each for each in "\t;|" if len(first_row) == 1 and each in str(first_row[0])]
        delimiter = others[0] if others else ","
    return pandas.read_csv(file, delimiter=delimiter, **options)


def spelled(column: Any) -> Any:
    """A Series with its dates and fractions as text, which pandas spells by the whole column."""
    dtype = getattr(column.dtype, "categories", column).dtype
    if dtype.kind not in "cfmM":
        return column
    return column.astype(str).astype(object).mask(column.isna(), None)
