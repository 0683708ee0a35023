"""Repairs to how fastai handles arrays and tables."""

import functools
from typing import Any

import numpy as np
import pandas

from fastai_fasttok.files.csv_frames import require_columns
from fastai_fasttok.texts import warn_of_missing
from fastai_fasttok.v1.wrapping import Amended, Call, fastai_module, wrap


def repair_numpy() -> None:
    random = Amended(np.random, permutation=_ragged_permutation)
    # `TextDataBunch.load` reads rows of unequal length, which numpy stores as a pickle.
    load = functools.partial(np.load, allow_pickle=True)
    old_numpy = Amended(np, array=_ragged_array, random=random, load=load, int=int, object=object)
    for module in ("core", "data_block", "text.data"):
        fastai_module(module).np = old_numpy


def _ragged_array(items: Any, dtype: Any = None, **options: Any) -> Any:
    try:
        return np.array(items, dtype, **options)
    except ValueError as error:
        if dtype is not None or "inhomogeneous" not in str(error):
            raise
        return np.fromiter(items, object, len(items))


def _ragged_permutation(items: Any) -> Any:
    return np.random.permutation(_ragged_array(items) if isinstance(items, list) else items)


def repair_widening() -> None:
    """Where the default integer has 32 bits, `array` casts any list that starts with an int to 64.

    That fails on the None of an unknown label, and makes row numbers of a mask.
    """
    core = fastai_module("core")
    array = core.array

    @functools.wraps(array)
    def widen_only_integers(a: Any, dtype: Any = None, **options: Any) -> Any:
        if dtype is None and isinstance(a, list | tuple) and a and isinstance(a[0], int):
            made = core.np.array(a, **options)
            return made.astype(np.int64, copy=False) if made.dtype == int else made
        return array(a, dtype, **options)

    core.array = fastai_module("data_block").array = widen_only_integers


def name_missing_columns() -> None:
    core = fastai_module("core")

    def find_or_list_columns(call: Call) -> Any:
        try:
            return call.run_original()
        except KeyError:
            require_columns(call.arguments["df"], core.listify(call.arguments["names"]))
            raise

    wrap(core, "df_names_to_idx", instead=find_or_list_columns)
    fastai_module("data_block").df_names_to_idx = core.df_names_to_idx


def repair_missing_fields() -> None:
    """fastai spells a missing field "nan" or "None". With pandas 3 the whole row becomes "nan"."""
    wrap(fastai_module("text.data"), "_join_texts", before=_fill_missing_fields)


def _fill_missing_fields(call: Call) -> None:
    texts = call.arguments["texts"]
    table = texts if isinstance(texts, np.ndarray) else np.array(texts, object)
    if (is_missing := pandas.isna(table)).any():
        warn_of_missing(is_missing.nonzero()[0].tolist())
        call.arguments["texts"] = np.where(is_missing, "", table.astype(object))


def repair_single_rows() -> None:
    wrap(fastai_module("data_block"), "_maybe_squeeze", instead=_squeeze_columns_only)


def _squeeze_columns_only(call: Call) -> Any:
    (table,) = call.args
    if np.ndim(table) == 2 and len(table) == 1:
        return np.asarray(table)[:, 0] if table.shape[1] == 1 else table
    return call.run_original()
