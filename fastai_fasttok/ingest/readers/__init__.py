"""Files and folders as parts to read. Only this package knows about file formats."""

import codecs
import functools
import os
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.ingest.readers import delimited, documents, json_objects, parquet
from fastai_fasttok.ingest.readers.common import InputOptions, Part, option
from fastai_fasttok.ingest.readers.compression import ENDINGS, unpacked_name
from fastai_fasttok.storage.folder import is_corpus

_TABLE_READERS: dict[str, Callable[[Path, InputOptions], list[Part]]] = {
    "csv": delimited.parts,
    "tsv": functools.partial(delimited.parts, usual_delimiter="\t"),
    "json": json_objects.parts,
    "jsonl": json_objects.parts,
    "parquet": parquet.parts,
}
FORMATS = (*_TABLE_READERS, "text", "lines")
_SUFFIXES = {f".{name}": name for name in _TABLE_READERS} | {
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
}


def find_parts(inputs: Sequence[Path], options: InputOptions) -> list[Part]:
    """All the rows of `inputs`, in order."""
    _check(options)
    parts = []
    for format, paths in groupby(inputs, lambda path: _format_of_input(path, options)):
        if format in ("text", "lines"):
            files = list(paths)
            root = Path(os.path.commonpath([file.parent for file in files]))
            parts += documents.parts(root, [f.relative_to(root).as_posix() for f in files], options)
        else:
            read = _folder_parts if format == "folder" else _TABLE_READERS[format]
            parts += [part for path in paths for part in read(path, options)]
    return parts


def only_documents(inputs: Sequence[Path], options: InputOptions) -> bool:
    """Whether every row of `inputs` is a text file."""
    if options.format is not None:
        return options.format == "text"
    names = (_walk(path) if path.is_dir() else [unpacked_name(path)] for path in inputs)
    return all(any(_format_of(name, options) == "text" for name in each) for each in names)


def _check(options: InputOptions) -> None:
    if not options.text:
        raise InputError(f"Name at least one column of texts with {option('text')}.")
    if options.format not in (None, *FORMATS):
        raise InputError(f"{option('format')} takes one of {', '.join(FORMATS)}.")
    delimiter = options.delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"{option('delimiter')} takes one ASCII character, not {delimiter!r}.")
    if (options.header_line or 0) < 0:
        raise InputError(f"{option('header_line')} counts from 1, and 0 means that there is none.")
    try:
        "".encode(codecs.lookup(options.encoding or "utf-8").name)
    except LookupError:
        raise InputError(f"Python knows no text encoding {options.encoding!r}.") from None


def _format_of(name: str, options: InputOptions) -> str | None:
    stem, ending = os.path.splitext(name.lower())
    name = stem if ending in ENDINGS else stem + ending
    if name.endswith(options.suffix.lower()):
        return "text"
    return _SUFFIXES.get(os.path.splitext(name)[1])


def _format_of_input(path: Path, options: InputOptions) -> str:
    if path.is_dir():
        return "folder"
    if not path.is_file():
        cause = "is a pipe or a device. Save it as a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}.")
    format = options.format or _format_of(unpacked_name(path), options)
    if format is None and path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save its sheet as CSV UTF-8, and pass that.")
    if format is None:
        raise InputError(
            f"The name of {path} doesn't tell its format. Pass {option('format')} as one of "
            f"{', '.join(FORMATS)}, or if it is an archive unpack it."
        )
    return format


def _folder_parts(folder: Path, options: InputOptions) -> list[Part]:
    """Its text files if it has any, or else its tables."""
    formats = {name: _format_of(name, options) for name in _walk(folder)}
    # What Spark and its like keep beside their tables. pyarrow leaves out the same.
    aside = "/_" if "parquet" in formats.values() else "/_temporary/"
    data = {name: format for name, format in formats.items() if not _is_unpacked(name, formats)}
    texts = [name for name in data if data[name] == "text" and "/_temporary/" not in f"/{name}"]
    tables = [name for name in data if data[name] in _TABLE_READERS and aside not in f"/{name}"]
    choices = {None: texts or tables, "text": texts, "lines": texts}
    names = choices.get(options.format, tables or texts)
    if not names:
        raise InputError(
            f"{folder} has no CSV, TSV, JSON, Parquet or {options.suffix} files. "
            f"For text files with another ending, pass {option('suffix')}."
        )
    if others := sorted(formats.keys() - set(names)):
        kind = f"{options.suffix} files" if names is texts else "tables"
        warn(f"Reading the {kind} in {folder}, and not {len(others):,} more, such as {others[0]}.")
    if (options.format or formats[names[0]]) in ("text", "lines"):
        return documents.parts(folder, names, options)
    readers = {name: _TABLE_READERS[options.format or str(formats[name])] for name in names}
    return [part for name, read in readers.items() for part in read(folder / name, options)]


def _is_unpacked(name: str, names: Container[str]) -> bool:
    """Whether `name` is a download whose contents lie beside it."""
    stem, ending = os.path.splitext(name)
    return stem in names and ending.lower() in (".bz2", ".xz", ".zst", ".zip")


def _walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The files under `folder` in sorted order, without hidden ones and stored corpora."""
    if (real := folder.resolve()) in above or is_corpus(folder):
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name
