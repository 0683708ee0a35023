"""What every reader provides: parts that a worker can read alone, in blocks of bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fastai_fasttok.errors import InputError

# The input for one shard. It bounds the memory in use, and the work that a crash loses.
BLOCK_BYTES = 32 << 20

Item = TypeVar("Item")


class Block(NamedTuple):
    # Where its first row is, for messages.
    place: str
    # Arrow arrays or lists, which may have missing values.
    texts: list[Any]
    # Arrow arrays, one for each of `InputOptions.keep`.
    labels: list[Any]
    # Whether the file had no types, so that labels may be numbers spelled as text.
    untyped: bool = False
    notices: Sequence[str] = ()
    # The place and the fault of each row that was left out.
    skipped: Sequence[str] = ()


class Part(NamedTuple):
    """`read` can be pickled, and holds no data. `rows` is for the progress bar, if it is known."""

    read: Callable[[], Iterator[Block]]
    rows: int | None


@dataclass(frozen=True)
class InputOptions:
    """How to read. The fields are `encode_files`'s arguments."""

    text: tuple[str, ...] = ("text",)
    keep: tuple[str, ...] = ()
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool = True
    header_line: int | None = None
    suffix: str = ".txt"
    block_bytes: int = BLOCK_BYTES
    skip_bad_rows: bool = False

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.text + self.keep

    def block(self, place: str, wanted: list[Any], **more: Any) -> Block:
        return Block(place, wanted[: len(self.text)], wanted[len(self.text) :], **more)

    def refuse_row(self, fault: str, remedy: str, skipped: list[str]) -> None:
        if not self.skip_bad_rows:
            skip = "skip_bad_rows=True (--skip-bad-rows)"
            raise InputError(f"{fault}. {remedy} To skip and count such rows, pass {skip}.")
        skipped.append(fault)


def option(name: str) -> str:
    """An option in a message, which serves both the function and the command."""
    return f"{name}= (--{name.replace('_', '-')})"


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` is in `names`: exactly, or else in another letter case or between spaces."""
    exact = [place for place, found in enumerate(names) if found == name]
    folded = name.strip().casefold()
    return exact or [p for p, found in enumerate(names) if found.strip().casefold() == folded]


def find_column(path: Path | str, names: Sequence[str], name: str, hint: str = "") -> int:
    if len(found := matches(name, names)) == 1:
        return found[0]
    listed = ", ".join(f"{each!r:.40}" for each in names[:50])
    if found:
        raise InputError(f"{path} has {len(found)} columns {name!r}: {listed}. Rename one.")
    raise InputError(f"{path} has no column {name!r}. Its columns are: {listed}.{hint}")


def gathered(
    items: Iterable[Item], size_of: Callable[[Item], int], options: InputOptions
) -> Iterator[list[Item]]:
    """Runs of consecutive items, each of which just fills a block."""
    run, size = [], 0
    for item in items:
        run.append(item)
        if (size := size + size_of(item)) >= options.block_bytes:
            yield run
            run, size = [], 0
    if run:
        yield run
