"""Text files: a row for each file, or for each line."""

from collections.abc import Iterator
from functools import partial
from os.path import getsize
from pathlib import Path
from typing import Any

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.ingest.labels import as_text
from fastai_fasttok.ingest.readers.charsets import TextFile, windows_notices
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_column, gathered
from fastai_fasttok.ingest.readers.cutting import Cutter, Records
from fastai_fasttok.texts import MAX_CHARACTERS

_COLUMNS = ("text", "label", "path")
# Opening a file takes about as long as tokenizing this much.
_BYTES_PER_FILE = 2048
_HINT = " For a text on each line pass format='lines' (--format lines), or for a table its format."


def parts(root: Path, names: list[str], options: InputOptions) -> list[Part]:
    """The files `names`, which are relative to `root`."""
    _block(str(root / names[0]), [[], [], []], options)  # a wrong column is refused now
    if options.format == "lines":
        cutters = [(name, Cutter(TextFile(root / name, options.encoding))) for name in names]
        parsers = [(cutter, partial(_lines, root, name, options)) for name, cutter in cutters]
        return [part for cutter, parse in parsers for part in cutter.parts(parse, options)]
    if len(names) == 1 and options.format is None:
        warn(f"{root / names[0]} is read as one text.{_HINT}")
    runs = gathered(names, lambda name: getsize(f"{root}/{name}") + _BYTES_PER_FILE, options)
    return [Part(partial(_read, root, run, options), len(run)) for run in runs]


def _read(root: Path, names: list[str], options: InputOptions) -> Iterator[Block]:
    files = ((TextFile(root / name, options.encoding), name) for name in names)
    rows = ((_text_of(file), _label(root, name), name, file) for file, name in files)
    # Cut again, since only now is it known how much a compressed file holds.
    for run in gathered(rows, lambda row: len(row[0]), options):
        *columns, read = map(list, zip(*run, strict=True))
        yield _block(str(read[0].path), columns, options)._replace(notices=windows_notices(read))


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
    # As Python's open() does, and so fastai.
    return data.decode().replace("\r\n", "\n").replace("\r", "\n")


def _lines(root: Path, name: str, options: InputOptions, span: Records) -> Block:
    texts = [line.decode() or None for line in span.data.splitlines()]
    columns: list[Any] = [texts, [_label(root, name)] * len(texts), [name] * len(texts)]
    return _block(f"{root / name}, line {span.line}", columns, options)


def _block(place: str, columns: list[list[str]], options: InputOptions) -> Block:
    wanted = [columns[find_column(place, _COLUMNS, name, _HINT)] for name in options.wanted]
    block = options.block(place, wanted)
    return block._replace(labels=list(map(as_text, block.labels)))
