"""Finds the files that a wildcard matches or a folder holds."""

import glob
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import xxhash

from fastai_fasttok.errors import InputError
from fastai_fasttok.files.readers.decoding import read_bytes, without_compression
from fastai_fasttok.store.files import absolute
from fastai_fasttok.store.folder import is_corpus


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


def without_copies(folder: Path, names: list[str]) -> list[str]:
    """`names` without a file such as a.csv.gz, if it unpacks to the same bytes as a.csv."""
    firsts: dict[str, str] = {}
    return [
        name
        for name in names
        if (first := firsts.setdefault(without_compression(name), name)) == name
        or _digest(folder / first) != _digest(folder / name)
    ]


def _digest(path: Path) -> bytes:
    digest = xxhash.xxh3_128()
    for piece in read_bytes(path):
        digest.update(piece)
    return digest.digest()


def saved_dataset_files(folder: Path) -> list[Path] | None:
    """The Arrow files with the rows, if Hugging Face's `save_to_disk` wrote `folder`."""
    try:
        if _is_dataset(folder) and (folder / "state.json").is_file():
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


def refuse_dataset_files(files: list[Path], is_found: bool) -> None:
    """Refuse to mix a Hugging Face dataset's splits or caches. `is_found`: in a folder, unnamed."""
    parents = [each for each in dict.fromkeys(f.parent for f in files) if _is_dataset(each)]
    caches = [f for f in files if f.parent in parents and f.name.startswith("cache-")]
    if parents and (is_found or (caches and len(files) > 1)):
        raise InputError(
            f"{parents[0]} holds a Hugging Face dataset. Pass the folder that save_to_disk wrote, "
            "or the files of the split that you want, without any cache-*.arrow."
        )


def _is_dataset(folder: Path) -> bool:
    return (folder / "dataset_info.json").is_file()
