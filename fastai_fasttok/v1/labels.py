"""Labels fastai 1's lists without a Python call for each row.

fastai's code labels and processes one row for each distinct label, and the other rows copy those
results. This is done only for fastai's label classes, whose result depends only on the label.
"""

from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from fastai_fasttok.v1 import checks, lazy
from fastai_fasttok.v1.processor import FastProcessor, is_fast
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai import data_block
from fastai.core import df_names_to_idx
from fastai.text.data import LMTextList, TextList

Codes = NDArray[np.intp]

_LISTS = (None, data_block.CategoryList, data_block.MultiCategoryList)
_PROCESSORS = (data_block.CategoryProcessor, data_block.MultiCategoryProcessor)
_METHODS = ("process", "process_one", "generate_classes", "create_classes")


def label_const(call: Call) -> Any:
    call.apply_defaults()
    texts, const, label_cls = call.args
    if not isinstance(const, int | str):
        return call.run_original()
    labels = np.broadcast_to(np.array(const, object), len(lazy.peek(texts)))
    return texts._label_from_list(labels, label_cls=label_cls, **call.kwargs)  # noqa: SLF001


def process(call: Call) -> Any:
    """fastai calls this once it has labelled a training set and a validation set."""
    if not is_fast((lists := call.instance).train.x):
        return call.run_original()
    for dataset in lists.lists:
        if isinstance(dataset.y, data_block.CategoryListBase | data_block.FloatList):
            checks.check_labels(dataset.y.items)
    given = getattr(lists.train.x, "vocab", None)
    call.run_original()
    _accept_training_set(lists.train.x, given)
    return lists


def _accept_training_set(texts: Any, given_vocab: Any) -> None:
    """Check the vocabulary that numbered it, and record how many texts each row has."""
    checks.new_training_sets.add(texts)
    checks.check_vocab(getattr(texts, "vocab", None), given_vocab)
    for processor in () if isinstance(texts, LMTextList) else texts.processor:
        # A model reads a pair differently from one text. For word tokens, stock takes either.
        if isinstance(processor, FastProcessor) and processor.tokenizer.pipeline.vocabulary:
            processor.n_fields = getattr(texts, "n_fields", None)


def label_from_df(lists: Any, *args: Any, **options: Any) -> Any:
    """A method for `ItemLists`, which otherwise passes this call on to each of its two lists."""
    train, valid = lists.train, lists.valid
    found = [_distinct_labels(texts, *args[:1], **options) for texts in (train, valid)]
    if found[0] is None or found[1] is None:
        return lists.__getattr__("label_from_df")(*args, **options)
    (train_labels, train_codes), (valid_labels, valid_codes) = found[0], found[1]
    given = train.vocab
    distinct = data_block.ItemLists(lists.path, train_labels, valid_labels)
    distinct.label_from_df(*args, **options)
    lists.train = _with_all_rows(distinct.train, train, train_codes)
    lists.valid = _with_all_rows(distinct.valid, valid, valid_codes)
    lists.__class__ = data_block.LabelLists
    for dataset in lists.lists:
        dataset.x.process(train.processor)
    _accept_training_set(lists.train.x, given)
    return lists


def _distinct_labels(texts: Any, cols: Any = 1, **options: Any) -> tuple[Any, Codes] | None:
    """A list with one row for each distinct label, and each text's row in that list."""
    is_stock = isinstance(texts, TextList) and has_stock_methods(texts, "label_from_df")
    if not (is_stock and is_fast(texts) and isinstance(texts.inner_df, pandas.DataFrame)):
        return None
    checks.check_classes(cols, options.get("classes"))
    labels = checks.checked_labels(texts, df_names_to_idx(cols, texts.inner_df))
    if not _labels_as_stock(texts, options) or (codes := _codes_of_rows(labels)) is None:
        return None
    numbers = np.arange(codes.max(initial=-1) + 1)
    firsts = np.searchsorted(np.maximum.accumulate(codes), numbers)
    # fastai reads delimited labels as a CSV file, where a quote may run on into the next row.
    if options.get("label_delim") and any('"' in str(each) for each in labels.iloc[firsts, 0]):
        return None
    frame = texts.inner_df.iloc[firsts]
    return data_block.ItemList(
        numbers, texts.path, texts.label_cls, frame, ignore_empty=True
    ), codes


def _labels_as_stock(texts: Any, options: Any) -> bool:
    return (
        options.keys() <= {"label_cls", "classes", "label_delim", "one_hot"}
        and options.get("label_cls") in _LISTS
        and texts.label_cls in _LISTS
        and texts._label_list is data_block.LabelList  # noqa: SLF001
        and has_stock_methods(texts, "_label_from_list", "get_label_cls")
        and all(has_stock_methods(kind, *_METHODS) for kind in _PROCESSORS)
    )


def _with_all_rows(dataset: Any, texts: Any, codes: Codes) -> Any:
    """Give `dataset`, which has the distinct labels that fastai kept, all their rows of `texts`."""
    kept = dataset.x.items
    if len(kept) <= codes.max(initial=-1):  # fastai drops the labels whose class is unknown
        is_kept = np.isin(codes, kept)
        texts, codes = texts[is_kept], np.searchsorted(kept, codes[is_kept])
    labels = dataset.y.items[codes]
    if len(labels) and isinstance(labels[0], list):
        labels = np.fromiter(map(list, labels), object)  # so that editing one changes no other row
    dataset.x, dataset.y.x, dataset.y.items = texts, texts, labels
    return dataset


def _codes_of_rows(labels: Any) -> Codes | None:
    """A code for each row. Equal rows share a code, and codes are in order of first occurrence."""
    if labels.shape[1] == 1 and labels.dtypes.iloc[0].kind == "f":
        return None  # these are a regression's targets, which fastai doesn't process
    codes = None
    for _, column in labels.items():
        if (more := _codes_of(column)) is None:
            return None
        codes = more if codes is None else pandas.factorize(codes * len(labels) + more)[0]
    return codes


def _codes_of(column: Any) -> Codes | None:
    dtype = column.dtype
    is_arrow_text = str(getattr(dtype, "storage", "")).startswith("pyarrow") and dtype.type is str
    if dtype.kind in "biuf" or isinstance(dtype, pandas.CategoricalDtype) or is_arrow_text:
        return column.factorize()[0]  # type: ignore[no-any-return]
    # pandas's `factorize` would compare Python strings only up to their first NUL.
    labels = column.tolist()
    kinds = set(map(type, labels))
    if kinds == {list} and {type(each) for label in labels for each in label} == {str}:
        labels = list(map(tuple, labels))
    elif kinds not in ({str}, {int}, set()):
        return None
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))
