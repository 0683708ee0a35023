"""Writes the chunks of a job into one array of ids."""

from collections import deque
from collections.abc import Callable

import numpy as np

from fastai_fasttok.core.jobs import Job
from fastai_fasttok.core.numbering import Numbering, is_sparse, with_own_table
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.texts import Texts

_MOST_RESERVED = 1 << 28
_SHORT_TEXT = 2000  # characters


def is_one_short_text(texts: Texts) -> bool:
    """Whether looking its tokens up as strings costs less than a job, and numbering them, would."""
    column = texts.columns[0]
    return type(column) is list and len(column) == 1 and len(column[0]) <= _SHORT_TEXT


def build_arrays(job: Job, numbering: Numbering | None) -> tuple[Ids, Offsets]:
    """Join a job's chunks into one array of ids. Without `numbering`, the engine's ids are kept."""
    ids: Ids = np.empty(0, np.int32)
    offsets = np.zeros(len(job.texts) + 1, np.int64)
    size = rows = 0
    writes: deque[Callable[[], None]] = deque()

    def finish_writes(keep: int = 0) -> None:
        while len(writes) > keep:
            writes.popleft()()
        if numbering is not None:
            numbering.finish_writing(keep)

    for chunk, _ in job.results():
        start, size = size, size + len(chunk.ids)
        first, rows = rows, rows + len(chunk.offsets) - 1
        np.add(chunk.offsets[1:], start, out=offsets[first + 1 : rows + 1])
        if size > len(ids):
            finish_writes()
            if start == 0:
                # Growing is slow, and room that is never written to costs no memory.
                expected = min(int(1.5 * size / job.share_of(rows)), _MOST_RESERVED)
                ids = np.empty(size if rows == len(job.texts) else max(size, expected), np.int32)
            else:
                # Resize in place, since joining arrays at the end would hold every id twice.
                ids.resize(size + min(size // 8, _MOST_RESERVED // 16), refcheck=False)
        if numbering is None:
            writes.append(job.threads.submit(np.copyto, ids[start:size], chunk.ids))
        else:
            if rows - first == len(job.texts) and is_sparse(chunk):
                chunk = with_own_table(chunk)
            numbering.start_writing(chunk, ids[start:size], job.threads)
        # The latest writes are still queued behind the chunks that the job has read ahead.
        finish_writes(keep=job.threads.read_ahead * 3 // 2)
    finish_writes()
    ids.resize(size, refcheck=False)
    return ids, offsets
