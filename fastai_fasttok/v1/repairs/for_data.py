"""Repairs to how fastai handles arrays and tables."""

import functools
import inspect
from typing import Any

import numpy as np
import pandas

from fastai_fasttok.adapters import dataframes
from fastai_fasttok.v1.repairs.amending import Amended, fastai_module


def repair_numpy() -> None:
    if np.lib.NumpyVersion(np.__version__) < "1.24.0":
        return
    random = Amended(np.random, permutation=_ragged_permutation)
    old_numpy = Amended(np, array=_ragged_array, random=random, int=int, object=object)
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


def repair_numpy_load() -> None:
    if not inspect.signature(np.load).parameters["allow_pickle"].default:
        # Rows of unequal length are stored as a pickle, as is the vocabulary read beside them.
        data = fastai_module("text.data")
        data.np = Amended(data.np, load=functools.partial(np.load, allow_pickle=True))


def repair_csv_delimiter() -> None:
    if dataframes.PANDAS_GUESSES:
        for module in ("data_block", "text.data"):
            fastai_module(module).pd = Amended(pandas, read_csv=dataframes.read_csv)


def repair_missing_fields() -> None:
    if not pandas.Series([None], dtype=object).astype(str).isna().any():
        return
    data = fastai_module("text.data")
    join_texts = data._join_texts

    @functools.wraps(join_texts)
    def join_spelled_out(texts: Any, *arguments: Any, **options: Any) -> Any:
        if np.any(pandas.isna(texts)):
            texts = np.frompyfunc(str, 1, 1)(np.asarray(texts, object))
        return join_texts(texts, *arguments, **options)

    data._join_texts = join_spelled_out


def repair_single_rows() -> None:
    data_block = fastai_module("data_block")
    squeeze = data_block._maybe_squeeze

    @functools.wraps(squeeze)
    def squeeze_columns_only(table: Any) -> Any:
        if np.ndim(table) == 2 and len(table) == 1:
            return np.asarray(table)[:, 0] if table.shape[1] == 1 else table
        return squeeze(table)

    data_block._maybe_squeeze = squeeze_columns_only
