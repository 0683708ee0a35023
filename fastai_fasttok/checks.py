"""Checks of the user's arguments, and of the installed fastai, that several modules share."""

import importlib.util
import numbers
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError, InputTypeError


def as_list(argument: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputTypeError(f"{argument} takes a list. Pass {argument}=[{values!r}].")
    # A set's order differs between processes, which would change vocabularies and cache keys.
    is_set = isinstance(values, set | frozenset) and all(isinstance(v, str) for v in values)
    return sorted(values) if is_set else list(values)


def whole_number(argument: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputTypeError(f"{argument} takes a whole number, not {value!r}.")
    if int(value) < least:
        raise InputError(f"{argument} must be at least {least}, not {value}.")
    return int(value)


def row_numbers(rows: Any, count: int) -> NDArray[np.int64]:
    """Turn row numbers or a mask, for a corpus of `count` rows, into indices from 0."""
    if isinstance(rows, tuple) and len(rows) == 1:  # as `np.where` returns them
        rows = rows[0] if np.ndim(rows[0]) else list(rows)
    try:
        array = np.asarray(rows.cpu() if hasattr(rows, "cpu") else rows)
        array = np.array(array.tolist()) if array.dtype == object else array
    except ValueError:  # lists of unequal length
        array = np.array(None)
    # numpy would read a longer tuple as a row and a position in it.
    if isinstance(rows, tuple) or array.ndim != 1 or (array.size and array.dtype.kind not in "biu"):
        raise InputTypeError(
            "A corpus takes a row number, a slice, or a flat list or array of either whole numbers "
            f"or True and False, with no missing values. It was given {rows!r:.60}."
        )
    if array.dtype == bool:
        if len(array) != count:
            raise IndexError(f"The mask has {len(array):,} values for a corpus of {count:,} rows.")
        return np.flatnonzero(array).astype(np.int64, copy=False)
    for row in map(int, (array.min(), array.max()) if array.size else ()):
        if not -count <= row < count:
            raise IndexError(
                f"Row {row} is out of range for a corpus of {count:,} rows. Rows are chosen by "
                "position, as with a DataFrame's iloc."
            )
    array = array.astype(np.int64)
    array[array < 0] += count
    return array


def row_of_ids(ids: Any, count: int) -> list[int]:
    """Check one id, or a row of ids, against a vocabulary of `count` tokens."""
    row = ids.tolist() if hasattr(ids, "tolist") else ids
    row = list(row) if isinstance(row, Iterable) else [row]
    if set(map(type, row)) == {int} and min(row) >= 0 and max(row) < count:
        return row
    for index, number in enumerate(row):
        if not isinstance(number, numbers.Integral):
            raise InputTypeError(
                f"Expected one row of ids, but item {index} is a {type(number).__name__}. "
                "Pass whole numbers, as one row or as a 2-D batch."
            )
        if not 0 <= int(number) < count:
            raise InputError(
                f"Item {index} is {number}, which is not an id of this vocabulary of {count:,} "
                "tokens. Leave it out."
            )
    return list(map(int, row))


def require_learner(learn: object, learner_class: type) -> None:
    """For `speed_up`. `learner_class` is the `Learner` of fastai 1 or of fastai 2."""
    if not isinstance(learn, learner_class):
        raise InputTypeError(
            f"speed_up takes a Learner, not {type(learn).__name__}. Write "
            "learn = speed_up(load_learner(...))."
        )


def installed_fastai() -> int | None:
    """The installed version of fastai, 1 or 2, found without importing it."""
    spec = importlib.util.find_spec("fastai")
    if spec is None or spec.origin is None:
        return None
    return 1 if Path(spec.origin).with_name("basic_train.py").exists() else 2


def require_fastai(version: int) -> None:
    found = installed_fastai()
    if found != version:
        wanted = "fastai==1.0.61" if version == 1 else "fastai>=2.7.19"
        other = f"Import fastai_fasttok.v{found} instead, or run" if found else "Run"
        installed = f"fastai {found}" if found else "none"
        raise ImportError(
            f"fastai_fasttok.v{version} needs fastai {version}, but {installed} is "
            f'installed. {other}: pip install "{wanted}"'
        )
