"""Bytes to UTF-8, and files of records cut into spans that hold whole records."""

from __future__ import annotations

import codecs
import contextlib
import functools
import gzip
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, option
from fastai_fasttok.texts import MAX_CHARACTERS

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_HEAD_BYTES = 1 << 20
_MAX_RECORD_BYTES = 6 * MAX_CHARACTERS
NO_QUOTES = "quotes=False (--no-quotes)"
AS_WINDOWS = f"read as Windows-1252. If that is wrong, pass {option('encoding')}."


class Records(NamedTuple):
    """Whole records, the number of their first line, and how many they are."""

    data: bytes
    line: int
    rows: int


# Gives the size and the number of the whole records at the start of some data, at a given line.
Measure = Callable[[bytes, int], tuple[int, int]]


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file, or what it holds if it is gzipped, whatever its name."""
    with open(path, "rb") as file:
        stream: Any = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
        try:
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


def count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


@dataclass(frozen=True)
class TextFile:
    path: Path
    # None: UTF-8, or else Windows-1252.
    encoding: str | None
    mark_size: int

    @classmethod
    def starting_with(cls, head: bytes, path: Path, encoding: str | None) -> TextFile:
        for mark, marked_encoding in _BYTE_ORDER_MARKS.items():
            if head.startswith(mark):
                return cls(path, marked_encoding, len(mark))
        if encoding is None and b"\0" in head[:8]:
            raise InputError(
                f"{path} is not text, or is UTF-16 with no byte-order mark. Save it as UTF-8, "
                f"or pass {option('encoding')}, such as utf-16-le."
            )
        return cls(path, encoding and codecs.lookup(encoding).name, 0)

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> TextFile:
        with open_bytes(path) as file:
            return cls.starting_with(file.read(8), path, encoding)

    @property
    def _transcoded(self) -> bool:
        return self.encoding not in (None, "utf-8")

    def head(self) -> tuple[bytes, bool]:
        """The first megabyte, as `parts` would read it, and whether that is all."""
        with contextlib.closing(self._pieces(0, _HEAD_BYTES)) as pieces:
            return next(pieces)

    def decode(self, data: bytes, line: int = 1) -> tuple[str, bool]:
        """The text of bytes as the file has them, and whether they proved to be Windows-1252."""
        try:
            return data.decode(self.encoding or "utf-8"), False
        except UnicodeDecodeError as error:
            if self.encoding or _has_utf8(data):
                raise self._undecodable(error, line) from None
            try:
                return data.decode("cp1252"), True
            except UnicodeDecodeError:
                raise self._undecodable(error, line) from None

    def to_utf8(self, span: Records) -> tuple[bytes, list[str]]:
        """A span's data as valid UTF-8, and what the user should be told about that."""
        if self._transcoded or _is_utf8(span.data):
            return span.data, []
        notice = f"{self.path} is not UTF-8, so it was {AS_WINDOWS}"
        return self.decode(span.data, span.line)[0].encode(), [notice]

    def _undecodable(self, error: UnicodeDecodeError, line: int) -> InputError:
        encoding = self.encoding or "utf-8"
        line += error.object[: error.start].decode(encoding, "ignore").count("\n")
        return InputError(
            f"{self.path}, line {line}: the byte {error.object[error.start]:#04x} is not valid "
            f"{encoding.upper()}. Repair that line, or pass {option('encoding')}."
        )

    def parts(
        self,
        skip: int,
        line: int,
        measure: Measure,
        parse: Callable[[Records], Block],
        options: InputOptions,
    ) -> list[Part]:
        """The records after the first `skip` bytes of `head`, which end before `line`."""
        spans = functools.partial(self._spans, skip, line, measure, options.block_bytes)
        with open_bytes(self.path) as file:
            if self._transcoded or isinstance(file, gzip.GzipFile):
                return [Part(functools.partial(_read_stream, spans, parse), None)]
        parts, start, version = [], self.mark_size + skip, _version_of(self.path)
        for span in spans():
            where = start, len(span.data), span._replace(data=b"")
            parts.append(Part(functools.partial(self._read, *where, version, parse), span.rows))
            start += len(span.data)
        return parts

    def _read(
        self, start: int, size: int, span: Records, version: Any, parse: Callable[[Records], Block]
    ) -> Iterator[Block]:
        with open(self.path, "rb") as file:
            file.seek(start)
            block = parse(span._replace(data=file.read(size)))
        if _version_of(self.path) != version:
            raise InputError(f"{self.path} changed while it was being read. Run this again.")
        yield block

    def _pieces(self, skip: int, size: int) -> Generator[tuple[bytes, bool], None, None]:
        """Yields the data after `skip` bytes, and with each piece whether it is the last."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")()
        line, last = 1, False
        with open_bytes(self.path) as file:
            file.read(self.mark_size)
            while not last:
                data = file.read(size)
                last = len(data) < size
                if self._transcoded:
                    try:
                        data = decoder.decode(data, last).encode()
                    except UnicodeDecodeError as error:
                        raise self._undecodable(error, line) from None
                    line += count_lines(data)
                yield data[skip:], last
                skip = max(skip - len(data), 0)

    def _spans(self, skip: int, line: int, measure: Measure, size: int) -> Iterator[Records]:
        pending = b""
        for data, last in self._pieces(skip, size):
            pending += data
            end, rows = measure(pending + b"\n" if last else pending, line)
            whole, pending = pending[:end], pending[end:]
            if whole:
                yield Records(whole, line, rows)
            line += count_lines(whole)
            if (last and pending) or len(pending) > _MAX_RECORD_BYTES:
                raise InputError(
                    f"{self.path}, line {line}: this row never ends. Is a quote left open? Close "
                    f"it, or if quotes are ordinary text in this file pass {NO_QUOTES}."
                )


def _read_stream(
    spans: Callable[[], Iterator[Records]], parse: Callable[[Records], Block]
) -> Iterator[Block]:
    return map(parse, spans())


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)


def _is_utf8(data: bytes) -> bool:
    # Decoding would tell too, at the price of a string of up to four times the size.
    bounds = np.array([0, len(data)], np.int64)
    text = pa.LargeStringArray.from_buffers(1, pa.py_buffer(bounds), pa.py_buffer(data))
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _has_utf8(data: bytes) -> bool:
    """Whether invalid UTF-8 has too many valid sequences for them to be chance."""
    valid = data.decode("utf-8", "ignore")
    sequences = len(valid) - len(valid.encode("ascii", "ignore"))
    return 4 * sequences >= len(data) - len(valid.encode())
