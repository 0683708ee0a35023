"""Reads CSV and TSV files, for `encode_files`, `from_csv` and `tokenize_csv`."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import ColumnNames, InputOptions, InputPart, RowBlock
from fastai_fasttok.files.readers.cutting import Cutter, Span, count_lines, read_head
from fastai_fasttok.files.readers.dialects import Records
from fastai_fasttok.files.readers.headers import find_header, stray_quote_error
from fastai_fasttok.store.arrow_files import as_arrow


def parts(path: Path, options: InputOptions, usual_delimiter: str = ",") -> list[InputPart]:
    head = read_head(path, options)
    file = CsvFile(path, head, usual_delimiter, options)
    return file.cutter().parts(head, file.block)


class CsvFile:
    def __init__(self, path: Path, head: bytes, usual: str, options: InputOptions) -> None:
        self.path, self.options = path, options
        self.header = find_header(path, head, usual, options)
        names, remedies = ColumnNames(self.header.names), options.remedies
        hint = f" If it has no header, pass {remedies.no_header}{remedies.other_quotes}"
        # The position of each wanted column.
        self.indices = [names.find(path, name, hint) for name in options.wanted]
        # With columns given by position, nothing shows that the header holds names.
        has_names = any(isinstance(name, str) for name in options.wanted)
        self.is_header_assumed = options.header_line is None and not has_names

    def cutter(self) -> Cutter:
        no_quotes = self.options.remedies.no_quotes
        remedy = (
            f"Is a quote left open? If quotes are ordinary text in this file, pass {no_quotes}."
        )
        return Cutter(self.path, self.options, self._measure, remedy, self.header.heading)

    def block(self, span: Span) -> RowBlock:
        skipped: list[str] = []
        columns, options = self.columns(span, self.indices, skipped), self.options
        location = f"{self.path}, line {span.line}"
        return options.block(location, columns, span.size, untyped=options.keep, skipped=skipped)

    def columns(self, span: Span, indices: Iterable[int], skipped: list[str]) -> list[Any]:
        """These columns of the rows in `span`, as Arrow strings with null for an empty field."""
        records = self.header.dialect.split(span.data)
        self._refuse_joined_rows(span, records)
        rows = self._rows(span, records, skipped)
        firsts, stops, fields = records.firsts[rows], records.firsts[rows + 1], _as_arrow(records)
        # A row may stop before the header's last columns, if those have no names.
        places = (np.where(firsts + i < stops, firsts + i, len(fields) - 1) for i in indices)
        return [fields.take(as_arrow(each, np.int64)) for each in places]

    def _measure(self, data: bytes, line: int) -> tuple[int, int]:
        records = self.header.dialect.split(data)
        size = int(records.bounds[-1])
        if records.has_stray_quote:
            raise stray_quote_error(self.path, line + count_lines(data[:size]), self.options)
        return size, len(records.bounds) - 1

    def _rows(self, span: Span, records: Records, skipped: list[str]) -> Any:
        """The records that are rows: not empty, not the header again, and as wide as the header."""
        names, offsets = self.header.names, records.offsets
        firsts, stops = records.firsts[:-1], records.firsts[1:]
        widths, sizes = stops - firsts, offsets[stops] - offsets[firsts]
        is_row = (sizes > 0) | (widths == 1) & (len(names) == 1)  # "" is a missing text
        has_extra = offsets[np.minimum(firsts + self.header.fields, stops)] < offsets[stops]
        fits = np.isin(widths, self.header.widths) & ~has_extra
        for record, location, source in self._located(span, records, is_row & ~fits):
            fault = f"this row has {widths[record]} field(s) instead of {self.header.fields}"
            shown = source[:60].decode(errors="ignore").rstrip("\r\n")
            self.options.refuse_row(f"{location}: {fault}: {shown!r}", self._remedy(), skipped)
        is_row &= fits
        is_row[self._repeated_headers(span, records, sizes)] = False
        return is_row.nonzero()[0]

    def _remedy(self) -> str:
        delimiter, remedies = self.header.dialect.delimiter, self.options.remedies
        return (
            f"Put quotes around fields that hold {delimiter!r} or a line break, and give each "
            f"column a name. If the file is misread, pass {remedies.delimiter}, "
            f"{remedies.no_quotes}, or {remedies.header}.{remedies.other_quotes}"
        )

    def _repeated_headers(self, span: Span, records: Records, sizes: Any) -> list[int]:
        """The records that repeat the header, as in files that were joined end to end."""
        names, options = self.header.names, self.options
        if len(names) == 1 or options.header_line == 0:
            return []
        # A later file's BOM adds three bytes, and then the first name's quotes add two.
        is_alike = np.isin(sizes - len("".join(names).encode()), (0, 3, 5))
        found = []
        for record in is_alike.nonzero()[0].tolist():
            first, *others = records.row(record) or [""]
            if others == names[1:] and first.strip('\ufeff"') == names[0]:
                found.append(record)
        if found and self.is_header_assumed:
            line = span.line + count_lines(span.data[: records.bounds[found[0]]])
            raise InputError(
                f"{self.path}, line {line} repeats the header. To skip it, give the columns by "
                f"name. If the file has no header, pass {options.remedies.no_header}"
            )
        return found

    def _refuse_joined_rows(self, span: Span, records: Records) -> None:
        """Many TSV files have no quoting, so quotes around whole rows may be text."""
        if self.header.dialect.delimiter != "\t" or self.options.quotes is not None:
            return
        remedies = self.options.remedies
        breaks = np.flatnonzero(records.values[: records.offsets[-1]] == ord("\n"))
        has_break = np.diff(breaks.searchsorted(records.offsets[records.firsts])) > 0
        if not (has_break.any() and (self.options.skip_bad_rows or self._reads_unquoted)):
            return
        for _, location, source in self._located(span, records, has_break):
            if self._are_rows(source):
                raise InputError(
                    f"{location}: quotes join lines that look like rows. If quotes are ordinary "
                    f"text in this file, pass {remedies.no_quotes}. If they enclose fields, pass "
                    f"{remedies.quotes}."
                )

    @functools.cached_property
    def _reads_unquoted(self) -> bool:
        lines = Cutter(self.path, self.options, heading=self.header.heading)
        return all(self._are_rows(span.data) for span in lines.spans())

    def _are_rows(self, data: bytes) -> bool:
        lines = filter(bytes.strip, data.split(b"\n"))
        return all(line.count(b"\t") + 1 in self.header.widths for line in lines)

    def _located(
        self, span: Span, records: Records, is_chosen: Any
    ) -> Iterator[tuple[int, str, bytes]]:
        """Each chosen record's number, its file and line, and its bytes."""
        line, counted = span.line, 0
        line_break = b"\r" if self.header.dialect.cr_ends_line else b"\n"
        for record in is_chosen.nonzero()[0].tolist():
            start, stop = records.bounds[record : record + 2].tolist()
            line, counted = line + span.data.count(line_break, counted, start), start
            yield record, f"{self.path}, line {line}", span.data[start:stop]


def _as_arrow(records: Records) -> Any:
    """All the fields, with null for an empty one, and then one more null."""
    offsets = np.append(records.offsets, records.offsets[-1])
    is_filled = np.packbits(np.diff(offsets) > 0, bitorder="little")
    buffers = list(map(pa.py_buffer, (is_filled, offsets, records.values)))
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
