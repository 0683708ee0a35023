"""Writes a word tokenizer's ids straight into padded arrays, one chunk at a time.

Filling new memory takes much of such a call's time, so no corpus is built on the way.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core.id_output import MOST_UNFINISHED_WRITES
from fastai_fasttok.core.jobs import open_job
from fastai_fasttok.core.numbering import with_own_table
from fastai_fasttok.core.padding.options import PaddingRule
from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.engines.model_rows import ONE_TEXT_ALONE, Spans, Truncation
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.texts import Texts
from fastai_fasttok.vocabularies import Vocabulary

if TYPE_CHECKING:
    from fastai_fasttok.core.pipeline import EncodingPipeline


def padded_word_ids(
    pipeline: EncodingPipeline,
    texts: Texts,
    vocab: Vocabulary,
    padding: PaddingRule,
    truncation: Truncation | None,
    dtypes: tuple[type, type],
) -> dict[str, Any]:
    """`input_ids` and `attention_mask`, with one row for each text and with these `dtypes`."""
    pad_id, lookups = vocab.pad_id(), _VocabLookups(vocab)
    arrays: list[NDArray[Any]] = []
    waiting: deque[tuple[int, Spans, Ids]] = deque()
    writes: deque[Callable[[], None]] = deque()
    stop = width = 0

    def write(first_row: int, spans: Spans, lookup: Ids) -> None:
        ids = np.minimum(spans.ids, len(lookup) - 1)
        compiled.arrays.translate(ids, lookup, ids)
        rows = np.arange(first_row, first_row + len(spans.lengths), dtype=np.int64)
        starts = rows * width + (width - spans.lengths if padding.is_first else 0)
        input_ids, mask = arrays
        input_ids[first_row * width : (first_row + len(rows)) * width] = pad_id
        compiled.arrays.copy_runs(ids, spans.starts, spans.lengths, input_ids, starts)
        compiled.arrays.fill_runs(1, spans.lengths, mask, starts)

    with open_job(pipeline.engine, pipeline.recipe, texts, pipeline.cores) as job:
        for chunk, _ in job.results():
            ids, lookup = lookups.of(chunk)
            spans = Spans.of(ids, chunk.offsets)
            if truncation:
                [spans] = truncation.cut([spans], ONE_TEXT_ALONE)
            start, stop = stop, stop + len(spans.lengths)
            row_numbers = np.arange(start, stop, dtype=np.int64)
            width = max(width, int(padding.widths(spans.lengths, row_numbers)))
            waiting.append((start, spans, lookup))
            # Chunks wait for as long as a later row could make the arrays wider.
            is_widest = truncation is not None and width >= truncation.max_length
            if is_widest or padding.strategy == "max_length" or stop == len(texts):
                arrays = arrays or [np.zeros(len(texts) * width, dtype) for dtype in dtypes]
                while waiting:
                    writes.append(job.threads.submit(write, *waiting.popleft()))
            while len(writes) > (MOST_UNFINISHED_WRITES if stop < len(texts) else 0):
                writes.popleft()()
    input_ids, mask = (array.reshape(len(texts), width) for array in arrays)
    return {"input_ids": input_ids, "attention_mask": mask}


class _VocabLookups:
    """Finds the vocabulary's ids for the tokens of each chunk of a job."""

    def __init__(self, vocab: Vocabulary) -> None:
        self._vocab, self._unknown = vocab, vocab.unknown_id()
        # The engine's table of tokens, and how many of its tokens have been looked up one by one.
        self._table: Any = None
        self._looked_up = 0
        self._for_table: Ids | None = None

    def of(self, chunk: Encoded) -> tuple[Ids, Ids]:
        """The chunk's ids, and a lookup from them. Its last item also stands for any higher id."""
        if chunk.itos is not self._table:
            self._table, self._looked_up, self._for_table = chunk.itos, 0, None
        # A lookup for the whole table costs a step for each token of the vocabulary, which a short
        # job wouldn't repay.
        if self._looked_up < len(self._vocab.stoi):
            chunk = with_own_table(chunk)
            self._looked_up += len(chunk.itos)
            return chunk.ids, self._vocab.ids_of(chunk.itos, self._unknown)
        if self._for_table is None:
            self._for_table = self._add_vocab_to_table()
        return chunk.ids, self._for_table

    def _add_vocab_to_table(self) -> Ids:
        """Return a lookup that stays right, since every token added after this is unknown."""
        tokens = [str.__str__(token) for token in self._vocab.stoi if isinstance(token, str)]
        with self._table:
            ids = self._table.add_all(tokens)
        lookup = np.full(int(ids.max()) + 2, self._unknown, np.int32)
        lookup[ids] = self._vocab.ids_of(tokens, self._unknown)
        return lookup
