"""Numbers tokens in the order in which they first occur, however the work was split.

An engine's own ids depend on what it tokenized before and on the timing of its threads, so each
chunk's ids are translated in three steps. Only the second has to take the chunks in order, and it
sees only the few ids that are new:

1. `find_new`, on any thread, lists the chunk's ids that have no number yet.
2. `number_new` numbers those.
3. `write`, on any thread, writes the chunk's numbers to the output, and counts them.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.native import compiled
from fastai_fasttok.native.fallbacks import TokenList
from fastai_fasttok.native.id_arrays import Ids, translate

# A chunk is sparse if the engine's table has this many times more tokens than the chunk has ids.
# Such a chunk is numbered without allocating arrays as long as that table.
_SPARSE = 100


class _Translation:
    """Maps the ids of an engine's table of tokens, which may still be growing, to their numbers."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.numbers: Ids = np.empty(0, np.int32)
        # A byte for each id, so that looking for new ids reads less memory than `numbers` has.
        self._is_numbered: NDArray[np.uint8] = np.empty(0, np.uint8)

    def unnumbered(self, ids: Ids) -> Ids:
        flags = self._is_numbered
        if len(flags) <= len(self.table):
            return ids
        return np.frombuffer(compiled.arrays.unnumbered(ids, flags), np.int32)

    def claim(self, ids: Ids) -> Ids:
        """Return the distinct `ids` that have no number yet. The caller must now number them."""
        # Leave room for the tokens that the threads add meanwhile.
        if (size := 1 << (len(self.table) * 5 // 4).bit_length()) > len(self.numbers):
            # The arrays are replaced and not resized, because other threads may be reading them.
            self.numbers = _widened(self.numbers, size)
            self._is_numbered = _widened(self._is_numbered, size)
        return np.frombuffer(compiled.arrays.mark_numbered(ids, self._is_numbered), np.int32)


def _widened(array: NDArray[Any], size: int) -> NDArray[Any]:
    """A longer copy. Its zeros cost neither time nor memory until they are used."""
    wider = np.zeros(size, array.dtype)
    wider[: len(array)] = array
    return wider


class NewIds(NamedTuple):
    """The ids of a chunk that had no number in `translation` when `find_new` ran."""

    ids: Ids
    translation: _Translation | None


class Numbering:
    """The numbers of one corpus, which may be built in any number of jobs, one after the other."""

    def __init__(self, counting: bool = True) -> None:
        self._translation = _Translation(None)
        self._size = 0
        # As long as all chunks share one engine's table, the tokens are its ids, in order...
        self._ids = [np.empty(0, np.int32)]
        # ...and after that they are copied to a table in which each token's id is its number.
        self._table: TokenList | None = None
        # A thread takes an array from this list while it counts, and then puts it back.
        self._counts: list[NDArray[np.int64]] | None = [] if counting else None

    def __len__(self) -> int:
        return self._size

    def tokens(self, start: int = 0) -> Sequence[str]:
        """The tokens, from the number `start` on."""
        if self._table is not None or self._size == 0:
            return self._own_table().take(np.arange(start, self._size, dtype=np.int32))
        self._ids = [np.concatenate(self._ids)]
        return self._translation.table.take(self._ids[0][start:])  # type: ignore[no-any-return]

    def counts(self) -> NDArray[np.int64]:
        """How often each number has been written."""
        assert self._counts is not None
        total = np.zeros(self._size, np.int64)
        for counts in self._counts:
            total[: len(counts)] += counts[: self._size]
        return total

    def number(self, tokens: Iterable[str]) -> Ids:
        """The number of each token. New tokens get the next numbers, and nothing is counted."""
        table = self._own_table()
        with table:  # which frees the table's old slots when it has grown
            numbers = table.add_all(tokens)
        self._size = len(table)
        return numbers

    def find_new(self, chunk: Encoded) -> NewIds:
        translation = self._translation
        if translation.table is not chunk.itos:
            return NewIds(chunk.ids, None)
        return NewIds(translation.unnumbered(chunk.ids), translation)

    def number_new(self, chunk: Encoded, found: NewIds) -> Ids:
        """Number the new ids. In the array returned, item `i` is the number of id `i`."""
        if not hasattr(chunk.itos, "add_all"):
            # The chunk has a list of its own tokens, in the order in which they occur.
            return self.number(chunk.itos)
        if self._translation.table is not chunk.itos:
            if self._size:
                self._own_table()
            self._translation = _Translation(chunk.itos)
        translation = self._translation
        new = translation.claim(found.ids if found.translation is translation else chunk.ids)
        if self._table is not None:
            numbers = self.number(translation.table.take(new))
        else:
            numbers = np.arange(self._size, self._size + len(new), dtype=np.int32)
            self._ids.append(new)
            self._size += len(new)
        translation.numbers.put(new, numbers)
        return translation.numbers

    def write(self, ids: Ids, numbers: Ids, out: Ids) -> None:
        translate(ids, numbers, out)
        if self._counts is None:
            return
        try:
            counts = self._counts.pop()
        except IndexError:
            counts = np.empty(0, np.int64)
        if len(counts) < self._size:
            counts = _widened(counts, 2 * self._size)
        compiled.arrays.add_counts(out, counts)
        self._counts.append(counts)

    def _own_table(self) -> TokenList:
        if self._table is None:
            table = compiled.token_table()
            table.add_all(self.tokens() if self._size else ())
            self._table, self._ids = table, []
        return self._table


def is_sparse(chunk: Encoded) -> bool:
    return _SPARSE * len(chunk.ids) + 10_000 < len(chunk.itos)


def with_own_table(chunk: Encoded) -> Encoded:
    """`chunk` with an `itos` of only its tokens. The cost doesn't grow with the engine's table."""
    numbering, source = Numbering(counting=False), chunk.itos
    ids = np.empty_like(chunk.ids)
    if is_sparse(chunk):
        ids = numbering.number(source.take(chunk.ids))  # type: ignore[attr-defined]
    else:
        numbering.write(chunk.ids, numbering.number_new(chunk, NewIds(chunk.ids, None)), ids)
    return chunk._replace(ids=ids, itos=numbering.tokens())
