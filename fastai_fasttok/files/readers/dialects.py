"""Splits a CSV into records and fields."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import offsets_of

if compiled.is_built():
    from fastai_fasttok.native import csv_records


class Fields(NamedTuple):
    """Where the records are, and the wanted fields of those with as many fields as the header."""

    # Where each record starts, and where the last one ends.
    starts: NDArray[np.int64]
    # The number of fields in each record. It is 0 for a record that has the header's number of
    # fields, if that is more than one and all of them are empty.
    widths: NDArray[np.int64]
    # Cell `row` of column `i` is `columns[i][offsets[i, row] : offsets[i, row + 1]]`.
    offsets: NDArray[np.int64]
    columns: list[NDArray[np.uint8]]


class _Patterns(NamedTuple):
    blank_lines: re.Pattern[bytes]
    record: re.Pattern[bytes]
    field: re.Pattern[bytes]
    stray_quote: re.Pattern[bytes]


@dataclass(frozen=True)
class Dialect:
    """The CSV grammar of one file, read by compiled code or else by regular expressions.

    pyarrow's reader isn't used, because it lets a stray quote swallow the rows after it.
    """

    delimiter: str
    quotes: bool
    spaced: bool  # whether spaces follow each delimiter
    cr_ends_line: bool  # if not, a lone CR is text, as pandas writes it
    quote: str = '"'
    escape: str = ""  # makes the next byte ordinary text, inside quotes and outside them

    def text_up_to(self, stops: str) -> str:
        """A pattern for the bytes before the first of `stops` that is not escaped."""
        run = f"[^{re.escape(stops + self.escape)}]*"
        return rf"{run}(?:{re.escape(self.escape)}[\s\S]{run})*" if self.escape else run

    @property
    def in_quotes(self) -> str:
        """A pattern for the text from one quote to the next. A doubled quote starts a new match."""
        quote = re.escape(self.quote)
        return f"(?:{quote}{self.text_up_to(self.quote)}{quote})" if self.quotes else "(?:(?!))"

    def measure(self, data: bytes | memoryview) -> tuple[int, int, bool]:
        """The size and number of the whole records in `data`, and whether a stray quote follows."""
        if compiled.is_built():
            return csv_records.measure(data, self)
        starts = list(self._starts(data))
        is_stray = _patterns(self).stray_quote.match(data, starts[-1])
        return starts[-1], len(starts) - 1, bool(is_stray)

    def split(
        self, data: bytes | memoryview, rows: int, column_of: NDArray[np.int64]
    ) -> Fields | None:
        """The fields of `rows` whole records, or None if `data` holds anything else.

        `column_of` maps each field of the header to its output column, or to -1 if it is unwanted.
        """
        if compiled.is_built():
            found = csv_records.split(data, self, rows, column_of)
            return None if found is None else Fields(*found)
        starts, width = list(self._starts(data)), len(column_of)
        if (len(starts) - 1, starts[-1]) != (rows, len(data)):
            return None
        records = list(map(self.values, self.records(bytes(data))))
        widths = [0 if 1 < len(each) == width and not any(each) else len(each) for each in records]
        kept = [each for each, found in zip(records, widths, strict=True) if found == width]
        indices = np.argsort(column_of)[np.count_nonzero(column_of < 0) :]
        columns = [[record[index] for record in kept] for index in indices]
        return Fields(
            np.array(starts, np.int64),
            np.array(widths, np.int64),
            np.array([offsets_of(list(map(len, cells))) for cells in columns]),
            [np.frombuffer(bytearray().join(cells), np.uint8) for cells in columns],
        )

    def records(self, data: bytes) -> Iterator[bytes]:
        """Each whole record at the start of `data`, with the blank lines after it."""
        return (data[start:stop] for start, stop in pairwise(self._starts(data)))

    def values(self, record: bytes) -> list[bytes]:
        return list(map(self._value, _patterns(self).field.finditer(record)))

    def count_lines(self, data: bytes) -> int:
        lone_crs = data.count(b"\r") - data.count(b"\r\n") if self.cr_ends_line else 0
        return data.count(b"\n") + lone_crs

    def unquoted(self, field: bytes) -> bytes:
        """The value of a field that starts and ends with a quote."""
        quote = self.quote.encode()
        if not self.escape:
            return field[1:-1].replace(2 * quote, quote)
        escapes = re.escape(quote + self.escape.encode())
        return re.sub(rb"(?s)[%s](.)" % escapes, rb"\1", field[1:-1])

    def unescaped(self, field: bytes, ends_line: bool = False) -> bytes:
        """The value of a field without quotes. The CR of a CRLF is no part of it."""
        if not self.escape:
            return field.removesuffix(b"\r") if ends_line else field
        escaped = rb"(?s)%s(.)" % re.escape(self.escape.encode())
        return re.sub(escaped + rb"|\r\Z" * ends_line, rb"\1", field)

    def _value(self, field: re.Match[bytes]) -> bytes:
        if self.quotes and field[1].startswith(self.quote.encode()):
            return self.unquoted(field[1].removesuffix(b"\r"))
        return self.unescaped(field[1], ends_line=not field[2])

    def _starts(self, data: bytes | memoryview) -> Iterator[int]:
        patterns = _patterns(self)
        found = patterns.blank_lines.match(data)
        while found:
            yield found.end()
            found = patterns.record.match(data, found.end())


@functools.cache
def _patterns(dialect: Dialect) -> _Patterns:
    # No text matches one of these patterns in two ways, so backtracking takes linear time.
    comma, spaces = re.escape(dialect.delimiter), " *(?! )" if dialect.spaced else ""
    end, blank = ("\r\n", r"[\r\n]") if dialect.cr_ends_line else ("\n", r"(?:\r?\n)")
    quote, quoted = re.escape(dialect.quote), f"{dialect.in_quotes}+"
    trailing_cr = "" if dialect.cr_ends_line else r"(?:\r(?=\n))?"
    # A quote is special only at the start of a field.
    plain = (f"(?!{quote})" if dialect.quotes else "") + dialect.text_up_to(dialect.delimiter + end)
    field = f"(?:{quoted}{trailing_cr}|{plain})"
    patterns = (
        f"{blank}*",
        rf"(?!{blank}){field}(?:{comma}{spaces}{field})*[{end}]{blank}*",
        rf"({field})(?:({comma}){spaces}|[{end}]{blank}*)",
        rf"(?:{field}{comma}{spaces})*{quoted}(?:[^{quote}{comma}\r\n]|\r[^\n])",
    )
    return _Patterns(*(re.compile(pattern.encode()) for pattern in patterns))
