"""Turns a `TokenizedCorpus` into fastai's items, for `from_corpus` and `test_dl`."""

from typing import Any

import numpy as np
import pandas

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.errors import InputError
from fastai_fasttok.training.corpora import (
    has_written_bos,
    label_frame,
    require_like_training,
    text_columns_of,
    tokenizer_of,
)
from fastai_fasttok.v2.column_readers import columns_read_by
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.lazy_lists import LazyLists, is_lazy
from fastai_fasttok.v2.rows import token_rows
from fastai_fasttok.v2.tokenizing import Tokenizer, tokenizer_in

from fastai.data import core


def transform_for(corpus: TokenizedCorpus, tokenizer: Any, text_col: Any) -> Tokenizer:
    """The transform that tokenizes new texts as the corpus's were."""
    tokenizer = tokenizer_of(corpus, tokenizer, fastai=2)
    transform = Tokenizer.around(tokenizer)
    transform.markers = corpus.markers
    if has_written_bos(corpus, tokenizer):
        transform.markers = corpus.markers._replace(bos=True)
    if (names := text_columns_of(corpus, text_col, "text_col=")) is not None:
        transform.text_cols = ["text"] if names == (None,) else list(names)
    transform.count_later(corpus)
    return transform


def corpus_test_set(valid: Any, corpus: TokenizedCorpus, rm_tfms: Any, with_labels: bool) -> Any:
    items = _as_items(corpus, valid, with_labels)
    if not isinstance(items, FrameView):
        return core.test_set(valid, items, rm_tfms, with_labels)
    # fastai chooses the steps from the first row, so only that row needs a cell of tokens.
    trial = core.test_set(valid, items.at(np.zeros(1, np.int64)).table(), rm_tfms, with_labels)
    parts = []
    for lists in getattr(trial, "tls", [trial]):
        parts.append(LazyLists.of(items, lists.tfms, [], split_idx=1))
        parts[-1].types = lists.types
    return core.Datasets(tls=parts) if isinstance(trial, core.Datasets) else parts[0]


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
    names = None if step.text_cols is None else step.text_columns
    require_like_training(corpus, "test", step.fast_tokenizer, step.markers, 2, text_columns=names)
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
