"""Plain Python versions of arrays.pyx and of `TokenTable`, for an install without a compiler.

The compiled versions have the docstrings, and `compiled` chooses between the two.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, filterfalse, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Integers = NDArray[np.int64]
Flags = NDArray[np.uint8]

# numpy widens int32 ids to int64 before it counts them, so long arrays are counted in blocks.
_BLOCK = 1 << 20


def version_of(mapping: object) -> object:
    return object()


def has_items(items: Sequence[Any], copy: list[Any]) -> bool:
    return copy == list(items)


def add_counts(ids: Ids, counts: Integers) -> None:
    for start in range(0, len(ids), _BLOCK):
        counts += np.bincount(ids[start : start + _BLOCK], minlength=len(counts))


def copy_runs(
    source: Ids, starts: Integers, lengths: Integers, out: NDArray[Any], targets: Integers
) -> None:
    for start, length, target in zip(starts, lengths, targets, strict=True):
        out[target : target + length] = source[start : start + length]


def write_numbers(ids: Ids, numbers: Ids, out: Ids, counts: Integers | None) -> bytes:
    found = np.where(ids < len(numbers), numbers.take(ids, mode="clip"), 0) - 1
    is_left = (found < 0) | (counts is not None and found >= len(counts))
    out[:] = np.where(is_left, ids, found)
    if counts is not None:
        add_counts(out[~is_left], counts)
    return np.flatnonzero(is_left).astype(np.int64).tobytes()


def set_numbers(ids: Ids, values: Ids, numbers: Ids) -> None:
    numbers[ids] = values + 1


def mark_numbered(ids: Ids, is_numbered: Flags) -> bytes:
    new = np.fromiter(dict.fromkeys(ids[is_numbered[ids] == 0].tolist()), np.int32)
    is_numbered[new] = 1
    return new.tobytes()


def count_characters(values: list[Any], out: Integers) -> bool:
    if are_strings := set(map(type, values)) <= {str}:
        out[:] = list(map(len, values))
    return are_strings


def to_strings(parts: Iterable[tuple[Ids, Integers, Sequence[str]]], rows: list[list[str]]) -> None:
    for ids, offsets, itos in parts:
        tokens = list(map(itos.__getitem__, ids.tolist()))
        rows += [tokens[start:stop] for start, stop in pairwise(offsets.tolist())]


def numbered_objects(kind: Any, numbers: Integers, name: str, shared: dict[str, Any]) -> list[Any]:
    instances = [object.__new__(kind) for _ in numbers]
    for instance, number in zip(instances, numbers.tolist(), strict=True):
        vars(instance).update({name: number, **shared})
    return instances


def swap_down(values: Integers, draws: NDArray[np.uint32]) -> int:
    remaining = len(values)
    for draw in draws.tolist():
        if (chosen := draw >> (32 - remaining.bit_length())) < remaining:
            remaining -= 1
            values[chosen], values[remaining] = values[remaining], values[chosen]
    return remaining


def take_from_shards(shards: list[Any], starts: Integers, positions: Integers, out: Ids) -> None:
    numbers = starts.searchsorted(positions, "right") - 1
    for number in np.unique(numbers).tolist():
        inside = numbers == number
        out[inside] = shards[number].ids[positions[inside] - starts[number]]


class TokenList(Sequence[str]):
    """A list of distinct tokens, which gives each new token the next id."""

    def __init__(self) -> None:
        self._tokens: list[str] = []
        self._ids: dict[str, int] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass

    def __len__(self) -> int:
        return len(self._tokens)

    def __getitem__(self, number: Any) -> Any:
        return self._tokens[number]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tokens)

    def add_all(self, tokens: Iterable[str]) -> Ids:
        tokens = list(tokens)
        new = list(filterfalse(self._ids.__contains__, dict.fromkeys(tokens)))
        self._ids.update(zip(new, count(len(self))))
        self._tokens += new
        return np.fromiter(map(self._ids.__getitem__, tokens), np.int32, len(tokens))

    def take(self, numbers: Ids) -> Sequence[str]:
        return list(map(self._tokens.__getitem__, numbers.tolist()))


class TokenTable(TokenList):
    def add_all(self, tokens: Iterable[str]) -> Ids:
        known = len(self)
        ids = super().add_all(tokens)
        if not all(isinstance(token, str) for token in self[known:]):
            raise TypeError("Tokens must be strings.")
        return ids
