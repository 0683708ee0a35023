"""The user's texts, checked once and split into chunks for the engines."""

from __future__ import annotations

import functools
import numbers
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.errors import InputError, InputTypeError, warn
from fastai_fasttok.native import compiled
from fastai_fasttok.native.threads import Threads

MAX_CHARACTERS = 100_000_000
_ROWS_FOR_A_THREAD = 1 << 15

# A list of str, or a pyarrow.ChunkedArray of large_string with no nulls. Arrow data stays as it
# is so that compiled engines can read its buffers in place.
Column = Any


@_pickles.named
class Markers(NamedTuple):
    """Which of fastai's `xxbos`, `xxeos` and `xxfld` are added to a row."""

    bos: bool = False
    eos: bool = False
    fields: bool = False

    def before(self, column: int) -> str:
        """The text that fastai puts in front of a row's `column`, counted from 0."""
        start = " " if column else "xxbos " if self.bos else ""
        return f"{start}xxfld {column + 1} " if self.fields else start

    @property
    def end(self) -> str:
        return " xxeos" if self.eos else ""


NO_MARKERS = Markers()


class Texts:
    """Rows of one or more checked text columns. `first_row` is a chunk's start in the input."""

    __slots__ = ("columns", "first_row", "markers")

    def __init__(
        self, columns: Sequence[Column], markers: Markers = NO_MARKERS, first_row: int = 0
    ) -> None:
        self.columns = columns
        self.markers = markers
        self.first_row = first_row

    @classmethod
    def check(cls, columns: Iterable[Any], markers: Markers = NO_MARKERS, cores: int = 1) -> Texts:
        """Check the user's columns, with one warning for all the missing values in them."""
        missing_rows: list[int] = []
        checked = [check_column(column, missing_rows, cores) for column in columns]
        _require_equally_long(checked)
        warn_of_missing(missing_rows)
        return cls(checked, markers)

    def __len__(self) -> int:
        return len(self.columns[0])

    def strings(self, column: int = 0) -> list[str]:
        """One column, without markers."""
        values = self.columns[column]
        strings: list[str] = values if isinstance(values, list) else values.to_pylist()
        return strings

    def joined(self) -> list[str]:
        """Each row as the one string that fastai makes of its columns and markers."""
        if len(self.columns) == 1 and self.markers == NO_MARKERS:
            return self.strings()
        indices = range(len(self.columns))
        template = "".join(self.markers.before(i) + "{}" for i in indices) + self.markers.end
        return list(map(template.format, *map(self.strings, indices)))

    def sizes(self) -> NDArray[np.int64]:
        """The size of each row: in characters for a list, and in bytes for Arrow."""
        return functools.reduce(np.add, map(_sizes, self.columns))

    def rows(self, start: int, stop: int) -> Texts:
        return Texts([c[start:stop] for c in self.columns], self.markers, self.first_row + start)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled Arrow slice would carry its whole parent.
        columns = [self.strings(i) for i in range(len(self.columns))]
        return Texts, (columns, self.markers, self.first_row)


def check_word_lists(columns: Iterable[Any]) -> Texts:
    """Check the columns for `is_split_into_words`, where each row is a list of strings."""
    rows = (column.to_pylist() if hasattr(column, "to_pylist") else column for column in columns)
    checked = [[_words_of(row, value) for row, value in enumerate(each)] for each in rows]
    _require_equally_long(checked)
    return Texts(checked)


def _words_of(row: int, value: Any) -> list[str]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping | set)
    words: list[Any] = list(value) if is_list else [None]
    if not all(isinstance(word, str) for word in words):
        raise InputTypeError(
            f"With is_split_into_words=True each row is a list of strings, but row {row} is "
            f"{value!r:.60}. Pass [[word, ...], ...]."
        )
    return words


def _require_equally_long(columns: Sequence[Column]) -> None:
    if len(columns) > 1 and len(lengths := {len(column) for column in columns}) > 1:
        raise InputError(f"The text columns must be equally long, not {sorted(lengths)} rows.")


def warn_of_missing(rows: Sequence[int], source: str = "", count: int | None = None) -> None:
    """`source` names the table that `rows` are in; `count` includes those in later tables."""
    if rows:
        warn(
            f"{count or len(rows):,} missing value(s) count as empty text; the first is in row "
            f"{min(rows)}{source and ' of '}{source}. Fill or drop them to silence this warning."
        )


def check_column(values: Any, missing_rows: list[int], cores: int = 1) -> Column:
    """Turn `values` into a column of text, adding the rows of missing values to `missing_rows`."""
    if type(values) is not list:
        _refuse_non_column(values)
        arrow = _as_arrow(values)
        if arrow is not None and _is_utf8(arrow, cores):
            return _check_arrow(arrow, missing_rows)
        values = _as_list(values) if arrow is None else list(_decoded(arrow))
    characters = _count_characters(values)
    if characters is None:
        values = list(_as_strings(values, missing_rows))
        characters = _sizes(values)
    _refuse_longest(characters)
    return values


def _count_characters(values: list[Any]) -> NDArray[np.int64] | None:
    """Each value's length, or None unless all are plain strings."""
    counts = np.empty(len(values), np.int64)
    return counts if compiled.arrays.count_characters(values, counts) else None


def _refuse_non_column(values: Any) -> None:
    kind = type(values).__name__
    if isinstance(values, str):
        raise InputTypeError("Expected a list of texts but got one string. Pass [text].")
    if len(getattr(values, "shape", ())) > 1:
        raise InputTypeError(f"Expected one column of texts but got a whole {kind}. Pass a column.")
    iterable = isinstance(values, Iterable) or hasattr(values, "__getitem__")
    if isinstance(values, bytes | bytearray | Mapping) or not iterable:
        raise InputTypeError(
            f"Expected a list or column of texts but got {kind}. Pass [text, ...]."
        )


def _as_arrow(values: Any) -> Any:
    """The Arrow strings behind `values`, if that is how they are held."""
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow is None:
        return None
    dtype = getattr(values, "dtype", None)
    if str(getattr(dtype, "storage", "")).startswith("pyarrow"):
        values = pyarrow.array(values)
    if isinstance(values, pyarrow.Array):
        values = pyarrow.chunked_array([values])
    if not isinstance(values, pyarrow.ChunkedArray):
        return None
    if pyarrow.types.is_dictionary(values.type) and "view" not in str(values.type):
        values = values.cast(values.type.value_type)
    is_text = str(values.type) in ("string", "large_string", "string_view")
    return values.cast(pyarrow.large_string()) if is_text else None


def _is_utf8(column: Any, cores: int) -> bool:
    """Whether the strings are valid UTF-8. The compiled engines need that; Arrow doesn't check."""
    starts = range(0, len(column), _ROWS_FOR_A_THREAD)
    parts = (column.slice(start, _ROWS_FOR_A_THREAD) for start in starts)
    try:
        with Threads.for_cores(min(cores, len(starts))) as threads:
            list(threads.map(lambda part: part.validate(full=True), parts))
    except ValueError:
        return False
    return True


def _decoded(column: Any) -> Iterator[str | None]:
    """Decode an Arrow column in Python. Unlike Arrow, this accepts lone surrogates."""
    for row, data in enumerate(column.cast("large_binary").to_pylist()):
        try:
            yield None if data is None else data.decode("utf-8", "surrogatepass")
        except UnicodeDecodeError as error:
            around = data[max(error.start - 20, 0) : error.end + 20]
            raise InputError(
                f"Row {row} is not valid UTF-8, at {around!r}. Decode the column's bytes with "
                "the encoding that they are really in."
            ) from None


def _as_list(values: Any) -> list[Any]:
    if hasattr(values, "to_pylist"):
        return list(values.to_pylist())
    # tolist() is faster, but it would widen float32, and so change how those numbers print.
    if isinstance(values, np.ndarray) and values.dtype.kind in "OUT":
        return list(values.tolist())
    return list(values)


def _check_arrow(column: Any, missing_rows: list[int]) -> Column:
    if column.null_count:
        missing_rows += np.flatnonzero(column.is_null().to_numpy()).tolist()
        column = column.fill_null("")
    if column.nbytes > MAX_CHARACTERS and _sizes(column).max() > MAX_CHARACTERS:
        import pyarrow.compute as compute

        _refuse_longest(compute.utf8_length(column).to_numpy())
    return column


def _as_strings(values: list[Any], missing_rows: list[int]) -> Iterator[str]:
    for row, value in enumerate(values):
        if isinstance(value, str):
            yield str.__str__(str(value))  # a plain str, whatever a subclass's __str__ returns
        elif is_missing(value):
            missing_rows.append(row)
            yield ""
        elif isinstance(value, bytes | bytearray | memoryview):
            raise InputTypeError(f"Row {row} holds bytes. Decode it first: value.decode('utf-8').")
        elif isinstance(value, list | tuple | set | dict | np.ndarray):
            raise InputTypeError(
                f"Row {row} holds a {type(value).__name__}, not a text. Pass one string per row."
            )
        else:
            yield str(value)


def is_missing(value: object) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, numbers.Real) and value != value


def _sizes(column: Column) -> NDArray[np.int64]:
    """The size of each row: in characters for a list, and in bytes for Arrow, which is faster."""
    if isinstance(column, list):
        characters = _count_characters(column)
        assert characters is not None
        return characters
    return np.concatenate([np.empty(0, np.int64), *map(np.diff, map(bounds_of, column.chunks))])


def bounds_of(strings: Any) -> NDArray[np.int64]:
    """The offsets of an Arrow array of large strings. Arrow's conversions would import pandas."""
    if len(strings) == 0:
        return np.zeros(1, np.int64)
    return np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1, 8 * strings.offset)


def _refuse_longest(characters: NDArray[np.int64]) -> None:
    for row in (characters > MAX_CHARACTERS).nonzero()[0][:1].tolist():
        raise InputError(
            f"Row {row} has {characters[row]:,} characters; the limit for one text is "
            f"{MAX_CHARACTERS:,}. Split it into several rows."
        )


def as_text(column: Any) -> Any:
    """A Series with its dates and floats as text. pandas picks one format for the column."""
    dtype = getattr(column.dtype, "categories", column).dtype
    if dtype.kind not in "cfmM":
        return column
    return column.astype(str).astype(object).mask(column.isna(), None)
