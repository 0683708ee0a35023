"""Tells padding, and the texts of a pair, from a padded batch of ids alone."""

from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.models.layout import BOUNDARY, Counts, Template

Mask = NDArray[np.bool_]


def attention_mask(ids: Counts, vocabulary: ModelVocabulary, template: Template) -> Mask:
    """Padding is the run of pad ids on the padded side, less those that are boundary tokens."""
    inwards = slice(None, None, 1 if vocabulary.pad_first else -1)
    run = np.logical_and.accumulate(ids[:, inwards] == vocabulary.pad_id, axis=1).sum(axis=1)
    places = list(zip(template.columns, template.ids, strict=True))[inwards]
    pad = BOUNDARY, vocabulary.pad_id
    outermost = len(list(takewhile(pad.__eq__, places)))
    # Where the text is empty, the run may take in the boundary tokens of both sides.
    own = np.where(run == ids.shape[1], places.count(pad), outermost)
    mask: Mask = np.arange(ids.shape[1]) >= (run - own)[:, None]
    return mask[:, inwards]


def token_types(ids: Counts, mask: Mask, single: Template, pair: Template) -> Counts:
    """A row is a pair if it has a separator before the boundary tokens that end it."""
    lengths = mask.sum(axis=1)
    first, second = pair.columns.index(0), pair.columns.index(1)
    is_pair = np.zeros(len(ids), bool)
    types = np.zeros(ids.shape, np.int64)
    if second > first + 1 and ids.size:
        # How long the first text would be if it ended at each place.
        before = mask.cumsum(axis=1) - 1 - first
        room = lengths - pair.added
        ends = mask & (ids == pair.ids[first + 1]) & (before >= 0) & (before <= room[:, None])
        is_pair = ends.any(axis=1)
        size = before[is_pair, ends[is_pair].argmax(axis=1)]
        types[mask & is_pair[:, None]] = pair.repeat(pair.types, [size, room[is_pair] - size])
    # Padding alone, or a row that was cut elsewhere, may be shorter than its boundary tokens.
    is_single = ~is_pair & (lengths >= single.added)
    size = lengths[is_single] - single.added
    types[mask & is_single[:, None]] = single.repeat(single.types, [size])
    return types
