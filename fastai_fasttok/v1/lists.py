"""Hooks that count, index, split and save a list without reading its `items`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.frames import FrameTexts
from fastai_fasttok.v1.processor import is_fast
from fastai_fasttok.v1.wrapping import Call, replaced

from fastai.core import index_row, is_pathlike
from fastai.data_block import LabelLists


def length(_: Callable[..., int], item_list: Any) -> int:
    return len(lazy.peek(item_list)) or 1


def get(_: Callable[..., Any], item_list: Any, i: int) -> Any:
    return lazy.peek(item_list)[i]


def select(original: Callable[..., Any], texts: Any, rows: Any) -> Any:
    """fastai copies the chosen rows out of the DataFrame, so take their texts from that copy."""
    whole = lazy.unread(texts, FrameTexts)
    if whole is None or np.ndim(rows) != 1 or not whole.are_in(texts.inner_df):
        return original(texts, rows)
    chosen = texts.new([], inner_df=index_row(texts.inner_df, rows))
    chosen.items = FrameTexts(chosen.inner_df, whole.indices)
    return chosen


def split_by_idx(call: Call) -> Any:
    """Find the training rows with a mask. fastai sorts all the rows to find them."""
    texts, valid_rows = call.args
    rows, is_train = np.asarray(valid_rows), np.ones(len(lazy.peek(texts)), bool)
    if rows.dtype.kind not in "iu" or not ((rows >= 0) & (rows < len(is_train))).all():
        return call.run_original()
    is_train[rows] = False
    return texts.split_by_idxs(np.flatnonzero(is_train), valid_rows)


def pair(call: Call) -> None:
    """`ItemLists` reads the items of its two lists, only to warn if there are none."""
    with ExitStack() as undo:
        for texts in (call.arguments["train"], call.arguments["valid"]):
            if lazy.unread(texts, FrameTexts):
                undo.enter_context(replaced(texts, ignore_empty=True))
        call.run_original()


def save(call: Call) -> None:
    """Write `DataBunch.save`'s arrays straight to the file. By default each is copied often."""
    call.apply_defaults()
    lists, path, file = call.args
    if isinstance(lists, LabelLists) and is_fast(lists.train.x):
        target = path / file if is_pathlike(file) else file
        # This format would store the path and the source of the loss function's class.
        with replaced(torch.serialization, get_source_lines_and_file=lambda kind: ([], 0, "")):
            torch.save(lists, target, pickle_protocol=5, _use_new_zipfile_serialization=False)
    else:
        call.run_original()
