"""The hooks on a language model's `LanguageModelPreLoader`, which joins rows into one stream."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.processor import is_fast
from fastai_fasttok.v1.rows import FlatRows, row_lengths
from fastai_fasttok.v1.wrapping import Call, has_stock_methods, replaced


def measure_rows(call: Call) -> None:
    """Set the loader's `lengths` just before fastai would compute them row by row."""
    loader = call.instance
    if loader.ite_len is None and loader.lengths is None and _has_fast_rows(loader):
        loader.lengths = row_lengths(loader.dataset.x)


def find_starts(call: Call) -> None:
    """Find where each line of the batch starts by bisection. fastai walks through every row."""
    loader = call.instance
    count = len(lazy.peek(loader.dataset.x)) if _has_fast_rows(loader) else 0
    is_stock = count and has_stock_methods(loader, "__len__", "allocate_buffers")
    if not (is_stock and len(loader) and loader.totalToks and np.shape(loader.lengths) == (count,)):
        call.run_original()
        return
    # fastai still counts and shuffles the rows, but stops walking if the first has every token.
    dataset = SimpleNamespace(x=SimpleNamespace(items=range(count)))
    with replaced(loader, dataset=dataset, lengths=np.broadcast_to(loader.totalToks, count)):
        call.run_original()
    lengths = np.asarray(loader.lengths)[loader.idx[np.arange(count)]]
    ends = np.cumsum(lengths, dtype=np.int64)
    starts = (loader.totalToks / loader.bs * np.arange(loader.bs)).astype(np.int64)
    laps, starts = np.divmod(starts, ends[-1])  # the user may have made the stream shorter
    rows = np.searchsorted(ends, starts, "right")
    remaining = ends[rows] - starts
    loader.ro[: loader.bs] = laps * count + rows
    loader.ri[: loader.bs] = remaining if loader.backwards else lengths[rows] - remaining


def next_line(original: Callable[..., Any], loader: Any, number: int) -> Any:
    """Have fastai fill one line of the batch from the flat rows."""
    rows = lazy.unread(getattr(loader.dataset, "x", None), FlatRows)
    if rows is None or loader.item is not None or not has_stock_methods(loader, "fill_row"):
        return original(loader, number)
    if loader.idx is None:
        loader.on_epoch_begin()
    line = number % loader.bs
    place = loader.batch[line], loader.ro[line], loader.ri[line]
    end = loader.fill_row(not loader.backwards, rows, loader.idx, *place, 1, loader.lengths)
    loader.ro[line], loader.ri[line] = end
    return loader.batch_x[line], loader.batch_y[line]


def _has_fast_rows(loader: Any) -> bool:
    return is_fast(getattr(loader.dataset, "x", None))
