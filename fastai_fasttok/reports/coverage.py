"""How much of a corpus a vocabulary knows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import display
from fastai_fasttok.checks import UNKNOWN_SPELLINGS
from fastai_fasttok.spellings import id_lookup

Counts = NDArray[np.int64]
# `ids` and `offsets` of consecutive rows.
Part = tuple[NDArray[np.int32], Counts]

_UNKNOWN_SHOWN = 10
_TOKENS_AROUND = 5
_PERCENTILES = (0, 25, 50, 75, 90, 99, 100)
_SIZES_SHOWN = (1_000, 3_000, 10_000, 30_000, 60_000, 100_000, 300_000)
_POINTS_DRAWN = 60
_BLOCK = 1 << 20


class Unknown(NamedTuple):
    """A token that the vocabulary lacks, and the first row that has it."""

    token: str
    occurrences: int
    row: int
    context: list[str]


@dataclass(frozen=True, repr=False)
class Coverage:
    """`token_share` and `distinct_share` are the parts of the corpus that the vocabulary knows."""

    vocabulary_size: int
    tokens: int
    known_tokens: int
    distinct: int
    known_distinct: int
    # The commonest, in order.
    unknown: list[Unknown]
    # Tokens in a row, by percentile.
    lengths: dict[int, int]
    # The share of tokens that a vocabulary of the corpus's commonest would know, by its size.
    by_size: dict[int, float]

    @property
    def token_share(self) -> float:
        return self.known_tokens / self.tokens if self.tokens else 1.0

    @property
    def distinct_share(self) -> float:
        return self.known_distinct / self.distinct if self.distinct else 1.0

    def _tables(self) -> list[display.Table]:
        shares: list[list[display.Cell]] = [
            ["tokens", self.known_tokens, self.tokens, self.token_share],
            ["distinct tokens", self.known_distinct, self.distinct, self.distinct_share],
        ]
        unknown: list[list[display.Cell]] = [
            [display.Literal(token), count, row, display.Literal(" ".join(context))]
            for token, count, row, context in self.unknown
        ]
        sizes = [size for size in _SIZES_SHOWN if size in self.by_size]
        tables = [
            display.Table(
                [f"a vocabulary of {self.vocabulary_size:,}", "knows", "of", "share"], shares
            ),
            display.Table(["unknown", "count", "first row", "there"], unknown),
            display.Table(
                ["percentile", *self.lengths], [["tokens in a row", *self.lengths.values()]]
            ),
            display.Table(
                ["max_vocab", *sizes], [["would know", *map(self.by_size.__getitem__, sizes)]]
            ),
        ]
        return [table for table in tables if table.rows and len(table.header) > 1]

    def __repr__(self) -> str:
        return display.as_text(self._tables())

    def _repr_html_(self) -> str:
        chart = display.coverage_chart(self.by_size, self.vocabulary_size, self.token_share)
        return display.as_html(self._tables()) + chart


def measure(
    itos: Sequence[str],
    counts: Counts,
    lengths: Counts,
    parts: Callable[[], Iterable[Part]],
    vocabulary: Sequence[str],
) -> Coverage:
    known = id_lookup(itos, dict.fromkeys(set(vocabulary) - UNKNOWN_SPELLINGS, 1)) > 0
    unknown = np.flatnonzero(~known & (counts > 0))
    if len(unknown) > _UNKNOWN_SHOWN:
        least = np.partition(counts[unknown], -_UNKNOWN_SHOWN)[-_UNKNOWN_SHOWN]
        unknown = unknown[counts[unknown] >= least]
    commonest = unknown[np.argsort(-counts[unknown], kind="stable")[:_UNKNOWN_SHOWN]].tolist()
    examples = _first_places(commonest, len(counts), parts())
    percentiles: Any = (
        np.percentile(lengths, _PERCENTILES, method="inverted_cdf") if len(lengths) else []
    )
    return Coverage(
        len(vocabulary),
        int(counts.sum()),
        int(counts[known].sum()),
        int(np.count_nonzero(counts)),
        int(np.count_nonzero(counts[known])),
        [
            Unknown(itos[i], int(counts[i]), examples[i][0], [itos[j] for j in examples[i][1]])
            for i in commonest
        ],
        dict(zip(_PERCENTILES, map(int, percentiles), strict=False)),
        _by_size(counts),
    )


def _first_places(
    wanted: list[int], size: int, parts: Iterable[Part]
) -> dict[int, tuple[int, list[int]]]:
    """For each id its first row, and the ids around it. Reads no further than it must."""
    is_wanted = np.zeros(size, bool)
    is_wanted[wanted] = True
    found: dict[int, tuple[int, list[int]]] = {}
    first_row = 0
    for ids, offsets in parts if wanted else ():
        for start in range(0, len(ids), _BLOCK):
            places = start + np.flatnonzero(is_wanted[ids[start : start + _BLOCK]])
            for place in places[np.unique(ids[places], return_index=True)[1]].tolist():
                row = int(np.searchsorted(offsets, place, "right")) - 1
                first = max(place - _TOKENS_AROUND, offsets[row])
                around = ids[first : min(place + _TOKENS_AROUND + 1, offsets[row + 1])]
                found[int(ids[place])] = first_row + row, around.tolist()
                is_wanted[ids[place]] = False
            if len(found) == len(wanted):
                return found
        first_row += len(offsets) - 1
    return found


def _by_size(counts: Counts) -> dict[int, float]:
    covered = np.sort(counts[counts > 0])[::-1].cumsum()
    if not len(covered):
        return {}
    drawn = np.geomspace(1, len(covered), _POINTS_DRAWN).round().astype(int).tolist()
    sizes = sorted({*drawn, *(size for size in _SIZES_SHOWN if size <= len(covered))})
    return {size: float(covered[size - 1] / covered[-1]) for size in sizes}
