"""Reads the file for `from_csv` as stock does, with a warning or an error where that goes wrong."""

import codecs
import contextlib
import csv
import inspect
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas
from pandas.io.common import get_handle

from fastai_fasttok.errors import InputError, printable, warn

# Since pandas 3.1, `delimiter=None` asks for a guess. fastai passes it to mean a comma.
PANDAS_GUESSES = inspect.signature(pandas.read_csv).parameters["delimiter"].default is not None

_SAMPLED_CHARACTERS = 100_000
_USUAL_DELIMITERS = ";\t|"
_PASS_DELIMITER = "Pass delimiter= to say which delimiter the file uses."


class MissingColumn(InputError, KeyError):
    """A column that the DataFrame lacks. It is also a `KeyError`, which stock fastai raises."""

    def __str__(self) -> str:
        return printable(self.args[0])


def require_columns(df: Any, columns: Iterable[Any]) -> None:
    """Raise `MissingColumn` if `df` lacks any of the `columns` that are given by name."""
    for name in columns:
        if isinstance(name, str) and name not in df.columns:
            raise MissingColumn(f"There is no column {name!r}. The columns are {list(df.columns)}.")


def read_frame(
    file: Path,
    texts: Sequence[Any],
    others: Sequence[Any] = (),
    *,
    header: Any = "infer",
    delimiter: str | None = None,
    quoting: int = csv.QUOTE_MINIMAL,
    encoding: str | None = None,
) -> Any:
    """The DataFrame of a CSV file. `texts` and `others` are the columns that will be used."""
    if encoding is None:
        df = read_csv(file, delimiter, header, quoting, [*texts, *others])
    else:
        options = {"header": header, "quoting": quoting, "encoding": encoding}
        df = pandas.read_csv(file, delimiter=delimiter or ",", **options)
    require_columns(df, [*texts, *others])
    return df


def read_csv(
    file: Path,
    delimiter: str | None = None,
    header: Any = "infer",
    quoting: int = csv.QUOTE_MINIMAL,
    columns: Sequence[Any] = (),
) -> Any:
    """Read a CSV file. `columns` are the names or indices of those that the caller will use."""
    options = {"header": header, "quoting": quoting}
    if not file.is_file():  # a pipe can be read only once
        return pandas.read_csv(file, delimiter=delimiter or ",", **options)
    try:
        sample = _Sample.of(file, header, quoting)
        if delimiter is None:
            delimiter = _delimiter(sample, columns) if PANDAS_GUESSES else ","
        if _has_extra_delimiters(sample, delimiter):
            options["index_col"] = False
        df = pandas.read_csv(file, delimiter=delimiter, **options)
    except UnicodeDecodeError as error:
        is_utf16 = error.object.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        cause = "is UTF-16" if is_utf16 else f"has the byte {error.object[error.start]:#04x}"
        raise _not_utf8(file, cause, "utf-16" if is_utf16 else "cp1252") from None
    if len(df) == 0:
        raise InputError(
            f"{file} has a header but no rows. If its only line is data, pass header=None."
        )
    return df


def _not_utf8(file: Path, cause: str, encoding: str) -> InputError:
    usual = " if it is Windows-1252" * (encoding == "cp1252")
    return InputError(
        f"{file} is not UTF-8: it {cause}. Save it as UTF-8, or use from_df with "
        f"pandas.read_csv(file, encoding={encoding!r}){usual}."
    )


class _Sample(NamedTuple):
    """The first lines of a file, from its header on."""

    file: Path
    lines: list[str]
    is_whole: bool
    has_header: bool
    quoting: int

    @classmethod
    def of(cls, file: Path, header: Any, quoting: int) -> "_Sample":
        with get_handle(file, "r", encoding="utf-8-sig", compression="infer") as opened:
            lines = opened.handle.readlines(_SAMPLED_CHARACTERS)
            is_whole = not opened.handle.read(1)
        if lines and (nul := lines[0].find("\0", 0, 2)) >= 0:
            raise _not_utf8(file, "seems to be UTF-16", "utf-16-le" if nul else "utf-16-be")
        above = 0 if header is None or isinstance(header, str) else int(pandas.Series(header).max())
        # pandas doesn't count blank lines.
        lines = [line for line in lines if line.strip(" \r\n")][above:]
        return cls(file, lines, is_whole, header is not None, quoting)

    def rows(self, delimiter: str) -> list[list[str]]:
        rows: list[list[str]] = []
        quoting: Any = csv.QUOTE_NONE if self.quoting == csv.QUOTE_NONE else csv.QUOTE_MINIMAL
        # The csv module refuses long fields, and delimiters that pandas takes for patterns.
        with contextlib.suppress(csv.Error, TypeError, ValueError):
            rows.extend(csv.reader(self.lines, delimiter=delimiter, quoting=quoting))
        return rows if self.is_whole else rows[:-1] or rows

    def widths(self, delimiter: str) -> list[int]:
        """The number of fields in each row, ignoring empty fields beyond the first row's width."""
        rows = self.rows(delimiter) or [[""]]
        first = len(rows[0])
        return [len(row) if any(row[first:]) else min(len(row), first) for row in rows]

    def has(self, columns: Sequence[Any], delimiter: str) -> bool:
        names = next(iter(self.rows(delimiter)), [])
        available = [*names, *range(-len(names), len(names))]
        return all(each in available for each in columns)


def _delimiter(sample: _Sample, columns: Sequence[Any]) -> str:
    """The delimiter that pandas would guess, or a comma if that fits the rows better.

    pandas guesses from one line. In a file with one column, it picks some character of that line
    and cuts every text at that character.
    """
    guess = ","
    with contextlib.suppress(csv.Error, IndexError):
        guess = csv.Sniffer().sniff(sample.lines[0]).delimiter
    chosen = "," if re.match(r'[\w,"\r\n]', guess) else _guess_or_comma(sample, guess, columns)
    widths = sample.widths(chosen)
    # Under a header that has commas, short rows are only missing values.
    if (chosen != "," or not sample.has_header) and len(set(widths)) > 1:
        row = next(row for row, width in enumerate(widths) if width != widths[0])
        warn(
            f"{sample.file} is split at the delimiter {chosen!r}, so texts may be cut: the first "
            f"row has {widths[0]} field(s), but row {row + 1} has {widths[row]}. "
            f"{_PASS_DELIMITER}"
        )
    return chosen


def _guess_or_comma(sample: _Sample, guess: str, columns: Sequence[Any]) -> str:
    widths, is_usual = sample.widths(guess), guess in _USUAL_DELIMITERS
    comma_fits = len(set(sample.widths(","))) == 1 and sample.has(columns, ",")
    if widths[0] == 1:  # the guess is inside quotes
        return guess if max(widths) == 1 and not comma_fits and sample.has(columns, guess) else ","
    if is_usual and sample.has_header:
        return guess
    # pandas uses extra fields in the first row as an index, but refuses them in later rows.
    if not is_usual and max(widths) > max(widths[: 1 + sample.has_header]):
        return ","
    is_mostly_even = widths.count(widths[0]) > 0.75 * len(widths)
    is_punctuation = guess == " " or (guess != "\t" and f"{guess} " in sample.lines[0])
    if not comma_fits or (is_mostly_even and (sample.has_header or not is_punctuation)):
        return guess
    warn(
        f"pandas would take {guess!r} for the delimiter of {sample.file}, but it seems to be part "
        f"of the texts, so a comma is used. {_PASS_DELIMITER}"
    )
    return ","


def _has_extra_delimiters(sample: _Sample, delimiter: str) -> bool:
    """Whether rows end in a delimiter that the header lacks, which makes pandas shift columns."""
    header, *rows = sample.rows(delimiter) or [[]]
    if not (sample.has_header and rows and len(rows[0]) > len(header)):
        return False
    if any(any(row[len(header) :]) for row in rows):
        # R writes row names in this form, and stock's result is then right.
        warn(
            f"The first row of {sample.file} has more fields than its header, so pandas uses the "
            f"first field as an index. If a text contains {delimiter!r}, put the text in quotes."
        )
        return False
    warn(
        f"The rows of {sample.file} end in {delimiter!r}, but its header doesn't. That last "
        "delimiter is ignored, because pandas would move each column under the name before it."
    )
    return True
