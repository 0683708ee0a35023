"""Makes fastai 1's loaders and starts their epochs without a Python call for each row."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.processor import has_fast_tokenizer, processor_of
from fastai_fasttok.v1.rows import row_lengths
from fastai_fasttok.v1.sampling import RowLength, SortishSampler
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.data_block import LabelList
from fastai.text import data


def _fast_texts(dataset: Any) -> Any:
    """The dataset's `TextList` if a `FastTokenizer` tokenized it, else None."""
    texts = getattr(dataset, "x", None)
    return texts if has_fast_tokenizer(getattr(texts, "processor", None)) else None


def has_fast_train_set(call: Call) -> bool:
    return _fast_texts(call.arguments["train_ds"]) is not None


def create(call: Call) -> Any:
    """Every classifier's `DataBunch` is made here, by `load_data` and `load_learner` too."""
    given = call.arguments
    sets = [given[name] for name in ("train_ds", "valid_ds", "test_ds") if given.get(name)]
    processor = processor_of(given["train_ds"].x)
    if processor and (model := processor.tokenizer.pipeline.vocabulary):
        given.setdefault("pad_idx", model.pad_id)
        given.setdefault("pad_first", model.pad_first)
        lengths = np.concatenate([row_lengths(dataset.x) for dataset in sets])
        processor.tokenizer.pipeline.warn_of_long_rows(lengths)
    if not (has_stock_methods(given["cls"], "__init__", "_init_ds") and _has_stock_samplers()):
        return call.run_original()
    check, given["no_check"] = not given.get("no_check"), True
    if all(type(ds) is LabelList and not (ds.tfms or ds.tfmargs or ds.tfm_y) for ds in sets):
        bunch = _create_unmeasured(call, [dataset.x for dataset in sets])
    else:
        bunch = call.run_original()
    if type(sampler := bunch.train_dl.sampler) is data.SortishSampler:
        sampler.__class__, sampler.key = SortishSampler, RowLength(given["train_ds"])
    if check:
        bunch.sanity_check()
    return bunch


def _has_stock_samplers() -> bool:
    samplers = data.SortishSampler, data.SortSampler
    is_same_class = data.SortishSampler is SortishSampler.__base__
    return is_same_class and all(has_stock_methods(kind, "__init__") for kind in samplers)


def _create_unmeasured(call: Call, lists: list[Any]) -> Any:
    """Hide the rows so that fastai doesn't measure each one, then give the samplers the lengths.

    The caller has checked that none of the user's code runs while the rows are hidden.
    """
    with ExitStack() as undo:
        for texts in lists:
            undo.callback(setattr, texts, "items", lazy.peek(texts))
            texts.items = np.empty(0, object)
        bunch = call.run_original()
    for loader in (bunch.valid_dl, bunch.fix_dl, bunch.test_dl):
        if loader is not None:
            loader.sampler.key = row_lengths(loader.dataset.x).item
    return bunch


def warn_of_joined_rows(call: Call) -> None:
    loader = call.instance
    texts = getattr(loader.dataset, "x", None)
    if loader.shuffle and (processor := processor_of(texts)):  # only the training set is shuffled
        processor.tokenizer.pipeline.warn_of_joined_rows(lazy.peek(texts))


def measure_rows(call: Call) -> None:
    """Set the loader's `lengths` just before fastai would compute them row by row."""
    loader = call.instance
    is_due = loader.ite_len is None and loader.lengths is None
    if is_due and (texts := _fast_texts(loader.dataset)) is not None:
        loader.lengths = row_lengths(texts)


def bisect(call: Call) -> None:
    """Find where each line of the batch starts by bisection. fastai walks through every row."""
    loader = call.instance
    lengths = loader.lengths
    # fastai still shuffles the rows, but stops walking if the first seems to hold every token.
    loader.lengths = np.broadcast_to(loader.totalToks, len(lengths))
    try:
        call.run_original()
    finally:
        loader.lengths = lengths
    lengths = lengths[loader.idx.idx[:: -1 if loader.backwards else 1]]
    ends = np.cumsum(lengths, dtype=np.int64)
    starts = (loader.totalToks / loader.bs * np.arange(loader.bs)).astype(np.int64)
    rows = np.searchsorted(ends, starts, "right")
    remaining = ends[rows] - starts
    loader.ro[: loader.bs] = rows
    loader.ri[: loader.bs] = remaining if loader.backwards else lengths[rows] - remaining


def can_bisect(call: Call) -> bool:
    """Whether the loader orders its rows as fastai does, and its `lengths` fit those rows."""
    loader = call.instance
    texts, order = _fast_texts(loader.dataset), loader.idx
    if texts is None or not has_stock_methods(loader, "__len__", "allocate_buffers"):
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
