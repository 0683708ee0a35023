"""Reads a file's bytes, decompressed, and its text."""

import codecs
import os
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import webencodings
from xopen import xopen

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.common import InputOptions

_COMPRESSION_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zip")
# One emoji makes Python store a whole piece with four bytes a character, so small ones are faster.
_PIECE_BYTES = 1 << 15
_NUL_IN_FIRST_LINE = re.compile(r"[^\r\n\0]*[\r\n]?\0")


def require_file(path: Path) -> None:
    if not path.is_file():
        cause = "is not a plain file. Save it as one" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}.")
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save its sheet as CSV UTF-8, and pass that.")


def read_bytes(path: Path) -> Iterator[bytes]:
    """Yield the file's decompressed bytes in pieces."""
    with open(path, "rb") as file:
        try:
            is_zip = path.name.lower().endswith(".zip")
            with _only_member(path) if is_zip else xopen(file, "rb", threads=0) as stream:
                while piece := stream.read(_PIECE_BYTES):
                    yield piece
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise InputError(
                f"{path} is damaged, cut short, or not compressed as its name says ({error})."
            ) from None


def read_text(path: Path, options: InputOptions) -> Iterator[str]:
    """Yield the file's text in pieces. Its BOM gives the encoding, or else `options`, or UTF-8."""
    stated, count = _encoding(options.encoding or "utf-8"), 0
    remedy = f"Save the file as UTF-8.{options.remedies.encoding}"
    try:
        pieces, used = webencodings.iter_decode(read_bytes(path), stated, "strict")
        for count, piece in enumerate(pieces, 1):
            # NUL is valid UTF-8, so UTF-16 without a BOM would pass for text.
            is_stated = options.encoding and used.codec_info.name == stated.name
            if count == 1 and not is_stated and _NUL_IN_FIRST_LINE.match(piece):
                cause = "it is not text, or is UTF-16 with no BOM (utf-16-le)"
                raise InputError(f"{path} has a NUL in its first line, so {cause}. {remedy}")
            yield piece
    except UnicodeDecodeError as error:
        above = error.object[: error.start].decode(error.encoding, "ignore")
        pieces = chain(islice(read_text(path, options), count), [above])
        line = 1 + sum(piece.count("\n") for piece in pieces)
        fault = f"the byte {error.object[error.start]:#04x} is not valid"
        name = options.encoding or error.encoding.upper()
        raise InputError(f"{path}, line {line}: {fault} {name}. {remedy}") from None
    except UnicodeError as error:  # the codecs utf-16 and utf-32 want a BOM
        raise InputError(f"{path}: {error}. Name its byte order, as in utf-16-le.") from None


def _encoding(name: str) -> webencodings.Encoding:
    try:
        "".encode(codecs.lookup(name).name)  # refuses codecs such as hex
    except LookupError:
        raise InputError(f"Python knows no text encoding {name!r}.") from None
    return webencodings.Encoding(codecs.lookup(name).name, codecs.lookup(name))


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden metadata file for each file.
        files = [m for m in archive.infolist() if not m.is_dir() and "/." not in f"/{m.filename}"]
        if len(files) != 1 or files[0].flag_bits & 1:
            cause = "has a password" if len(files) == 1 else f"holds {len(files)} files, not one"
            raise InputError(f"{path} {cause}. Unpack it, and pass the files or their folder.")
        return archive.open(files[0])


def without_compression(name: str) -> str:
    stem, ending = os.path.splitext(name)
    return stem if ending.lower() in _COMPRESSION_SUFFIXES else name


def unpacked_name(path: Path) -> str:
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with _only_member(path) as member:
            return member.name
    return without_compression(path.name)


def stored_at(path: Path, start: bytes) -> int | None:
    """Where on disk the file's first bytes are. None if they were decompressed or recoded."""
    with open(path, "rb") as file:
        stored = file.read(len(codecs.BOM_UTF8 + start))
    offset = len(codecs.BOM_UTF8) if stored.startswith(codecs.BOM_UTF8) else 0
    return offset if stored.startswith(start, offset) else None
