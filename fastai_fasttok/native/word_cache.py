"""The cache of words, kept within a memory bound."""

import contextlib
import os
from collections.abc import Iterator
from weakref import WeakSet

from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.native.tokens import TokenTable

# The words' table stops growing at 160 MB; the tokens have the rest.
MAX_BYTES = 384 << 20
_WORDS_SHARE = 5 / 12


class _Job:
    """Held weakly, so that a job counts as over however it is interrupted."""


class WordCache:
    """Each word's ids, and the tokens that they number. An engine's threads share one.

    A full table keeps its words, among which are the common ones, until refusing others has cost
    more than starting again would. Chunks under way keep the tables that they began with.
    """

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.max_bytes = max_bytes
        self._process: int | None = None
        self._claim()

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self._tables)

    @contextlib.contextmanager
    def expecting(self, characters: int, with_tokens: bool) -> Iterator[None]:
        """For a job of this much prose. Its tokens are all kept until it ends, for its result."""
        self._claim()
        # Distinct words grow about as (length) ** 0.7.
        distinct = min(int(1.8 * characters**0.7), self.max_bytes // 128)
        if 100 * len(self._tables[0]) < distinct:
            # Moving so few entries would touch every new page here, while the threads wait.
            self._start_again()
        with self.use() as (words, tokens):
            words.reserve(distinct)
            tokens.reserve(distinct // 2 * with_tokens)
        self._jobs.add(job := _Job())
        try:
            yield
        finally:
            self._jobs.discard(job)
            self._trim()

    @contextlib.contextmanager
    def use(self) -> Iterator[tuple[IdMap, TokenTable]]:
        """The tables for one chunk."""
        self._claim()
        words, tokens = self._tables
        try:
            with words, tokens:
                yield words, tokens
        finally:
            self._trim()

    def _claim(self) -> None:
        # A fork may have copied a lock that a thread of the parent held, and that thread's job.
        if self._process != os.getpid():
            self._start_again()
            self._jobs: WeakSet[_Job] = WeakSet()
            self._process = os.getpid()

    def _trim(self) -> None:
        words, tokens = self._tables
        if not self._jobs and self.nbytes > self.max_bytes:
            self._start_again()
        elif words.outgrown:
            self._start_again(tokens)

    def _start_again(self, tokens: TokenTable | None = None) -> None:
        words = IdMap(int(self.max_bytes * _WORDS_SHARE))
        self._tables = words, TokenTable() if tokens is None else tokens
