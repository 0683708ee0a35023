"""Labels fastai 1's lists without a Python call for each row.

fastai's code labels and processes one row for each distinct label, and the other rows copy those
results. This is done only for fastai's label classes, whose result depends only on the label.
"""

import copy
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai import data_block
from fastai.core import df_names_to_idx, listify
from fastai.text.data import LMLabelList

Codes = NDArray[np.intp]

_LISTS = (None, data_block.CategoryList, data_block.MultiCategoryList, LMLabelList)
_PROCESSORS = (data_block.CategoryProcessor, data_block.MultiCategoryProcessor)


class CodedLabels(lazy.LazyItems):
    """Row `i` has the label `distinct[codes[i]]`."""

    def __init__(self, distinct: NDArray[Any], codes: Codes) -> None:
        self.distinct, self.codes = distinct, codes
        # A multi-label row gets a separate list, so that editing it changes no other row.
        self._lists: dict[int, list[Any]] = {}

    def __len__(self) -> int:
        return len(self.codes)

    def _pick(self, index: Any) -> Any:
        if not isinstance(index, lazy.ROW_NUMBER) or self.distinct.ndim > 1:
            return self.real()[index]
        label = self.distinct[self.codes[index]]
        if isinstance(label, list):
            return self._lists.setdefault(int(index) % len(self), list(label))
        return label

    def _make(self) -> NDArray[Any]:
        labels = self.distinct[self.codes]
        if self.distinct.ndim == 1 and isinstance(self.distinct[0], list):
            labels = np.fromiter(map(list, labels), object, len(labels))
            for row, picked in self._lists.items():
                labels[row] = picked
        return labels


def label_const(call: Call) -> Any:
    call.apply_defaults()
    texts, const, _ = call.args
    count = len(lazy.peek(texts))
    if not (count and type(const) in (int, str) and _uses_stock_labelling(call, [const])):
        return call.run_original()
    return _label_distinct(call, np.zeros(count, np.intp), items=np.zeros(1))


def label_from_df(call: Call) -> Any:
    call.apply_defaults()
    texts, cols, _ = call.args
    frame = texts.inner_df
    if isinstance(frame, pandas.DataFrame) and len(frame):
        indices = df_names_to_idx(cols, frame)
        if (codes := _codes_of_rows([frame.iloc[:, index] for index in indices])) is not None:
            firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max() + 1))
            if _uses_stock_labelling(call, frame.iloc[firsts, indices[0]]):
                return _label_distinct(call, codes, inner_df=frame.iloc[firsts])
    return call.run_original()


def _uses_stock_labelling(call: Call, distinct: Any) -> bool:
    texts, _, label_cls = call.args
    # fastai reads delimited labels as a CSV file, where a quote may run on into the next row.
    is_delimited = call.kwargs.get("label_delim") is not None
    return (
        label_cls in _LISTS
        and texts.label_cls in _LISTS
        and texts._label_list is data_block.LabelList  # noqa: SLF001
        and has_stock_methods(texts, "_label_from_list", "label_from_func", "get_label_cls")
        and call.kwargs.keys() <= {"from_item_lists", "classes", "label_delim", "one_hot"}
        and not (is_delimited and any('"' in str(label) for label in distinct))
    )


def _label_distinct(call: Call, codes: Codes, **distinct: Any) -> Any:
    """Have fastai label a copy of the list that has only the `distinct` rows."""
    texts, *arguments = call.args
    sample = copy.copy(texts)
    vars(sample).update(distinct)
    dataset = call.original(sample, *arguments, **call.kwargs)
    dataset.x = dataset.y.x = texts
    dataset.y.items = CodedLabels(dataset.y.items, codes)
    return dataset


def _codes_of_rows(columns: list[Any]) -> Codes | None:
    """A code for each row. Equal rows share a code, and codes are in order of first occurrence."""
    if len(columns) == 1 and columns[0].dtype.kind == "f":
        return None  # these are a regression's targets, which fastai doesn't process
    codes = None
    for column in columns:
        if (more := _codes_of(column)) is None:
            return None
        codes = more if codes is None else pandas.factorize(codes * (more.max() + 1) + more)[0]
    return codes


def _codes_of(column: Any) -> Codes | None:
    dtype = column.dtype
    is_arrow = str(getattr(dtype, "storage", "")).startswith("pyarrow")
    is_text = isinstance(dtype, pandas.StringDtype)
    if dtype.kind in "biuf" or isinstance(dtype, pandas.CategoricalDtype) or (is_text and is_arrow):
        codes: Codes = column.factorize()[0]
        return None if codes.min() < 0 else codes
    # pandas's `factorize` would compare Python strings only up to their first NUL.
    labels = column.tolist() if dtype.kind == "O" else []
    kinds = set(map(type, labels))
    if kinds == {list} and {type(each) for label in labels for each in label} == {str}:
        labels = list(map(tuple, labels))
    elif kinds not in ({str}, {int}):
        return None
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))


def process(call: Call) -> Any:
    """Process each distinct label once and, like fastai, drop the rows whose class is unknown."""
    call.apply_defaults()
    dataset, text_processors, label_processors, *options = call.args
    labels = lazy.unread(dataset.y, CodedLabels)
    processors = listify(dataset.y.processor if label_processors is None else label_processors)
    if labels is None or not all(
        type(each) in _PROCESSORS and has_stock_methods(each, "process", "process_one")
        for each in processors
    ):
        return call.run_original()
    sample = copy.copy(dataset)
    sample.x, sample.y = data_block.ItemList(np.arange(len(labels.distinct))), copy.copy(dataset.y)
    sample.y.items = labels.distinct
    call.original(sample, [], processors, *options)
    known, codes, texts = sample.x.items, labels.codes, dataset.x
    if len(known) < len(labels.distinct):
        indices = np.full(len(labels.distinct), -1)
        indices[known] = np.arange(len(known))
        is_known = indices[codes] >= 0
        codes, texts = indices[codes[is_known]], texts[is_known]
    if len(codes):
        sample.y.items = CodedLabels(sample.y.items, codes)
    vars(dataset).update(vars(sample), x=texts)
    texts.process(text_processors)
    return dataset
