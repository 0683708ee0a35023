"""Splits files and folders into parts to read. Only this package knows about file formats."""

import codecs
import functools
import os
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.readers import columnar, delimited, documents, folders, json_objects
from fastai_fasttok.files.readers.common import InputOptions, InputPart, option
from fastai_fasttok.files.readers.compression import unpacked_name, without_compression

_TABLE_READERS: dict[str, Callable[[Path, InputOptions], list[InputPart]]] = {
    "csv": delimited.parts,
    "tsv": functools.partial(delimited.parts, usual_delimiter="\t"),
    "json": json_objects.parts,
    "jsonl": json_objects.parts,
    "parquet": columnar.parquet_parts,
    "arrow": columnar.arrow_parts,
}
FORMATS = (*_TABLE_READERS, "text", "lines")
_SUFFIXES = {f".{name}": name for name in _TABLE_READERS} | {
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
}


def find_parts(inputs: Sequence[Path], options: InputOptions) -> list[InputPart]:
    """The parts that hold all the rows of `inputs`, in order."""
    _check(options)
    parts: list[InputPart] = []
    tables: list[Path] = []
    texts: list[str] = []
    for format, group in groupby(inputs, lambda path: _format_of_input(path, options)):
        paths = list(group)
        if format == "folder":
            parts += [part for path in paths for part in _folder_parts(path, options)]
        elif format in _TABLE_READERS:
            parts += [part for path in paths for part in _TABLE_READERS[format](path, options)]
            tables += paths
        else:
            parts += documents.parts_of_files(paths, options)
            texts += map(str, paths)
    folders.warn_of_repeats(tables, texts)
    return parts


def only_documents(inputs: Sequence[Path], options: InputOptions) -> bool:
    """Whether every row of `inputs` is a text file."""
    if options.format is not None:
        return options.format == "text"
    if any(path.is_dir() and folders.saved_dataset_files(path) is not None for path in inputs):
        return False
    names = (folders.walk(path) if path.is_dir() else [unpacked_name(path)] for path in inputs)
    return all(any(_format_of(name, options) == "text" for name in each) for each in names)


def _check(options: InputOptions) -> None:
    if not options.text:
        raise InputError(f"Name at least one column of texts with {option('text')}.")
    if options.format not in (None, *FORMATS):
        raise InputError(f"{option('format')} takes one of {', '.join(FORMATS)}.")
    _check_characters(options)
    if (options.header_line or 0) < 0:
        raise InputError(f"{option('header_line')} must be a line from 1 up, or 0 for no header.")
    try:
        "".encode(codecs.lookup(options.encoding or "utf-8").name)
    except LookupError:
        raise InputError(f"Python knows no text encoding {options.encoding!r}.") from None


def _check_characters(options: InputOptions) -> None:
    chosen: dict[str, str] = {}
    for name in ("quote_char", "escape_char", "delimiter"):
        if (value := getattr(options, name)) is None and name != "quote_char":
            continue
        refused = "\r\n" if name == "delimiter" else "\r\n "
        if not (isinstance(value, str) and len(value) == 1 and value.isascii()) or value in refused:
            raise InputError(f"{option(name)} takes one ASCII character, not {value!r}.")
        if (other := chosen.setdefault(value, name)) != name:
            doubled = " Doubled quotes need no option." * (name == "escape_char")
            raise InputError(
                f"{option(name)} and {option(other)} can't both be {value!r}.{doubled}"
            )
    if not options.quotes and options.quote_char != '"':
        raise InputError(f"Pass either {option('quote_char')} or quotes=False (--no-quotes).")


def _format_of(name: str, options: InputOptions) -> str | None:
    name = without_compression(name.lower())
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
            f"{', '.join(FORMATS)}. If the file is an archive, unpack it first."
        )
    return format


def _folder_parts(folder: Path, options: InputOptions) -> list[InputPart]:
    """The parts of the folder's text files if it has any, or else of its tables."""
    if (saved := folders.saved_dataset_files(folder)) is not None:
        return [part for path in saved for part in columnar.arrow_parts(path, options)]
    formats = {name: _format_of(name, options) for name in folders.walk(folder)}
    # Spark and similar tools keep bookkeeping files under these names. pyarrow skips them too.
    aside = "/_" if "parquet" in formats.values() else "/_temporary/"
    data = {name: formats[name] for name in folders.without_copies(formats)}
    texts = [name for name in data if data[name] == "text" and "/_temporary/" not in f"/{name}"]
    tables = [name for name in data if data[name] in _TABLE_READERS and aside not in f"/{name}"]
    # Beside other tables, Arrow files are usually caches of those tables.
    is_arrow = options.format == "arrow"
    tables = [name for name in tables if (data[name] == "arrow") == is_arrow] or tables
    choices = {None: texts or tables, "text": texts, "lines": texts}
    names = choices.get(options.format, tables or texts)
    if not names:
        raise InputError(
            f"{folder} has no CSV, TSV, JSON, Parquet, Arrow or {options.suffix} files. "
            f"For text files with another extension, pass {option('suffix')}."
        )
    if names is tables and "arrow" in formats.values():
        folders.refuse_inner_datasets(folder, formats)
    if others := sorted(formats.keys() - set(names)):
        kind = f"{options.suffix} files" if names is texts else "tables"
        rest = f"{len(others):,} other file(s), such as {others[0]}"
        message = f"Reading the {kind} in {folder}, and skipping {rest}."
        for copy in sorted(formats.keys() - data.keys())[:1]:
            message += f" {copy} looks like a compressed copy. To read it too, pass it by name."
        warn(message)
    if (options.format or formats[names[0]]) in ("text", "lines"):
        return documents.parts(folder, names, options)
    folders.warn_of_repeats([folder / name for name in names], [])
    readers = {name: _TABLE_READERS[options.format or str(formats[name])] for name in names}
    return [part for name, read in readers.items() for part in read(folder / name, options)]
