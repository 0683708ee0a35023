"""Sample weights for texts. fastai's `WeightedDL` neither pads nor sorts a batch."""

from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.errors import InputError
from fastai_fasttok.v2.loaders import SortedDL

from fastai.callback import data as sampling


@_pickles.named
class WeightedDL(SortedDL, sampling.WeightedDL):  # type: ignore[misc]
    """Draws the texts as fastai's `WeightedDL` does, and sorts each batch, as an LSTM needs."""

    def get_idxs(self) -> Any:
        if not self.shuffle:
            return super().get_idxs()
        drawn = np.array(sampling.WeightedDL.get_idxs(self), np.int64)
        batch_numbers = np.arange(len(drawn)) // self.bs
        return drawn[np.lexsort([-np.asarray(self.res)[drawn], batch_numbers])].tolist()

    def new(self, dataset: Any = None, **kwargs: Any) -> Any:
        weights = {"wgts": self.wgts} if dataset is None else {}
        return super().new(dataset, **{**weights, **kwargs})


def with_weighted_loader(kwargs: dict[str, Any], datasets: Any) -> dict[str, Any]:
    """The `kwargs` of `datasets.dataloaders`, with the weights checked and for training only."""
    first, *others = kwargs.get("dl_kwargs") or [{}] * datasets.n_subsets
    weights = first.get("wgts", kwargs.pop("wgts", None))
    if weights is not None:
        first = {**first, "wgts": _for_training_rows(np.asarray(weights, float), datasets)}
    return {**kwargs, "dl_type": WeightedDL, "dl_kwargs": [first, *others]}


def _for_training_rows(weights: Any, datasets: Any) -> Any:
    rows = np.arange(len(datasets))[datasets.splits[0]]
    if len(weights) not in (len(rows), len(datasets)) or not (weights >= 0).all():
        raise InputError(
            f"wgts= needs a weight of 0 or more for each of the {len(datasets):,} rows, or for "
            f"each of the {len(rows):,} training rows."
        )
    return weights if len(weights) == len(rows) else weights[rows]
