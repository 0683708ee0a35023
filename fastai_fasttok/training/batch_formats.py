"""How a loader pads its batches, and how a batch's ids give its mask and its token types."""

import contextlib
import random
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn, TypedDict

import numpy as np
import torch

from fastai_fasttok.engines.model_rows import SPECIAL, Counts, Template
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError

# Makes a batch's ids of a list of rows, as a loader does.
Pad = Callable[[list[Counts]], Any]
# How much two sample rows differ in length. A prime, so that padding in chunks shows on both sides.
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
    known, columns = engine.vocabulary, engine.special_tokens(1).columns
    is_only_a_pad = "pad" in known.itos[known.pad_id].lower()
    return BatchFormat(
        pad_id=known.pad_id,
        left=known.pad_first or is_only_a_pad or columns[0] == SPECIAL,
        right=not known.pad_first or is_only_a_pad or columns[-1] == SPECIAL,
        ends_in_eos=False,
        may_hold_pairs=True,
    )


def observed_format(engine: ModelEngine, pad: Pad) -> BatchFormat:
    """Have the loader pad two sample rows, which works for the user's own padding too."""
    found, short = usual_format(engine), sample_ids(engine, 3)
    try:
        with same_random_numbers_after():
            row = np.asarray(pad([sample_ids(engine, 3 + _LENGTH_DIFFERENCE), short.copy()])[1])
    except Exception:  # a loader that doesn't pad can't stack these rows
        return found
    if row.ndim == 1 and len(row) > 2 * len(short):
        found["pad_id"] = int(np.median(row))
        found["left"], found["right"] = (row[[0, -1]] == found["pad_id"]).tolist()
        if row[row != found["pad_id"]].tolist() == short[::-1].tolist():
            refuse_backwards()
    return found


def refuse_backwards() -> NoReturn:
    raise InputError(
        "The data reverses its rows, but a transformers model reads text forwards. "
        "Make the data without backwards=True."
    )


def sample_ids(engine: ModelEngine, count: int) -> Counts:
    """Ids of ordinary tokens, from the middle of the vocabulary."""
    known = engine.vocabulary
    middle = np.arange(len(known.itos) // 2, len(known.itos), dtype=np.int64)[:20]
    return np.resize(middle[~np.isin(middle, [known.pad_id, *marker_ids(engine)])], count)


def marker_ids(engine: ModelEngine) -> list[int]:
    known = engine.vocabulary
    return [i for i in (known.bos_id, known.eos_id, known.cls_id, known.sep_id) if i is not None]


@contextlib.contextmanager
def same_random_numbers_after() -> Iterator[None]:
    """Restore the random state, so that draws in the user's code don't change a seeded run."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


class Layout(NamedTuple):
    """A `BatchFormat` with a tokenizer's templates. Its methods read no tensor's values."""

    pad_id: int
    # How many of a row's special tokens on this side have the pad id. None if it isn't padded.
    left: int | None
    right: int | None
    single: Template
    pair: Template | None  # None where every row is known to be one text
    separator: int | None  # the id after a pair's first text

    @classmethod
    def of(cls, engine: ModelEngine, form: BatchFormat) -> "Layout":
        single, pair = (engine.template(count, form["ends_in_eos"]) for count in (1, 2))
        parts = zip(single.columns, single.ids, strict=True)
        is_pad = [part == (SPECIAL, form["pad_id"]) for part in parts]
        after_first = pair.columns.index(0) + 1
        has_types = form["may_hold_pairs"] and len(set(pair.types)) > 1
        return cls(
            form["pad_id"],
            sum(takewhile(bool, is_pad)) if form["left"] else None,
            sum(takewhile(bool, is_pad[::-1])) if form["right"] else None,
            single,
            pair if has_types else None,
            pair.ids[after_first] if pair.columns.index(1) > after_first else None,
        )

    def find_rows(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row's start and length. Models refuse empty rows, so those keep one pad token."""
        is_text = ids != self.pad_id
        starts = after = torch.zeros_like(ids[:, :1])
        if self.left is not None:
            starts = (_count_before(is_text) - self.left).clamp(min=0)
        if self.right is not None:
            after = (_count_before(is_text.flip(1)) - self.right).clamp(min=0)
        return starts, (ids.shape[1] - starts - after).clamp(min=1)

    def token_types(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        lengths, places = mask.sum(1, keepdim=True), mask.cumsum(1) - 1
        types = _types_of(self.single, [lengths - self.single.added], places)
        if self.pair is not None and self.separator is not None:
            start, room = self.pair.columns.index(0), lengths - self.pair.added
            is_end = mask & (ids == self.separator) & (places >= start)
            first = (mask & (is_end.cumsum(1) == 0)).sum(1, keepdim=True) - start
            as_pair = _types_of(self.pair, [first, room - first], places)
            # In a row of one text, the first separator is among the tokens that end the row.
            types = torch.where(first <= room, as_pair, types)
        return types * mask


def _count_before(marks: torch.Tensor) -> torch.Tensor:
    return (marks.cumsum(1) == 0).sum(1, keepdim=True)


def _types_of(template: Template, sizes: list[torch.Tensor], places: torch.Tensor) -> torch.Tensor:
    types = torch.zeros_like(places)
    for column, type_id in zip(template.columns, template.types, strict=True):
        types = types.masked_fill(places >= 0, type_id)
        places = places - (1 if column == SPECIAL else sizes[column])
    return types
