"""Turns a `TokenizedCorpus` into fastai's items, for `from_corpus` and `test_dl`."""

from typing import Any

import numpy as np
import pandas

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.errors import InputError
from fastai_fasttok.training.corpora import label_frame, require_like_training
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.getters import columns_read_by
from fastai_fasttok.v2.lazy_lists import LazyLists, is_lazy
from fastai_fasttok.v2.rows import token_rows
from fastai_fasttok.v2.tokenizing import tokenizer_in

from fastai.data import core


@_pickles.named
class DataLoaders(core.DataLoaders):  # type: ignore[misc]
    """fastai's `DataLoaders`, with a `test_dl` that knows corpora. It adds no state."""

    def test_dl(
        self, test_items: Any, rm_type_tfms: Any = None, with_labels: bool = False, **kwargs: Any
    ) -> Any:
        """A loader for new texts, files or DataFrame rows, which are tokenized all at once.

        Unlike fastai's `test_dl`, it also takes a `TokenizedCorpus`. `with_labels=True` then reads
        the labels from the columns that were kept with the corpus.
        """
        if isinstance(test_items, TokenizedCorpus):
            test_items = _as_items(test_items, self.valid_ds, with_labels)
        if not isinstance(test_items, FrameView):
            return super().test_dl(test_items, rm_type_tfms, with_labels, **kwargs)
        # fastai chooses the steps from the first row, so only that row needs a cell of tokens.
        first_row = test_items.at(np.zeros(1, np.int64)).table()
        trial = core.test_set(self.valid_ds, first_row, rm_type_tfms, with_labels)
        parts = []
        for lists in getattr(trial, "tls", [trial]):
            parts.append(LazyLists.of(test_items, lists.tfms, [], split_idx=1))
            parts[-1].types = lists.types
        dataset = core.Datasets(tls=parts) if isinstance(trial, core.Datasets) else parts[0]
        return self.valid.new(dataset, **kwargs)


def kept_columns(corpus: TokenizedCorpus, names: list[Any], and_the_rest: bool) -> Any:
    """A DataFrame of the corpus's columns `names`, and with `and_the_rest` of all its others."""
    if and_the_rest and corpus.columns is not None:
        names = list(dict.fromkeys([*corpus.columns.column_names, *names]))
    return label_frame(corpus, names) if names else pandas.DataFrame(index=range(len(corpus)))


def _as_items(corpus: TokenizedCorpus, dataset: Any, with_labels: bool) -> Any:
    """The corpus's rows in the form of the tokenized training items: a frame, or token lists."""
    parts = list(getattr(dataset, "tls", [dataset]))
    inputs = parts[: getattr(dataset, "n_inp", 1)]
    targets = parts[len(inputs) :] if with_labels else []
    texts = [lists for lists in (*inputs, *targets) if tokenizer_in(lists)]
    if len(texts) != 1:
        raise InputError(
            "test_dl takes a corpus only if the loaders were made with exactly one Tokenizer from "
            f"fastai_fasttok.v2, and these have {len(texts)}. Pass test_dl the texts instead."
        )
    step = tokenizer_in(texts[0])
    assert step is not None
    if len(corpus) == 0:
        raise InputError("This corpus has no rows, and test_dl needs at least one.")
    require_like_training(corpus, "test", step.tok, step.markers, fastai=2)
    others = [lists for lists in (*inputs, *targets) if lists is not texts[0]]
    if step.mode == "df" and texts[0].types[0] is pandas.Series:
        return FrameView(_frame_for(corpus, others), None, corpus, step.tok_text_col)
    if others:
        raise InputError(
            "These loaders weren't made with from_df or from_corpus, so they can't take labels or "
            "further inputs from a corpus's columns. Pass test_dl the original items."
        )
    return list(token_rows(corpus))


def _frame_for(corpus: TokenizedCorpus, readers: list[Any]) -> Any:
    """The corpus's columns. A column that `readers` find by position is where training had it."""
    needed, order = [], []
    for lists in readers:
        for column in columns_read_by(lists.fs[0]) if lists.fs else ():
            if isinstance(column, int):
                order = _training_columns(lists)
            needed.append(order[column] if isinstance(column, int) else column)
    frame = kept_columns(corpus, needed, and_the_rest=True)
    return frame.reindex(columns=list(dict.fromkeys([*order, *frame.columns])))


def _training_columns(lists: Any) -> list[str]:
    table = lists.view.frame if is_lazy(lists) else lists.items
    if not isinstance(table, pandas.DataFrame):
        raise InputError(
            "These loaders find their labels by a column's position, and an export doesn't hold "
            "the column's name. Pass test_dl a DataFrame, or train with a name as label_col=."
        )
    return list(map(str, table.columns))  # a corpus's columns have strings as names
