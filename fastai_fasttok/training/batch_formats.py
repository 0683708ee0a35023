"""How a loader pads its batches, which is found by having it pad two made-up rows."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import torch

from fastai_fasttok.engines import masks
from fastai_fasttok.engines.model_rows import SPECIAL, Counts
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError

# How much the two rows differ in length. A prime, so that padding in chunks shows on both sides.
_LENGTH_DIFFERENCE = 1009


class BatchFormat(TypedDict):
    """The pad id, the padded sides and the rows' form. A plain dict, as the model pickles it."""

    pad_id: int
    left: bool
    right: bool
    ends_in_eos: bool
    may_hold_pairs: bool


def usual_format(engine: ModelEngine) -> BatchFormat:
    """Assume padding on the tokenizer's side, and on the other if it can't be taken for text."""
    vocabulary, columns = engine.vocabulary, engine.special_tokens(1).columns
    is_only_a_pad = "pad" in vocabulary.itos[vocabulary.pad_id].lower()
    return BatchFormat(
        pad_id=vocabulary.pad_id,
        left=vocabulary.pad_first or is_only_a_pad or columns[0] == SPECIAL,
        right=not vocabulary.pad_first or is_only_a_pad or columns[-1] == SPECIAL,
        ends_in_eos=False,
        may_hold_pairs=True,
    )


def observed_format(engine: ModelEngine, pad: Callable[[list[Counts]], Any]) -> BatchFormat:
    """The format of the batches from `pad`, which pads a list of rows as the loader does."""
    found = usual_format(engine)
    short = len(engine.vocabulary.itos) // 2 + np.arange(3)
    try:
        with _same_random_numbers_after():
            row = np.asarray(
                pad([np.resize(short, len(short) + _LENGTH_DIFFERENCE), short.copy()])[1]
            )
        windows = np.lib.stride_tricks.sliding_window_view(row, len(short))
    except Exception:  # a user's collate function may need more than ids, or may not pad
        return found
    if (windows == short[::-1]).all(axis=1).any():
        refuse_backwards()
    for start in np.flatnonzero((windows == short).all(axis=1)).tolist():
        pad_ids = np.unique(np.delete(row, range(start, start + len(short))))
        if len(pad_ids) == 1:
            found["pad_id"] = int(pad_ids[0])
            found["left"], found["right"] = start > 0, start + len(short) < len(row)
    return found


def refuse_backwards() -> None:
    raise InputError(
        "The data reverses its rows, but a transformers model reads text forwards. "
        "Make the data without backwards=True."
    )


def text_mask(ids: Counts, engine: ModelEngine, form: BatchFormat) -> masks.Mask:
    """A mask of the batch that is true on the rows' ids and false on the padding."""
    template = engine.template(1, form["ends_in_eos"])
    mask = np.ones(ids.shape, bool)
    for pad_first, is_padded in ((True, form["left"]), (False, form["right"])):
        if is_padded:
            vocabulary = replace(engine.vocabulary, pad_id=form["pad_id"], pad_first=pad_first)
            mask &= masks.attention_mask(ids, vocabulary, template)
    return mask


@contextmanager
def _same_random_numbers_after() -> Iterator[None]:
    """Restore the random state, so that a collate function's draws don't change a seeded run."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
