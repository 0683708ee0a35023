"""Labels fastai 1's lists without a Python call for each row.

fastai's code labels and processes one row for each distinct label, and the other rows copy those
results. This is done only for fastai's label classes, whose result depends only on the label.
"""

import copy
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError
from fastai_fasttok.v1 import checks, lazy
from fastai_fasttok.v1.processor import is_fast
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai import data_block
from fastai.core import df_names_to_idx, listify
from fastai.text.data import LMLabelList

Codes = NDArray[np.intp]

_LISTS = (None, data_block.CategoryList, data_block.MultiCategoryList, LMLabelList)
_TARGETS = (data_block.CategoryListBase, data_block.FloatList)
_PROCESSORS = (data_block.CategoryProcessor, data_block.MultiCategoryProcessor)


@dataclass(eq=False)
class CodedLabels(lazy.LazyItems):
    """Row `i` has the label `distinct[codes[i]]`."""

    distinct: NDArray[Any]
    codes: Codes

    def __len__(self) -> int:
        return len(self.codes)

    def _holds_lists(self) -> bool:
        return self.distinct.ndim == 1 and isinstance(self.distinct[0], list)

    def _make(self) -> NDArray[Any]:
        labels = self.distinct[self.codes]
        # Each row gets a separate list, so that editing it changes no other row.
        return np.fromiter(map(list, labels), object) if self._holds_lists() else labels

    def __reduce__(self) -> tuple[Any, ...]:
        if self.made is None and not self._holds_lists():
            return operator.getitem, (self.distinct, self.codes)
        return super().__reduce__()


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
    checks.check_classes(cols, call.kwargs.get("classes"))
    if isinstance(frame, pandas.DataFrame) and len(frame):
        if len(frame) != len(lazy.peek(texts)):
            raise InputError(
                "This list has lost rows that its DataFrame still has, as after filter_by_func, so "
                "its texts would get other rows' labels. Filter the DataFrame instead."
            )
        indices = df_names_to_idx(cols, frame)
        if (codes := _codes_of_rows([frame.iloc[:, index] for index in indices])) is not None:
            firsts = np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max() + 1))
            if _uses_stock_labelling(call, frame.iloc[firsts, indices[0]]):
                return _label_distinct(call, codes, inner_df=frame.iloc[firsts])
        checks.check_labels(frame.iloc[:, indices])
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
    dataset = call.instance
    if not is_fast(dataset.x):
        return call.run_original()
    if isinstance(dataset.y, _TARGETS) and not lazy.unread(dataset.y, CodedLabels):
        checks.check_labels(dataset.y.items)
    given = getattr(dataset.x, "vocab", None)
    _process_distinct(call)
    if call.arguments.get("name") == "train":
        checks.new_training_sets.add(dataset.x)
        checks.check_vocab(getattr(dataset.x, "vocab", None), given)
    return dataset


def _process_distinct(call: Call) -> None:
    """Process each distinct label once and, like fastai, drop the rows whose class is unknown."""
    call.apply_defaults()
    dataset, text_processors, label_processors, *options = call.args
    labels = lazy.unread(dataset.y, CodedLabels)
    processors = listify(dataset.y.processor if label_processors is None else label_processors)
    if labels is None or not all(
        type(each) in _PROCESSORS and has_stock_methods(each, "process", "process_one")
        for each in processors
    ):
        call.run_original()
        return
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
