"""The plan for one epoch: which of a dataset's steps run on arrays, and which for each item."""

import contextlib
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.native.id_arrays import lengths_at
from fastai_fasttok.v2.collating import LABEL_STEPS, ChunkPadding, as_tensor
from fastai_fasttok.v2.column_readers import changes_cells, columns_in, read_columns
from fastai_fasttok.v2.compiled_steps import CompiledTokenizer
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.new_texts import NewItems, items_at
from fastai_fasttok.v2.numericalizing import Numericalize, corpus_lookup, token_ids, unknown_id
from fastai_fasttok.v2.overrides import NoFastPath, active_steps, kind_of, require_stock
from fastai_fasttok.v2.row_order import Indices, ranges
from fastai_fasttok.v2.rows import TokenRow, corpus_rows
from fastai_fasttok.v2.tokenizing import Tokenizer, tokenizer_in

from fastai.data import load, transforms
from fastai.data.core import Datasets, TfmdLists
from fastai.text import core, data


class FlatTexts(NamedTuple):
    """Rows of a corpus, from which any spans of a vocabulary's ids can be taken at once."""

    corpus: TokenizedCorpus
    rows: Indices
    lookup: Callable[[TokenizedCorpus], Indices]
    backwards: bool

    def lengths(self, indices: Indices | slice) -> Indices:
        return lengths_at(self.corpus.offsets, self.rows[indices])

    def take(self, indices: Indices, starts: Any, sizes: Indices) -> Indices:
        """For each text, `sizes` ids from `starts` on, end to end."""
        offsets, rows = self.corpus.offsets, self.rows[indices]
        if self.backwards:
            positions = ranges(offsets[1:].take(rows) - 1 - starts, sizes, step=-1)
        else:
            positions = ranges(offsets[:-1].take(rows) + starts, sizes)
        return self.lookup(self.corpus).take(self.corpus.take(positions))


class Element:
    """One element of each item, such as the texts or the labels, as its `TfmdLists` is now.

    Its steps fall into three groups, any of which may be empty:

    1. One of fastai's getters for columns. The columns are read directly.
    2. `called`, which may do anything. Each is called once for each item, as in stock.
    3. fastai's `label_steps`, or else its steps for texts: `Tokenizer` if there is one,
       `Numericalize`, and `reverse_text` if there is one. These are done on arrays.

    With only 1 and 3, the texts are usually `flat`, and nothing is done for each item.
    """

    def __init__(self, lists: Any) -> None:
        if not isinstance(lists, TfmdLists):
            raise NoFastPath(f"the items come from a {type(lists).__name__}, not a TfmdLists")
        require_stock(lists, "__getitem__", "_after_item", "_get")
        self.called = active_steps(lists.tfms, lists.tfms.split_idx)
        self._split_idx, self._tokenizer, self._o2i = lists.tfms.split_idx, None, None
        self.label_steps: list[Any] = []
        while self.called and kind_of(self.called[-1]) in LABEL_STEPS:
            self.label_steps.insert(0, self.called.pop())
        if not self.label_steps:
            self._take_text_steps()
        self._find_items(lists)
        self.flat = None
        self._is_plain_o2i = unknown_id(self._o2i) is not None
        self._lookup = lru_cache(1)(partial(corpus_lookup, self._o2i))
        if self._is_plain_o2i and not (self.called or self._runs_rules):
            found = self._corpus_rows(len(lists))
            self.flat = found and FlatTexts(*found, self._lookup, self._backwards)

    def _take_text_steps(self) -> None:
        kinds = [None, None, *map(kind_of, self.called)]
        self._backwards = kinds[-1] is data.reverse_text
        count = 1 + self._backwards
        if kinds[-count] in (Numericalize, data.Numericalize):
            self._o2i = self.called[-count].o2i
            del self.called[-count:]
            if kinds[-count - 1] in (Tokenizer, core.Tokenizer):
                with contextlib.suppress(NoFastPath):
                    self._tokenizer = CompiledTokenizer(self.called[-1], self._split_idx == 0)
                    self.called.pop()

    def _find_items(self, lists: Any) -> None:
        step = tokenizer_in(lists) if type(lists) is NewItems else None
        # The user's rules run on new rows as each batch needs them, and in the workers.
        self._runs_rules = step is not None and bool(step.fast_tokenizer.pipeline.recipe.code)
        self._at: Callable[[Indices], FrameView | list[Any]] = lambda i: items_at(self._items, i)
        if self._runs_rules:
            self._at, self._items = lists.tokenized, None
        elif step is not None:
            self._items = lists.tokenized(np.arange(len(lists)))
        else:
            self._items = lists.view if is_lazy(lists) else lists.items
        if type(self._items) is pandas.DataFrame:
            self._items = FrameView(self._items)
        self._names = []
        if isinstance(self._items, FrameView) and self.called:
            self._names = columns_in(self._items, self.called[0])
            self._getter = self.called.pop(0) if self._names else None

    def _corpus_rows(self, size: int) -> tuple[TokenizedCorpus, Indices] | None:
        view = self._items
        if isinstance(view, FrameView):
            is_plain = self._names == [view.column] and not changes_cells(self._getter)
            if is_plain and view.corpus is not None and not view.has_edited_cells:
                return view.corpus, view.frame_rows()
        values = self.inputs(np.arange(size))
        return self._tokenizer.together(values) if self._tokenizer else corpus_rows(values)

    @property
    def is_text(self) -> bool:
        return self._o2i is not None

    @property
    def has_user_code(self) -> bool:
        has_rules = not self.flat and self._tokenizer and self._tokenizer.has_user_code
        kinds = map(kind_of, self.called)
        return bool(has_rules or self._runs_rules) or not all(
            kind is transforms.parent_label or type(kind) is transforms.RegexLabeller
            for kind in kinds
        )

    def inputs(self, indices: Indices) -> list[Any]:
        """What `run` takes for each of `indices`."""
        items = self._at(indices)
        if not isinstance(items, FrameView):
            return items
        return read_columns(items, self._getter, self._names) if self._names else items.lazy_rows()

    def run(self, value: Any) -> Any:
        """Do all that remains for one item but the `label_steps`. A text gives an array of ids."""
        for step in self.called:
            value = step(value, split_idx=self._split_idx)
        if self._o2i is None:
            return value
        if type(value) is TokenRow and (found := value.corpus_ids()) and self._is_plain_o2i:
            ids = self._lookup(found[0]).take(found[1])
        else:
            ids = token_ids(self._o2i, self._tokenizer(value) if self._tokenizer else value)
        return ids[::-1] if self._backwards else ids

    def finish(self, value: Any) -> Any:
        """The element as the dataset gives it, from the result of `run`."""
        for step in self.label_steps:
            value = step(value, split_idx=self._split_idx)
        return as_tensor(value, data.TensorText) if self.is_text else value


class Plan:
    """Reads a dataset's items, many at a time. Raises `NoFastPath` if only fastai's code can."""

    # For a classifier's loader, what its `before_batch` does, if it only pads.
    padding: ChunkPadding | None = None

    def __init__(self, dataset: Any) -> None:
        require_stock(data, "pad_chunk", "pad_input_chunk", "reverse_text", "_default_sort")
        require_stock(load, "fa_collate", "chunked")
        require_stock(transforms, "one_hot")
        if isinstance(dataset, Datasets):
            require_stock(dataset, "__getitem__")
        self.elements = list(
            map(Element, dataset.tls if isinstance(dataset, Datasets) else [dataset])
        )

    def read(self, indices: Indices) -> tuple[Indices, list[Any]]:
        """The indices that no step skipped, and each element's results of `run`, or None if flat.

        The user's steps are called in stock's order, so that they draw the same random numbers.
        """
        columns = [None if each.flat else each.inputs(indices) for each in self.elements]
        work = [
            (values, each.run)
            for values, each in zip(columns, self.elements, strict=True)
            if values is not None and (each.called or each.is_text)
        ]
        skipped = []
        for index in range(len(indices) if work else 0):
            try:
                for values, run in work:
                    values[index] = run(values[index])
            except load.SkipItemException:
                skipped.append(index)
        for values in filter(None, columns):
            for index in reversed(skipped):
                del values[index]
        return np.delete(indices, skipped) if skipped else indices, columns


def texts_in(element: Element, indices: Indices, values: Any) -> tuple[Indices, Indices] | None:
    """The ids, end to end, and the lengths of an element that was `read`. None unless texts."""
    if element.flat:
        lengths = element.flat.lengths(indices)
        return element.flat.take(indices, 0, lengths), lengths
    if not element.is_text:
        if element.label_steps or any(type(v) is not data.TensorText or vars(v) for v in values):
            return None
        values = [value.numpy(force=True) for value in values]
        if any(array.ndim != 1 or array.dtype != np.int64 for array in values):
            return None
    return np.concatenate(values), np.fromiter(map(len, values), np.int64)


def id_reader(dataset: Any) -> Callable[[Indices], tuple[Indices, Indices]]:
    """A function from indices to their first inputs: the ids, end to end, and the lengths."""
    lists, plan = getattr(dataset, "tls", [dataset])[0], None
    with contextlib.suppress(NoFastPath):
        plan = Plan(lists)

    def read(indices: Indices) -> tuple[Indices, Indices]:
        if plan is not None:
            kept, [values] = plan.read(indices)
            if len(kept) and (texts := texts_in(plan.elements[0], kept, values)):
                return texts
        rows = [np.asarray(lists[index]) for index in indices.tolist()]
        return np.concatenate(rows), np.fromiter(map(len, rows), np.int64)

    return read
