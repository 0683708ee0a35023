"""Reads CSV and TSV files."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.charsets import TextFile
from fastai_fasttok.files.readers.common import (
    ColumnNames,
    InputOptions,
    InputPart,
    RowBlock,
    option,
)
from fastai_fasttok.files.readers.cutting import Cutter, Records, changed_error
from fastai_fasttok.files.readers.dialects import Fields
from fastai_fasttok.files.readers.headers import Header, find_header

_VALUES_SAMPLED = 30
_NO_QUOTES = "if quotes are ordinary text in this file, pass quotes=False (--no-quotes)."


def parts(path: Path, options: InputOptions, usual_delimiter: str = ",") -> list[InputPart]:
    file = TextFile(path, options.encoding)
    header, hint = find_header(path, head := file.head(), usual_delimiter, options)
    names = ColumnNames(header.names)
    indices = [names.find(path, name, hint) for name in options.wanted]
    parser, remedy = _Parser(path, header, indices, options), "Is a quote left open? Close it, or "
    cutter = Cutter(file, parser.measure, remedy + _NO_QUOTES, header.titles + header.record)
    return cutter.parts(head, parser.parse, options)


@dataclass(frozen=True)
class _Parser:
    path: Path
    header: Header
    indices: list[int]  # of the wanted columns in the header
    options: InputOptions

    def measure(self, data: memoryview, line: int) -> tuple[int, int]:
        end, rows, has_stray_quote = self.header.dialect.measure(data)
        if has_stray_quote:
            lines = self.header.dialect.count_lines(bytes(data[:end]))
            raise InputError(
                f"{self.path}, line {line + lines}: a quoted field is left open, or has a lone "
                f"quote inside it. Write such a quote as {2 * self.options.quote_char}. If a "
                f"backslash escapes it, pass {option('escape_char')}, or {_NO_QUOTES}"
            )
        return end, rows

    def parse(self, span: Records) -> RowBlock:
        if bytes(span.data[-1:]) != b"\n":
            span = span._replace(data=memoryview(b"".join([span.data, b"\n"])))
        # A column may be wanted twice, as a text and as a label.
        numbers = {index: number for number, index in enumerate(dict.fromkeys(self.indices))}
        column_of = np.full(len(self.header.names), -1, np.int64)
        column_of[list(numbers)] = range(len(numbers))
        fields = self.header.dialect.split(span.data, span.rows, column_of)
        if fields is None:
            raise changed_error(self.path)
        warnings = [*self._repeated_header(span, fields), *self._joined_rows(span, fields)]
        skipped: list[str] = []
        if fields.offsets.shape[1] <= span.rows:
            self._refuse_other_widths(span, fields, skipped)
            if not fields.widths.all():
                warnings.append(f"{self.path} has rows with no value at all. They are skipped.")
        columns = list(_as_arrow(fields))
        wanted = [columns[numbers[index]] for index in self.indices]
        has_default_quotes = self.options.quotes and self.options.quote_char == '"'
        if has_default_quotes and any(map(_is_in_single_quotes, wanted)):
            warnings.append(
                f"{self.path} has a column whose values are in single quotes, which are kept as "
                f"text. If they only enclose the fields, pass {option('quote_char')}."
            )
        location = f"{self.path}, line {span.line}"
        return self.options.block(
            location, wanted, untyped=self.options.keep, warnings=warnings, skipped=skipped
        )

    def _refuse_other_widths(self, span: Records, fields: Fields, skipped: list[str]) -> None:
        delimiter, wanted = self.header.dialect.delimiter, len(self.header.names)
        is_other = (fields.widths != wanted) & (fields.widths != 0)
        widths = fields.widths[is_other].tolist()
        records = self._records(span, fields, is_other)
        for width, (line, record) in zip(widths, records, strict=True):
            if (text := record.decode()).strip(delimiter + " \t\r\n"):
                remedy = (
                    f"If every row ends in {delimiter!r}, end the header with one too."
                    if width > wanted and text.endswith(delimiter)
                    else f"Put quotes around fields that hold {delimiter!r} or a line break, or "
                    f"pass {option('delimiter')}, {option('quote_char')} or "
                    f"{option('escape_char')}."
                )
                fault = f"this row has {width} field(s) instead of {wanted}"
                fault = f"{self.path}, line {line}: {fault}: {text[:60]!r}"
                self.options.refuse_row(fault, remedy, skipped)

    def _repeated_header(self, span: Records, fields: Fields) -> list[str]:
        header = self.header.record.rstrip(b"\r\n")
        if not header:
            return []
        codes, starts = np.frombuffer(span.data, np.uint8), fields.starts[:-1]
        # Compare only the few records whose first byte and length may match the header's.
        firsts, ends = codes[starts], codes.take(starts + len(header), mode="clip")
        may_repeat = (firsts == header[0]) & (ends <= ord("\r")) | (firsts == codecs.BOM_UTF8[0])
        for line, record in self._records(span, fields, may_repeat):
            if record.removeprefix(codecs.BOM_UTF8) == header:
                return [f"{self.path}, line {line} repeats the header. It is read as a row."]
        return []

    def _joined_rows(self, span: Records, fields: Fields) -> list[str]:
        """A warning about the first record of a TSV in which quotes seem to join several rows."""
        dialect, tabs = self.header.dialect, len(self.header.names) - 1
        if dialect.delimiter != "\t" or not dialect.quotes:
            return []
        codes = np.frombuffer(span.data, np.uint8)

        def count_in_records(byte: str) -> NDArray[Any]:
            return np.diff(np.flatnonzero(codes == ord(byte)).searchsorted(fields.starts))

        has_two_rows = count_in_records("\t") >= 2 * tabs if tabs else count_in_records("\n") > 1
        for line, record in self._records(span, fields, has_two_rows):
            first, *others = record.split(b"\n")
            if others and first.count(b"\t") == others[-1].count(b"\t") == tabs:
                cause = f"quotes join {len(others) + 1} lines that look like rows into one"
                return [f"{self.path}, line {line}: {cause}; {_NO_QUOTES}"]
        return []

    def _records(
        self, span: Records, fields: Fields, chosen: NDArray[Any]
    ) -> Iterator[tuple[int, bytes]]:
        """The line of each `chosen` record, and its bytes without the line breaks at its end."""
        line, counted = span.line, 0
        for row in chosen.nonzero()[0].tolist():
            start, stop = fields.starts[row : row + 2].tolist()
            line += self.header.dialect.count_lines(bytes(span.data[counted:start]))
            counted = start
            yield line, bytes(span.data[start:stop]).rstrip(b"\r\n")


def _is_in_single_quotes(column: Any) -> bool:
    """Whether the first values are all in single quotes. Only one or two could be quotations."""
    values = (value.as_py() for value in column[:_VALUES_SAMPLED] if value.is_valid)
    quoted = list(takewhile(lambda value: len(value) > 1 and value[0] == value[-1] == "'", values))
    return len(quoted) > 2 and len(quoted) == len(column[:_VALUES_SAMPLED].drop_null())


def _as_arrow(fields: Fields) -> Iterator[Any]:
    """Each column as an Arrow string array, with null for an empty field."""
    is_filled = fields.offsets[:, 1:] != fields.offsets[:, :-1]
    rows, bitmaps = is_filled.shape[1], np.packbits(is_filled, axis=1, bitorder="little")
    nulls = (rows - is_filled.sum(axis=1)).tolist()
    for i, (offsets, data) in enumerate(zip(fields.offsets, fields.columns, strict=True)):
        bitmap = pa.py_buffer(bitmaps[i]) if nulls[i] else None
        buffers = [bitmap, pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]])]
        yield pa.Array.from_buffers(pa.large_string(), rows, buffers, nulls[i])
