"""Splits a CSV into records and fields.

pandas and pyarrow aren't used. They end a row at a lone CR, although pandas writes one without
quotes, and they let a stray quote swallow the rows after it.
"""

import csv
import re
import sys
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import offsets_of

if compiled.is_built():
    from fastai_fasttok.native import csv_records


class Records(NamedTuple):
    """The whole records at the start of some data. A blank line is a record with no fields."""

    # Record `i` is `data[bounds[i] : bounds[i + 1]]`. Its fields start at `firsts[i]`.
    bounds: NDArray[np.int64]
    firsts: NDArray[np.int64]
    # The value of field `i` is `values[offsets[i] : offsets[i + 1]]`.
    offsets: NDArray[np.int64]
    values: NDArray[np.uint8]
    # Whether the next record has a quote that neither ends its field nor is doubled.
    has_stray_quote: bool

    def row(self, record: int) -> list[str]:
        offsets = self.offsets[self.firsts[record] : self.firsts[record + 1] + 1].tolist()
        return [self.values[start:stop].tobytes().decode() for start, stop in pairwise(offsets)]


class Dialect(NamedTuple):
    delimiter: str
    quote: str  # empty if quotes are ordinary text
    escape: str  # makes the next byte ordinary text, inside quotes and outside them
    spaced: bool = False  # whether the spaces at the start of a field are dropped
    cr_ends_line: bool = False  # if not, a lone CR is text

    def split(self, data: bytes | memoryview, limit: int = sys.maxsize) -> Records:
        """The first `limit` whole records of `data`."""
        if compiled.is_built():
            return Records(*csv_records.split(data, self, limit))
        return _split_with_csv_module(bytes(data), self, limit)


def _split_with_csv_module(data: bytes, dialect: Dialect, limit: int) -> Records:
    """The module refuses a CR in a field, and in Python 3.10 a NUL. Other letters stand in."""
    breaks = b"\r\n" if dialect.cr_ends_line else b"\n"
    blanks = b" \t\r\n".replace(dialect.delimiter.encode(), b"")
    bounds, widths, values = [0], [], []
    stop, has_stray_quote = 0, False

    def lines() -> Iterator[str]:
        nonlocal stop
        for match in re.finditer(rb"[^%s]*(?:\r\n|[%s]|\Z)" % (breaks, breaks), data):
            if match[0] and match[0][-1] in breaks:
                stop, line = match.end(), match[0].decode("latin-1").replace("\0", "\u0100")
                yield line if dialect.cr_ends_line else re.sub("\r(?!\n)", "\u010d", line)

    reader = csv.reader(
        lines(),
        strict=True,
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.spaced,
    )
    csv.field_size_limit(max(csv.field_size_limit(), len(data)))
    try:
        for row in islice(reader, limit):
            cells = row if data[bounds[-1] : stop].strip(blanks) else []
            values += [c.replace("\u0100", "\0").replace("\u010d", "\r") for c in cells]
            widths.append(len(cells))
            bounds.append(stop)
    except csv.Error as error:
        has_stray_quote = "expected after" in str(error)  # or else the data ends inside quotes
    offsets = offsets_of(list(map(len, values)))
    joined = np.frombuffer("".join(values).encode("latin-1"), np.uint8)
    return Records(np.array(bounds, np.int64), offsets_of(widths), offsets, joined, has_stray_quote)
