"""The fast path's reading of a dataset: a batch of items at once, on flat arrays.

The items, the steps and the vocabulary are read again for each batch, so that a change to any of
them takes effect as it does in stock.
"""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.v2 import overrides
from fastai_fasttok.v2.collating import LABEL_STEPS
from fastai_fasttok.v2.compiled_spacy import CompiledSpacy
from fastai_fasttok.v2.frame_views import FrameView, LazyRow
from fastai_fasttok.v2.getters import changes_cells, columns_in, is_self_contained, read_columns
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.new_texts import items_at
from fastai_fasttok.v2.numericalizing import Numericalize
from fastai_fasttok.v2.overrides import NoFastPath
from fastai_fasttok.v2.row_order import Indices, ranges
from fastai_fasttok.v2.rows import TokenRow, corpus_spans
from fastai_fasttok.v2.tokenizing import Tokenizer
from fastai_fasttok.v2.vocabulary import vocabulary_ids

from fastai.data.core import Datasets, L, TfmdLists
from fastai.data.load import SkipItemException
from fastai.text import core, data

_TOKEN_LISTS = {TokenRow, L, list}
# For items of these types, a transform only calls its function: it doesn't cast or dispatch.
_PLAIN_ITEMS = {LazyRow, str, type(Path())}


class TextRows(NamedTuple):
    """A batch's texts, before they are padded or joined."""

    lengths: Indices
    # Given a start and a size for each text, returns the ids of those tokens, end to end.
    take: Callable[[Indices, Indices], Indices]

    @classmethod
    def of_corpus(
        cls, corpus: TokenizedCorpus, origins: Indices, lengths: Indices, o2i: Any
    ) -> "TextRows":
        def take(starts: Indices, sizes: Indices) -> Indices:
            return vocabulary_ids(o2i, corpus, corpus.take(ranges(origins + starts, sizes)))

        return cls(lengths, take)

    @classmethod
    def of_lists(cls, texts: list[list[str]], o2i: Any) -> "TextRows":
        def take(starts: Indices, sizes: Indices) -> Indices:
            spans = map(slice, starts.tolist(), (starts + sizes).tolist())
            tokens = chain.from_iterable(map(list.__getitem__, texts, spans))
            return np.fromiter(map(o2i.__getitem__, tokens), np.int64)

        return cls(np.fromiter(map(len, texts), np.int64), take)

    @classmethod
    def of_tensors(cls, texts: list[Any]) -> "TextRows | None":
        if any(type(text) is not data.TensorText or vars(text) for text in texts):
            return None
        arrays = [text.numpy(force=True) for text in texts]
        if any(array.ndim != 1 or array.dtype != np.int64 for array in arrays):
            return None
        ids, lengths = np.concatenate(arrays), np.fromiter(map(len, arrays), np.int64)
        origins = np.cumsum(lengths) - lengths
        return cls(lengths, lambda starts, sizes: ids[ranges(origins + starts, sizes)])

    def whole(self) -> Indices:
        return self.take(np.zeros_like(self.lengths), self.lengths)

    def backwards(self) -> "TextRows":
        def take(starts: Indices, sizes: Indices) -> Indices:
            ids = self.take(self.lengths - starts - sizes, sizes)
            return ids[ranges(np.cumsum(sizes) - 1, sizes, step=-1)]

        return TextRows(self.lengths, take)


class BatchElement:
    """One element of each item in a batch, such as the texts or the labels.

    The element's steps fall into three groups, any of which may be empty:

    1. A getter that only reads columns. It isn't called; the columns are read directly.
    2. `user_steps`, which may do anything. Each is called once for each item, as in stock.
    3. `batch_steps`, which run on the whole batch. They are fastai's steps for labels, or else an
       optional `Tokenizer`, `Numericalize` and an optional `reverse_text`.
    """

    def __init__(self, lists: Any, indices: Indices) -> None:
        if not isinstance(lists, TfmdLists):
            raise NoFastPath(f"the items come from a {type(lists).__name__}, not a TfmdLists")
        overrides.require_methods(lists, ("__getitem__", "_after_item", "_get"))
        overrides.require_functions()
        self._pipeline = lists.tfms
        steps = overrides.active_steps(lists.tfms)
        kinds = [overrides.known_class(step) or overrides.function_of(step) for step in steps]
        first_known = _start_of_batch_steps(kinds)
        self.user_steps, self.batch_steps = steps[:first_known], steps[first_known:]
        self.kinds = tuple(kinds[first_known:])
        self._items = items_at(lists, indices)
        self._values: list[Any] | None = None
        self._getter, self._names = None, []
        if isinstance(self._items, FrameView) and self.user_steps:
            self._names = columns_in(self._items, self.user_steps[0])
            self._getter = self.user_steps.pop(0) if self._names else None
        has_no_cells = is_lazy(lists) and lists.view.corpus is not None
        reads_tokens = has_no_cells and (not self._names or lists.view.column in self._names)
        if self.user_steps and reads_tokens:
            # The user's step may edit a cell's tokens, so make real cells that keep the edit.
            self._items = FrameView(lists.items).at(indices)

    @property
    def values(self) -> list[Any]:
        """The inputs of `batch_steps`, once `run_user_steps` has been called."""
        if self._values is None:
            if not isinstance(self._items, FrameView):
                self._values = self._items
            elif self._getter is None:
                self._values = self._items.lazy_rows()
            else:
                self._values = read_columns(self._items, self._getter, self._names)
        return self._values

    @property
    def is_numericalized(self) -> bool:
        return bool(self.kinds) and self.kinds[0] not in LABEL_STEPS

    @property
    def _tokenized_view(self) -> FrameView | None:
        """The view whose tokens go straight to `batch_steps`, if there is one."""
        view = self._items
        if not isinstance(view, FrameView) or view.corpus is None or self.user_steps:
            return None
        is_plain = self._names == [view.column] and not changes_cells(self._getter)
        return view if is_plain and not view.has_shared_cells else None

    @property
    def _compiled_spacy(self) -> CompiledSpacy | None:
        """The `CompiledSpacy` that `speed_up` put into stock's `Tokenizer`, if there is one."""
        tok = self.batch_steps[0].tok if self.kinds[:1] == (core.Tokenizer,) else None
        return tok if isinstance(tok, CompiledSpacy) else None

    def _has_random_stock_rules(self) -> bool:
        tok = self._compiled_spacy
        return tok is not None and tok.count_random_rules(self.batch_steps[0].rules) > 0

    def runs_user_tokenizer(self) -> bool:
        """Whether raw texts reach a tokenizer with user code that may be random or slow."""
        if self._has_random_stock_rules():
            # `CompiledSpacy` calls the rules in stock's order, but only after all earlier steps.
            return not all(map(is_self_contained, self.user_steps))
        if self.kinds[:1] != (Tokenizer,) or not self.batch_steps[0].may_be_random:
            return False
        if self._tokenized_view is not None:
            return False
        if self.user_steps:
            return True
        tokenizer = self.batch_steps[0]
        return not (set(map(type, self.values)) <= _TOKEN_LISTS or tokenizer.has_files(self.values))

    def steps_for_each_item(self) -> list[Any]:
        return self.user_steps + self.batch_steps[: self.runs_user_tokenizer()]

    def is_self_contained(self) -> bool:
        may_be_random = self.runs_user_tokenizer() or self._has_random_stock_rules()
        return all(map(is_self_contained, self.user_steps)) and not may_be_random

    def per_item_function(self) -> Callable[[Any], Any] | None:
        """A function that runs `steps_for_each_item` on one item, or None if there are none."""
        if not (steps := self.steps_for_each_item()):
            return None
        function = overrides.function_of(steps[0])
        if function is None or getattr(function, "__annotations__", None):
            return lambda item: self._apply(steps, item)

        later_steps = steps[1:]

        def run(item: Any) -> Any:
            if type(item) not in _PLAIN_ITEMS:
                return self._apply(steps, item)
            return self._apply(later_steps, function(item)) if later_steps else function(item)

        return run

    def finished(self) -> list[Any]:
        """The values after `batch_steps`, computed by fastai's per-item code."""
        return [self._apply(self.batch_steps, value) for value in self.values]

    def _apply(self, steps: Iterable[Any], value: Any) -> Any:
        for step in steps:
            if step is self._pipeline:  # the user has put a function in place of the pipeline
                value = step(value)
            else:
                value = step(value, split_idx=self._pipeline.split_idx)
        return value

    def texts(self) -> TextRows | None:
        """The values after `batch_steps` as flat arrays, or None if they aren't texts."""
        if not self.kinds:
            return TextRows.of_tensors(self.values)
        if not self.is_numericalized:
            return None
        is_backwards = self.kinds[-1] is data.reverse_text
        texts = self._forwards(self.batch_steps[-1 - is_backwards].o2i)
        return texts.backwards() if texts and is_backwards else texts

    def _forwards(self, o2i: Any) -> TextRows | None:
        if (view := self._tokenized_view) is not None and view.corpus is not None:
            origins = view.corpus.offsets[view.frame_rows()]
            return TextRows.of_corpus(view.corpus, origins, view.lengths(), o2i)
        cells = self.values
        if not set(map(type, cells)) <= _TOKEN_LISTS:
            if self.kinds[0] is Tokenizer:
                cells = self.batch_steps[0].encode_all(cells)
            elif (tok := self._compiled_spacy) is not None:
                cells = tok.encode_all(self.batch_steps[0], cells)
            else:
                return None
        if found := corpus_spans(cells):
            return TextRows.of_corpus(*found, o2i)
        if not set(map(type, cells)) <= _TOKEN_LISTS:
            return None
        lists = [cell.items if type(cell) is L else cell for cell in cells]
        return TextRows.of_lists([c if type(c) is list else list(c) for c in lists], o2i)


def _start_of_batch_steps(kinds: list[Any]) -> int:
    start = len(kinds)
    while start and any(kinds[start - 1] is kind for kind in LABEL_STEPS):
        start -= 1
    if start < len(kinds):
        return start
    start -= bool(kinds) and kinds[-1] is data.reverse_text
    if not start or kinds[start - 1] not in (Numericalize, data.Numericalize):
        return len(kinds)
    start -= 1
    return start - (start > 0 and kinds[start - 1] in (Tokenizer, core.Tokenizer))


def elements_of(dataset: Any, indices: Indices) -> list[BatchElement]:
    """The elements of the items at `indices` in a `Datasets`."""
    if not isinstance(dataset, Datasets):
        raise NoFastPath(f"the dataset is a {type(dataset).__name__}, not a Datasets")
    overrides.require_methods(dataset, ("__getitem__",))
    return [BatchElement(lists, indices) for lists in dataset.tls]


def per_item_names(elements: list[BatchElement]) -> str:
    """The names of the steps that can't be done for a whole batch."""
    steps = chain.from_iterable(element.steps_for_each_item() for element in elements)
    return ", ".join(map(overrides.name_of_step, steps))


def run_user_steps(elements: list[BatchElement]) -> int:
    """Call the user's steps in stock's order, and return how many items they skipped."""
    work = [(element.values, run) for element in elements if (run := element.per_item_function())]
    skipped = []
    for index in range(len(work[0][0]) if work else 0):
        try:
            for values, run in work:
                values[index] = run(values[index])
        except SkipItemException:
            skipped.append(index)
    for index in reversed(skipped):
        for element in elements:
            del element.values[index]
    return len(skipped)
