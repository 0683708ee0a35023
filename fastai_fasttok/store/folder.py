"""A corpus's folder and its manifest.

A file gets its final name only when it is complete, and the corpus changes only when the manifest
is replaced, which is atomic. So a writer can be killed at any point without damaging the corpus.
"""

import contextlib
import errno
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from fastai_fasttok import _pickles
from fastai_fasttok.errors import FormatError, InputError, require_version, warn
from fastai_fasttok.recipe import Origin, Recipe, outline_of
from fastai_fasttok.store import files
from fastai_fasttok.texts import Markers

FORMAT = "fastai_fasttok corpus"
# Version 2 adds "origin".
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
# Files wait here until all are written.
UNFINISHED = ".fasttok-unfinished"

_CORPUS_MARKER = ".fasttok"
_LOCK = ".fasttok-lock"
_SILENT_WAIT_SECONDS = 5
_DATA_FILE = re.compile(r"(shard-\d+|vocabulary)-[0-9a-f]{16}\.arrow")


def write_json(path: Path, content: dict[str, Any]) -> None:
    content = {"format": FORMAT, "version": FORMAT_VERSION, **content}
    with files.scratch_file(path.parent) as scratch:
        text = json.dumps({**content, "checksum": _checksum(content)})
        scratch.write_bytes(f"{text}\n".encode())
        files.flush(scratch)
        files.replace(scratch, path)


def read_json(path: Path) -> dict[str, Any]:
    """Read and check a file that `write_json` wrote. The result includes its "checksum"."""
    damaged = FormatError(f"{path} is damaged. Restore it from a copy, or store the corpus again.")
    try:
        # Windows refuses to open a file at the moment when it is replaced.
        content = json.loads(files.retrying(path.read_bytes, seconds=0.5))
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
                f"The corpus in {folder} is not finished. If its writer has stopped, run it again."
            ) from None
        raise InputError(f"There is no stored corpus in {folder}: it has no {MANIFEST}.") from None
    if not all(map(_DATA_FILE.fullmatch, _files_of(manifest))):
        raise FormatError(f"{folder / MANIFEST} lists a file that doesn't belong to a corpus.")
    return _pickles.current_manifest(manifest)


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """Lock `folder` against other writers, and yield the subfolder for unfinished files."""
    require_corpus_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _CORPUS_MARKER).touch()
        with _locked(folder):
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


def _locked(folder: Path) -> Any:
    import filelock  # slow to import, and readers don't need it

    # Where the file system has no locks, the lock is the file itself, which outlives a writer.
    # `FileLock` falls back to that too, but before filelock 4.1 it deletes another writer's file.
    has_locks = _has_locks(folder)
    lock = (filelock.FileLock if has_locks else filelock.SoftFileLock)(folder / _LOCK)
    try:
        return lock.acquire(timeout=_SILENT_WAIT_SECONDS)
    except filelock.Timeout:
        if not has_locks:
            raise InputError(
                f"{folder} is locked by the file {lock.lock_file}, and its file system can't tell "
                "whether that writer still runs. If no other job is writing there, delete the "
                "file and run this again."
            ) from None
    warn(f"Waiting for another process that is writing to {folder} and holds {lock.lock_file}.")
    return lock.acquire()


def _has_locks(folder: Path) -> bool:
    if sys.platform != "win32":
        import fcntl

        try:
            with open(folder / _CORPUS_MARKER) as file:
                fcntl.flock(file, fcntl.LOCK_UN)
        except OSError:
            return False
    return True


def _remove_unlisted(folder: Path, found: set[str]) -> None:
    """Leave only the manifest's files: the new corpus's, or after a failure the old one's."""
    try:
        listed = _files_of(read_manifest(folder))
    except (FormatError, InputError):
        listed = found  # keep the old files, which may be all that is left of a corpus
    for name in filter(_DATA_FILE.fullmatch, set(os.listdir(folder)) - listed):
        files.delete(folder / name)
    files.finish_deleting(folder)


def require_corpus_folder(folder: Path) -> None:
    # Test for emptiness first, since another writer may be adding the marker file just now.
    if folder.exists() and not (folder.is_dir() and (not os.listdir(folder) or is_corpus(folder))):
        raise InputError(
            f"{folder} exists and is not a stored corpus, so it is left alone. "
            "Choose a new or empty folder."
        )


def is_corpus(folder: Path) -> bool:
    """Whether `folder` holds a corpus, whether finished, damaged or still being written."""
    try:  # a copy may have lost its hidden files
        return (folder / _CORPUS_MARKER).exists() or bool(read_manifest(folder))
    except (FormatError, InputError):
        return False


def commit(
    folder: Path,
    shards: list[dict[str, Any]],
    vocabulary: dict[str, Any],
    recipe: Recipe | None,
    markers: Markers,
    origin: Origin,
) -> None:
    """Make these unfinished files the corpus of `folder`. Call it inside `writing(folder)`."""
    if recipe is not None:
        origin = origin._replace(outline=outline_of(recipe) if recipe.code else None)
    manifest = {
        "rows": sum(shard["rows"] for shard in shards),
        "tokens": sum(shard["tokens"] for shard in shards),
        "markers": {name: bool(value) for name, value in markers._asdict().items()},
        "shards": shards,
        "vocabulary": vocabulary,
        # The user's code could only be stored as a pickle, and loading must run none.
        "recipe": None if recipe is None or recipe.code else recipe.to_state(),
        "origin": origin.to_state(),
    }
    # Write the manifest before moving any file, so that a rerun finds them if the disk fills up.
    written = folder / UNFINISHED
    write_json(written / MANIFEST, manifest)
    names = {old: files.add_data_file(written / old, folder / old) for old in _files_of(manifest)}
    if any(old != new for old, new in names.items()):
        manifest["shards"] = [{**shard, "file": names[shard["file"]]} for shard in shards]
        manifest["vocabulary"] = {**vocabulary, "file": names[vocabulary["file"]]}
        write_json(written / MANIFEST, manifest)
    _sync(folder)
    files.replace(written / MANIFEST, folder / MANIFEST)
    _sync(folder)
    files.delete(written)


def _files_of(manifest: dict[str, Any]) -> set[str]:
    return {entry["file"] for entry in [*manifest["shards"], manifest["vocabulary"]]}


def _sync(folder: Path) -> None:
    """Make the renames so far survive a power cut, on systems that support it."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
