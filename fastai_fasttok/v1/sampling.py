"""The order of a classifier's training rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastai.text import data

_BATCHES_SORTED_TOGETHER = 50


class SortishSampler(data.SortishSampler):  # type: ignore[misc]
    """fastai's order from the same random draws, found with arrays."""

    @classmethod
    def take_over(cls, sampler: Any, rows: Any) -> None:
        # fastai's own key spells a row out as text just to measure it.
        sampler.lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        sampler.__class__, sampler.key = cls, sampler.lengths.item

    def __iter__(self) -> Iterator[Any]:
        count, lengths, size = len(self), self.lengths, self.bs
        if count == 0 or self.key != lengths.item:
            return super().__iter__()  # type: ignore[no-any-return]
        order = np.random.permutation(count)
        span = size * _BATCHES_SORTED_TOGETHER
        for part in np.split(order, range(span, count, span)):
            part[:] = part[np.argsort(-lengths[part], kind="stable")]
        # The batch with the longest row goes first, and the others are shuffled.
        starts = np.arange(0, count, size)
        longest = lengths[order[starts]].argmax()
        starts[[0, longest]] = starts[[longest, 0]]
        np.random.shuffle(starts[1:])
        places = (starts[:, None] + np.arange(size)).ravel()
        rows: list[int] = order[places[places < count]].tolist()
        return iter(rows)
