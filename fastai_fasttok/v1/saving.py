"""`data.save`, with the rows of ids in one array. fastai pickles each row by itself."""

import pickle
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets, TokenizedCorpus, offsets_of
from fastai_fasttok.errors import require_version
from fastai_fasttok.native import compiled

from fastai.core import is_pathlike

PICKLE_VERSION = 1


def row_views(ids: Ids, offsets: Offsets) -> NDArray[Any]:
    """fastai's `items`: an array that holds each row's array."""
    if not compiled.arrays:
        return np.fromiter(TokenizedCorpus(ids, offsets, []), object, len(offsets) - 1)
    rows = np.empty(len(offsets) - 1, object)
    compiled.arrays.row_views(ids, offsets, rows)
    return rows


def save(lists: Any, folder: Path, file: Any) -> None:
    """Write `lists` so that fastai's `load_data` reads them."""
    rows = [each.x.items for each in lists.lists if _holds_rows_of_ids(each.x.items)]

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not any(value is items for items in rows):
                return NotImplemented
            lengths = np.fromiter(map(len, value), np.int64, len(value))
            ids = np.concatenate(value.tolist())
            small = ids.size and ids.min() >= 0 and ids.max() < 1 << 16
            return _unpack, (PICKLE_VERSION, ids.astype(np.uint16) if small else ids, lengths)

    target = folder / file if is_pathlike(file) else file
    pickler = SimpleNamespace(__name__="pickle", Pickler=Pickler)
    # torch's usual protocol, 2, spells every buffer out as text.
    torch.save(lists, target, pickle_module=pickler, pickle_protocol=4)


def _holds_rows_of_ids(items: Any) -> bool:
    """Not so if the rows are a stored corpus's, or the user has put others in their place."""
    if type(items) is not np.ndarray or items.ndim != 1 or set(map(type, items)) != {np.ndarray}:
        return False
    return set(map(attrgetter("dtype", "ndim"), items)) == {(np.dtype(np.int32), 1)}


def _unpack(version: int, *arrays: Any) -> NDArray[Any]:
    require_version("This saved data", version, PICKLE_VERSION)
    ids, lengths = arrays
    return row_views(ids.astype(np.int32), offsets_of(lengths))
