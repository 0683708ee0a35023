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
    loader, texts = call.instance, getattr(call.instance.dataset, "x", None)
    if loader.ite_len is None and loader.lengths is None and is_fast(texts):
        loader.lengths = row_lengths(texts)


def can_bisect(call: Call) -> bool:
    """Whether the loader orders its rows as fastai does, and its `lengths` fit those rows."""
    loader = call.instance
    texts, order = getattr(loader.dataset, "x", None), loader.idx
    if not (is_fast(texts) and has_stock_methods(loader, "__len__", "allocate_buffers")):
        return False
    count = len(lazy.peek(texts))
    if order is None or len(order) != count:
        len(loader)  # measures the rows, which fastai is about to take in their stored order
        rows = slice(None)
    elif has_stock_methods(order, "__getitem__", "shuffle"):
        rows = order.idx  # the user may have replaced this array, and repeated rows in it
    else:
        return False
    lengths = loader.lengths
    is_measured = isinstance(lengths, np.ndarray) and len(lengths) == count
    return bool(is_measured and 0 < loader.totalToks <= lengths[rows].sum())


def bisect(call: Call) -> None:
    """Find where each line of the batch starts by bisection. fastai walks through every row."""
    loader, count = call.instance, len(call.instance.lengths)
    # fastai still counts and shuffles the rows, but stops walking if the first has every token.
    dataset = SimpleNamespace(x=SimpleNamespace(items=range(count)))
    with replaced(loader, dataset=dataset, lengths=np.broadcast_to(loader.totalToks, count)):
        call.run_original()
    lengths = loader.lengths[loader.idx.idx[:: -1 if loader.backwards else 1]]
    ends = np.cumsum(lengths, dtype=np.int64)
    starts = (loader.totalToks / loader.bs * np.arange(loader.bs)).astype(np.int64)
    rows = np.searchsorted(ends, starts, "right")
    remaining = ends[rows] - starts
    loader.ro[: loader.bs] = rows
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
