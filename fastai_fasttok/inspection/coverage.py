"""The result of `TokenizedCorpus.coverage`: how many of a corpus's tokens are in a vocabulary."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.inspection import display
from fastai_fasttok.native.id_arrays import BLOCK
from fastai_fasttok.native.itos import id_lookup
from fastai_fasttok.vocabularies import UNKNOWN_TOKENS

Counts = NDArray[np.int64]
# The `ids` and `offsets` of consecutive rows, as `TokenizedCorpus.parts` gives them.
_Rows = tuple[NDArray[np.int32], Counts]

UNKNOWN_SHOWN = 10
TOKENS_AROUND = 5
_PERCENTILES = (0, 25, 50, 75, 90, 99, 100)
_SIZES_SHOWN = (1_000, 3_000, 10_000, 30_000, 60_000, 100_000, 300_000)
_POINTS_DRAWN = 60


@_pickles.named
class Unknown(NamedTuple):
    """A token that the vocabulary lacks, the first row that has it, and the tokens around it."""

    token: str
    occurrences: int
    row: int
    context: list[str]


@_pickles.named
@dataclass(frozen=True, repr=False)
class Coverage:
    """How much of a corpus is in a vocabulary. `TokenizedCorpus.coverage` returns one.

    Attributes:
        token_share: `known_tokens`, those in the vocabulary, as a share of all `tokens`.
        distinct_share: `known_distinct` as a share of the `distinct` tokens.
        unknown: The most common unknown tokens, with `token`, `occurrences`, `row` and `context`.
        lengths: The number of tokens per row, by percentile.
        by_size: For each size n, the share of all tokens that the n most common tokens make up.
    """

    vocabulary_size: int
    tokens: int
    known_tokens: int
    distinct: int
    known_distinct: int
    unknown: list[Unknown]
    lengths: dict[int, int]
    by_size: dict[int, float]
    # A sentence to show below the tables.
    _note: str = ""

    @property
    def token_share(self) -> float:
        return self.known_tokens / self.tokens if self.tokens else 1.0

    @property
    def distinct_share(self) -> float:
        return self.known_distinct / self.distinct if self.distinct else 1.0

    def _tables(self) -> list[display.Table]:
        shares: list[list[display.Cell]] = [
            ["all tokens", self.tokens, self.known_tokens, self.token_share],
            ["distinct tokens", self.distinct, self.known_distinct, self.distinct_share],
        ]
        unknown: list[list[display.Cell]] = [
            [display.Verbatim(token), count, row, display.Verbatim(" ".join(context))]
            for token, count, row, context in self.unknown
        ]
        sizes = [[size, self.by_size[size]] for size in _SIZES_SHOWN if size in self.by_size]
        in_vocabulary = f"in the vocabulary (size {self.vocabulary_size:,})"
        lengths: list[display.Cell] = ["tokens per row", *self.lengths.values()]
        tables = [
            display.Table(["", "in the corpus", in_vocabulary, "coverage"], shares),
            display.Table(["unknown token", "count", "first seen in row", "context"], unknown),
            display.Table(["percentile", *self.lengths], [lengths] if self.lengths else []),
            display.Table(["with max_vocab", "coverage would be"], sizes),
            display.Table([], [[self._note]] if self._note else []),
        ]
        return [table for table in tables if table.rows]

    def __repr__(self) -> str:
        return display.as_text(self._tables())

    def _repr_html_(self) -> str:
        chart = display.coverage_chart(self.by_size, self.vocabulary_size, self.token_share)
        return display.as_html(self._tables()) + chart


def measure(
    itos: Sequence[str],
    counts: Counts,
    lengths: Counts,
    parts: Callable[[], Iterable[_Rows]],
    vocabulary: Sequence[str],
    unknown_tokens: Sequence[str] = UNKNOWN_TOKENS,
) -> Coverage:
    if vocabulary is itos:  # this shortcut avoids making a string of every token
        known = id_lookup(itos, dict.fromkeys(unknown_tokens, 1)) == 0
    else:
        known = id_lookup(itos, dict.fromkeys(set(vocabulary).difference(unknown_tokens), 1)) > 0
    unknown = np.flatnonzero(~known & (counts > 0))
    if len(unknown) > UNKNOWN_SHOWN:
        least = np.partition(counts[unknown], -UNKNOWN_SHOWN)[-UNKNOWN_SHOWN]
        unknown = unknown[counts[unknown] >= least]
    most_common = unknown[np.argsort(-counts[unknown], kind="stable")[:UNKNOWN_SHOWN]].tolist()
    examples = _first_occurrences(most_common, len(counts), parts())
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
            for i in most_common
        ],
        dict(zip(_PERCENTILES, map(int, percentiles), strict=False)),
        _by_size(counts),
    )


def _first_occurrences(
    wanted: list[int], size: int, parts: Iterable[_Rows]
) -> dict[int, tuple[int, list[int]]]:
    """The first row of each wanted id, and the ids around it. Reading stops once all are found."""
    is_wanted = np.zeros(size, bool)
    is_wanted[wanted] = True
    found: dict[int, tuple[int, list[int]]] = {}
    first_row = 0
    for ids, offsets in parts if wanted else ():
        for start in range(0, len(ids), BLOCK):
            positions = start + np.flatnonzero(is_wanted[ids[start : start + BLOCK]])
            for position in positions[np.unique(ids[positions], return_index=True)[1]].tolist():
                row = int(np.searchsorted(offsets, position, "right")) - 1
                first = max(position - TOKENS_AROUND, offsets[row])
                around = ids[first : min(position + TOKENS_AROUND + 1, offsets[row + 1])]
                found[int(ids[position])] = first_row + row, around.tolist()
                is_wanted[ids[position]] = False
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
