"""Reads a text file in any encoding as UTF-8."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import option
from fastai_fasttok.files.readers.compression import opened, pieces_of

# UTF-32 comes first, because its little-endian BOM starts with UTF-16's.
_BOM_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_IN_WINDOWS_1252 = re.compile(b"[\x81\x8d\x8f\x90\x9d]")
# The encodings that `bytes.decode` takes these names to mean when there is no BOM.
_WITHOUT_BOM = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}


@dataclass
class TextFile:
    path: Path
    stated_encoding: str | None
    # Chosen once, at the first piece that is not ASCII. Until then the encoding doesn't matter.
    encoding: str | None = None
    bom_size: int = 0
    # Known once a piece has been read.
    is_compressed: bool = False

    @property
    def is_guessed_1252(self) -> bool:
        return self.encoding == "cp1252" and not self.stated_encoding

    def head(self) -> bytes:
        return next(self.pieces(), b"")

    def _raw_pieces(self) -> Iterator[bytes]:
        with opened(self.path) as (stream, self.is_compressed):
            yield from pieces_of(stream)

    def pieces(self) -> Iterator[bytes]:
        """Yield the text as valid UTF-8 without a BOM, in pieces of about a megabyte."""
        decoder, borrowed = None, 0
        for index, (data, ahead) in enumerate(pairwise(chain(self._raw_pieces(), [b""]))):
            rest_of_character = re.findall(b"[\x80-\xbf]*", ahead[:3])[0]
            if not self.encoding and (self.stated_encoding or not data.isascii()):
                by_bom = (name for bom, name in _BOM_ENCODINGS.items() if data.startswith(bom))
                self.encoding = next(by_bom, None) if index == 0 else None
                self.encoding = self.encoding or self._choose(data + rest_of_character)
            if self.encoding == "utf-8":
                # Whole characters can be checked without decoding them, which is far slower.
                data, borrowed = data[borrowed:] + rest_of_character, len(rest_of_character)
            if index == 0 and b"\0" in data[:4096]:
                self._require_text(data[:4096])
            if self.is_guessed_1252 and _has_utf8(data):
                raise self._decoding_error(index, "", "UTF-8 follows text in another encoding")
            if self.encoding and not (self.encoding == "utf-8" and _is_utf8(data)):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    text = decoder.decode(data, not ahead or self.encoding == "utf-8")
                except UnicodeDecodeError as error:
                    above = error.object[: error.start].decode(self.encoding, "ignore")
                    byte = f"the byte {error.object[error.start]:#04x}"
                    cause = f"{byte} is not valid {self.encoding.upper()}"
                    raise self._decoding_error(index, above, cause) from None
                data = text.encode()
            if index == 0 and data.startswith(codecs.BOM_UTF8):
                data, self.bom_size = data[3:], 3
            yield data

    def _choose(self, sample: bytes) -> str:
        """Choose the encoding of a file that has no BOM."""
        if self.stated_encoding:
            name = codecs.lookup(self.stated_encoding).name
            return _WITHOUT_BOM.get(name, name)
        # Damaged UTF-8 counts as UTF-8, so that its bad byte is reported.
        is_utf8 = _is_utf8(sample) or _has_utf8(sample) or _NOT_IN_WINDOWS_1252.search(sample)
        return "utf-8" if is_utf8 else "cp1252"

    def _require_text(self, start: bytes) -> None:
        if self.stated_encoding or self.encoding in ("utf-16", "utf-32"):
            return
        # Text may hold a NUL. But a NUL beside a space, among other binary bytes, suggests UTF-16.
        is_odd = re.search("[\1-\b\x0e-\x1a\ufffd]", start.decode(errors="replace")[:-1])
        if b"\0" in start[:8] or (is_odd and re.search(b"[ \n]\0|\0[ \n]", start)):
            raise InputError(
                f"{self.path} is not text, or is UTF-16 with no BOM. "
                f"Save it as UTF-8, or pass {option('encoding')}, such as utf-16-le."
            )

    def _decoding_error(self, pieces: int, above: str, cause: str) -> InputError:
        line = 1 + sum(p.count(b"\n") for p in islice(self.pieces(), pieces)) + above.count("\n")
        remedy = f"Repair the file, or pass {option('encoding')}."
        return InputError(f"{self.path}, line {line}: {cause}. {remedy}")


def windows_1252_warnings(files: list[TextFile]) -> list[str]:
    paths = [file.path for file in files if file.is_guessed_1252]
    if not paths:
        return []
    which = f"{len(paths)} file(s), such as {paths[0]}, are" if files[1:] else f"{paths[0]} is"
    remedy = f"If that is wrong, pass {option('encoding')}."
    return [f"{which} not UTF-8, and will be read as Windows-1252. {remedy}"]


def _is_utf8(data: bytes) -> bool:
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _has_utf8(data: bytes) -> bool:
    """Whether `data` has too many valid multi-byte UTF-8 sequences for them to be chance."""
    valid = data.decode("utf-8", "ignore")
    sequences = len(valid) - len(valid.encode("ascii", "ignore"))
    invalid = len(data) - len(valid.encode())
    return 4 * sequences >= max(invalid, 1)
