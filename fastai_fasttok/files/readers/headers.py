"""Finds a CSV's header and dialect from its first lines. Where two readings fit, it refuses."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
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
    bounds: list[int]
    records: list[list[str]]

    @property
    def rows(self) -> list[list[str]]:
        return [record for record in self.records if any(record)] or self.records[:1]


def find_header(path: Path, head: bytes, usual: str, options: InputOptions) -> Header:
    """`head` is the start of the file, and `usual` is the delimiter that its extension implies."""
    is_unended = len(head) < SPAN_BYTES and not head.endswith((b"\r", b"\n"))
    return _Search(path, head + b"\n" * is_unended, usual, options).header()


class _Search:
    def __init__(self, path: Path, head: bytes, usual: str, options: InputOptions) -> None:
        self._path, self._head, self._options = path, head, options
        taken = options.quote_char, options.escape_char
        free = [each for each in dict.fromkeys(usual + ",;\t|") if each not in taken]
        self._delimiters = [options.delimiter] if options.delimiter else free
        self._has_header = options.header_line != 0
        self._names = [n for n in options.wanted if isinstance(n, str) and self._has_header]
        lines: Iterator[re.Match[bytes]] = LINE.finditer(head)
        if options.header_line:
            lines = islice(lines, options.header_line - 1, options.header_line)
        elif self._has_header and (stated := _DELIMITER_LINE.match(head)):
            self._delimiters, lines = (
                [options.delimiter or stated[1].decode()],
                islice(lines, 1, None),
            )
        # The lines that may be the header.
        self._lines = list(islice((m for m in lines if m[0].strip(_BLANK)), _SAMPLED_ROWS))

    def header(self) -> Header:
        if not self._lines:
            raise InputError(f"{self._path} is empty where its header or first row should be.")
        sample = self._by_names() if self._names else self._by_position()
        first = sample.records[0]
        widths = [len(first), max(_last_filled(first), 1)] if self._has_header else [len(first)]
        usual = mode(map(len, sample.rows[1:] or [first]))
        widths.append(max(usual, len(first)))
        if self._has_header:
            fields = usual if usual == widths[1] else len(first)
            return Header(first, sample.dialect, self._head[: sample.bounds[1]], widths, fields)
        return Header(_numbers(len(first)), sample.dialect, b"", widths, len(first))

    def _sample(self, start: int, delimiter: str) -> _Sample:
        options, data = self._options, memoryview(self._head)[start:]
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
        records = list(map(found.row, range(len(found.bounds) - 1)))
        return _Sample(dialect, (found.bounds + start).tolist(), records)

    def _by_names(self) -> _Sample:
        """The sample from the first line that has all the wanted names."""
        for line in self._lines:
            for delimiter in self._delimiters:
                sample = self._sample(line.start(), delimiter)
                if sample.records and _has(sample.records[0], self._names):
                    self._refuse_data_row(sample)
                    return sample
        # The caller will list this line's names as the file's columns.
        sample = self._best_samples()[0]
        return self._sample(sample.bounds[_first_full(sample)], sample.dialect.delimiter)

    def _refuse_data_row(self, sample: _Sample) -> None:
        """A line with the wanted names may be a row under another header that is as wide."""
        start, width = sample.bounds[0], _width(sample.records[0])
        above = [line for line in self._lines if line.start() < start]
        lines = [self._sample(line.start(), sample.dialect.delimiter) for line in above]
        rivals = [each for each in lines if each.records and _width(each.records[0]) >= width]
        # Spaces after the delimiters of one line alone are a title's, as in "Reviews, 2024".
        if len(rivals) == 1 and rivals[0].dialect.spaced and not sample.dialect.spaced:
            return
        # A row would hardly hold several of the names, or stand just below an empty row.
        signs = len(set(self._names)) > 1, bool(above) and above[-1].end() < start
        if len(rivals) > sum(signs) and not all(signs):
            raise self._two_headers(rivals[0], start)

    def _by_position(self) -> _Sample:
        """The sample from the first line that is as wide as the table."""
        sample, *rivals = self._best_samples()
        if rivals:
            raise InputError(
                f"{self._path} can be split at {sample.dialect.delimiter!r} or at "
                f"{rivals[0].dialect.delimiter!r}. Pass {self._options.remedies.delimiter}."
            )
        if self._options.header_line is not None:
            return sample
        index = _first_full(sample)
        table = self._sample(sample.bounds[index], sample.dialect.delimiter)
        if index and not self._are_titles(sample.records[:index], table.records[0]):
            raise self._two_headers(sample, sample.bounds[index])
        # With spaces that no row has, this line may be a title or a header typed by hand.
        below = (self._sample(start, table.dialect.delimiter) for start in table.bounds[1:-1])
        if table.dialect.spaced and table.rows[1:] and not any(e.dialect.spaced for e in below):
            raise self._two_headers(table, table.bounds[1])
        return table

    def _are_titles(self, above: list[list[str]], header: list[str]) -> bool:
        if not any(above[-1]):
            return True
        # One name over two fields may also be a column of texts that each hold a delimiter.
        may_be_header = len(header) == 2 and _has(above[0], self._options.wanted)
        return max(map(_width, above)) == 1 and not (may_be_header and len(above[0]) == 1)

    def _best_samples(self) -> list[_Sample]:
        """The samples of the delimiters that make the best table. Several are equally good."""
        samples = [self._sample(self._lines[0].start(), each) for each in self._delimiters]
        ranked = [(rank, each) for each in samples if (rank := self._rank(each))]
        if not ranked:
            line = 1 + count_lines(self._head[: self._lines[0].start()])
            raise stray_quote_error(self._path, line, self._options)
        best = max(rank for rank, _ in ranked)
        return [sample for rank, sample in ranked if rank == best]

    def _rank(self, sample: _Sample) -> tuple[int, ...]:
        if not (rows := sample.rows):
            return ()
        delimiter, usual = sample.dialect.delimiter, self._delimiters[0]
        width = len(rows[0]) if self._options.header_line else mode(map(len, rows))
        even = [row for row in rows if len(row) == width]
        has_columns = _has(_numbers(width), set(self._options.wanted) - set(self._names))
        is_punctuation = all(any(cell.startswith(" ") for cell in row[1:]) for row in even)
        is_split = max(map(_last_filled, even)) > 1
        is_plausible = delimiter == usual or is_split
        is_tsv = delimiter == usual == "\t"
        return is_plausible, has_columns, not is_punctuation, is_split, len(even), is_tsv

    def _two_headers(self, upper: _Sample, lower: int) -> InputError:
        first, second = (1 + count_lines(self._head[:at]) for at in (upper.bounds[0], lower))
        return InputError(
            f"{self._path}: the header may be line {first}, {upper.records[0]!r:.200}, or line "
            f"{second}. Pass {self._options.remedies.header}, or delete what is above the header."
        )


def stray_quote_error(path: Path, line: int, options: InputOptions) -> InputError:
    return InputError(
        f"{path}, line {line}: a quoted field is left open, or has a lone quote inside it. Write "
        f"such a quote as {2 * options.quote_char}. If quotes are ordinary text in this file, pass "
        f"{options.remedies.no_quotes}.{options.remedies.other_quotes}"
    )


def _first_full(sample: _Sample) -> int:
    """The index of the first record that is as wide as most."""
    usual = mode(map(_width, sample.rows))
    return next(i for i, record in enumerate(sample.records) if _width(record) >= usual)


def _width(row: list[str]) -> int:
    """The number of filled fields, and of empty ones before them, as above pandas's index."""
    filled = [index for index, cell in enumerate(row) if cell.strip()]
    return filled[0] + len(filled) if filled else 0


def _last_filled(row: list[str]) -> int:
    return max((number for number, cell in enumerate(row, 1) if cell.strip()), default=0)


def _has(names: list[str], wanted: Collection[str | int]) -> bool:
    return all(map(ColumnNames(names).__contains__, wanted))


def _numbers(count: int) -> list[str]:
    return list(map(str, range(count)))
