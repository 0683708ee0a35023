"""Decides which files to read and in which format, and splits them into parts."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.readers import columnar, delimited, documents, folders, json_objects
from fastai_fasttok.files.readers.common import DefaultSuffix, InputOptions, InputPart, option
from fastai_fasttok.files.readers.decoding import require_file, unpacked_name, without_compression

_TABLE_READERS: dict[str, Callable[[Path, InputOptions], list[InputPart]]] = {
    "csv": delimited.parts,
    "tsv": functools.partial(delimited.parts, usual_delimiter="\t"),
    "json": json_objects.parts,
    "jsonl": json_objects.parts,
    "parquet": columnar.parquet_parts,
    "arrow": columnar.arrow_parts,
}
_FORMATS = (*_TABLE_READERS, "text", "lines")
_SUFFIXES = {f".{name}": name for name in _TABLE_READERS} | {
    ".tab": "tsv",
    ".ndjson": "jsonl",
    ".pq": "parquet",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
}
_CSV_OPTIONS = "delimiter", "quotes", "quote_char", "escape_char", "header_line"
_FORMATS_OF_OPTIONS = dict.fromkeys(_CSV_OPTIONS, ("csv", "tsv")) | {
    "skip_bad_rows": ("csv", "tsv", "json", "jsonl"),
    "encoding": ("csv", "tsv", "json", "jsonl", "text", "lines"),
}


class InputFiles(NamedTuple):
    """Consecutive files of one format. Their names are relative to `root`."""

    format: str
    root: Path
    names: list[str]


def find_files(inputs: Iterable[str | os.PathLike[str]], options: InputOptions) -> list[InputFiles]:
    if options.format not in (None, *_FORMATS):
        raise InputError(f"{option('format')} takes one of {', '.join(_FORMATS)}.")
    if not (paths := folders.input_paths(inputs)):
        raise InputError("There are no input files. Pass at least one file or folder.")
    found = []
    for format, group in groupby(paths, lambda path: _format_of_input(path, options)):
        if format == "folder":
            found += [_files_in(folder, options) for folder in group]
        else:
            folders.refuse_dataset_files(files := list(group), is_found=False)
            found.append(InputFiles(format, *documents.relative_to_parent(files)))
    _refuse_unused(options, found)
    return found


def _refuse_unused(options: InputOptions, found: list[InputFiles]) -> None:
    if options.suffix != InputOptions.suffix and not isinstance(options.suffix, DefaultSuffix):
        names = (unpacked_name(each.root / name) for each in found for name in each.names)
        if not any(name.lower().endswith(options.suffix.lower()) for name in names):
            raise InputError(
                f"None of the files to read ends in {options.suffix}. Leave {option('suffix')} "
                "out, or pass the extension of the text files."
            )
    formats = {each.format for each in found}
    for name, its_formats in _FORMATS_OF_OPTIONS.items():
        is_given = getattr(options, name) != getattr(InputOptions, name)
        if is_given and formats.isdisjoint(its_formats):
            raise InputError(
                f"{option(name)} has no effect on {' or '.join(sorted(formats))} files. Leave it "
                f"out, or pass {option('format')} if the files have another format."
            )


def find_parts(inputs: list[InputFiles], options: InputOptions) -> Iterator[InputPart]:
    """The parts that hold all the rows of `inputs`, in order."""
    for format, root, names in inputs:
        if format in _TABLE_READERS:
            for name in names:
                yield from _TABLE_READERS[format](root / name, options)
        else:
            yield from documents.parts(root, names, options)


def _format_of(name: str, options: InputOptions) -> str | None:
    if name.lower().endswith(options.suffix.lower()):
        return "lines" if options.format == "lines" else "text"
    return _SUFFIXES.get(os.path.splitext(name)[1].lower())


def _format_of_input(path: Path, options: InputOptions) -> str:
    if path.is_dir():
        return "folder"
    require_file(path)
    format = options.format or _format_of(unpacked_name(path), options)
    if format is None:
        raise InputError(
            f"The name of {path} doesn't tell its format. Pass {option('format')} as one of "
            f"{', '.join(_FORMATS)}. If the file is an archive, unpack it first."
        )
    return format


def _files_in(folder: Path, options: InputOptions) -> InputFiles:
    takes_arrow = options.format in (None, "arrow")
    if takes_arrow and (saved := folders.saved_dataset_files(folder)) is not None:
        return InputFiles("arrow", *documents.relative_to_parent(saved))
    groups = _by_format(folder, options)
    unknown = groups.pop(None, [])
    if takes_arrow and "arrow" in groups:
        folders.refuse_dataset_files([folder / name for name in groups["arrow"]], is_found=True)
    if not groups:
        raise InputError(
            f"{folder} has no CSV, TSV, JSON, Parquet, Arrow or {options.suffix} files. "
            f"For text files with another extension, pass {option('suffix')}."
        )
    if options.format not in groups and len(groups) > 1:
        examples = ", ".join(f"{format} ({names[0]})" for format, names in groups.items())
        raise InputError(
            f"{folder} has files of several formats: {examples}. Pass {option('format')} as the "
            "one to read, or name the files."
        )
    found = options.format if options.format in groups else next(iter(groups))
    if unknown and options.format is None:
        warn(
            f"Skipping {len(unknown):,} file(s) of no known format, such as {folder / unknown[0]}."
        )
    names = folders.without_copies(folder, groups[found])
    return InputFiles(str(options.format or found), folder, names)


def _by_format(folder: Path, options: InputOptions) -> dict[str | None, list[str]]:
    formats = {
        name: _format_of(without_compression(name), options) for name in folders.walk(folder)
    }
    # Spark and similar tools keep bookkeeping files under these names. pyarrow skips them too.
    aside = "/_" if "parquet" in formats.values() else "/_temporary/"
    groups: dict[str | None, list[str]] = {}
    for name, format in formats.items():
        groups.setdefault(None if aside in f"/{name}" else format, []).append(name)
    return groups
