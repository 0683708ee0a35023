"""Recovers the attention mask and the token type ids from a padded batch of ids."""

from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.model_rows import SPECIAL, Counts, Template

Mask = NDArray[np.bool_]


def attention_mask(ids: Counts, vocabulary: ModelVocabulary, template: Template) -> Mask:
    """Padding is the run of pad ids on the padded side, except for the template's own tokens."""
    inwards = slice(None, None, 1 if vocabulary.pad_first else -1)
    run = np.logical_and.accumulate(ids[:, inwards] == vocabulary.pad_id, axis=1).sum(axis=1)
    parts = list(zip(template.columns, template.ids, strict=True))[inwards]
    pad = SPECIAL, vocabulary.pad_id
    outermost = len(list(takewhile(pad.__eq__, parts)))
    # Where the text is empty, the run may include the special tokens of both sides.
    own = np.where(run == ids.shape[1], parts.count(pad), outermost)
    mask: Mask = np.arange(ids.shape[1]) >= (run - own)[:, None]
    return mask[:, inwards]


def token_types(ids: Counts, mask: Mask, single: Template, pair: Template | None) -> Counts:
    """A row is a pair if it has a separator before the special tokens that end the row.

    `pair` is None where every row is known to be one text.
    """
    lengths = mask.sum(axis=1)
    is_pair = np.zeros(len(ids), bool)
    types = np.zeros(ids.shape, np.int64)
    if pair and (separator := _separator(pair)) is not None and ids.size:
        first = pair.columns.index(0)
        # How long the first text would be if it ended at each position.
        before = mask.cumsum(axis=1) - 1 - first
        room = lengths - pair.added
        ends = mask & (ids == separator) & (before >= 0) & (before <= room[:, None])
        is_pair = ends.any(axis=1)
        size = before[is_pair, ends[is_pair].argmax(axis=1)]
        types[mask & is_pair[:, None]] = pair.repeat(pair.types, [size, room[is_pair] - size])
    # A row of only padding, or one that other code truncated, may be shorter than the template.
    is_single = ~is_pair & (lengths >= single.added)
    size = lengths[is_single] - single.added
    types[mask & is_single[:, None]] = single.repeat(single.types, [size])
    return types


def has_extra_separators(ids: Counts, mask: Mask, pair: Template) -> bool:
    """Whether any row has more separators than a pair needs, which hides where its texts meet."""
    if (separator := _separator(pair)) is None:
        return False
    own = list(zip(pair.columns, pair.ids, strict=True)).count((SPECIAL, separator))
    return bool((((ids == separator) & mask).sum(axis=1) > own).any())


def _separator(pair: Template) -> int | None:
    after_first = pair.columns.index(0) + 1
    return pair.ids[after_first] if pair.columns.index(1) > after_first else None
