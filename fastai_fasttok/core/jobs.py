"""Runs an engine over the rows of one call, chunk by chunk and in order.

Compiled phases run on threads. Phases that call the user's code run on the caller's thread, so
that code needn't be thread-safe, and they are timed. The remaining rows move to worker processes
as soon as those times show that processes would finish them sooner.
"""

import contextlib
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from fastai_fasttok.core import workers
from fastai_fasttok.core.progress import advance, progress_bar
from fastai_fasttok.core.workers import Span
from fastai_fasttok.engines.base import Encoded, Engine, Phase
from fastai_fasttok.errors import warn
from fastai_fasttok.native.threads import Threads
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

# In characters. For a shorter chunk, handing it to a thread would be too much of the cost.
SHORTEST_CHUNK = 1 << 16
_WORTH_THREADS = 4 * SHORTEST_CHUNK
# What an empty row costs, in characters.
_ROW_COST = 16
# Chunks of Python work are cut to take about this long, so that the progress bar moves.
_CHUNK_SECONDS = 0.1
# Python work is timed for at least this long, so that one pause can't make it seem slow.
_SECONDS_TO_JUDGE = 0.25


@contextlib.contextmanager
def open_job(
    engine: Engine, recipe: Recipe, texts: Texts, n_cpus: int, faulty_rows: list[int] | None = None
) -> Iterator["Job"]:
    """Start a job. Leaving the block stops any workers at once.

    Rows that the engine flags, such as invalid Python for CuBERT, are added to `faulty_rows`.
    If that is None, they cause a warning.
    """
    job = Job(engine, recipe, texts, n_cpus)
    engine.renew()
    room = contextlib.nullcontext() if job.is_one_chunk else engine.expecting(job.characters)
    with room, job.threads, contextlib.closing(job), progress_bar(len(texts)):
        yield job
    if faulty_rows is not None:
        faulty_rows += job.faulty_rows
    elif job.faulty_rows:
        warn(engine.describe_faults(len(job.faulty_rows), job.faulty_rows[0]))


class _TimedPhases:
    """Times consecutive phases, all compiled or all Python. A chunk travels with its length."""

    def __init__(self, is_compiled: bool, phases: Iterable[Phase]) -> None:
        self.is_compiled = is_compiled
        self._steps = [phase.run for phase in phases]
        self.seconds, self.characters = 0.0, 0

    def __call__(self, chunk: tuple[int, Any]) -> tuple[int, Any]:
        (characters, value), start = chunk, time.perf_counter()
        for step in self._steps:
            value = step(value)
        seconds = time.perf_counter() - start
        self.seconds += seconds
        self.characters += characters
        return characters, value


class Job:
    def __init__(self, engine: Engine, recipe: Recipe, texts: Texts, n_cpus: int) -> None:
        self.texts = texts
        self.faulty_rows: list[int] = []
        self._engine, self._recipe, self._n_cpus = engine, recipe, n_cpus
        # How many characters there are up to the end of each row.
        self._ends = np.cumsum(texts.sizes() + _ROW_COST) if len(texts) > 1 else np.ones(1, int)
        self.characters = int(self._ends[-1])
        self.is_one_chunk = self.characters <= min(SHORTEST_CHUNK, engine.chunk_size)
        is_long = self.characters > min(_WORTH_THREADS, engine.chunk_size)
        self.threads = Threads.for_cores(n_cpus if is_long else 1)
        self._next_row = 0
        self._phases: list[_TimedPhases] = []
        self._running: Generator[tuple[Encoded, Any], None, None] | None = None

    def results(
        self, then: Callable[[Encoded], Any] | None = None
    ) -> Iterator[tuple[Encoded, Any]]:
        """Yield each chunk and `then(chunk)`, which runs on the thread that finished the chunk."""

        def finish(chunk: Encoded) -> tuple[Encoded, Any]:
            return chunk, then and then(chunk)

        self._running = self._run(finish)
        for chunk, extra in self._running:
            self.faulty_rows += chunk.faulty_rows
            advance(len(chunk.offsets) - 1)
            yield chunk, extra

    def share_of(self, rows: int) -> float:
        """The share of all characters that is in the first `rows` rows."""
        return int(self._ends[rows - 1]) / self.characters

    def close(self) -> None:
        if self._running is not None:
            self._running.close()

    def _run(self, finish: Callable[[Encoded], Any]) -> Generator[tuple[Encoded, Any], None, None]:
        if self.is_one_chunk:
            yield finish(self._engine.encode(self.texts))
            return
        phases = self._engine.phases()
        phases.append(Phase(finish, phases[-1].is_compiled))
        self._phases = [_TimedPhases(*run) for run in groupby(phases, lambda p: p.is_compiled)]
        yield from self._in_this_process(self._spans(until=self._processes_are_faster))
        if self._next_row < len(self.texts):
            row, count = self._next_row, min(self._n_cpus, len(self.texts) - self._next_row)
            spans = (span for _, span in self._spans())
            results = workers.encode_in_workers(
                self._engine, self._recipe, self.texts, spans, row, count
            )
            with contextlib.closing(results):
                yield from map(finish, results)

    def _in_this_process(self, spans: Iterator[tuple[int, Span]]) -> Iterator[tuple[Encoded, Any]]:
        chunks: Iterator[Any] = ((size, self.texts.rows(*span)) for size, span in spans)
        for phases in self._phases:
            chunks = self.threads.map(phases, chunks) if phases.is_compiled else map(phases, chunks)
        return (result for _, result in chunks)

    def _spans(self, until: Callable[[], bool] = lambda: False) -> Iterator[tuple[int, Span]]:
        """Each remaining chunk's characters and rows. Its size is chosen when it is requested."""
        while (start := self._next_row) < len(self.texts) and not until():
            before = self.characters - self._characters_left()
            stop = int(self._ends.searchsorted(before + self._chunk_size())) + 1
            self._next_row = stop = min(stop, len(self.texts))
            yield int(self._ends[stop - 1]) - before, (start, stop)

    def _characters_left(self) -> int:
        return self.characters - (int(self._ends[self._next_row - 1]) if self._next_row else 0)

    def _chunk_size(self) -> int:
        size = longest = self._engine.chunk_size
        if self._n_cpus > 1 and self._engine.concurrency != "none":
            # Towards the end chunks get shorter, so that all workers finish together.
            size = self._characters_left() // (2 * self._n_cpus)
        if self._engine.concurrency == "processes":
            python = self._seconds_per_character(is_compiled=False)
            size = min(size, int(_CHUNK_SECONDS / python)) if python else 0
        return min(max(size, SHORTEST_CHUNK), longest)

    def _seconds_per_character(self, is_compiled: bool) -> float:
        """The cost of the compiled or the Python phases. It is 0 until all have been timed."""
        timed = [phases for phases in self._phases if phases.is_compiled == is_compiled]
        if not all(phases.characters for phases in timed):
            return 0.0
        return sum(phases.seconds / phases.characters for phases in timed)

    def _processes_are_faster(self) -> bool:
        cores = min(self._n_cpus, len(self.texts) - self._next_row)
        if self._engine.concurrency != "processes" or cores < 2:
            return False
        seconds = sum(phases.seconds for phases in self._phases if not phases.is_compiled)
        if seconds < _SECONDS_TO_JUDGE or not all(phases.characters for phases in self._phases):
            return False
        python, compiled = map(self._seconds_per_character, (False, True))
        locally = max(python, (python + compiled) / cores)
        # Sending the texts and numbering what comes back takes about as long as the compiled work,
        # and half of that is left to this process.
        in_workers = max(compiled / 2, (python + 2 * compiled) / cores)
        return (locally - in_workers) * self._characters_left() > workers.seconds_to_start()
