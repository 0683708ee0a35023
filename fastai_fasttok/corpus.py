"""Tokenized rows as flat arrays."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import display
from fastai_fasttok.checks import tokens_of
from fastai_fasttok.errors import require_version
from fastai_fasttok.native import compiled
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.reports.coverage import Coverage, measure
from fastai_fasttok.spellings import is_packed
from fastai_fasttok.texts import NO_MARKERS, Markers

Ids = NDArray[np.int32]
Offsets = NDArray[np.int64]

PICKLE_VERSION = 1
# numpy widens int32 indices before it uses them, so long arrays are walked in blocks.
BLOCK = 1 << 20


class TokenizedCorpus:
    """Rows of token ids: row `i` is `ids[offsets[i]:offsets[i + 1]]`, spelled out by `itos`.

    `len(corpus)` counts the rows, and iterating gives each.

    Attributes:
        ids: All ids, as int32.
        offsets: Where each row starts and ends.
        itos: A model's vocabulary, or else the corpus's tokens in the order first seen.
        recipe: How the rows were made, so that predictions can be tokenized alike.
        markers: Which of `xxbos`, `xxeos` and `xxfld` the rows were given.
        columns: Labels stored with the rows, as a `pyarrow.Table`, or None.
    """

    def __init__(
        self,
        ids: Ids,
        offsets: Offsets,
        itos: Sequence[str],
        recipe: Recipe | None = None,
        columns: Any = None,
        markers: Markers = NO_MARKERS,
    ) -> None:
        self.ids = ids
        self.offsets = offsets
        self._itos: Any = itos
        self.recipe = recipe
        self.columns = columns
        self.markers = markers

    @property
    def itos(self) -> list[str]:
        return self._itos.as_list() if is_packed(self._itos) else self._itos  # type: ignore[no-any-return]

    @itos.setter
    def itos(self, itos: list[str]) -> None:
        self._itos = itos

    @property
    def spellings(self) -> Sequence[str]:
        """`itos`, for this package's use: still as bytes, if nobody has asked for the list."""
        packed = getattr(self, "_itos", None)
        return packed if is_packed(packed) and packed.strings is None else self.itos  # type: ignore[return-value, union-attr]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> Ids: ...
    @overload
    def __getitem__(self, index: slice) -> TokenizedCorpus: ...
    def __getitem__(self, index: int | slice) -> Ids | TokenizedCorpus:
        """A row as a view of `ids`, or consecutive rows as a corpus that shares them."""
        if not isinstance(index, slice):
            return self._row(self._position(index))
        start, stop, step = index.indices(len(self))
        if step != 1:
            raise ValueError("A slice of a corpus is a view, so it can't have a step.")
        return self._slice(start, max(start, stop))

    def __iter__(self) -> Iterator[Ids]:
        return chain.from_iterable(
            map(ids.__getitem__, starmap(slice, pairwise(offsets.tolist())))
            for ids, offsets in self.parts()
        )

    def parts(self) -> Iterator[tuple[Ids, Offsets]]:
        """`ids` and `offsets` of each contiguous part: one in memory, one per shard on disk."""
        yield self.ids, self.offsets

    @property
    def lengths(self) -> Offsets:
        """Tokens per row."""
        return np.diff(self.offsets)

    def take(self, positions: NDArray[np.int64]) -> Ids:
        """`ids[positions]`, without joining the shards of a stored corpus."""
        positions, size = np.asarray(positions), int(self.offsets[-1])
        if positions.size and positions.dtype.kind not in "iu":
            raise IndexError(f"Positions are whole numbers, not {positions.dtype}.")
        for position in positions[(positions < -size) | (positions >= size)][:1]:
            raise IndexError(f"Position {position} is out of range for {size:,} tokens.")
        positions = positions.astype(np.int64)
        positions[positions < 0] += size
        taken = np.empty(positions.shape, np.int32)
        start = 0
        for ids, _ in self.parts():
            inside = (start <= positions) & (positions < start + len(ids))
            taken[inside] = ids[positions[inside] - start]
            start += len(ids)
        return taken

    def tokens(self, row: int) -> list[str]:
        """One row as strings."""
        return [self.itos[i] for i in self[row].tolist()]

    def to_lists(self) -> list[list[str]]:
        """Every row as strings, which the rows share."""
        return spell_all((*part, self.itos) for part in self.parts())

    def counts(self) -> NDArray[np.int64]:
        """How often each token of `itos` occurs."""
        counts = np.zeros(len(self.spellings), np.int64)
        for ids, _ in self.parts():
            if compiled.arrays:
                compiled.arrays.add_counts(ids, counts)
            else:
                for start in range(0, len(ids), BLOCK):
                    counts += np.bincount(ids[start : start + BLOCK], minlength=len(counts))
        return counts

    def coverage(self, vocab: Any) -> Coverage:
        """How much of the corpus `vocab` knows: a list of strings, or fastai's vocabulary."""
        return measure(self.spellings, self.counts(), self.lengths, self.parts, tokens_of(vocab))

    def save(self, path: str | os.PathLike[str], columns: Any = None) -> None:
        """Store the corpus in the folder `path`, with `columns` (a table of labels) beside it."""
        from fastai_fasttok.storage import save_corpus

        save_corpus(self, path, columns)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> TokenizedCorpus:
        """Open a stored corpus. Its rows are memory-mapped, not read."""
        from fastai_fasttok.storage import load_corpus

        return load_corpus(path)

    def _position(self, index: int) -> int:
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"Row {row} is out of range for a corpus of {len(self):,} rows.")
        return row % len(self)

    def _row(self, row: int) -> Ids:
        return self.ids[self.offsets[row] : self.offsets[row + 1]]

    def _slice(self, start: int, stop: int) -> TokenizedCorpus:
        offsets = self.offsets[start : stop + 1]
        columns = None if self.columns is None else self.columns.slice(start, stop - start)
        ids = self.ids[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        return TokenizedCorpus(ids, offsets, self._itos, self.recipe, columns, self.markers)

    def __reduce__(self) -> tuple[Any, ...]:
        recipe = self.recipe and self.recipe.to_state()
        fields = self.ids, self.offsets, self.itos, recipe, self.columns, tuple(self.markers)
        return _unpickle, (PICKLE_VERSION, *fields)

    def __repr__(self) -> str:
        return (
            f"TokenizedCorpus({len(self):,} rows, {int(self.offsets[-1]):,} tokens, "
            f"{len(self.spellings):,} in itos)"
        )

    def _repr_html_(self) -> str:
        shown = range(min(len(self), display.ROWS))
        starts = [[self.spellings[i] for i in self[row][: display.TOKENS + 1]] for row in shown]
        return display.token_table(repr(self), starts, [len(self[row]) for row in shown], len(self))


def _unpickle(version: int, *fields: Any) -> TokenizedCorpus:
    require_version("This pickled corpus", version, PICKLE_VERSION)
    ids, offsets, itos, recipe, columns, markers = fields
    recipe = recipe and Recipe.from_state(recipe)
    return TokenizedCorpus(ids, offsets, itos, recipe, columns, Markers(*markers))


def offsets_of(lengths: Sequence[int] | NDArray[Any]) -> Offsets:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def number_tokens(rows: Iterable[Sequence[str]]) -> tuple[Ids, Offsets, list[str]]:
    """Rows of strings as ids, offsets and their tokens in the order first seen."""
    rows = list(rows)
    itos = list(dict.fromkeys(chain.from_iterable(rows)))
    stoi = {token: i for i, token in enumerate(itos)}
    ids = np.fromiter(map(stoi.__getitem__, chain.from_iterable(rows)), np.int32)
    return ids, offsets_of([len(row) for row in rows]), itos


def own_tokens(ids: Ids, itos: Sequence[str]) -> tuple[Ids, list[str]]:
    """`ids` with a table of their tokens alone, in time that doesn't grow with `itos`."""
    used, places = np.unique(ids, return_inverse=True)
    return places.astype(np.int32), [itos[i] for i in used.tolist()]


def spell_out(ids: Ids, offsets: Offsets, itos: Sequence[str]) -> list[list[str]]:
    return spell_all([(ids, offsets, itos)])


def spell_all(parts: Iterable[tuple[Ids, Offsets, Sequence[str]]]) -> list[list[str]]:
    """The rows of all `parts`, as strings."""
    rows: list[list[str]] = []
    if compiled.arrays:
        compiled.arrays.spell_out(parts, rows)
        return rows
    for ids, offsets, itos in parts:
        tokens = list(map(itos.__getitem__, ids.tolist()))
        rows += [tokens[start:stop] for start, stop in pairwise(offsets.tolist())]
    return rows


def translate(ids: Ids, lookup: Ids, out: Ids) -> None:
    """Set `out`, which may be `ids` itself, to `lookup[ids]`."""
    if compiled.arrays:
        compiled.arrays.translate(ids, lookup, out)
        return
    for start in range(0, len(ids), BLOCK):
        out[start : start + BLOCK] = lookup[ids[start : start + BLOCK]]
