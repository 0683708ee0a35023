"""Makes fastai 1's classifier loaders, and pads their batches, without fetching each row."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.checks import check_pad_token, new_training_sets
from fastai_fasttok.v1.processor import has_fast_tokenizer, is_fast, processor_of
from fastai_fasttok.v1.rows import FlatRows, row_lengths
from fastai_fasttok.v1.sampling import RowLength, returns_rows_unchanged
from fastai_fasttok.v1.wrapping import Call, has_stock_methods, replaced

from fastai.text import data
from fastai.torch_core import data_collate, tensor, to_data


def has_fast_train_set(call: Call) -> bool:
    return is_fast(getattr(call.arguments["train_ds"], "x", None))


def create(call: Call) -> Any:
    """Every classifier's `DataBunch` is made here, by `load_data` and `load_learner` too."""
    given, texts = call.arguments, call.arguments["train_ds"].x
    collate = given.get("dl_kwargs", {}).get("collate_fn", data_collate)
    is_default = "pad_idx" not in given and collate is data_collate
    if (processor := processor_of(texts)) and (model := processor.tokenizer.pipeline.vocabulary):
        given.setdefault("pad_idx", model.pad_id)
        given.setdefault("pad_first", model.pad_first)
    elif is_default and texts in new_training_sets and has_fast_tokenizer(texts.processor):
        check_pad_token(texts.vocab)
    check, given["no_check"] = not given.get("no_check"), True
    bunch = _create_unmeasured(call)
    if collate is not data_collate:  # fastai takes this argument, and then ignores it
        for loader in bunch.dls:
            loader.collate_fn = loader.dl.collate_fn = collate
    if check:
        bunch.sanity_check()
    return bunch


def _create_unmeasured(call: Call) -> Any:
    """Hide the rows so that fastai doesn't measure each one, if none of the user's code can run."""
    given = call.arguments
    sets = [given[name] for name in ("train_ds", "valid_ds", "test_ds") if given.get(name)]
    kinds = given["cls"], data.SortishSampler, data.SortSampler
    if not (
        all(has_stock_methods(kind, "__init__") for kind in kinds)
        and has_stock_methods(given["cls"], "_init_ds")
        and all(returns_rows_unchanged(ds) and "items" in vars(ds.x) for ds in sets)
    ):
        return call.run_original()
    with ExitStack() as undo:
        for dataset in sets:
            undo.enter_context(replaced(dataset.x, items=np.empty(0, object)))
        bunch = call.run_original()
    bunch.train_dl.sampler.key = RowLength(given["train_ds"])
    for loader in (bunch.valid_dl, bunch.fix_dl, bunch.test_dl):
        if loader is not None:
            loader.sampler.key = row_lengths(loader.dataset.x).item
    return bunch


def sanity_check(call: Call) -> None:
    """Try one batch, as fastai does after it has read `items`. If that fails, fastai says why."""
    loader, texts = call.instance.train_dl, getattr(call.instance.train_ds, "x", None)
    if not (lazy.unread(texts, FlatRows) and len(loader)):
        return call.run_original()  # type: ignore[no-any-return]
    try:
        loader.collate_fn([loader.dataset[row] for row in next(iter(loader.batch_sampler))])
    except Exception:
        call.run_original()
    return None


def can_pad_directly(call: Call) -> bool:
    """Whether only fastai's code makes this loader's batches, of rows from the fast path."""
    source = call.instance.dl
    return (
        type(source) is DataLoader
        and returns_rows_unchanged(source.dataset)
        and is_fast(source.dataset.x)
        and type(source.collate_fn) is partial
        and has_stock_methods(source.collate_fn, "func")
        and source.collate_fn.func is data.pad_collate
        and source.batch_sampler is not None
        and source.worker_init_fn is None
    )


def iterate(call: Call) -> Iterator[Any]:
    """Pad the batches straight from the ids. fastai turns each row into text first."""
    loader, source = call.instance, call.instance.dl
    texts, labels = source.dataset.x, source.dataset.y
    collate = partial(_padded, lazy.peek(texts), labels, **source.collate_fn.keywords)
    # Iterating a DataLoader draws from torch's random numbers, as fastai's loader would.
    numbers: Any = range(len(texts))
    options = {"batch_sampler": source.batch_sampler, "pin_memory": source.pin_memory}
    yield from map(loader.proc_batch, DataLoader(numbers, collate_fn=collate, **options))


def _padded(
    items: Any,
    labels: Any,
    numbers: list[int],
    pad_idx: int = 1,
    pad_first: bool = True,
    backwards: bool = False,
) -> tuple[Any, Any]:
    """The batch that fastai's `pad_collate` would make of the rows with these `numbers`."""
    rows = [np.asarray(items[number]) for number in numbers]
    batch = np.full((len(rows), max(map(len, rows))), pad_idx, np.int64)
    for line, row in zip(batch, rows, strict=True):
        start = len(line) - len(row) if pad_first else 0
        line[start : start + len(row)] = row[::-1] if backwards else row
    targets = [0 if label is None else label for label in map(labels.__getitem__, numbers)]
    return torch.from_numpy(batch), tensor(np.array(to_data(targets)))
