"""Finds a CSV's column names and dialect from its first lines."""

import functools
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.readers.common import ColumnNames, InputOptions, option
from fastai_fasttok.files.readers.cutting import count_lines
from fastai_fasttok.files.readers.dialects import Dialect

_BLANK = b",;|\t\r\n "
_FIRST_LINES = 30
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")


class Header(NamedTuple):
    names: list[str]
    dialect: Dialect
    titles: bytes  # everything above the header
    record: bytes  # the header itself

    @property
    def named(self) -> int:
        return sum(bool(name.strip()) for name in self.names)

    def has(self, wanted: Iterable[str]) -> bool:
        return all(map(ColumnNames(self.names).__contains__, wanted))


def find_header(path: Path, head: bytes, usual: str, options: InputOptions) -> tuple[Header, str]:
    """The header (or the record most like one), and advice to give if a column is missing."""
    taken = options.quote_char, options.escape_char
    delimiters = options.delimiter or [d for d in dict.fromkeys(usual + ",;\t|") if d not in taken]
    first = max((options.header_line or 1) - 1, 0)
    last = first + (1 if options.header_line else _FIRST_LINES)
    lines = islice(_LINE.finditer(head), first, last)
    filled = (line.start() for line in lines if line[0].strip(_BLANK))
    if (top := next(filled, None)) is None:
        raise InputError(f"{path} is empty where its header should be.")
    if options.header_line == 0:
        firsts = [_candidate(head, top, each, options) for each in delimiters]
        return _numbered(path, head, firsts, options), ""
    seen: list[Header] = []
    for start in chain([top], filled):
        candidates = [_candidate(head, start, each, options) for each in delimiters]
        for header in sorted(candidates, key=lambda each: -len(each.names)):
            if header.has(options.wanted):
                return _unless_data(path, header, seen, options)
            seen.append(header)
    hint = f" If it has no header, pass {option('header_line')} as 0 and name columns 0, 1, ..."
    likeliest = next((each for each in seen[:20] if each.named > 1), seen[0])
    if any(name[:1] == name[-1:] == "'" for name in likeliest.names):
        hint = f" If its fields are in single quotes, pass {option('quote_char')}."
    return likeliest, hint


def _candidate(head: bytes, start: int, delimiter: str, options: InputOptions) -> Header:
    """The record at `start` as a header with this `delimiter`. Malformed quoting is tolerated."""
    quoting = options.quote_char, options.escape_char or ""
    dialect, fields = Dialect(delimiter, options.quotes, False, False, *quoting), []
    for field in _name_pattern(dialect).finditer(head, start):
        fields.append(field)
        if field[4] != delimiter.encode():
            break
    names = [
        (dialect.unquoted(f[2]) + dialect.unescaped(f[3])).decode(errors="replace") for f in fields
    ]
    spaced, cr_ends_line = bool(fields[1:]) and all(f[1] for f in fields[1:]), field[4] == b"\r"
    if options.header_line == 0:
        # This is a data row, so a space or a CR may be text. A space before a quote is not.
        spaced &= any(field[1] and field[2] for field in fields)
        quote = re.escape(dialect.quote)
        quoted = f"{quote}{dialect.text_up_to(dialect.quote)}{quote}?"
        escaped = f"|{re.escape(dialect.escape)}\n" if dialect.escape else ""
        cr_ends_line = cr_ends_line and b"\n" not in re.sub((quoted + escaped).encode(), b"", head)
    dialect = replace(dialect, spaced=spaced, cr_ends_line=cr_ends_line)
    return Header(names, dialect, head[:start], head[start : field.end()])


@functools.cache
def _name_pattern(dialect: Dialect) -> re.Pattern[bytes]:
    """A pattern for a name. Groups: leading spaces, quoted start, the rest, and the terminator."""
    comma, rest = re.escape(dialect.delimiter), dialect.text_up_to(dialect.delimiter + "\r\n")
    return re.compile(f"( *)({dialect.in_quotes}*)({rest})({comma}|\r\n?|\n|)".encode())


def _unless_data(
    path: Path, header: Header, seen: list[Header], options: InputOptions
) -> tuple[Header, str]:
    line = 1 + count_lines(header.titles)
    above = [each for each in seen if each.dialect.delimiter == header.dialect.delimiter]
    wide = [each for each in above if each.named >= max(header.named, 2)]
    if wide and wide[-1].titles + wide[-1].record == header.titles:
        # As wide as the row above it, so probably data that happens to hold the name.
        return wide[0], f" If line {line} is the header, pass {option('header_line')} as {line}."
    if options.header_line is None and header.titles.strip(_BLANK):
        warn(f"{path}: the header is on line {line}, so what is above it is skipped.")
    return header, ""


def _numbered(path: Path, head: bytes, candidates: list[Header], options: InputOptions) -> Header:
    """Number a headerless file's columns. `candidates[0]` uses the extension's delimiter."""
    usual, even = candidates[0], {}
    for each in candidates:
        rows = (row for row in each.dialect.records(head + b"\n") if row.strip(_BLANK))
        widths = [len(each.dialect.values(row)) for row in islice(rows, _FIRST_LINES)]
        each.names[:] = map(str, range(widths[0] if widths else len(each.names)))
        if widths.count(len(each.names)) > 0.75 * len(widths):
            even[each.dialect.delimiter] = each
    named = usual.dialect.delimiter
    fits = even.pop(named, None) and usual.has(options.wanted)
    rivals = {char: each for char, each in even.items() if len(each.names) > 1}
    found = usual
    # Texts are full of commas, but tabs that split every row evenly are not a coincidence.
    if rivals and not (fits and named == "\t" and len(usual.names) > 1):
        # Ignore punctuation, which a space follows, and bars that join several labels in a field.
        chars = ";\t" if len(usual.names) > 1 else rivals
        plain = [r for c, r in rivals.items() if c in chars and f"{c} ".encode() not in r.record]
        found = max([usual, *plain] if fits else rivals.values(), key=lambda r: len(r.names))
        split = f"{path} has no header, and is split at {found.dialect.delimiter!r}"
        warn(f"{split}. If that is wrong, pass {option('delimiter')}.")
    return found._replace(titles=b"", record=b"")
