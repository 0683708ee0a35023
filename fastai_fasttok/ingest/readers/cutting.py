"""Files of records, cut into spans that hold whole records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.charsets import TextFile, windows_notices
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part
from fastai_fasttok.ingest.readers.compression import is_compressed
from fastai_fasttok.texts import MAX_CHARACTERS

_MAX_RECORD_BYTES = 6 * MAX_CHARACTERS


class Records(NamedTuple):
    """Whole records as UTF-8, the number of their first line, and how many they are."""

    data: bytes
    line: int
    rows: int


def count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def measure_lines(data: bytes, line: int) -> tuple[int, int]:
    # A return at the very end may be half of a CRLF.
    return (data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1), count_lines(data)


@dataclass(frozen=True)
class Cutter:
    file: TextFile
    # Gives the size and the number of the whole records at the start of some data, at a given line.
    measure: Callable[[bytes, int], tuple[int, int]] = measure_lines
    # What to do about a record that has no end.
    remedy: str = "Split it."
    # The text before the first record.
    heading: bytes = b""

    def spans(self, size: int) -> Iterator[Records]:
        pending, window = bytearray(), size
        skip, line = len(self.heading), 1 + count_lines(self.heading)
        for piece in chain(self.file.pieces(), [None]):
            if piece is not None:
                pending += piece[skip:]
                skip = max(skip - len(piece), 0)
            while len(pending) > (0 if piece is None else window):
                data, is_all = bytes(memoryview(pending)[:window]), len(pending) <= window
                unended = is_all and not data.endswith(b"\n")
                end, rows = self.measure(data + b"\n" if unended else data, line)
                if end:
                    del pending[:end]
                    yield Records(data := data[:end], line, rows)
                    window, line = size, line + count_lines(data)
                elif is_all or window >= _MAX_RECORD_BYTES:
                    fault = f"this row never ends: {data[:60].decode(errors='ignore')!r}"
                    raise InputError(f"{self.file.path}, line {line}: {fault}. {self.remedy}")
                else:
                    # Doubling keeps the time linear in the length of a record.
                    window = min(2 * window, _MAX_RECORD_BYTES)

    def parts(self, parse: Callable[[Records], Block], options: InputOptions) -> list[Part]:
        file, version, spans = self.file, self._version(), partial(self.spans, options.block_bytes)
        file.head()  # which finds any byte-order mark
        if file.encoding not in (None, "utf-8", "cp1252") or is_compressed(file.path):
            return [Part(partial(self._read, spans, parse), None)]
        parts, start = [], file.mark_size + self._size_in_file(self.heading)
        for span in spans():
            size = self._size_in_file(span.data)
            again = partial(self._reread, span._replace(data=b""), start, size, version)
            parts.append(Part(partial(self._read, again, parse), span.rows))
            start += size
        return parts

    def _size_in_file(self, data: bytes) -> int:
        return len(data.decode() if self.file.encoding == "cp1252" else data)

    def _read(self, spans: Callable[[], Iterator[Records]], parse: Any) -> Iterator[Block]:
        for block in map(parse, spans()):
            yield block._replace(notices=[*block.notices, *windows_notices([self.file])])

    def _reread(self, span: Records, start: int, size: int, version: Any) -> Iterator[Records]:
        with open(self.file.path, "rb") as file:
            file.seek(start)
            data = file.read(size)
        if self._version() != version:
            raise InputError(f"{self.file.path} changed while it was being read. Run this again.")
        is_utf8 = self.file.encoding != "cp1252"
        yield span._replace(data=data if is_utf8 else data.decode("cp1252").encode())

    def _version(self) -> tuple[int, int]:
        status = self.file.path.stat()
        return status.st_size, int(status.st_mtime)
