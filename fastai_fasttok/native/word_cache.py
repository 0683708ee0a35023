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


class _RunningJob:
    """The cache holds a weak reference to this, so an interrupted job also counts as over."""


class WordCache:
    """A table of each word's ids, and a table of those ids' tokens. An engine's threads share it.

    A full table keeps its words, which include the common ones, until refusing new words has cost
    more than starting again would. A chunk in progress keeps the tables that it began with.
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
        """Make room for a job of this much text. Its result needs every token, so all are kept."""
        self._claim()
        # Distinct words grow about as (length) ** 0.7.
        distinct = min(int(1.8 * characters**0.7), self.max_bytes // 128)
        if 100 * len(self._tables[0]) < distinct:
            # Rehashing a few entries would touch every page of the new table while threads wait.
            self._start_again()
        with self.use() as (words, tokens):
            words.reserve(distinct)
            tokens.reserve(distinct // 2 * with_tokens)
        self._jobs.add(job := _RunningJob())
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
            self._jobs: WeakSet[_RunningJob] = WeakSet()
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
