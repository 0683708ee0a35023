"""A file's text, as UTF-8."""

import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path

import charset_normalizer

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.common import option
from fastai_fasttok.ingest.readers.compression import read_pieces

# The first that fits is taken. The library's own ranking takes some valid UTF-8 for Windows-1252.
_ENCODINGS = ["utf_16", "utf_32", "utf_8", "cp1252"]
# A mark is the whole sample, so that damage after it is reported and not read as Windows-1252.
_MARK = re.compile(rb"\xef\xbb\xbf|\xff\xfe(\0\0)?|(\0\0)?\xfe\xff")
# What these names mean in a file with no mark, as they do to `bytes.decode`.
_UNMARKED = {"utf-16": "utf-16-le", "utf-32": "utf-32-le", "utf-8-sig": "utf-8"}


@dataclass
class TextFile:
    path: Path
    stated_encoding: str | None
    # Chosen once, at the first piece that is not ASCII. Until then the choices all agree.
    encoding: str | None = None
    mark_size: int = 0

    @property
    def is_windows(self) -> bool:
        return self.encoding == "cp1252" and not self.stated_encoding

    def head(self) -> bytes:
        return next(self.pieces(), b"")

    def pieces(self) -> Iterator[bytes]:
        """Valid UTF-8 without a byte-order mark, cut every megabyte or so."""
        decoder = None
        for place, (data, ahead) in enumerate(pairwise(chain(read_pieces(self.path), [b""]))):
            if not self.encoding and (self.stated_encoding or not data.isascii()):
                rest_of_character = re.findall(b"[\x80-\xbf]*", ahead[:3])[0]
                mark = place == 0 and _MARK.match(data)
                self.encoding = self._choose(mark[0] if mark else data + rest_of_character)
            if place == 0 and b"\0" in data[:4096]:
                self._require_text(data[:4096])
            if self.is_windows and _has_utf8(data):
                raise self._refusal(place, "", "UTF-8 follows, after text in another encoding")
            if self.encoding:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                try:
                    text = decoder.decode(data, not ahead)
                except UnicodeDecodeError as error:
                    above = error.object[: error.start].decode(self.encoding, "ignore")
                    byte = f"the byte {error.object[error.start]:#04x}"
                    cause = f"{byte} is not valid {self.encoding.upper()}"
                    raise self._refusal(place, above, cause) from None
                data = data if self.encoding == "utf-8" else text.encode()
            if place == 0 and data.startswith(codecs.BOM_UTF8):
                data, self.mark_size = data[3:], 3
            yield data

    def _choose(self, sample: bytes) -> str:
        fitting = charset_normalizer.from_bytes(
            sample, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
        )
        if self.stated_encoding and not any(match.bom for match in fitting):
            name = codecs.lookup(self.stated_encoding).name
            return _UNMARKED.get(name, name)
        name = min((match.encoding for match in fitting), key=_ENCODINGS.index, default="utf_8")
        # Damaged UTF-8 is to be refused at its bad byte.
        return "utf-8" if name == "cp1252" and _has_utf8(sample) else codecs.lookup(name).name

    def _require_text(self, start: bytes) -> None:
        if self.stated_encoding or self.encoding in ("utf-16", "utf-32"):
            return
        # A NUL may be text, but not as half of a space among bytes that text doesn't have.
        is_odd = re.search("[\1-\b\x0e-\x1a\ufffd]", start.decode(errors="replace")[:-1])
        if b"\0" in start[:8] or (is_odd and re.search(b"[ \n]\0|\0[ \n]", start)):
            raise InputError(
                f"{self.path} is not text, or is UTF-16 with no byte-order mark. "
                f"Save it as UTF-8, or pass {option('encoding')}, such as utf-16-le."
            )

    def _refusal(self, pieces: int, above: str, cause: str) -> InputError:
        line = 1 + sum(p.count(b"\n") for p in islice(self.pieces(), pieces)) + above.count("\n")
        remedy = f"Repair the file, or pass {option('encoding')}."
        return InputError(f"{self.path}, line {line}: {cause}. {remedy}")


def windows_notices(files: list[TextFile]) -> list[str]:
    paths = [file.path for file in files if file.is_windows]
    if not paths:
        return []
    which = f"{len(paths)} file(s), such as {paths[0]}, are" if files[1:] else f"{paths[0]} is"
    return [f"{which} not UTF-8, so read as Windows-1252. If wrong, pass {option('encoding')}."]


def _has_utf8(data: bytes) -> bool:
    """Whether there are too many valid sequences for them to be chance."""
    valid = data.decode("utf-8", "ignore")
    sequences = len(valid) - len(valid.encode("ascii", "ignore"))
    invalid = len(data) - len(valid.encode())
    return 4 * sequences >= max(invalid, 1)
