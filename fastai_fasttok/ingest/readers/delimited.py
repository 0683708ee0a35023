"""CSV and TSV."""

import codecs
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as compute
import pyarrow.csv

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.charsets import TextFile
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_column, option
from fastai_fasttok.ingest.readers.cutting import Cutter, Records, count_lines
from fastai_fasttok.ingest.readers.headers import Header, find_header

_NO_QUOTES = "if quotes are ordinary text in this file pass quotes=False (--no-quotes)."


def parts(path: Path, options: InputOptions, usual_delimiter: str = ",") -> list[Part]:
    file = TextFile(path, options.encoding)
    header, hint = find_header(path, file.head(), usual_delimiter, options)
    places = [find_column(path, header.names, name, hint) for name in options.wanted]
    parser, remedy = _Parser(path, header, places, options), "Is a quote left open? Close it, or "
    cutter = Cutter(file, parser.measure, remedy + _NO_QUOTES, header.titles + header.record)
    return cutter.parts(parser.parse, options)


@dataclass(frozen=True)
class _Parser:
    path: Path
    header: Header
    # Of the wanted columns.
    places: list[int]
    options: InputOptions

    def measure(self, data: bytes, line: int) -> tuple[int, int]:
        end, rows = self.header.dialect.measure(data)
        if self.header.dialect.stray_quote.match(data, end):
            raise InputError(
                f"{self.path}, line {line + count_lines(data[:end])}: a quoted field is left "
                f'open, or has a lone quote inside it. Write that one as "", or {_NO_QUOTES}'
            )
        return end, rows

    def parse(self, span: Records) -> Block:
        place, notices = f"{self.path}, line {span.line}", self._doubts(span)
        skipped: list[str] = []
        columns = self._columns(span.data, span.rows)
        if columns is None:
            records = list(self._fitting_records(span, skipped))
            columns = self._columns(b"".join(records), len(records))
        if columns is None:
            raise InputError(f"{place}: pyarrow {pa.__version__} misreads these rows. Upgrade it.")
        wanted = [columns[number] for number in self.places]
        blank = functools.reduce(compute.and_, (column.is_null() for column in columns))
        if len(columns) > 1 and compute.any(blank).as_py():
            wanted = [column.filter(compute.invert(blank)) for column in wanted]
            notices.append(f"{self.path} has rows with no value at all. They are skipped.")
        return self.options.block(place, wanted, untyped=True, notices=notices, skipped=skipped)

    def _columns(self, data: bytes, rows: int) -> list[Any] | None:
        """All the columns, if pyarrow finds that many rows, each as wide as the header."""
        dialect, names = self.header.dialect, list(map(str, range(len(self.header.names))))
        # The line feed stops pyarrow from refusing no rows, or taking U+FEFF for a mark.
        spaced = dialect.field.sub(rb"\1", data) if dialect.spaced else data
        padded = bytearray(b"\n").join([b"", spaced, b""])
        replaced = _put_stand_ins(padded, dialect.returns)
        try:
            columns: list[Any] = pyarrow.csv.read_csv(
                pa.BufferReader(padded),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(padded), column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char='"' if self.options.quotes else False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.large_string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ).columns
        except pa.ArrowInvalid:
            return None
        for stand_in, character in replaced:
            for place in self.places:
                columns[place] = compute.replace_substring(columns[place], stand_in, character)
        return columns if len(columns[0]) == rows else None

    def _fitting_records(self, span: Records, skipped: list[str]) -> Iterator[bytes]:
        dialect, delimiter = self.header.dialect, self.header.dialect.delimiter
        for line, record in dialect.records(span.data, span.line):
            if (width := dialect.width(record)) == len(self.header.names):
                yield record
            elif (text := record.decode().rstrip("\r\n")).strip(delimiter + " \t\r\n"):
                remedy = (
                    f"If every row ends in {delimiter!r}, end the header with one too."
                    if width > len(self.header.names) and text.endswith(delimiter)
                    else f"Put quotes around fields that hold {delimiter!r} or a line break, or "
                    f"pass {option('delimiter')}."
                )
                fault = f"this row has {width} field(s) instead of {len(self.header.names)}"
                fault = f"{self.path}, line {line}: {fault}: {text[:60]!r}"
                self.options.refuse_row(fault, remedy, skipped)

    def _doubts(self, span: Records) -> list[str]:
        """The first of each kind of record that is valid, but probably not what was meant."""
        dialect, tabs = self.header.dialect, len(self.header.names) - 1
        header = self.header.record.rstrip(b"\r\n")
        # Two quick tests, which spare most files the loop.
        may_repeat = header and header in span.data
        may_merge = dialect.delimiter == "\t" and span.data.count(b"\t") >= tabs * (span.rows + 1)
        doubts: dict[str, str] = {}
        records = dialect.records(span.data, span.line) if may_repeat or may_merge else ()
        for line, record in records:
            if may_repeat and record.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") == header:
                doubts.setdefault("header", f"line {line} repeats the header. It is read as a row.")
            elif may_merge and record.count(b"\t") >= 2 * tabs:
                first, *others = record.rstrip(b"\r\n").split(b"\n")
                if others and first.count(b"\t") == others[-1].count(b"\t") == tabs:
                    cause = f"quotes join {len(others) + 1} lines that look like rows into one"
                    doubts.setdefault("quotes", f"line {line}: {cause}; {_NO_QUOTES}")
        return [f"{self.path}, {doubt}" for doubt in doubts.values()]


def _put_stand_ins(data: bytearray, ends_at_returns: bool) -> list[tuple[bytes, bytes]]:
    """Gives each stand-in that was needed, with its character. `data` ends in a line feed.

    pyarrow ends a row at a lone return, and some versions miss what follows a NUL. Bytes that UTF-8
    never has stand in for them.
    """
    codes, replaced = np.frombuffer(data, np.uint8), []
    if b"\0" in data:
        codes[codes == 0] = 0xFE
        replaced.append((b"\xfe", b"\0"))
    if not ends_at_returns and b"\r" in data:
        returns = np.flatnonzero(codes == ord("\r"))
        if len(lone := returns[codes[returns + 1] != ord("\n")]):
            codes[lone] = 0xFF
            replaced.append((b"\xff", b"\r"))
    return replaced
