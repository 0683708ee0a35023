"""Numbers tokens in the order in which they first occur, however the work was split.

An engine's own ids depend on what it tokenized before and on the timing of its threads, so each
chunk's ids are translated. Any thread writes and counts the ids that have a number already, in one
pass. The caller's thread then takes the chunks in order, and numbers the few ids that are left.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.native import compiled
from fastai_fasttok.native.fallbacks import TokenList
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.native.threads import Threads

# A chunk is sparse if the engine's table has this many times more tokens than the chunk has ids.
# Such a chunk is numbered without allocating arrays as long as that table.
_SPARSE = 100


class Numbering:
    """The numbers of one corpus, which may be built in any number of jobs, one after the other."""

    def __init__(self, counting: bool = True) -> None:
        self._size = 0
        # The latest chunk's table of tokens. For each of its ids, a number plus 1, and a flag.
        self._source: Any = None
        self._numbers: Ids = np.empty(0, np.int32)
        self._is_numbered: NDArray[np.uint8] = np.empty(0, np.uint8)
        # As long as all chunks share one engine's table, the tokens are its ids, in order...
        self._ids = [np.empty(0, np.int32)]
        # ...and after that they are copied to a table in which each token's id is its number.
        self._table: TokenList | None = None
        # A thread takes an array from this list while it counts, and then puts it back.
        self._counts: list[NDArray[np.int64]] | None = [] if counting else None
        self._unfinished: deque[tuple[Ids, Callable[[], NDArray[np.int64]]]] = deque()

    def __len__(self) -> int:
        return self._size

    def tokens(self, start: int = 0) -> Sequence[str]:
        """The tokens, from the number `start` on."""
        if self._table is not None or self._size == 0:
            return self._own_table().take(np.arange(start, self._size, dtype=np.int32))
        self._ids = [np.concatenate(self._ids)]
        return self._source.take(self._ids[0][start:])  # type: ignore[no-any-return]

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

    def renumber(self, chunk: Encoded) -> Ids:
        """The numbers of one chunk's ids."""
        self.start_writing(chunk, out := np.empty_like(chunk.ids), Threads(0))
        self.finish_writing()
        return out

    def start_writing(self, chunk: Encoded, out: Ids, threads: Threads) -> None:
        """Have a thread write the chunk's numbers. `out` is right once `finish_writing` has run."""
        if chunk.itos is not self._source or not hasattr(chunk.itos, "add_all"):
            self.finish_writing()
            self._change_source(chunk)
        self._unfinished.append((out, threads.submit(self._write, chunk.ids, out)))

    def finish_writing(self, keep: int = 0) -> None:
        """Number the ids that the threads left, in all but the last `keep` chunks."""
        while len(self._unfinished) > keep:
            out, wait = self._unfinished.popleft()
            if len(left := wait()):
                self._number_new(ids := out[left])
                self._write(ids, ids)
                out[left] = ids

    def _write(self, ids: Ids, out: Ids) -> NDArray[np.int64]:
        """Write and count the numbers that are known, and return the indices of the other ids."""
        counts = None
        if self._counts is not None:
            try:
                counts = self._counts.pop()
            except IndexError:
                counts = np.empty(0, np.int64)
            counts = _with_room(counts, self._size)
        left = compiled.arrays.write_numbers(ids, self._numbers, out, counts)
        if self._counts is not None and counts is not None:
            self._counts.append(counts)
        return np.frombuffer(left, np.int64)

    def _change_source(self, chunk: Encoded) -> None:
        if self._size:
            self._own_table()
        self._source = chunk.itos
        if hasattr(chunk.itos, "add_all"):
            self._numbers, self._is_numbered = np.zeros(1, np.int32), np.zeros(1, np.uint8)
            self._number_new(chunk.ids)
        else:  # The chunk has a list of its own tokens, in the order in which they occur.
            self._numbers = self.number(chunk.itos) + 1

    def _number_new(self, ids: Ids) -> None:
        self._numbers = _with_room(self._numbers, len(self._source))
        self._is_numbered = _with_room(self._is_numbered, len(self._source))
        new = np.frombuffer(compiled.arrays.mark_numbered(ids, self._is_numbered), np.int32)
        if self._table is not None:
            numbers = self.number(self._source.take(new))
        else:
            numbers = np.arange(self._size, self._size + len(new), dtype=np.int32)
            self._ids.append(new)
            self._size += len(new)
        compiled.arrays.set_numbers(new, numbers, self._numbers)

    def _own_table(self) -> TokenList:
        if self._table is None:
            table = compiled.token_table()
            table.add_all(self.tokens() if self._size else ())
            self._table, self._ids = table, []
        return self._table


def _with_room(array: NDArray[Any], size: int) -> NDArray[Any]:
    """`array`, or a longer copy. It isn't resized, because other threads may be reading it."""
    if size <= len(array):
        return array
    # Zeros cost neither time nor memory until they are used.
    longer = np.zeros(4 * size, array.dtype)
    longer[: len(array)] = array
    return longer


def is_sparse(chunk: Encoded) -> bool:
    return _SPARSE * len(chunk.ids) + 10_000 < len(chunk.itos)


def with_own_table(chunk: Encoded) -> Encoded:
    """`chunk` with an `itos` of only its tokens. The cost doesn't grow with the engine's table."""
    numbering, source = Numbering(counting=False), chunk.itos
    if is_sparse(chunk):
        ids = numbering.number(source.take(chunk.ids))  # type: ignore[attr-defined]
    else:
        ids = numbering.renumber(chunk)
    return chunk._replace(ids=ids, itos=numbering.tokens())
