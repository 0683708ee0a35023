"""Rows of tokens as one flat array of ids, and the offsets at which the rows start."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.native import compiled
from fastai_fasttok.native.fallbacks import TokenList
from fastai_fasttok.native.threads import Threads

Ids = NDArray[np.int32]
Offsets = NDArray[np.int64]

# numpy widens int32 indices before it uses them, so long arrays are walked in blocks.
BLOCK = 1 << 20
_SHORT_BLOCK = 1 << 17  # which stays in the CPU's cache


def offsets_of(lengths: Sequence[int] | NDArray[Any]) -> Offsets:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def number_tokens(rows: Iterable[Sequence[str]]) -> tuple[Ids, Offsets, list[str]]:
    """Rows of strings as ids, offsets and their tokens in the order first seen."""
    rows, table = list(rows), TokenList()
    return table.add_all(chain.from_iterable(rows)), offsets_of(list(map(len, rows))), list(table)


def to_strings(parts: Iterable[tuple[Ids, Offsets, Sequence[str]]]) -> list[list[str]]:
    """The rows of all `parts`, as strings."""
    rows: list[list[str]] = []
    compiled.arrays.to_strings(parts, rows)
    return rows


def translate(ids: Ids, lookup: Ids, out: Ids, cores: int = 1) -> None:
    """Set `out`, which may be `ids` itself, to `lookup[ids]`."""

    def translate_block(start: int) -> None:
        # Read without its sign, a negative id is refused like any other that is out of range.
        out[start : start + _SHORT_BLOCK] = lookup.take(
            ids[start : start + _SHORT_BLOCK].view(np.uint32)
        )

    starts = range(0, len(ids), _SHORT_BLOCK)
    with Threads.for_cores(min(cores, len(starts))) as threads:
        list(threads.map(translate_block, starts))


def translated(ids: Ids, lookup: Ids, cores: int) -> Ids:
    """`lookup[ids]`, written over `ids` unless they are read-only, as a cache's mapped file is."""
    out = ids if ids.flags.writeable else np.empty_like(ids)
    translate(ids, lookup, out, cores)
    return out


def lengths_at(offsets: Offsets, rows: NDArray[np.int64]) -> Offsets:
    """The lengths of these rows, without computing those of the others."""
    return offsets[1:].take(rows) - offsets[:-1].take(rows)
