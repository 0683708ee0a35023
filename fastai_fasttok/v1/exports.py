"""`speed_up`: faster inference, with the same ids, for a learner that stock fastai 1 made."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from fastai_fasttok.checks import require_learner
from fastai_fasttok.core.processes import available_cpus
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import FastTokError, FastTokWarning, InputTypeError, warn
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.processor import has_fast_tokenizer
from fastai_fasttok.v1.rows import FlatRows, returns_rows_unchanged
from fastai_fasttok.v1.steps import StockInputTokenizer
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.basic_train import Learner
from fastai.core import listify
from fastai.data_block import LabelList, MixedProcessor
from fastai.text.data import SPProcessor, Text, TextList, TokenizeProcessor, pad_collate
from fastai.text.transform import SpacyTokenizer, Tokenizer
from fastai.torch_core import tensor, to_data


def speed_up(learn: Any) -> Any:
    """Make a learner that was trained with stock fastai 1 tokenize new texts faster.

    Its ids and predictions stay exactly the same. If its tokenizer can't be made faster, the
    learner is left as it is, and a warning says why.

    Args:
        learn: A text classifier or a language model, such as the result of `load_learner`. It is
            changed in place and returned.
    """
    require_learner(learn, Learner)
    # fastai gives new texts the validation set's processors.
    inputs = getattr(learn.data.single_dl.dataset, "x", None)
    processors = list(_unnested(getattr(inputs, "processor", None)))
    tokenizing = [each for each in processors if isinstance(each, TokenizeProcessor)]
    for processor in tokenizing:
        if not isinstance(processor.tokenizer, FastTokenizer):
            _replace_tokenizer(processor)
    if any(isinstance(each, SPProcessor) for each in processors):
        _warn_of_no_change("SentencePiece is not spaCy's rule-based tokenizer")
    elif not (tokenizing or has_fast_tokenizer(processors)):
        if not isinstance(inputs, TextList):
            raise InputTypeError(
                "speed_up takes a text classifier or a language model, but this learner's inputs "
                "are not a TextList."
            )
        _warn_of_no_change("its data has no TokenizeProcessor")
    return learn


def _unnested(processors: Any) -> Iterator[Any]:
    for processor in listify(processors):
        if isinstance(processor, MixedProcessor):
            for group in processor.procs:
                yield from _unnested(group)
        else:
            yield processor


def _replace_tokenizer(processor: Any) -> None:
    """fastai's processors stay, so that they treat every input exactly as before."""
    stock = processor.tokenizer
    methods = "process_all", "_process_all_1", "process_text"
    if not (isinstance(stock, Tokenizer) and has_stock_methods(stock, *methods)):
        return _warn_of_no_change(f"{type(stock).__name__} overrides fastai's methods")
    if not has_stock_methods(SpacyTokenizer, "tokenizer", "add_special_cases"):
        return _warn_of_no_change("fastai's SpacyTokenizer has been patched")
    try:
        with warnings.catch_warnings():
            # Advice on choosing settings is of no use to a model that has been trained.
            warnings.simplefilter("ignore", FastTokWarning)
            fast = StockInputTokenizer(
                # A partial makes the tokenizer read spaCy's rules from a real instance.
                partial(stock.tok_func),
                stock.lang,
                list(stock.pre_rules),
                list(stock.post_rules),
                list(stock.special_cases or ()),
                max(min(stock.n_cpus, available_cpus()), 1),
            )
    except FastTokError as error:
        return _warn_of_no_change(f"FastTokenizer refused its settings: {error}".rstrip("."))
    if fast.pipeline.engine.name != "words":
        return _warn_of_no_change(fast.pipeline.engine.reason)
    processor.tokenizer = fast
    return None


def _warn_of_no_change(reason: str) -> None:
    warn(f"speed_up left this learner's tokenizer as it is, because {reason}.")


def iterate(call: Call) -> Any:
    """Pad a classifier's batches straight from the ids. fastai turns each row into text first."""
    loader, source = call.instance, call.instance.dl
    dataset = source.dataset
    collate = partial(_padded, dataset, **source.collate_fn.keywords)
    # Iterating a DataLoader draws from torch's random numbers, as fastai's loader would.
    numbers: Any = range(len(dataset))
    batches = DataLoader(numbers, batch_sampler=source.batch_sampler, collate_fn=collate)
    return map(loader.proc_batch, batches)


def can_pad_directly(call: Call) -> bool:
    """Whether `speed_up`'s tokenizer made the ids, and only fastai's code makes batches of them."""
    source = call.instance.dl
    if not (isinstance(source, DataLoader) and type(source.dataset) is LabelList):
        return False
    dataset, collate = source.dataset, source.collate_fn
    tokenizers = (getattr(each, "tokenizer", None) for each in listify(dataset.x.processor))
    return (
        any(type(tokenizer) is StockInputTokenizer for tokenizer in tokenizers)
        and type(source).__iter__ is DataLoader.__iter__
        and lazy.unread(dataset.x, FlatRows) is not None
        and returns_rows_unchanged(dataset)
        and has_stock_methods(Text, "__init__")
        and type(collate) is partial
        and collate.func is pad_collate
        and has_stock_methods(collate, "func")
        and source.batch_sampler is not None
    )


def _padded(
    dataset: Any,
    numbers: list[int],
    pad_idx: int = 1,
    pad_first: bool = True,
    backwards: bool = False,
) -> tuple[Any, Any]:
    """The batch that fastai's `pad_collate` would make of the rows with these `numbers`."""
    rows = list(map(lazy.peek(dataset.x).__getitem__, numbers))
    batch = np.full((len(rows), max(map(len, rows))), pad_idx, np.int64)
    for line, row in zip(batch, rows, strict=True):
        start = len(line) - len(row) if pad_first else 0
        line[start : start + len(row)] = row[::-1] if backwards else row
    labels = [0 if label is None else label for label in map(dataset.y.__getitem__, numbers)]
    return torch.from_numpy(batch), tensor(np.array(to_data(labels)))
