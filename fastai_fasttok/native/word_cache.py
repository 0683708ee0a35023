"""The cache of words, kept within a memory bound."""

import contextlib
import os
from collections.abc import Iterator

from fastai_fasttok.native.tables import IdMap, TokenTable

# The words' table stops growing at 160 MB; the tokens' strings have the rest.
MAX_BYTES = 384 << 20
_WORDS_SHARE = 5 / 12


class WordCache:
    """Each word's ids, and the tokens that they number. An engine's threads share one.

    When it is full it starts again from empty, which costs little, since common words come back
    at once. Chunks under way keep the tables that they began with.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.max_bytes = max_bytes
        self._start_again()

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self._tables)

    def expect(self, characters: int, with_tokens: bool) -> None:
        """Size the tables for this much prose. Distinct words grow about as (length) ** 0.7."""
        distinct = min(int(1.8 * characters**0.7), self.max_bytes // 128)
        with self.use() as (words, tokens):
            words.reserve(distinct)
            tokens.reserve(distinct // 3 * with_tokens)

    @contextlib.contextmanager
    def use(self) -> Iterator[tuple[IdMap, TokenTable]]:
        """The tables for one chunk."""
        if self._process != os.getpid():
            # A fork may have copied a lock that a thread of the parent held.
            self._start_again()
        words, tokens = self._tables
        try:
            with words, tokens:
                yield words, tokens
        finally:
            if self._tables[0].full or self.nbytes > self.max_bytes:
                self._start_again()

    def _start_again(self) -> None:
        self._tables = IdMap(int(self.max_bytes * _WORDS_SHARE)), TokenTable()
        self._process = os.getpid()
