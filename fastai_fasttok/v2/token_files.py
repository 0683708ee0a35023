"""Writes the files of the `tokenize_` functions, without destroying any that the user needs."""

import contextlib
import csv
import os
import pickletools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from fastai_fasttok.errors import InputError

from fastai.text import core


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to. The file replaces `target` only if all goes well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as folder:
        yield Path(folder, target.name)
        os.replace(Path(folder, target.name), target)


def save_pickle(target: Path, value: Any) -> None:
    with replacing(target) as file:
        core.save_pickle(file, value)


def _strings_in(pickle_file: Path) -> Iterator[str]:
    """The strings of a pickle, which is not run. A missing or damaged one has fewer."""
    with contextlib.suppress(OSError, ValueError), open(pickle_file, "rb") as file:
        yield from (value for _, value, _ in pickletools.genops(file) if isinstance(value, str))


def refuse_to_overwrite(source: Path, target: Path) -> None:
    """Check `tokenize_csv`'s two outputs. It may replace only the counts of an earlier call."""
    target = target.parent.resolve() / target.name  # "new/.." exists only once "new" is made
    counts = target.with_suffix(".pkl")
    if target.exists() and target.samefile(source):
        raise InputError(f"outname= would overwrite {source} while it is read. Name another file.")
    strings = _strings_in(counts)
    is_counter = list(islice(strings, 2)) == ["collections", "Counter"]
    is_ours = is_counter and (target.exists() or core.BOS in strings)
    if counts == target or (counts.exists() and not is_ours):
        raise InputError(
            f"The token counts would overwrite {counts}. Move that file, or pass another outname=."
        )


def append_rows(file: Path, frame: Any, with_header: bool) -> None:
    # pandas writes a lone CR without quotes, and would then read it as the end of the row.
    cells = (cell for _, column in frame.items() for cell in column.tolist() if type(cell) is str)
    has_lone_cr = any("\r" in cell and "\n" not in cell for cell in cells)
    quoting = csv.QUOTE_NONNUMERIC if has_lone_cr else csv.QUOTE_MINIMAL
    frame.to_csv(file, mode="a", header=with_header, index=False, quoting=quoting)


def targets_of(
    sources: list[Path], folder: Path, given: Sequence[str | Path] | None, usual: list[str]
) -> list[str]:
    """The file for the tokens of each source, which is neither a source nor another's target."""
    names = usual if given is None else given
    if len(names) != len(sources) or len(set(names)) < len(set(usual)):
        raise InputError(
            f"output_names= has {len(set(names))} different names for {len(sources)} files."
        )
    targets = [os.path.join(folder, name) for name in names]
    real = os.path.realpath(folder)  # "new/.." exists only once "new" is made
    places = (os.path.join(real, name) for name in names)
    if existing := set(map(_identity, filter(os.path.exists, places))):
        for source in sources:
            if _identity(source) in existing:
                raise InputError(
                    f"The tokens would overwrite the text {source}. Pass another output_dir=."
                )
    return targets


def _identity(file: str | Path) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino


def write_texts(files: list[str], texts: Iterable[str], encoding: str, skip_same: bool) -> None:
    for parent in set(map(os.path.dirname, files)):
        os.makedirs(parent, exist_ok=True)
    for file, text in zip(files, texts, strict=True):
        try:
            data = text.replace("\n", os.linesep).encode(encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{file} can't be written as {encoding}, since the rules put "
                f"{error.object[error.start]!r} into its tokens. Save the texts as UTF-8."
            ) from error
        if not (skip_same and os.path.exists(file) and Path(file).read_bytes() == data):
            with open(file, "wb") as output:
                output.write(data)


def listed_names(folder: Path) -> set[str]:
    """The names of the texts whose tokens an earlier call wrote to `folder`."""
    return set(_strings_in(folder / core.fn_lengths_pkl))


def without_outputs(files: Iterable[Path], path: Path, output: Path) -> list[Path]:
    """The `files` of the folder `path`, without the tokens that an earlier call put among them."""
    if path.resolve() not in output.resolve().parents:
        return list(files)
    inner = path / output.resolve().relative_to(path.resolve())
    if not (output / core.fn_lengths_pkl).exists() and any(inner in f.parents for f in files):
        raise InputError(f"output_dir= would mix tokens with the texts in {output}. Name another.")
    return [file for file in files if inner not in file.parents]


def delete_orphans(names: Iterable[str], path: Path, output: Path) -> None:
    """Delete the tokens of the texts that are no longer in the folder `path`."""
    for name in names:
        if not (path / name).exists() and output.resolve() in (output / name).resolve().parents:
            (output / name).unlink(missing_ok=True)
