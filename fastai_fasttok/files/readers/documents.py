"""Reads text files, with a row for each file or for each line."""

from collections.abc import Iterator
from functools import partial
from os.path import commonpath, getsize, join
from pathlib import Path
from typing import Any

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.labels import as_text
from fastai_fasttok.files.readers.common import (
    ColumnNames,
    InputOptions,
    InputPart,
    RowBlock,
    group_by_size,
)
from fastai_fasttok.files.readers.cutting import Cutter, Span, read_head
from fastai_fasttok.files.readers.decoding import read_text
from fastai_fasttok.texts import MAX_CHARACTERS

_COLUMNS = ColumnNames(("text", "label", "path"))
# Opening a file takes about as long as tokenizing this much.
_BYTES_PER_FILE = 2048
_HINT = (
    " For one text per line, pass format='lines' (--format lines). For a table, pass its format."
)


def relative_to_parent(files: list[Path]) -> tuple[Path, list[str]]:
    """The nearest folder that holds all `files`, and their names within it."""
    try:
        root = Path(commonpath([file.parent for file in files]))
    except ValueError:  # they are on several drives
        return Path(), [file.as_posix() for file in files]
    return root, [file.relative_to(root).as_posix() for file in files]


def parts(root: Path, names: list[str], options: InputOptions) -> list[InputPart]:
    """The parts of the files `names`, which are relative to `root`."""
    _block(str(root / names[0]), [[], [], []], 0, options)  # raises now if a column name is wrong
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
    head = read_head(root / name, options)
    return Cutter(root / name, options).parts(head, partial(_lines, root, name, options))


def _read(root: Path, names: list[str], options: InputOptions) -> Iterator[RowBlock]:
    rows = ((_text_of(root / name, options), _label(root, name), name) for name in names)
    # Group the files again, since a compressed file's real size is known only once it is read.
    for run in group_by_size(rows, lambda row: len(row[0]), options.block_bytes):
        columns = list(map(list, zip(*run, strict=True)))
        yield _block(str(root / run[0][2]), columns, sum(map(len, columns[0])), options)


def _label(root: Path, name: str) -> str:
    """The name of the file's folder, as in fastai's `from_folder`."""
    return f"{root.name}/{name}".split("/")[-2]


def _text_of(path: Path, options: InputOptions) -> str:
    text = "".join(next(group_by_size(read_text(path, options), len, 2 * MAX_CHARACTERS), []))
    # Translate newlines as `open()` does, since fastai reads files with it.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text) >= MAX_CHARACTERS:
        limit = f"the limit is {MAX_CHARACTERS:,} characters"
        raise InputError(f"{path} is too long for one text: {limit}.{_HINT}")
    return text


def _lines(root: Path, name: str, options: InputOptions, span: Span) -> RowBlock:
    texts = [line.decode() or None for line in span.data.splitlines()]
    columns: list[Any] = [texts, [_label(root, name)] * len(texts), [name] * len(texts)]
    return _block(f"{root / name}, line {span.line}", columns, span.size, options)


def _block(location: str, columns: list[list[str]], size: int, options: InputOptions) -> RowBlock:
    wanted = [columns[_COLUMNS.find(location, name, _HINT)] for name in options.wanted]
    block = options.block(location, wanted, size)
    return block._replace(labels=list(map(as_text, block.labels)))
