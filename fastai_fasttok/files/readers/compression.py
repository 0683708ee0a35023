"""Reads a file's bytes, decompressing them if necessary."""

import contextlib
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from fastai_fasttok.errors import InputError

_COMPRESSION_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zip")
_PIECE_BYTES = 1 << 20
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], bool]]:
    """A stream of the file's decompressed bytes, and whether the file is compressed."""
    with open(path, "rb") as file:
        raw: Any = file.raw
        raw.name = ""  # so that xopen goes by the contents: browsers unpack without renaming
        # xopen takes any file that starts with "BZh" for bzip2, but a text may start so too.
        if file.peek(10).startswith(b"BZh") and not _BZIP2.match(file.peek(10)):
            yield file, False
            return
        try:
            is_zip = path.name.lower().endswith(".zip") and file.peek(2).startswith(b"PK")
            with _only_member(path) if is_zip else xopen(file, "rb", threads=0) as stream:
                yield stream, stream is not file
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has errors of its own
            raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from None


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
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path.name
    with opened(path) as (stream, _):
        return stream.name if isinstance(stream, zipfile.ZipExtFile) else path.name


def is_compressed(path: Path) -> bool:
    with opened(path) as (_, unpacked):
        return unpacked


def read_pieces(path: Path) -> Iterator[bytes]:
    with opened(path) as (stream, _):
        yield from pieces_of(stream)


def pieces_of(stream: IO[bytes]) -> Iterator[bytes]:
    while piece := stream.read(_PIECE_BYTES):
        yield piece
