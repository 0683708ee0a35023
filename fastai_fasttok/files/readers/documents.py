"""Reads text files, with a row for each file or for each line."""

from collections.abc import Iterator
from functools import partial
from os.path import commonpath, getsize, join
from pathlib import Path
from typing import Any

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.labels import as_text
from fastai_fasttok.files.readers.charsets import TextFile, windows_1252_warnings
from fastai_fasttok.files.readers.common import (
    ColumnNames,
    InputOptions,
    InputPart,
    RowBlock,
    group_by_size,
)
from fastai_fasttok.files.readers.cutting import Cutter, Records
from fastai_fasttok.texts import MAX_CHARACTERS

_COLUMNS = ColumnNames(("text", "label", "path"))
# Opening a file takes about as long as tokenizing this much.
_BYTES_PER_FILE = 2048
_HINT = (
    " For one text per line, pass format='lines' (--format lines). For a table, pass its format."
)


def parts_of_files(files: list[Path], options: InputOptions) -> list[InputPart]:
    """The parts of `files`, whose "path" column is relative to their common folder, if any."""
    try:
        root = Path(commonpath([file.parent for file in files]))
    except ValueError:  # they are on several drives
        return parts(Path(), [file.as_posix() for file in files], options)
    return parts(root, [file.relative_to(root).as_posix() for file in files], options)


def parts(root: Path, names: list[str], options: InputOptions) -> list[InputPart]:
    """The parts of the files `names`, which are relative to `root`."""
    _block(str(root / names[0]), [[], [], []], options)  # raises now if a column name is wrong
    if options.format == "lines":
        return [part for name in names for part in _line_parts(root, name, options)]
    if len(names) == 1 and options.format is None:
        warn(f"{root / names[0]} is read as one text.{_HINT}")
    sizes = {name: getsize(join(root, name)) + _BYTES_PER_FILE for name in names}
    return [
        InputPart(partial(_read, root, run, options), len(run), sum(map(sizes.__getitem__, run)))
        for run in group_by_size(names, sizes.__getitem__, options.block_bytes)
    ]


def _line_parts(root: Path, name: str, options: InputOptions) -> list[InputPart]:
    file = TextFile(root / name, options.encoding)
    return Cutter(file).parts(file.head(), partial(_lines, root, name, options), options)


def _read(root: Path, names: list[str], options: InputOptions) -> Iterator[RowBlock]:
    files = ((TextFile(root / name, options.encoding), name) for name in names)
    rows = ((_text_of(file), _label(root, name), name, file) for file, name in files)
    # Group the files again, since a compressed file's real size is known only once it is read.
    for run in group_by_size(rows, lambda row: len(row[0]), options.block_bytes):
        *columns, read = map(list, zip(*run, strict=True))
        block = _block(str(read[0].path), columns, options)
        yield block._replace(warnings=windows_1252_warnings(read), size=sum(map(len, columns[0])))


def _label(root: Path, name: str) -> str:
    """The name of the file's folder, as in fastai's `from_folder`."""
    return f"{root.name}/{name}".split("/")[-2]


def _text_of(file: TextFile) -> str:
    data = bytearray()
    for piece in file.pieces():
        data += piece
        if len(data) > 4 * MAX_CHARACTERS:
            limit = f"the limit is {MAX_CHARACTERS:,} characters"
            raise InputError(f"{file.path} is too long for one text: {limit}.{_HINT}")
    # Translate newlines as `open()` does, since fastai reads files with it.
    return data.decode().replace("\r\n", "\n").replace("\r", "\n")


def _lines(root: Path, name: str, options: InputOptions, span: Records) -> RowBlock:
    texts = [line.decode() or None for line in bytes(span.data).splitlines()]
    columns: list[Any] = [texts, [_label(root, name)] * len(texts), [name] * len(texts)]
    return _block(f"{root / name}, line {span.line}", columns, options)


def _block(location: str, columns: list[list[str]], options: InputOptions) -> RowBlock:
    wanted = [columns[_COLUMNS.find(location, name, _HINT)] for name in options.wanted]
    block = options.block(location, wanted)
    return block._replace(labels=list(map(as_text, block.labels)))
