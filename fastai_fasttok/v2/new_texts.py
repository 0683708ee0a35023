"""Reads a dataset's items, and tokenizes new rows, such as `test_dl`'s, as training did."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas

from fastai_fasttok import _pickles
from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Texts
from fastai_fasttok.training.corpora import ask_for_text_columns
from fastai_fasttok.v2.frame_views import FrameView, cells_at
from fastai_fasttok.v2.overrides import kind_of
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.rows import token_rows
from fastai_fasttok.v2.text_io import column_texts
from fastai_fasttok.v2.tokenizing import Tokenizer, tokenizer_in

from fastai.data.core import L, TfmdLists, is_indexer
from fastai.imports import noop


def items_at(items: Any, indices: Indices) -> FrameView | list[Any]:
    """What indexing `items` by each of `indices` gives. A frame's rows come as one view."""
    if type(items) is pandas.DataFrame:
        items = FrameView(items)
    if isinstance(items, FrameView):
        return items.at(indices)
    if type(items) is pandas.Series:
        return cells_at(items, FrameView(items).frame_rows(indices))
    items = items.items if type(items) is L else items
    return list(map(getattr(items, "iloc", items).__getitem__, indices.tolist()))


@_pickles.named
class NewItems(TfmdLists):  # type: ignore[misc]
    """A `TfmdLists` of rows or of a prompt, which are tokenized before the steps get them."""

    for_language_model = False

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, str):  # fastai tries a missing attribute's name as an index
            raise TypeError(f"Rows are chosen by their numbers, not by {idx!r}.")
        if not is_indexer(idx):
            return L.range(len(self))[idx].map(self.__getitem__)
        items = self.tokenized(np.array([int(idx)]))
        return self._after_item(items.lazy_rows()[0] if isinstance(items, FrameView) else items[0])

    def tokenized(self, indices: Indices) -> FrameView | list[Any]:
        items, step = items_at(self.items, indices), tokenizer_in(self)
        if step is None or not len(indices):
            return items
        if isinstance(items, FrameView):
            is_whole = np.array_equal(indices, np.arange(len(self)))
            return _tokenized_frame(self.items if is_whole else items.table(), step)
        if isinstance(items[0], pandas.Series):
            view = _tokenized_frame(pandas.DataFrame(items), step)
            return items if view.corpus is None else view
        earlier = self.fs[: list(self.fs).index(step)]
        if any(kind_of(each) is not noop for each in earlier) or kind_of(step) is not Tokenizer:
            return items
        if self.for_language_model and len(self) == 1 and type(items[0]) is str:
            # A prompt gets no end token, after which a model would start another text.
            texts = Texts.check([items], step.markers_for(items[0])._replace(eos=False))
        elif all(type(item) in (list, tuple) for item in items) and _are_rows(items, step):
            texts = Texts.check(zip(*items, strict=True), step.markers)
        else:
            return items
        return list(token_rows(step.fast_tokenizer.pipeline.compute(texts)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(_pickles.current_items(state))


def use_new_items(dataset: Any, for_language_model: bool = False) -> Any:
    """Turn each `TfmdLists` in `dataset` that needs it into `NewItems`, and return the first."""
    parts = list(getattr(dataset, "tls", [dataset]))
    for lists in parts:
        if type(lists) in (TfmdLists, NewItems) and len(lists) and (step := tokenizer_in(lists)):
            if type(lists.items) is pandas.DataFrame:
                is_needed = not _has_tokens(lists.items, step)
            else:
                if not for_language_model:
                    _refuse_single_texts(lists.items, step)
                is_prompt = for_language_model and step.markers.eos and len(lists) == 1
                is_needed = is_prompt or not isinstance(next(iter(lists.items)), str | Path | L)
            if is_needed:
                lists.__class__, lists.for_language_model = NewItems, for_language_model
    return parts[0]


def _takes_pairs(step: Tokenizer) -> bool:
    return len(step.text_columns) > 1 and step.fast_tokenizer.pipeline.vocabulary is not None


def _refuse_single_texts(items: Any, step: Tokenizer) -> None:
    """A model reads a pair differently from one text. For word tokens, stock takes either."""
    for row, item in enumerate(items if _takes_pairs(step) else ()):
        if isinstance(item, str | Path):
            raise InputError(
                f"Item {row} is one text, but the training rows have the text columns "
                f"{step.text_columns}. Give each row as a list of its texts, in that order."
            )


def _are_rows(items: list[Any], step: Tokenizer) -> bool:
    """Whether a list holds a row's texts. With one text column, it holds tokens, as in fastai."""
    is_model = step.fast_tokenizer.pipeline.vocabulary is not None
    if step.text_cols is None:
        if step.mode == "df" and not (is_model or step.markers.fields):
            ask_for_text_columns("text_col=")
        count = len(items[0])
        is_row = is_model or step.markers.fields
    else:
        count = len(step.text_columns)
        is_row = is_model or count > 1
    for row, item in enumerate(items if is_row else ()):
        if len(item) != count:
            raise InputError(
                f"Item {row} is a list of {len(item)} strings, but a row has {count} text(s). "
                "Give one for each text column. To give tokens instead, write L(tokens)."
            )
    return bool(is_row)


def _has_tokens(frame: Any, step: Tokenizer) -> bool:
    column = step.tok_text_col
    return column in frame and isinstance(frame[column].iloc[0], L | list | np.ndarray)


def _tokenized_frame(frame: Any, step: Tokenizer) -> FrameView:
    if step.mode != "df" or _has_tokens(frame, step):
        return FrameView(frame)
    names, column = _text_columns(frame, step), step.tok_text_col
    # The user's own `encodes` must get the text.
    if not names or (kind_of(step) is not Tokenizer and names == [column]):
        return FrameView(frame)
    markers = step.markers._replace(bos=step.markers_for(str(frame[names[0]].iloc[0])).bos)
    corpus = step.fast_tokenizer.pipeline.compute(column_texts(frame, names, markers))
    return FrameView(frame, None, corpus, column, tuple(names))


def _text_columns(frame: Any, step: Tokenizer) -> list[Any]:
    """The columns that training read. Empty if the steps should get the rows as they are."""
    wanted, present = step.text_columns, frame.columns.tolist()
    strings = [name for name in present if isinstance(frame[name].iloc[0], str)]
    if None in wanted or (step.text_cols is None and (len(strings) > 1 or step.markers.fields)):
        ask_for_text_columns("text_col=")
    if not (absent := [name for name in wanted if name not in present]):
        return wanted
    if present == list(range(len(wanted))):  # as from a Series of a row's texts
        return list(present)
    if step.tok_text_col in present and absent == wanted and not _takes_pairs(step):
        return []  # stock accepts only this: the texts already joined, in the tokens' column
    raise InputError(f"There is no text column {absent[0]!r}. The columns are {present}.")
