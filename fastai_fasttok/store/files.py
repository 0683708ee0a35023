"""Replacing and deleting files that a reader may have open or mapped.

Windows refuses to replace such a file. It may refuse to delete one too, or delete it only when
the reader closes it, by which time a later save may be relying on a file of that name.
"""

import contextlib
import filecmp
import os
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

# Readers of a manifest, and virus scanners, have a file open for much less than this.
WAIT_SECONDS = 5.0
_DELETED = ".fasttok-deleted-"

T = TypeVar("T")


@contextlib.contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    path = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        yield path
    finally:
        with contextlib.suppress(OSError):
            path.unlink()


def flush(path: Path) -> None:
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


def retrying(action: Callable[[], T], seconds: float) -> T:
    """Call `action` again while it raises `PermissionError`, for at most `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.01)


def replace(source: Path, target: Path) -> None:
    """Replace `target` in one step, as soon as no reader has it open."""
    with _refusal_explained(target):
        retrying(lambda: _move(source, target), WAIT_SECONDS)


def replace_mapped(source: Path, target: Path) -> None:
    """Replace a file that readers may have mapped. If Windows refuses, rename it first."""
    try:
        _move(source, target)
    except PermissionError:
        if not target.is_file():
            raise
        old = target.with_name(f"{target.name}.{uuid.uuid4().hex}.old")
        try:
            with _refusal_explained(target):
                retrying(lambda: os.replace(target, old), WAIT_SECONDS)
            replace(source, target)
        finally:
            if target.exists():
                delete(old)
            else:
                os.replace(old, target)
    finish_deleting(target.parent)


def add_data_file(source: Path, target: Path) -> str:
    """Move a file that is named after its contents. Returns the file's final name."""
    try:
        _move(source, target)
    except PermissionError:
        if target.exists():  # a damaged copy, which a reader has mapped
            stem = target.name.rpartition("-")[0]
            target = target.with_name(f"{stem}-{os.urandom(8).hex()}{target.suffix}")
        replace(source, target)
    return target.name


def _move(source: Path, target: Path) -> None:
    # An identical target is left in place, so it doesn't matter if a reader has it open.
    if not (target.exists() and filecmp.cmp(source, target, shallow=False)):
        os.replace(source, target)


@contextlib.contextmanager
def _refusal_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise PermissionError(
            error.errno,
            f"{path} can't be replaced, so it is left as it was. Close the program that has it "
            "open, check that you may write to it, or save under another name.",
        ) from error


def delete(path: Path, leftovers: Path | None = None) -> None:
    """Delete a file or a folder, as far as the system allows.

    Each file first gets a name that is never used again, so a deletion that takes effect late
    can't remove anything else. A file that can't be deleted yet waits for `finish_deleting` in
    the folder `leftovers`, which is by default the parent of `path`.
    """
    leftovers = leftovers or path.parent
    with contextlib.suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            for inner in list(path.iterdir()):
                delete(inner, leftovers)
            path.rmdir()
        else:
            path.replace(leftovers / f"{_DELETED}{uuid.uuid4().hex}").unlink()


def finish_deleting(folder: Path) -> None:
    for path in folder.glob(f"{_DELETED}*"):
        with contextlib.suppress(OSError):
            path.unlink()


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()
