"""Cuts CSV, JSON and line files into spans, which are runs of whole records in UTF-8."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import (
    ROW_BYTES,
    SPAN_BYTES,
    InputOptions,
    InputPart,
    RowBlock,
    group_by_size,
)
from fastai_fasttok.files.readers.decoding import read_text, stored_at
from fastai_fasttok.texts import MAX_CHARACTERS

_MAX_RECORD_BYTES = 6 * MAX_CHARACTERS


class Span(NamedTuple):
    data: bytes
    start: int  # in the file's text
    stop: int
    line: int
    rows: int

    @property
    def size(self) -> int:
        return max(self.stop - self.start, ROW_BYTES * self.rows)


def read_head(path: Path, options: InputOptions) -> bytes:
    """The first megabyte of the file's text."""
    pieces = group_by_size(read_text(path, options), len, SPAN_BYTES)
    return "".join(next(pieces, [])).encode()


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)  # numpy counts several times as fast as `bytes.count`
    return int(np.count_nonzero(codes == ord("\n")) or np.count_nonzero(codes == ord("\r")))


def _measure_lines(data: bytes, line: int) -> tuple[int, int]:
    # A CR at the very end may be half of a CRLF.
    return (data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1), count_lines(data)


@dataclass(frozen=True)
class Cutter:
    path: Path
    options: InputOptions
    # Takes data and its line number. Returns the size and count of the whole records at its start.
    measure: Callable[[bytes, int], tuple[int, int]] = _measure_lines
    # The advice in the error for a record whose end can't be found.
    remedy: str = "Split it."
    # The text before the first record.
    heading: bytes = b""

    def parts(self, head: bytes, parse: Callable[[Span], RowBlock]) -> list[InputPart]:
        """The file's parts. However many there are, they give the same blocks."""
        options, version = self.options, self._version()
        size, read = version[0], partial(self._parse, parse, version)
        offset = stored_at(self.path, head)
        is_utf8 = (options.encoding or "utf8").lower().replace("-", "").startswith("utf8")
        if offset is None or not (options.random_access and is_utf8 and size > options.block_bytes):
            rows = None if offset is None else self._estimate_rows(head, size - offset)
            return [InputPart(partial(read, self.spans), rows, size)]
        places = (span._replace(data=b"") for span in self.spans())
        return [
            InputPart(
                partial(read, partial(self._read_again, offset, run)),
                sum(span.rows for span in run),
                size,
            )
            for run in group_by_size(places, attrgetter("size"), options.block_bytes)
        ]

    def spans(self, size: int = 0) -> Iterator[Span]:
        """Yield spans of up to `size` bytes, or of one longer record. The last ends in an LF."""
        size = window = size or self.options.span_bytes
        buffer, start = bytearray(), len(self.heading)
        skip, line = start, 1 + count_lines(self.heading)
        for piece in chain(map(str.encode, read_text(self.path, self.options)), [None]):
            if piece is not None:
                buffer += piece[skip:]
                skip = max(skip - len(piece), 0)
            elif buffer and not buffer.endswith(b"\n"):
                buffer += b"\n"
            while len(buffer) > (0 if piece is None else window):
                data = bytes(memoryview(buffer)[:window])
                length, rows = self.measure(data, line)
                if length:
                    yield Span(data := data[:length], start, start + length, line, rows)
                    del buffer[:length]
                    start, line, window = start + length, line + count_lines(data), size
                elif window < min(len(buffer), _MAX_RECORD_BYTES):
                    # Doubling keeps the time linear in the length of a record.
                    window = min(2 * window, _MAX_RECORD_BYTES)
                else:
                    is_long = window < len(buffer)
                    cause = "this row is too long" if is_long else "the file ends inside this row"
                    shown = data[:60].decode(errors="ignore")
                    raise InputError(f"{self.path}, line {line}: {cause}: {shown!r}. {self.remedy}")

    def _estimate_rows(self, head: bytes, size: int) -> int | None:
        length, rows = self.measure(head[len(self.heading) :], 1 + count_lines(self.heading))
        if rows == 0:
            return 0 if size <= len(head) else None
        return (size - len(self.heading)) * rows // length

    def _read_again(self, offset: int, places: list[Span]) -> Iterator[Span]:
        with open(self.path, "rb") as file:
            file.seek(offset + places[0].start)
            for span in places:
                length = span.stop - span.start
                yield span._replace(data=file.read(length).ljust(length, b"\n"))

    def _parse(
        self,
        parse: Callable[[Span], RowBlock],
        version: tuple[int, int],
        spans: Callable[[], Iterable[Span]],
    ) -> Iterator[RowBlock]:
        for span in chain(spans(), [None]):
            if self._version() != version:
                raise InputError(f"{self.path} changed while it was being read. Run this again.")
            if span is not None:
                yield parse(span)

    def _version(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, int(status.st_mtime)
