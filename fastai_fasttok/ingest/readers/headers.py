"""A CSV's columns and dialect, from its first lines."""

import re
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.ingest.readers.common import InputOptions, matches, option
from fastai_fasttok.ingest.readers.cutting import count_lines
from fastai_fasttok.ingest.readers.dialects import Dialect

_BLANK = b",;|\t\r\n "
_FIRST_LINES = 30


class Header(NamedTuple):
    names: list[str]
    dialect: Dialect
    # All that is above it, and its own bytes.
    titles: bytes
    record: bytes

    @property
    def named(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


def find_header(path: Path, head: bytes, usual: str, options: InputOptions) -> tuple[Header, str]:
    """The header, or else the record most like one; and advice for when a column is missing."""
    delimiters = options.delimiter or dict.fromkeys(usual + ",;\t|")
    first = max((options.header_line or 1) - 1, 0)
    lines = head.splitlines(True)[: first + (1 if options.header_line else _FIRST_LINES)]
    starts = zip(accumulate(map(len, lines), initial=0), lines, strict=False)
    filled = [start for start, line in islice(starts, first, None) if line.strip(_BLANK)]
    if not filled:
        raise InputError(f"{path} is empty where its header should be.")
    if options.header_line == 0:
        firsts = [_reading(head, filled[0], each, options) for each in delimiters]
        return _numbered(path, head, firsts, options), ""
    seen: list[Header] = []
    for start in filled:
        readings = [_reading(head, start, each, options) for each in delimiters]
        for header in sorted(readings, key=lambda reading: -len(reading.names)):
            if all(matches(name, header.names) for name in options.wanted):
                return _unless_data(path, header, seen, options)
            seen.append(header)
    hint = f" If it has no header, pass {option('header_line')} as 0 and name columns 0, 1, ..."
    return next((each for each in seen[:20] if each.named > 1), seen[0]), hint


def _reading(head: bytes, start: int, delimiter: str, options: InputOptions) -> Header:
    """The record at `start`, as `delimiter` splits it. Names may be quoted carelessly."""
    comma, quoted = re.escape(delimiter).encode(), b'(?:"[^"]*")*' if options.quotes else b""
    pattern = re.compile(b"( *)(%s)([^%s\r\n]*)(%s|\r\n?|\n|)" % (quoted, comma, comma))
    fields = []
    for field in pattern.finditer(head, start):
        fields.append(field)
        if field[4] != delimiter.encode():
            break
    names = [(f[2][1:-1].replace(b'""', b'"') + f[3]).decode(errors="replace") for f in fields]
    spaced, returns = bool(fields[1:]) and all(f[1] for f in fields[1:]), field[4] == b"\r"
    if options.header_line == 0:
        # A row, whose texts may have these. But no program puts a space before an opening quote.
        spaced &= any(field[1] and field[2] for field in fields)
        returns &= b"\n" not in re.sub(b'"[^"]*"?', b"", head)
    dialect = Dialect(delimiter, options.quotes, spaced, returns)
    return Header(names, dialect, head[:start], head[start : field.end()])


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


def _numbered(path: Path, head: bytes, readings: list[Header], options: InputOptions) -> Header:
    """For a file with no header. The first reading is by the delimiter that the name gives."""
    usual, even = readings[0], {}
    for each in readings:
        rows = (row for _, row in each.dialect.records(head) if row.strip(_BLANK))
        widths = list(map(each.dialect.width, islice(rows, _FIRST_LINES)))
        each.names[:] = map(str, range(widths[0] if widths else len(each.names)))
        if widths.count(len(each.names)) > 0.75 * len(widths):
            even[each.dialect.delimiter] = each
    named = usual.dialect.delimiter
    fits = even.pop(named, None) and all(matches(name, usual.names) for name in options.wanted)
    rivals = {mark: each for mark, each in even.items() if len(each.names) > 1}
    found = usual
    # Texts are full of commas, but tabs that split every row evenly are no chance.
    if rivals and not (fits and named == "\t" and len(usual.names) > 1):
        # Punctuation contradicts nothing, nor do the bars that join a field's several labels.
        marks = ";\t" if len(usual.names) > 1 else rivals
        plain = [r for m, r in rivals.items() if m in marks and f"{m} ".encode() not in r.record]
        found = max([usual, *plain] if fits else rivals.values(), key=lambda r: len(r.names))
        split = f"{path} has no header, and is split at {found.dialect.delimiter!r}"
        warn(f"{split}. If that is wrong, pass {option('delimiter')}.")
    return found._replace(titles=b"", record=b"")
