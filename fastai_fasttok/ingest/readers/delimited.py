"""CSV and TSV.

pyarrow parses them, but it lets a stray quote swallow the rows after it. So the quoting is checked
first, by the same pass that finds where a file can be cut.
"""

from __future__ import annotations

import csv
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.csv

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.ingest.readers.common import (
    Block,
    InputOptions,
    Part,
    find_columns,
    matches,
    option,
)
from fastai_fasttok.ingest.readers.text_files import NO_QUOTES, Records, TextFile, count_lines

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 30
_RECORDS_AT_ONCE = 256
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_PRIVATE_USE = range(0xF0000, 0x110000)


class Header(NamedTuple):
    """A record that may be the header, and the lines that it spans, counted from 0."""

    names: list[str]
    delimiter: str
    start: int
    stop: int

    @property
    def width(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


def parts(path: Path, options: InputOptions, usual_delimiter: str = ",") -> list[Part]:
    file = TextFile.at(path, options.encoding)
    head, _ = file.head()
    lines = head.splitlines(keepends=True)[: _MAX_TITLE_LINES + (options.header_line or 0)]
    delimiters = options.delimiter or "".join(dict.fromkeys(usual_delimiter + _DELIMITERS))
    header, hint = _find_header(path, list(map(_readable, lines)), delimiters, options)
    places = find_columns(path, header.names, options, hint)
    if options.header_line is None and b"".join(lines[: header.start]).strip(b",;|\t\r\n "):
        warn(f"{path}: the header is on line {header.start + 1}, so what is above it is skipped.")
    line = lines[header.start]
    dialect = Dialect(
        header.delimiter,
        options.quotes,
        spaced=0 < len(header.names) - 1 <= line.count(f"{header.delimiter} ".encode()),
        ends_in_return=line.endswith(b"\r"),
        converted_to_crlf=_is_all_crlf(head),
    )
    layout = Layout(file, dialect, len(header.names), places, len(options.text))
    skip = sum(map(len, lines[: header.stop]))
    return file.parts(skip, header.stop + 1, layout.measure, layout.parse, options)


def _is_all_crlf(data: bytes) -> bool:
    """If no line feed stands alone, those inside the texts were converted with the rest."""
    return 0 < data.count(b"\r\n") == data.count(b"\n")


def _readable(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace")


def _find_header(
    path: Path, lines: list[str], delimiters: str, options: InputOptions
) -> tuple[Header, str]:
    """The header, or else the record most like one; and advice for when a column is missing."""
    starts = [options.header_line - 1] if options.header_line else range(len(lines))
    records = [list(_readings(lines, start, delimiters, options.quotes)) for start in starts]
    records = [readings for readings in records if readings]
    if not records:
        raise InputError(f"{path} is empty where its header should be.")

    def widest(readings: list[Header]) -> Header:
        return max(readings, key=lambda reading: len(reading.names))

    if options.header_line == 0:
        first = widest(records[0])
        return Header([str(i) for i in range(len(first.names))], first.delimiter, 0, 0), ""
    for place, readings in enumerate(records):
        fitting = [r for r in readings if all(matches(name, r.names) for name in options.wanted)]
        if not fitting:
            continue
        header = widest(fitting)
        above = [r for rs in records[:place] for r in rs if r.delimiter == header.delimiter]
        if above and above[-1].stop == header.start and above[-1].width >= max(header.width, 2):
            # As wide as the row above it, so probably data that happens to hold the name.
            line = header.start + 1
            hint = f" If line {line} is the header, pass {option('header_line')} as {line}."
            return next(r for r in above if r.width >= header.width), hint
        return header, ""
    hint = f" If it has no header, pass {option('header_line')} as 0 and name columns 0, 1, ..."
    return next((h for h in map(widest, records[:5]) if h.width > 1), widest(records[0])), hint


def _readings(lines: list[str], start: int, delimiters: str, quotes: bool) -> Iterator[Header]:
    """The record at line `start` as each delimiter splits it, unless it is blank."""
    for delimiter in delimiters if "".join(lines[start : start + 1]).strip(",;|\t\r\n ") else "":
        # Python's reader refuses long fields, and before 3.11 NUL. Neither is in a column's name.
        short = (re.sub(r"(?<=[^,;|\t\"]{200})[^,;|\t\"\r\n]+|\0", "", x) for x in lines[start:])
        quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
        reader = csv.reader(short, delimiter=delimiter, quoting=quoting, skipinitialspace=True)
        try:
            yield Header(next(reader), delimiter, start, start + reader.line_num)
        except csv.Error:
            continue


class Dialect(NamedTuple):
    delimiter: str
    quotes: bool
    # Spaces follow each delimiter.
    spaced: bool
    # If not, a lone carriage return is text: pandas writes those without quotes.
    ends_in_return: bool
    converted_to_crlf: bool


class RecordPatterns(NamedTuple):
    blank_lines: re.Pattern[bytes]
    record: re.Pattern[bytes]
    many_records: re.Pattern[bytes]
    stray_quote: re.Pattern[bytes]
    field_and_spaces: re.Pattern[bytes]


@functools.cache
def _grammar(dialect: Dialect) -> RecordPatterns:
    """No text matches a pattern in two ways, so backtracking takes linear time."""
    comma = re.escape(dialect.delimiter)
    spaces = " *(?! )" if dialect.spaced else ""
    end, blank = (r"\r\n", r"[\r\n]") if dialect.ends_in_return else (r"\n", r"(?:\r?\n)")
    quoted = r'"[^"]*(?:""[^"]*)*"' if dialect.quotes else "(?!)"
    own_return = "" if dialect.ends_in_return else r"(?:\r(?=\n))?"
    # A quote is special only at the start of a field.
    plain = ('(?!")' if dialect.quotes else "") + f"[^{comma}{end}]*"
    field = f"(?:{quoted}{own_return}|{plain})"
    record = rf"(?!{blank}){field}(?:{comma}{spaces}{field})*[{end}]{blank}*"
    patterns = (
        f"{blank}*",
        record,
        f"(?:{record}){{{_RECORDS_AT_ONCE}}}",
        rf'(?:{field}{comma}{spaces})*{quoted}(?:[^"{comma}\r\n]|\r[^\n])',
        rf"({field}(?:[{comma}{end}]|\Z))(?:(?<={comma}) +)?",
    )
    return RecordPatterns(*(re.compile(pattern.encode()) for pattern in patterns))


@dataclass(frozen=True)
class Layout:
    file: TextFile
    dialect: Dialect
    width: int
    # Of the wanted columns, of which the first are texts.
    places: list[int]
    text_columns: int

    def measure(self, data: bytes, line: int) -> tuple[int, int]:
        grammar = _grammar(self.dialect)
        end, rows = self._first_record(data), 0
        for pattern, count in ((grammar.many_records, _RECORDS_AT_ONCE), (grammar.record, 1)):
            while found := pattern.match(data, end):
                end, rows = found.end(), rows + count
        if grammar.stray_quote.match(data, end):
            raise InputError(
                f"{self.file.path}, line {line + count_lines(data[:end])}: a quoted field is left "
                'open, or has a lone quote inside it. Write that one as "", or if quotes are '
                f"ordinary text in this file pass {NO_QUOTES}."
            )
        return end, rows

    def _first_record(self, data: bytes) -> int:
        return _grammar(self.dialect).blank_lines.match(data).end()  # type: ignore[union-attr]

    def parse(self, span: Records) -> Block:
        data, notices = self.file.to_utf8(span)
        if self.dialect.converted_to_crlf and _is_all_crlf(data):
            data = data.replace(b"\r\n", b"\n")
        if self.dialect.spaced:
            data = _grammar(self.dialect).field_and_spaces.sub(rb"\1", data)
        stand_in = None
        if not self.dialect.ends_in_return and _LONE_RETURN.search(data):
            # pyarrow would end the row there.
            stand_in = next(c for c in map(chr, _PRIVATE_USE) if c.encode() not in data)
            data = _LONE_RETURN.sub(stand_in.encode(), data)
        table = self._table(data, span.line)
        if self.width > 1:
            blank = functools.reduce(compute.and_, (column.is_null() for column in table.columns))
            if compute.any(blank).as_py():
                table = table.filter(compute.invert(blank))
                notices.append(f"{self.file.path} has rows with no value at all. They are skipped.")
        columns = [table.column(place) for place in self.places]
        if stand_in:
            columns = [compute.replace_substring(column, stand_in, "\r") for column in columns]
        texts, labels = columns[: self.text_columns], columns[self.text_columns :]
        return Block(f"{self.file.path}, line {span.line}", texts, labels, True, notices)

    def _table(self, data: bytes, line: int) -> Any:
        delimiter, misfits = self.dialect.delimiter, []

        def on_misfit(row: Any) -> str:
            if not row.text.strip(delimiter + " \t"):
                return "skip"
            misfits.append(row)
            return "error"

        names = [str(place) for place in range(self.width)]
        try:
            return pyarrow.csv.read_csv(
                # The line feed stops pyarrow from refusing no rows, or taking U+FEFF for a mark.
                pa.BufferReader(b"\n" + data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 2
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char='"' if self.dialect.quotes else False,
                    newlines_in_values=True,
                    invalid_row_handler=on_misfit,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.large_string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            if not misfits:
                raise InputError(f"{self.file.path}, at or after line {line}: {error}") from None
        row = misfits[0]
        records = _grammar(self.dialect).record.finditer(data + b"\n", self._first_record(data))
        line += count_lines(data[: next(islice(records, row.number - 1, None)).start()])
        raise InputError(
            f"{self.file.path}, line {line}: this row has {row.actual_columns} field(s) instead of "
            f"{self.width}: {row.text[:60]!r}. Put quotes around fields that hold "
            f"{delimiter!r} or a line break, or pass {option('delimiter')}."
        )
