"""The order of a classifier's training rows."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.errors import require_version
from fastai_fasttok.native.id_arrays import Offsets
from fastai_fasttok.v1.rows import returns_rows_unchanged, row_lengths
from fastai_fasttok.v1.wrapping import has_stock_methods

from fastai.text import data

PICKLE_VERSION = 1
_BATCHES_SORTED_TOGETHER = 50


@_pickles.named
class RowLength:
    """The sort key of fastai's sampler, which fetches a row from the dataset to measure it."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __call__(self, row: int) -> int:
        text, _ = self.dataset[row]
        return len(text.data)

    def of_all_rows(self) -> Offsets | None:
        """Every row's length, or None if fetching a row would run any of the user's code."""
        dataset = self.dataset
        if returns_rows_unchanged(dataset) and has_stock_methods(dataset.y, "__getitem__", "get"):
            return row_lengths(dataset.x)
        return None

    def __deepcopy__(self, memo: dict[int, Any]) -> "RowLength":
        return self  # fastai's key is a function, and `deepcopy` doesn't copy functions

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, "dataset": self.dataset}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved sampler", state.get("version"), PICKLE_VERSION)
        self.dataset = state["dataset"]


@_pickles.named
class SortishSampler(data.SortishSampler):  # type: ignore[misc]
    """Gives the same order as fastai's sampler from the same random draws, but sorts in numpy."""

    def __iter__(self) -> Iterator[Any]:
        is_stock = type(self.key) is RowLength and has_stock_methods(super(), "__iter__")
        lengths = self.key.of_all_rows() if is_stock else None
        if lengths is None or not 0 < len(self) <= len(lengths):
            return super().__iter__()  # type: ignore[no-any-return]
        return sortish_order(lengths[: len(self)], self.bs)


def sortish_order(lengths: Offsets, size: int) -> Iterator[int]:
    """Shuffled rows, sorted by length within each span of 50 batches, in shuffled batches."""
    order, span = np.random.permutation(len(lengths)), size * _BATCHES_SORTED_TOGETHER
    # The batch with the longest row goes first. Sorting puts that row at the start of its span.
    longest = np.isin(order, np.flatnonzero(lengths == lengths.max())).argmax()
    starts, first = np.arange(0, len(order), size), int(longest) // span * _BATCHES_SORTED_TOGETHER
    starts[[0, first]] = starts[[first, 0]]
    np.random.shuffle(starts[1:])
    sorted_spans = set()

    def batch(start: int) -> list[int]:
        # A span is sorted when it is first needed, so the first batch doesn't wait for the others.
        if (span_start := start // span * span) not in sorted_spans:
            rows = order[span_start : span_start + span]
            rows[:] = rows[np.argsort(-lengths[rows], kind="stable")]
            sorted_spans.add(span_start)
        return order[start : start + size].tolist()  # type: ignore[no-any-return]

    return chain.from_iterable(map(batch, starts.tolist()))
