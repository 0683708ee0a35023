"""Finds the files that a wildcard matches or a folder holds."""

import glob
import json
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.readers.compression import without_compression
from fastai_fasttok.store.files import absolute
from fastai_fasttok.store.folder import is_corpus

_DATASETS_METADATA = ("dataset_info.json", "dataset_dict.json")

Item = TypeVar("Item")


def input_paths(names: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """`names` as absolute paths. Wildcards are expanded, since Windows' shells don't do that."""
    return [absolute(path) for name in names for path in _matches(os.path.expanduser(name))]


def _matches(name: str) -> list[str]:
    if os.path.lexists(name) or glob.escape(name) == name:
        return [name]
    # A bracket is likelier to be part of a folder's name than to be meant as a wildcard.
    for pattern in (name.replace("[", "[[]"), name):
        if found := {Path(match) for match in glob.glob(pattern, recursive=True)}:
            # Drop matches inside a matched folder, since the folder includes them already.
            return [str(path) for path in sorted(found, key=str) if found.isdisjoint(path.parents)]
    raise InputError(f"{name} does not exist, and no file matches it.")


def walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The files under `folder` in sorted order, without hidden ones and stored corpora."""
    if (real := folder.resolve()) in above or is_corpus(folder):
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from walk(Path(entry), f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name


def without_copies(names: Iterable[str]) -> list[str]:
    """Sorted `names` without compressed copies, such as a.csv.gz beside a.csv."""
    firsts: dict[str, str] = {}
    for name in names:
        firsts.setdefault(without_compression(name), name)
    return list(firsts.values())


def warn_of_repeats(tables: Sequence[Path], texts: Sequence[str]) -> None:
    """Warn of input files whose names suggest that they hold the same rows."""
    for pair in (
        _first_alike(tables, lambda path: os.path.splitext(without_compression(str(path)))[0]),
        _first_alike(texts, without_compression),
    ):
        if pair:
            warn(f"Reading both {pair[0]} and {pair[1]}. If they hold the same rows, pass one.")
    for path in tables:
        if path.name.startswith("cache-") and _is_saved_dataset(path.parent):
            warn(f"Reading {path}, which is a dataset's cache and not its rows. Pass the folder.")


def _first_alike(
    items: Iterable[Item], key: Callable[[Item], Hashable]
) -> tuple[Item, Item] | None:
    seen: dict[Hashable, Item] = {}
    for item in items:
        if (name := key(item)) in seen:
            return seen[name], item
        seen[name] = item
    return None


def saved_dataset_files(folder: Path) -> list[Path] | None:
    """The Arrow files with the rows, if Hugging Face's `save_to_disk` wrote `folder`."""
    try:
        if _is_saved_dataset(folder):
            state = json.loads((folder / "state.json").read_bytes())
            return [folder / file["filename"] for file in state["_data_files"]]
        if not (folder / "dataset_dict.json").is_file():
            return None
        splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
        first = folder / splits[0]
    except (ValueError, LookupError, TypeError) as error:
        cause = f"its JSON is damaged ({error!r}). Save it again"
        raise InputError(f"{folder} is from Hugging Face's save_to_disk, but {cause}.") from None
    if len(splits) > 1:
        raise InputError(
            f"{folder} holds the splits {', '.join(splits)}. Pass the folder of each one that you "
            f"want, such as {first}."
        )
    return saved_dataset_files(first)


def refuse_inner_datasets(folder: Path, names: Iterable[str]) -> None:
    """Refuse Hugging Face datasets, whose splits, caches and metadata would be read as rows."""
    for name in names:
        if name.endswith(_DATASETS_METADATA):
            raise InputError(
                f"{folder} holds a Hugging Face dataset, in {(folder / name).parent}. Pass the "
                "folder that save_to_disk wrote, or the files of the split that you want."
            )


def _is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
