"""The types that all readers share. A reader splits a file into parts, and a part into blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fastai_fasttok import _pickles
from fastai_fasttok.errors import InputError, printable

# About how much input is parsed at once. It fits the CPU's cache.
SPAN_BYTES = 1 << 20
# However short a row is, it takes about this much memory.
ROW_BYTES = 64

Item = TypeVar("Item")


class RowBlock(NamedTuple):
    """Consecutive rows of the input, few enough to hold in memory."""

    location: str  # the first row's file and line, for messages
    texts: list[Any]  # Arrow arrays or lists, which may have missing values
    labels: list[Any]  # an Arrow array for each of `InputOptions.keep`
    size: int  # about how many bytes the rows take
    # The kept columns that had no type in the file, and so may be numbers written as text.
    untyped: tuple[str, ...] = ()
    skipped: Sequence[str] = ()  # the location and the fault of each skipped row


class InputPart(NamedTuple):
    """A part of the input that one worker can read alone. It holds no data, and can be pickled."""

    read: Callable[[], Iterator[RowBlock]]
    rows: int | None  # an estimate for the progress bar, if there is one
    # The size on disk; for a part of a text file, the whole file's. Small parts share a shard.
    size: int


def option(name: str) -> str:
    """An option's name for a message, both as a Python argument and as a command-line flag."""
    return f"{name}= (--{name.replace('_', '-')})"


class Remedies(NamedTuple):
    """The caller's options, as errors name them. By default they are those of `encode_files`."""

    delimiter: str = option("delimiter")
    header: str = f"{option('header_line')} with the header's line number"
    no_header: str = f"{option('header_line')} as 0, and name the columns 0, 1, ..."
    quotes: str = "quotes=True (--quotes)"
    no_quotes: str = "quotes=False (--no-quotes)"
    # Whole sentences, which are empty for a caller that has no such option.
    encoding: str = f" Or pass {option('encoding')}, which for a file from Excel is often cp1252."
    other_quotes: str = (
        f" For other quoting, pass {option('quote_char')} or {option('escape_char')}."
    )
    skipping: str = " To skip and count such rows, pass skip_bad_rows=True (--skip-bad-rows)."


class DefaultSuffix(str):
    """A suffix that the user didn't ask for, so that it is no mistake if no file has it."""


@dataclass(frozen=True)
class InputOptions:
    """How to read the input. `encode_files` describes all the fields but the last two."""

    text: tuple[Any, ...] = ("text",)  # a CSV's columns may also be given by position
    keep: tuple[Any, ...] = ()
    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    quote_char: str = '"'
    escape_char: str | None = None
    header_line: int | None = None
    suffix: str = ".txt"
    block_bytes: int = 32 << 20
    skip_bad_rows: bool = False
    # Whether a large text file is scanned first, so that its parts can be read in any order.
    random_access: bool = False
    remedies: Remedies = Remedies()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not self.text:
            raise InputError("Name at least one column of texts.")
        if (self.header_line or 0) < 0:
            raise InputError(f"{option('header_line')} takes a line from 1 up, or 0 for no header.")
        if self.quotes is False and self.quote_char != '"':
            raise InputError(f"Pass either {option('quote_char')} or {self.remedies.no_quotes}.")
        chosen: dict[str, str] = {}
        for name, value, refused in (
            (option("quote_char"), self.quote_char or "", "\r\n "),
            (option("escape_char"), self.escape_char, "\r\n "),
            (self.remedies.delimiter, self.delimiter, "\r\n"),
        ):
            if value is None:
                continue
            if not isinstance(value, str) or len(value.encode()) != 1 or value in refused:
                raise InputError(f"{name} takes one ASCII character, not {value!r}.")
            if (other := chosen.setdefault(value, name)) != name:
                raise InputError(f"{name} and {other} can't both be {value!r}.")

    @property
    def wanted(self) -> tuple[Any, ...]:
        return self.text + self.keep

    @property
    def span_bytes(self) -> int:
        """The size of a block. A shard's input exceeds `block_bytes` by at most one block."""
        return max(min(self.block_bytes // 8, SPAN_BYTES), 1)

    def block(self, location: str, wanted: list[Any], size: int, **more: Any) -> RowBlock:
        return RowBlock(location, wanted[: len(self.text)], wanted[len(self.text) :], size, **more)

    def refuse_row(self, fault: str, remedy: str, skipped: list[str]) -> None:
        if not self.skip_bad_rows:
            raise InputError(f"{fault}. {remedy}{self.remedies.skipping}")
        skipped.append(fault)


class ColumnNames:
    """Finds a column by its position, its exact name, or its name in another case or spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._indices: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._indices.setdefault(name.strip().casefold(), []).append(index)

    def __contains__(self, name: str | int) -> bool:
        return bool(self._matches(name))

    def find(self, path: Path | str, name: str | int, hint: str = "") -> int:
        if len(found := self._matches(name)) == 1:
            return found[0]
        listed = ", ".join(f"{each!r:.40}" for each in self._names[:50])
        if found:
            raise InputError(f"{path} has {len(found)} columns {name!r}: {listed}. Rename one.")
        raise MissingColumn(f"{path} has no column {name!r}. Its columns are: {listed}.{hint}")

    def _matches(self, name: str | int) -> list[int]:
        if not isinstance(name, str):
            return [name % len(self._names)] if -len(self._names) <= name < len(self._names) else []
        alike = self._indices.get(name.strip().casefold(), [])
        return [index for index in alike if self._names[index] == name] or alike


@_pickles.named
class MissingColumn(InputError, KeyError):
    """A column that a table lacks. It is also a `KeyError`, which stock fastai raises."""

    def __str__(self) -> str:
        return printable(self.args[0])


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
