"""`DataBunch.save` with the rows of ids in one array. fastai pickles them one by one."""

import pickle
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.errors import require_version
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.v1.lazy import peek
from fastai_fasttok.v1.processor import has_fast_tokenizer
from fastai_fasttok.v1.rows import narrowed, row_views
from fastai_fasttok.v1.wrapping import Call

from fastai.core import is_pathlike
from fastai.torch_core import rank_distrib

PICKLE_VERSION = 1


def can_pack(call: Call) -> bool:
    lists = vars(call.instance).get("label_list")
    return lists is not None and has_fast_tokenizer(lists.train.x.processor) and not rank_distrib()


def save(call: Call) -> None:
    """Write a file that fastai's `load_data` reads."""
    call.apply_defaults()
    bunch, file = call.args
    lists = bunch.label_list
    rows = list(filter(_holds_rows_of_ids, (peek(each.x) for each in lists.lists)))
    no_labels = [each.y.items for each in lists.lists if _holds_zeros(each.y.items)]

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if any(value is items for items in rows):
                lengths = np.fromiter(map(len, value), np.int64, len(value))
                return unpack_rows, (
                    PICKLE_VERSION,
                    narrowed(np.concatenate(value.tolist())),
                    lengths,
                )
            if any(value is items for items in no_labels):
                return np.zeros, (len(value), object)
            return NotImplemented

    target = bunch.path / file if is_pathlike(file) else file
    pickler = SimpleNamespace(__name__="pickle", Pickler=Pickler, dump=pickle.dump)
    # These options write buffers straight to the file. By default each is copied several times.
    options = {"pickle_protocol": 5, "_use_new_zipfile_serialization": False}
    torch.save(lists, target, pickle_module=pickler, **options)


def _holds_zeros(items: Any) -> bool:
    """Whether `items` is an object array of zeros, as a language model's labels are."""
    is_objects = type(items) is np.ndarray and items.ndim == 1 and items.dtype == object
    return is_objects and set(map(type, items)) == {int} and not items.any()


def _holds_rows_of_ids(items: Any) -> bool:
    """Whether `items` is an array of int32 rows: not still flat, a corpus's, or replaced."""
    if type(items) is not np.ndarray or items.ndim != 1 or set(map(type, items)) != {np.ndarray}:
        return False
    return set(map(attrgetter("dtype", "ndim"), items)) == {(np.dtype(np.int32), 1)}


@_pickles.named
def unpack_rows(version: int, *arrays: Any) -> NDArray[Any]:
    require_version("This saved data", version, PICKLE_VERSION)
    ids, lengths = arrays
    return row_views(ids.astype(np.int32), offsets_of(lengths))
