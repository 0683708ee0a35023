"""The hooks on a language model's `LanguageModelPreLoader`, which joins rows into one stream."""

from typing import Any

import numpy as np

from fastai_fasttok.v1.processor import is_fast
from fastai_fasttok.v1.rows import lengths_of
from fastai_fasttok.v1.wrapping import Call, replaced


def measure_rows(call: Call) -> None:
    """Set the loader's `lengths` just before fastai would compute them row by row."""
    loader = call.instance
    if loader.ite_len is None and loader.lengths is None and _has_fast_rows(loader):
        loader.lengths = lengths_of(loader.dataset.x.items)


def find_starts(call: Call) -> None:
    """Find where each line of the batch starts by bisection. fastai walks through every row."""
    loader = call.instance
    count = len(loader.dataset.x.items) if _has_fast_rows(loader) else 0
    if not (count and len(loader) and loader.totalToks and np.shape(loader.lengths) == (count,)):
        call.run_original()
        return
    # fastai still counts and shuffles the rows, but stops walking if the first has every token.
    with replaced(loader, lengths=np.broadcast_to(loader.totalToks, count)):
        call.run_original()
    lengths = np.asarray(loader.lengths)[loader.idx[np.arange(count)]]
    ends = np.cumsum(lengths, dtype=np.int64)
    starts = (loader.totalToks / loader.bs * np.arange(loader.bs)).astype(np.int64)
    laps, starts = np.divmod(starts, ends[-1])  # the user may have made the stream shorter
    rows = np.searchsorted(ends, starts, "right")
    remaining = ends[rows] - starts
    loader.ro[: loader.bs] = laps * count + rows
    loader.ri[: loader.bs] = remaining if loader.backwards else lengths[rows] - remaining


def _has_fast_rows(loader: Any) -> bool:
    return is_fast(getattr(loader.dataset, "x", None))
