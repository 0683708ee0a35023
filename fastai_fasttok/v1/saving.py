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
    no_labels = [each.y.items for each in lists.lists if _holds_zeros(each.y.items)]

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if any(value is items for items in rows):
                return _unpack, (PICKLE_VERSION, *_pack(value))
            if any(value is items for items in no_labels):
                return np.zeros, (len(value), object)
            return NotImplemented

    target = folder / file if is_pathlike(file) else file
    pickler = SimpleNamespace(__name__="pickle", Pickler=Pickler, dump=pickle.dump)
    # So that buffers go straight to the file. By default each is copied several times.
    options = {"pickle_protocol": 5, "_use_new_zipfile_serialization": False}
    torch.save(lists, target, pickle_module=pickler, **options)


def _pack(rows: NDArray[Any]) -> tuple[NDArray[Any], Offsets]:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    ids = np.concatenate(rows.tolist())
    is_small = ids.size and ids.view(np.uint32).max() < 1 << 16
    return ids.astype(np.uint16) if is_small else ids, lengths


def _holds_zeros(items: Any) -> bool:
    """As a language model's labels do."""
    is_objects = type(items) is np.ndarray and items.ndim == 1 and items.dtype == object
    return is_objects and set(map(type, items)) == {int} and not items.any()


def _holds_rows_of_ids(items: Any) -> bool:
    """Not so if the rows are a stored corpus's, or the user has put others in their place."""
    if type(items) is not np.ndarray or items.ndim != 1 or set(map(type, items)) != {np.ndarray}:
        return False
    return set(map(attrgetter("dtype", "ndim"), items)) == {(np.dtype(np.int32), 1)}


def _unpack(version: int, *arrays: Any) -> NDArray[Any]:
    require_version("This saved data", version, PICKLE_VERSION)
    ids, lengths = arrays
    return row_views(ids.astype(np.int32), offsets_of(lengths))
