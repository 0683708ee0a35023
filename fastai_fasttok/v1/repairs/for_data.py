"""Repairs to how fastai handles arrays and tables."""

import functools
import inspect
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from fastai_fasttok.errors import warn
from fastai_fasttok.files import csv_frames as csv_files
from fastai_fasttok.v1.wrapping import Amended, Call, fastai_module, wrap

# The columns that the running `from_csv` will use, for each file that it reads.
_csv_columns: ContextVar[dict[Path, list[Any]]] = ContextVar("csv_columns")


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


def repair_numpy_load() -> None:
    if not inspect.signature(np.load).parameters["allow_pickle"].default:
        # `TextDataBunch.load` reads rows of unequal length, which numpy stores as a pickle.
        data = fastai_module("text.data")
        data.np = Amended(data.np, load=functools.partial(np.load, allow_pickle=True))


def repair_from_csv() -> None:
    data_block, data = fastai_module("data_block"), fastai_module("text.data")
    data_block.pd = data.pd = Amended(pandas, read_csv=_read_csv)
    wrap(data_block.ItemList, "from_csv", instead=_note_columns)
    wrap(data.TextDataBunch, "from_csv", instead=_note_columns)


def _note_columns(call: Call) -> Any:
    call.apply_defaults()
    given, listed = call.arguments, fastai_module("core").listify
    texts = listed(given.get("text_cols", given.get("cols")))
    is_lm = given["cls"] is fastai_module("text.data").TextLMDataBunch
    labels = [] if is_lm else listed(given.get("label_cols"))
    by_name = {given.get("test") or "": texts, given["csv_name"]: texts + labels}
    token = _csv_columns.set({Path(given["path"], name): each for name, each in by_name.items()})
    try:
        return call.run_original()
    finally:
        _csv_columns.reset(token)


def _read_csv(file: Path, **options: Any) -> Any:
    return csv_files.read_csv(file, columns=_csv_columns.get({}).get(file, ()), **options)


def name_missing_columns() -> None:
    core = fastai_module("core")

    def find_or_list_columns(call: Call) -> Any:
        try:
            return call.run_original()
        except KeyError:
            csv_files.require_columns(call.arguments["df"], core.listify(call.arguments["names"]))
            raise

    wrap(core, "df_names_to_idx", instead=find_or_list_columns)
    fastai_module("data_block").df_names_to_idx = core.df_names_to_idx


def warn_of_missing_fields() -> None:
    """pandas 3 keeps missing values in `astype(str)`. fastai doesn't fail, so this only warns."""
    if pandas.Series([None], dtype=object).astype(str).isna().any():
        wrap(fastai_module("text.data"), "_join_texts", after=_warn_of_first_missing_field)


def _warn_of_first_missing_field(call: Call) -> None:
    for row in np.flatnonzero(pandas.isna(call.result))[:1]:
        warn(
            f"Row {row} has a missing field, so fastai's TokenizeProcessor reads the whole row as "
            "the text 'nan'. Fill the field, or use FastProcessor."
        )


def repair_single_rows() -> None:
    wrap(fastai_module("data_block"), "_maybe_squeeze", instead=_squeeze_columns_only)


def _squeeze_columns_only(call: Call) -> Any:
    (table,) = call.args
    if np.ndim(table) == 2 and len(table) == 1:
        return np.asarray(table)[:, 0] if table.shape[1] == 1 else table
    return call.run_original()
