"""Cuts CSV, JSON and line files into spans, which are byte ranges that hold whole records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.charsets import TextFile, windows_1252_warnings
from fastai_fasttok.files.readers.common import InputOptions, InputPart, RowBlock
from fastai_fasttok.texts import MAX_CHARACTERS

_MAX_RECORD_BYTES = 6 * MAX_CHARACTERS
_COUNTED_AT_ONCE = 1 << 18

T = TypeVar("T")


class Records(NamedTuple):
    """Whole records as UTF-8, with the number of their first line and their count."""

    # A view of a buffer that the next span overwrites, so nothing may keep it.
    data: memoryview
    line: int
    rows: int


def count_lines(data: bytes | memoryview) -> int:
    # numpy counts several times as fast as `bytes.count`, in runs that fit the CPU's cache.
    codes, starts = np.frombuffer(data, np.uint8), range(0, len(data), _COUNTED_AT_ONCE)

    def count(byte: str) -> int:
        return sum(int(np.count_nonzero(codes[i : i + starts.step] == ord(byte))) for i in starts)

    return count("\n") or count("\r")


def changed_error(path: Path) -> InputError:
    return InputError(f"{path} changed while it was being read. Run this again.")


def measure_lines(view: memoryview, line: int) -> tuple[int, int]:
    data = bytes(view)
    # A CR at the very end may be half of a CRLF.
    return (data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1), count_lines(data)


@dataclass(frozen=True)
class Cutter:
    file: TextFile
    # Takes data and its line number. Returns the size and count of the whole records at its start.
    measure: Callable[[memoryview, int], tuple[int, int]] = measure_lines
    # The advice in the error for a record whose end can't be found.
    remedy: str = "Split it."
    # The text before the first record.
    heading: bytes = b""

    def parts(
        self, head: bytes, parse: Callable[[Records], RowBlock], options: InputOptions
    ) -> list[InputPart]:
        """The file's parts. `head` is the result of `file.head()`."""
        file, version = self.file, self._version()
        size, read = version[0], partial(self._parse, parse, version)
        is_seekable = file.encoding in (None, "utf-8", "cp1252") and not file.is_compressed
        if not (options.random_access and is_seekable and size > options.block_bytes):
            rows = self._estimate_rows(head, size) if is_seekable else None
            return [
                InputPart(partial(self._read_all, options.block_bytes, read, version), rows, size)
            ]
        parts, start = [], file.bom_size + self._size_in_file(self.heading)
        for length, line, rows in self.spans(options.block_bytes, self._extent):
            parts.append(
                InputPart(partial(self._reread, start, length, line, rows, read), rows, size)
            )
            start += length
        return parts

    def spans(self, size: int, use: Callable[[Records], T]) -> Iterator[T]:
        """Yield `use(span)` for each span of up to `size` bytes, or of one longer record.

        All spans share one buffer, because writing to new memory would take most of the time.
        """
        buffer, start, stop, window = bytearray(), 0, 0, size
        skip, line = len(self.heading), 1 + count_lines(self.heading)
        for piece in chain(self.file.pieces(), [None]):
            if start:
                buffer[: stop - start], start, stop = buffer[start:stop], 0, stop - start
            if piece is not None:
                piece, skip = piece[skip:], max(skip - len(piece), 0)
                buffer[stop : stop + len(piece)], stop = piece, stop + len(piece)
            while stop - start > (0 if piece is None else window):
                is_all, limit = stop - start <= window, min(start + window, stop)
                if is_all and buffer[stop - 1] != ord("\n"):
                    buffer[stop : stop + 1], limit = b"\n", stop + 1
                length, rows = self.measure(memoryview(buffer)[start:limit], line)
                if length:
                    end = min(start + length, stop)
                    yield use(Records(memoryview(buffer)[start:end], line, rows))
                    line += count_lines(memoryview(buffer)[start:end])
                    start, window = end, size
                elif is_all or window >= _MAX_RECORD_BYTES:
                    shown = buffer[start : min(start + 60, stop)].decode(errors="ignore")
                    cause = "the file ends inside this row" if is_all else "this row is too long"
                    fault = f"{cause}: {shown!r}"
                    raise InputError(f"{self.file.path}, line {line}: {fault}. {self.remedy}")
                else:
                    # Doubling keeps the time linear in the length of a record.
                    window = min(2 * window, _MAX_RECORD_BYTES)

    def _estimate_rows(self, head: bytes, size: int) -> int | None:
        """Estimate the file's number of rows from the size of the records in `head`."""
        records = memoryview(head)[len(self.heading) :]
        length, rows = self.measure(records, 1 + count_lines(self.heading))
        if rows == 0:
            return 0 if size <= self.file.bom_size + len(head) else None
        return (size - len(self.heading)) * rows // length

    def _extent(self, span: Records) -> tuple[int, int, int]:
        return self._size_in_file(span.data), span.line, span.rows

    def _size_in_file(self, data: bytes | memoryview) -> int:
        return len(str(data, "utf-8") if self.file.encoding == "cp1252" else data)

    def _parse(
        self, parse: Callable[[Records], RowBlock], version: tuple[int, int], span: Records
    ) -> RowBlock:
        self._require_version(version)
        block = parse(span)
        warnings = [*block.warnings, *windows_1252_warnings([self.file])]
        return block._replace(warnings=warnings, size=len(span.data))

    def _read_all(
        self, size: int, read: Callable[[Records], RowBlock], version: tuple[int, int]
    ) -> Iterator[RowBlock]:
        yield from self.spans(size, read)
        self._require_version(version)  # an emptied file has no spans, so `_parse` never checks it

    def _reread(
        self, start: int, size: int, line: int, rows: int, read: Callable[[Records], RowBlock]
    ) -> Iterator[RowBlock]:
        yield read(Records(memoryview(self._bytes_at(start, size)), line, rows))

    def _bytes_at(self, start: int, size: int) -> bytes:
        with open(self.file.path, "rb") as file:
            file.seek(start)
            data = file.read(size)
        # The scan found no decoding error. One here means a changed file, which `_parse` refuses.
        return data.decode("cp1252", "replace").encode() if self.file.encoding == "cp1252" else data

    def _require_version(self, version: tuple[int, int]) -> None:
        if self._version() != version:
            raise changed_error(self.file.path)

    def _version(self) -> tuple[int, int]:
        status = self.file.path.stat()
        return status.st_size, int(status.st_mtime)
