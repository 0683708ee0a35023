"""The types that all readers share. A reader splits a file into parts, and a part into blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fastai_fasttok.errors import InputError, warn

# The size of one shard's input. It limits the memory in use, and the work that a crash loses.
BLOCK_BYTES = 32 << 20

Item = TypeVar("Item")


class RowBlock(NamedTuple):
    """Consecutive rows of the input, few enough to hold in memory."""

    location: str  # the first row's file and line, for messages
    texts: list[Any]  # Arrow arrays or lists, which may have missing values
    labels: list[Any]  # an Arrow array for each of `InputOptions.keep`
    # The kept columns that had no type in the file, and so may be numbers written as text.
    untyped: tuple[str, ...] = ()
    warnings: Sequence[str] = ()
    skipped: Sequence[str] = ()  # the location and the fault of each skipped row
    size: int = 0  # about how many bytes of input the rows took


class InputPart(NamedTuple):
    """A part of the input that one worker can read alone. It holds no data, and can be pickled."""

    read: Callable[[], Iterator[RowBlock]]
    rows: int | None  # an estimate for the progress bar, if there is one
    # The size on disk; for a span of a text file, the whole file's. Small parts share a shard.
    size: int


@dataclass
class InputWarnings:
    """Collects the warnings of all blocks, so that the user sees each one once."""

    messages: list[str] = field(default_factory=list)
    skipped_rows: int = 0
    first_skipped: str = ""

    def add(self, block: RowBlock) -> None:
        self.merge(InputWarnings(list(block.warnings), len(block.skipped), *block.skipped[:1]))

    def merge(self, later: "InputWarnings") -> None:
        self.messages += later.messages
        self.skipped_rows += later.skipped_rows
        self.first_skipped = self.first_skipped or later.first_skipped

    def emit(self) -> None:
        for message in dict.fromkeys(self.messages):
            warn(message)
        if self.skipped_rows:
            warn(f"Skipped {self.skipped_rows:,} bad row(s). The first is {self.first_skipped}.")


@dataclass(frozen=True)
class InputOptions:
    """How to read the input. All fields but the last are `encode_files`'s arguments."""

    text: tuple[str, ...] = ("text",)
    keep: tuple[str, ...] = ()
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool = True
    quote_char: str = '"'
    escape_char: str | None = None
    header_line: int | None = None
    suffix: str = ".txt"
    block_bytes: int = BLOCK_BYTES
    skip_bad_rows: bool = False
    # Whether a large text file is scanned first, so that its spans can be read in any order.
    random_access: bool = True

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.text + self.keep

    def block(self, location: str, wanted: list[Any], **more: Any) -> RowBlock:
        return RowBlock(location, wanted[: len(self.text)], wanted[len(self.text) :], **more)

    def refuse_row(self, fault: str, remedy: str, skipped: list[str]) -> None:
        if not self.skip_bad_rows:
            skip = "skip_bad_rows=True (--skip-bad-rows)"
            raise InputError(f"{fault}. {remedy} To skip and count such rows, pass {skip}.")
        skipped.append(fault)


def option(name: str) -> str:
    """An option's name for a message, both as a Python argument and as a command-line flag."""
    return f"{name}= (--{name.replace('_', '-')})"


class ColumnNames:
    """Finds a column by its exact name, or else ignoring case and surrounding spaces."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._indices.setdefault(name.strip().casefold(), []).append(index)

    def __contains__(self, name: str) -> bool:
        return name.strip().casefold() in self._indices

    def find(self, path: Path | str, name: str, hint: str = "") -> int:
        alike = self._indices.get(name.strip().casefold(), [])
        found = [index for index in alike if self._names[index] == name] or alike
        if len(found) == 1:
            return found[0]
        listed = ", ".join(f"{each!r:.40}" for each in self._names[:50])
        if found:
            raise InputError(f"{path} has {len(found)} columns {name!r}: {listed}. Rename one.")
        raise InputError(f"{path} has no column {name!r}. Its columns are: {listed}.{hint}")


def group_by_size(
    items: Iterable[Item], size_of: Callable[[Item], int], enough: int
) -> Iterator[list[Item]]:
    """Group consecutive items. A group ends as soon as its total size reaches `enough`."""
    run, size = [], 0
    for item in items:
        run.append(item)
        if (size := size + size_of(item)) >= enough:
            yield run
            run, size = [], 0
    if run:
        yield run
