"""Reads a dataset's current items, and tokenizes raw texts, such as `test_dl`'s, all at once."""

import os
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Texts
from fastai_fasttok.v2.frame_views import FrameView, cells_at
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.overrides import active_steps, is_patched, known_class
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.rows import token_rows
from fastai_fasttok.v2.text_io import column_texts
from fastai_fasttok.v2.tokenizing import Tokenizer, tokenizer_in

from fastai.data.core import L, TfmdLists, is_indexer
from fastai.text.core import BOS, FLD


def items_at(lists: Any, indices: Indices) -> FrameView | list[Any]:
    """The items at `indices` in a `TfmdLists`, before its steps have run."""
    if is_lazy(lists):
        return lists.view.at(indices)  # type: ignore[no-any-return]
    if type(lists) is NewItems:
        return lists.tokenized_at(indices)
    return _raw_items_at(lists.items, indices)


def _raw_items_at(items: Any, indices: Indices) -> FrameView | list[Any]:
    if type(items) is pandas.DataFrame:
        return FrameView(items).at(indices)
    if type(items) is pandas.Series:
        return cells_at(items, FrameView(items).frame_rows(indices))
    return list(map(getattr(items, "iloc", items).__getitem__, indices.tolist()))


class _Tokenized(NamedTuple):
    """The tokens of all items, with the items and settings that they were made from."""

    items: Any
    settings: tuple[Any, ...]
    # For noticing edits: copies of a frame's text columns, or else each item's `_signature`.
    texts: list[Any]
    corpus: TokenizedCorpus | None


@_pickles.named
class NewItems(TfmdLists):  # type: ignore[misc]
    """A `TfmdLists` whose items stay as the user gave them, but are tokenized all at once.

    Each access checks that the items, their texts and the tokenizer's settings haven't changed
    since they were tokenized. The user's rules run at every access, as in stock, unless they read
    only their text and constants.
    """

    _tokenized: _Tokenized | None = None
    for_language_model = False

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, str):  # fastai tries a missing attribute's name as an index
            raise TypeError(f"Rows are chosen by their numbers, not by {idx!r}.")
        if is_patched(self, NewItems, "__getitem__") or self._after_item is None:
            return super().__getitem__(idx)
        if not is_indexer(idx):
            return L.range(len(self))[idx].map(self.__getitem__)
        items = self.tokenized_at(np.array([int(idx)]))
        return self._after_item(items.lazy_rows()[0] if isinstance(items, FrameView) else items[0])

    def tokenized_at(self, indices: Indices) -> FrameView | list[Any]:
        items = _raw_items_at(self.items, indices)
        steps = active_steps(self.tfms)
        tokenizer = next((step for step in steps if isinstance(step, Tokenizer)), None)
        if tokenizer is None or not len(indices):
            return items
        earlier_steps = steps.index(tokenizer)
        if isinstance(items, FrameView):
            return self._tokenized_frame(items, tokenizer, earlier_steps)
        if isinstance(items[0], pandas.Series):
            view = _tokenize_rows(pandas.DataFrame(items), tokenizer, earlier_steps)
            return items if view.corpus is None else view
        if earlier_steps or known_class(tokenizer) is not Tokenizer:
            return items
        return self._tokenized_list(items, indices, tokenizer)

    def _tokenized_frame(self, view: FrameView, tokenizer: Tokenizer, earlier: int) -> FrameView:
        frame, rows = _with_column_names(view.frame, tokenizer), view.frame_rows()
        if not (names := _text_columns(frame, tokenizer, earlier)):
            return view
        if tokenizer.constants() is not None:
            if (known := self._still_tokenized(tokenizer, *names)) is None:
                texts = column_texts(frame, names, tokenizer.markers)
                corpus = tokenizer.tok.pipeline.encode(texts)
                copies = [frame[name].array.copy() for name in names]
                known = self._keep(tokenizer, copies, corpus, *names)
            columns = zip(names, known.texts, strict=True)
            if all(_are_same(frame[name].array, copy, rows) for name, copy in columns):
                return FrameView(frame, rows, known.corpus, tokenizer.tok_text_col, tuple(names))
        return _tokenize_rows(frame.take(rows), tokenizer, earlier)

    def _tokenized_list(
        self, items: list[Any], indices: Indices, tokenizer: Tokenizer
    ) -> list[Any]:
        if tokenizer.constants() is not None:
            known = self._still_tokenized(tokenizer, self.for_language_model)
            is_new, known = known is None, known or self._tokenize_list(tokenizer)
            if known.corpus is None:
                return items
            if is_new or _signatures(items) == [known.texts[i] for i in indices.tolist()]:
                return list(token_rows(known.corpus, indices % len(self)))
        corpus = self._tokenize_specially(items, tokenizer)
        return items if corpus is None else list(token_rows(corpus))

    def _tokenize_list(self, tokenizer: Tokenizer) -> _Tokenized:
        items = _raw_items_at(self.items, np.arange(len(self)))
        assert isinstance(items, list)
        # Taken before the files are read, so that a change during the reading is noticed.
        signatures = [] if tokenizer.has_files(items) else _signatures(items)
        corpus = self._tokenize_specially(items, tokenizer) or tokenizer.tokenize_together(items)
        return self._keep(tokenizer, signatures, corpus, self.for_language_model)

    def _tokenize_specially(self, items: list[Any], tokenizer: Tokenizer) -> TokenizedCorpus | None:
        """Tokenize a prompt, or items that each list a row's texts. None for any other items."""
        markers = tokenizer.markers
        if self.for_language_model and markers.eos and len(self) == 1 and type(items[0]) is str:
            # A prompt gets no end token, after which a model would start another text.
            texts = Texts.check([items], markers._replace(eos=False))
        elif _are_fields(items, self.items, tokenizer):
            if len(sizes := set(map(len, items))) > 1:
                raise InputError(f"Give each item as many texts as the others. They have {sizes}.")
            texts = Texts.check(zip(*items, strict=True), markers)
        else:
            return None
        return tokenizer.tok.pipeline.compute(texts)

    def _settings(self, tokenizer: Tokenizer, *options: Any) -> tuple[Any, ...]:
        # A change to a tokenizer's settings gives it a new engine.
        code = tokenizer.tok.pipeline.engine, tokenizer.constants()
        return len(self), tokenizer, code, tokenizer.markers, tokenizer.encoding, *options

    def _still_tokenized(self, tokenizer: Tokenizer, *options: Any) -> _Tokenized | None:
        known = self._tokenized
        if known is None or known.items is not self.items:
            return None
        return known if known.settings == self._settings(tokenizer, *options) else None

    def _keep(self, tokenizer: Tokenizer, texts: Any, corpus: Any, *options: Any) -> _Tokenized:
        self._tokenized = _Tokenized(self.items, self._settings(tokenizer, *options), texts, corpus)
        return self._tokenized

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tokenized"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("_copy", None)  # version 1 of the pickle held the tokens
        self.__dict__.update(state)


def use_new_items(dataset: Any, for_language_model: bool = False) -> Any:
    """Turn each `TfmdLists` of raw texts in `dataset` into `NewItems`, and return the first."""
    lists = list(getattr(dataset, "tls", [dataset]))
    for each in lists:
        if type(each) in (TfmdLists, NewItems) and len(each) and (step := tokenizer_in(each)):
            items = each.items
            if type(items) is pandas.DataFrame and _has_tokens(items, step):
                continue
            each.__class__, each.for_language_model = NewItems, for_language_model
    return lists[0]


def _signatures(items: list[Any]) -> list[Any]:
    """For each item, a value that changes when its text does."""
    return [item if type(item) is str else _signature(item) for item in items]


def _signature(item: Any) -> Any:
    if isinstance(item, Path):
        status = os.stat(item)
        return item, status.st_mtime_ns, status.st_size
    return tuple(item) if type(item) in (list, tuple) else None


def _are_same(column: Any, copy: Any, rows: Indices) -> bool:
    # Arrow's arrays never change, so pandas replaces the whole array to set a cell.
    are_arrow = all(isinstance(each, pandas.arrays.ArrowExtensionArray) for each in (column, copy))
    if are_arrow and column.__arrow_array__() is copy.__arrow_array__():
        return True
    return bool(column[rows].equals(copy[rows]))


def _has_tokens(frame: Any, tokenizer: Tokenizer) -> bool:
    column = tokenizer.tok_text_col
    return column in frame and isinstance(frame[column].iloc[0], L | list)


def _with_column_names(frame: Any, tokenizer: Tokenizer) -> Any:
    """Name the columns of a frame that was made from unnamed Series of a row's texts."""
    wanted = tokenizer.text_columns
    if frame.columns.tolist() == list(range(len(wanted))) and not any(n in frame for n in wanted):
        return frame.set_axis(wanted, axis=1)
    return frame


def _text_columns(frame: Any, tokenizer: Tokenizer, earlier_steps: int) -> list[Any]:
    """The columns to tokenize as in training. Empty if the steps should get the raw rows."""
    if tokenizer.mode != "df" or _has_tokens(frame, tokenizer):
        return []
    wanted, column = tokenizer.text_columns, tokenizer.tok_text_col
    absent = [name for name in wanted if name not in frame]
    if absent and column in frame:
        return []  # stock accepts only this: the texts already joined, in the tokens' column
    if absent:
        raise InputError(f"There is no text column {absent[0]!r}. The columns are {[*frame]}.")
    is_for_user_code = earlier_steps > 1 or known_class(tokenizer) is not Tokenizer
    return [] if is_for_user_code and wanted == [column] else wanted


def _tokenize_rows(frame: Any, tokenizer: Tokenizer, earlier_steps: int) -> FrameView:
    frame = _with_column_names(frame, tokenizer)
    if not (names := _text_columns(frame, tokenizer, earlier_steps)):
        return FrameView(frame)
    corpus = tokenizer.tok.pipeline.compute(column_texts(frame, names, tokenizer.markers))
    return FrameView(frame, None, corpus, tokenizer.tok_text_col, tuple(names))


def _are_fields(items: list[Any], all_items: Any, tokenizer: Tokenizer) -> bool:
    """Whether each item is a list of a row's texts. fastai takes any list for a text's tokens."""
    if not all(type(item) in (list, tuple) for item in items):
        return False
    first, vocabulary = next(iter(all_items)), tokenizer.tok.pipeline.vocabulary
    if 1 < len(first) == len(tokenizer.text_cols or ()):
        return bool(first[0] != BOS)
    if len(first) > 1 and tokenizer.text_cols is None and tokenizer.markers.fields:
        return first[0] not in (BOS, FLD)  # a corpus doesn't record its number of text columns
    return bool(vocabulary and not set(vocabulary.itos).issuperset(chain.from_iterable(items)))
