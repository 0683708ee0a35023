"""A corpus's folder and its manifest.

Files appear under their final names only when whole, and replacing the manifest is the one step
that changes what the folder holds. So a writer may die at any point.
"""

import contextlib
import errno
import filecmp
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from fastai_fasttok.errors import FormatError, InputError, require_version
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Markers

FORMAT = "fastai_fasttok corpus"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
# Files wait here until all are written.
UNFINISHED = ".fasttok-unfinished"

_MARK = ".fasttok"
_LOCK = ".fasttok-lock"
_DATA_FILE = re.compile(r"(shard-\d+|vocabulary)-[0-9a-f]{16}\.arrow")


@contextlib.contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    path = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def publish(scratch: Path, path: Path, durable: bool = True) -> None:
    if durable:
        with open(scratch, "r+b") as file:
            os.fsync(file.fileno())
    _move(scratch, path)


def _move(source: Path, target: Path) -> None:
    # Windows can't replace a file that a reader has mapped, so one that is already right stays.
    if not (target.exists() and filecmp.cmp(source, target, shallow=False)):
        os.replace(source, target)


def write_json(path: Path, content: dict[str, Any], scratch_folder: Path) -> None:
    content = {"format": FORMAT, "version": FORMAT_VERSION, **content}
    with scratch_file(scratch_folder) as scratch:
        scratch.write_text(json.dumps({**content, "checksum": _checksum(content)}) + "\n")
        publish(scratch, path)


def read_json(path: Path) -> dict[str, Any]:
    """What `write_json` wrote, with its "checksum"."""
    damaged = FormatError(f"{path} is damaged. Restore it from a copy, or store the corpus again.")
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        raise damaged from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise FormatError(f"{path} is damaged, or was not written by fastai_fasttok.")
    require_version(str(path), content.get("version"), FORMAT_VERSION)
    if content.get("checksum") != _checksum({k: content[k] for k in content if k != "checksum"}):
        raise damaged
    return content


def _checksum(content: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content).encode())


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = read_json(folder / MANIFEST)
    except (FileNotFoundError, NotADirectoryError):
        if (folder / UNFINISHED).exists():
            raise InputError(
                f"The corpus in {folder} is not finished. Wait, or run what stores it again."
            ) from None
        raise InputError(f"There is no stored corpus in {folder}: it has no {MANIFEST}.") from None
    if not all(map(_DATA_FILE.fullmatch, _files_of(manifest))):
        raise FormatError(f"{folder / MANIFEST} lists a file that is no part of a corpus.")
    return manifest


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """Take `folder` for one writer, while others wait. Gives the folder to write files in."""
    import filelock  # slow to import, and readers don't need it

    require_ours(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).touch()
        with filelock.FileLock(folder / _LOCK):
            (folder / UNFINISHED).mkdir(exist_ok=True)
            found = set(os.listdir(folder))
            try:
                yield folder / UNFINISHED
            finally:
                _remove_unlisted(folder, found)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"There is no room to store {folder} ({os.strerror(error.errno)}). Free some space or "
            "choose a folder on another disk, and run this again.",
        ) from error


def _remove_unlisted(folder: Path, found: set[str]) -> None:
    """Leave only the manifest's files: the new corpus's, or after a failure the old one's."""
    try:
        listed = _files_of(read_manifest(folder))
    except (FormatError, InputError):
        listed = found  # which may be all that is left of a corpus
    for name in filter(_DATA_FILE.fullmatch, set(os.listdir(folder)) - listed):
        with contextlib.suppress(OSError):  # Windows keeps a file that a reader has mapped
            (folder / name).unlink()


def require_ours(folder: Path) -> None:
    # In this order, since another writer may be marking an empty folder just now.
    if folder.exists() and not (folder.is_dir() and (not os.listdir(folder) or is_corpus(folder))):
        raise InputError(
            f"{folder} exists and is not a stored corpus, so it is left alone. "
            "Choose a new or empty folder."
        )


def is_corpus(folder: Path) -> bool:
    """Whether `folder` holds a corpus, be it finished, damaged or under way."""
    try:  # a copy may have lost its hidden files
        return (folder / _MARK).exists() or bool(read_manifest(folder))
    except (FormatError, InputError):
        return False


def commit(
    folder: Path,
    shards: list[dict[str, Any]],
    vocabulary: dict[str, Any],
    recipe: Recipe | None,
    markers: Markers,
) -> None:
    """Make these files, which `writing` holds, the folder's corpus."""
    manifest = {
        "rows": sum(shard["rows"] for shard in shards),
        "tokens": sum(shard["tokens"] for shard in shards),
        "markers": {name: bool(value) for name, value in markers._asdict().items()},
        "shards": shards,
        "vocabulary": vocabulary,
        # The user's code could only be stored as a pickle, and loading must run none.
        "recipe": None if recipe is None or recipe.code else recipe.to_state(),
    }
    for name in _files_of(manifest):
        _move(folder / UNFINISHED / name, folder / name)
    _sync(folder)
    write_json(folder / MANIFEST, manifest, folder / UNFINISHED)
    _sync(folder)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)


def _files_of(manifest: dict[str, Any]) -> set[str]:
    return {entry["file"] for entry in [*manifest["shards"], manifest["vocabulary"]]}


def _sync(folder: Path) -> None:
    """Make the renames so far outlast a power cut, where the system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
