"""fastai 1's labels for the rows of `from_df`, without its Python call for each."""

from itertools import repeat
from typing import Any

import numpy as np
import pandas

from fastai.core import df_names_to_idx

_PLAIN = ("string", "integer")


def shared_strings(frame: Any, label_cols: Any) -> Any:
    """A column of Arrow's strings as an array in which equal ones are one object. Or else None."""
    places = df_names_to_idx(label_cols, frame)
    if len(places) != 1 or getattr(frame.dtypes.iloc[places[0]], "storage", "") != "pyarrow":
        return None
    codes, distinct = frame.iloc[:, places[0]].factorize()
    if (codes < 0).any() or pandas.api.types.infer_dtype(distinct) != "string":
        return None
    return distinct.to_numpy(object)[codes]


def number_classes(processor: Any, labels: Any) -> bool:
    """Do a `CategoryProcessor`'s work on `labels`, unless they are of a kind that it should see."""
    if (
        labels.items.dtype != object
        or pandas.api.types.infer_dtype(labels.items, False) not in _PLAIN
    ):
        return False
    items = labels.items.tolist()
    if processor.classes is None:
        processor.create_classes(processor.generate_classes(dict.fromkeys(items)))
    numbers = np.fromiter(map(processor.c2i.get, items, repeat(-1)), np.int64, len(items))
    if (is_unknown := numbers < 0).any():
        processor.warns += map(str, labels.items[is_unknown])
        numbers = np.where(is_unknown, None, numbers)  # type: ignore[call-overload]
    labels.items, labels.classes, labels.c2i = numbers, processor.classes, processor.c2i
    return True
