"""Text files, one row each."""

import functools
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from fastai_fasttok.errors import InputError
from fastai_fasttok.ingest.readers.common import Block, InputOptions, Part, find_columns, option
from fastai_fasttok.ingest.readers.text_files import AS_WINDOWS, TextFile, open_bytes
from fastai_fasttok.texts import MAX_CHARACTERS

# `label` is the name of the file's folder, as in fastai's `from_folder`.
COLUMNS = ("text", "label", "path")
# Opening a file takes about as long as tokenizing this much.
_BYTES_PER_FILE = 2048


def parts(root: Path, names: list[str], options: InputOptions) -> list[Part]:
    """The files `names`, which are relative to `root`."""
    hint = f" Each text file is one row; to read tables, pass {option('format')}."
    places = find_columns(root / names[0], COLUMNS, options, hint)
    result, start, size = [], 0, 0
    for stop, name in enumerate(names, 1):
        size += (root / name).stat().st_size + _BYTES_PER_FILE
        if size >= options.block_bytes or stop == len(names):
            read = functools.partial(_read, root, names[start:stop], places, options)
            result.append(Part(read, stop - start))
            start, size = stop, 0
    return result


def _read(
    root: Path, names: list[str], places: list[int], options: InputOptions
) -> Iterator[Block]:
    texts, guessed = zip(*(_text_of(root / name, options.encoding) for name in names), strict=True)
    columns = [list(texts), [(root / name).parent.name for name in names], names]
    chosen = [columns[place] for place in places]
    labels = [
        # A file's name need not be valid Unicode.
        pa.array([value.encode("utf-8", "backslashreplace") for value in column], pa.string())
        for column in chosen[len(options.text) :]
    ]
    notices = []
    if any(guessed):
        first = root / names[guessed.index(True)]
        notices = [f"{sum(guessed)} file(s), such as {first}, are not UTF-8 and were {AS_WINDOWS}"]
    yield Block(str(root / names[0]), chosen[: len(options.text)], labels, notices=notices)


def _text_of(path: Path, encoding: str | None) -> tuple[str, bool]:
    data = bytearray()
    with open_bytes(path) as stream:
        while piece := stream.read(1 << 16):
            data += piece
            if len(data) > 4 * MAX_CHARACTERS:
                raise InputError(
                    f"{path} is too long for one text: the limit is {MAX_CHARACTERS:,} characters. "
                    f"Split it, or if it is a table pass {option('format')}."
                )
    file = TextFile.starting_with(bytes(data[:8]), path, encoding)
    text, guessed = file.decode(bytes(data[file.mark_size :]))
    # As Python's open() does, and so fastai.
    return text.replace("\r\n", "\n").replace("\r", "\n"), guessed
