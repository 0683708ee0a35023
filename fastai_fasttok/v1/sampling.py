"""The order of a classifier's training rows."""

from itertools import chain
from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.errors import require_version
from fastai_fasttok.v1.rows import row_lengths
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.data_block import ItemList, LabelList
from fastai.text.data import Text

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

    def __deepcopy__(self, memo: dict[int, Any]) -> "RowLength":
        return self  # fastai's key is a function, and `deepcopy` doesn't copy functions

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, "dataset": self.dataset}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved sampler", state.get("version"), PICKLE_VERSION)
        self.dataset = state["dataset"]


def returns_rows_unchanged(dataset: Any) -> bool:
    """Whether `dataset[i]` gives row `i`'s stored ids, and runs none of the user's code."""
    return (
        type(dataset) is LabelList
        and has_stock_methods(dataset, "__getitem__")
        and has_stock_methods(Text, "__init__")
        and has_stock_methods(ItemList, "get")
        and not (dataset.tfms or dataset.tfmargs or dataset.tfm_y or dataset.item is not None)
        and all(has_stock_methods(each, "__getitem__", "get") for each in (dataset.x, dataset.y))
    )


def sortish_order(call: Call) -> Any:
    """The order that fastai's sampler gives from the same random draws, but sorted in numpy.

    The rows are shuffled, sorted by length within each span of 50 batches, and cut into batches,
    which are shuffled again.
    """
    key, count, size = call.instance.key, len(call.instance), call.instance.bs
    if not (type(key) is RowLength and returns_rows_unchanged(key.dataset)):
        return call.run_original()
    if not 0 < count == len(lengths := row_lengths(key.dataset.x)[:count]):
        return call.run_original()
    order, span = np.random.permutation(count), size * _BATCHES_SORTED_TOGETHER
    # The batch with the longest row goes first. Sorting puts that row at the start of its span.
    longest = np.isin(order, np.flatnonzero(lengths == lengths.max())).argmax()
    starts, first = np.arange(0, count, size), int(longest) // span * _BATCHES_SORTED_TOGETHER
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
