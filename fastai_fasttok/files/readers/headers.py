"""Finds a CSV's header and dialect from its first lines. Where two readings fit, it refuses."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import SPAN_BYTES, ColumnNames, InputOptions
from fastai_fasttok.files.readers.cutting import count_lines
from fastai_fasttok.files.readers.dialects import Dialect

_SAMPLED_ROWS = 30
_BLANK = b',;|\t\r\n "'
# Excel reads such a line as the name of the delimiter.
_DELIMITER_LINE = re.compile(rb"sep=([,;|\t])[\r\n]")
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")


class Header(NamedTuple):
    names: list[str]
    dialect: Dialect
    heading: bytes  # everything above the first row
    # The numbers of fields that a row may have. They differ only by delimiters at the line's end.
    widths: list[int]
    # How many of a row's fields may hold a value. One beyond them means an unquoted delimiter.
    fields: int


class _Sample(NamedTuple):
    """The first records from some line on, read with one delimiter."""

    dialect: Dialect
    # Where the first record starts and stops in the file.
    start: int
    stop: int
    first: list[str]
    rows: list[list[str]]  # the records after the first that aren't empty

    def count_even_rows(self) -> int:
        """How many records are as wide as most. None count if the delimiter makes no table."""
        records = [self.first, *self.rows]
        width = mode(map(len, records))
        even = [record for record in records if len(record) == width]
        is_punctuation = all(any(cell.startswith(" ") for cell in record[1:]) for record in even)
        return 0 if is_punctuation or max(map(_last_filled, even)) < 2 else len(even)


def find_header(path: Path, head: bytes, usual: str, options: InputOptions) -> Header:
    """`head` is the start of the file, and `usual` is the delimiter that its extension implies."""
    head += b"\n" * (len(head) < SPAN_BYTES and not head.endswith((b"\r", b"\n")))
    dialect, _, stop, first, rows = _Search(path, head, usual, options).table()
    usual_width, named = mode(map(len, rows or [first])), max(_last_filled(first), 1)
    widths = [len(first), max(usual_width, len(first))]
    if options.header_line == 0:
        return Header(list(map(str, range(len(first)))), dialect, b"", widths, len(first))
    fields = named if usual_width == named else len(first)
    return Header(first, dialect, head[:stop], [*widths, named], fields)


class _Search:
    def __init__(self, path: Path, head: bytes, usual: str, options: InputOptions) -> None:
        self._path, self._head, self._options = path, head, options
        taken = options.quote_char, options.escape_char
        delimiters = [each for each in dict.fromkeys(usual + ",;\t|") if each not in taken]
        self._has_header = options.header_line != 0
        self._names = {n for n in options.wanted if isinstance(n, str) and self._has_header}
        lines: Iterator[re.Match[bytes]] = LINE.finditer(head)
        if options.header_line:
            lines = islice(lines, options.header_line - 1, options.header_line)
        elif self._has_header and (stated := _DELIMITER_LINE.match(head)):
            delimiters, lines = [stated[1].decode()], islice(lines, 1, None)
        self._delimiters = [options.delimiter] if options.delimiter else delimiters
        # The lines that may be the header.
        self._lines = list(islice((m for m in lines if m[0].strip(_BLANK)), _SAMPLED_ROWS))

    def table(self) -> _Sample:
        """The sample from the header on, or from the first row if there is no header."""
        if not self._lines:
            raise InputError(f"{self._path} is empty where its header or first row should be.")
        for line in self._lines if self._names else ():
            for delimiter in self._delimiters:
                sample = self._sample(line, delimiter)
                columns = ColumnNames(sample.first)
                if all(name in columns for name in self._names):
                    return self._below_titles(sample, _width(sample.first))
        delimiter = self._even_delimiter()
        if not (top := self._sample(self._lines[0], delimiter)).first:
            raise stray_quote_error(self._path, self._line_of(top), self._options)
        if self._options.header_line is not None:
            return top
        width = mode(map(_width, [top.first, *top.rows]))
        samples = (self._sample(line, delimiter) for line in self._lines)
        tables = (s for s, below in pairwise(samples) if _may_be_header(s, below, width))
        table = next(tables, top)
        if self._names:
            return table  # the caller will list its columns, which lack one of the names
        # One name over two fields may also be a column of texts that each hold a delimiter.
        may_be_one_column = len(table.first) == 2 and not any(self._options.wanted)
        return self._below_titles(table, 1 if may_be_one_column else 2)

    def _sample(self, line: re.Match[bytes], delimiter: str) -> _Sample:
        options, start = self._options, line.start()
        data = memoryview(self._head)[start:]
        quote = "" if options.quotes is False else options.quote_char
        dialect = Dialect(delimiter, quote, options.escape_char or "", cr_ends_line=True)
        # A header holds no texts, so its line break and its spaces are those of the whole file.
        top = dialect.split(data, 1 if self._has_header else _SAMPLED_ROWS)
        if ends := [chr(data[end - 1]) for end in top.bounds[1:]]:
            cells = top.row(0)[1:]
            is_spaced = bool(cells) and all(cell.startswith(" ") for cell in cells)
            is_spaced &= self._has_header or any(cell.lstrip()[:1] == quote for cell in cells)
            is_mac = ends.count("\r") > ends.count("\n")
            dialect = dialect._replace(spaced=is_spaced, cr_ends_line=is_mac)
        found = dialect.split(data, _SAMPLED_ROWS)
        if not (records := list(map(found.row, range(len(found.bounds) - 1)))):
            return _Sample(dialect, start, start, [], [])
        rows = list(filter(any, records[1:]))
        return _Sample(dialect, start, start + int(found.bounds[1]), records[0], rows)

    def _even_delimiter(self) -> str:
        """The delimiter that splits the first rows most evenly, or else the usual one."""
        counts = [self._sample(self._lines[0], each).count_even_rows() for each in self._delimiters]
        best = [
            d for d, count in zip(self._delimiters, counts, strict=True) if count == max(counts)
        ]
        is_tsv = best[0] == self._delimiters[0] == "\t"
        if len(best) > 1 and max(counts) and not is_tsv:
            raise InputError(
                f"{self._path} can be split at {best[0]!r} or at {best[1]!r}. "
                f"Pass {self._options.remedies.delimiter}."
            )
        return best[0]

    def _below_titles(self, table: _Sample, width: int) -> _Sample:
        """`table`, unless its first record may be a row under a header of at least `width`."""
        above = [line for line in self._lines if line.start() < table.start]
        samples = (self._sample(line, table.dialect.delimiter) for line in above)
        if not (rivals := [each for each in samples if _width(each.first) >= width]):
            return table
        # A row would hardly hold several of the names, or stand just below an empty row.
        signs = len(self._names) > 1, above[-1].end() < table.start
        is_prose = self._names and rivals[0].dialect.spaced and not table.dialect.spaced
        if all(signs) or (len(rivals) == 1 and (any(signs) or is_prose)):
            return table
        raise InputError(
            f"{self._path}: the header may be line {self._line_of(rivals[0])}, "
            f"{rivals[0].first!r:.200}, or line {self._line_of(table)}. "
            f"Pass {self._options.remedies.header}, or delete what is above the header."
        )

    def _line_of(self, sample: _Sample) -> int:
        return 1 + count_lines(self._head[: sample.start])


def stray_quote_error(path: Path, line: int, options: InputOptions) -> InputError:
    return InputError(
        f"{path}, line {line}: a quoted field is left open, or has a lone quote inside it. Write "
        f"such a quote as {2 * options.quote_char}. If quotes are ordinary text in this file, pass "
        f"{options.remedies.no_quotes}.{options.remedies.other_quotes}"
    )


def _may_be_header(line: _Sample, below: _Sample, width: int) -> bool:
    """A title is narrower than the table, or has spaces that it lacks, as in "Reviews, 2024"."""
    return _width(line.first) >= width and (below.dialect.spaced or not line.dialect.spaced)


def _width(row: list[str]) -> int:
    """The number of filled fields, and of empty ones before them, as above pandas's index."""
    filled = [index for index, cell in enumerate(row) if cell.strip()]
    return filled[0] + len(filled) if filled else 0


def _last_filled(row: list[str]) -> int:
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)
