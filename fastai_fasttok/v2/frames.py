"""Tokenizing the text columns of a DataFrame."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastai_fasttok.adapters.dataframes import spelled
from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.v2.arguments import train_if_needed, whole_tokenizer
from fastai_fasttok.v2.pending import FrameView
from fastai_fasttok.v2.rows import counter_of

from fastai.text.core import L


def tokenize_df(
    df: Any,
    text_cols: Any,
    n_workers: int | None = None,
    rules: Iterable[Rule] | None = None,
    mark_fields: bool | None = None,
    tok: Any = None,
    tok_text_col: str = "text",
    include_eos: bool = False,
) -> tuple[Any, Counter[str]]:
    """`df` with its `text_cols` replaced by their tokens and length, and the tokens' counts."""
    tokenizer = whole_tokenizer(tok, rules)
    if n_workers is not None:
        tokenizer.n_cpus = n_workers
    names = column_names(df, text_cols)
    markers = tokenizer.pipeline.markers(len(names), eos=include_eos, fields=mark_fields)
    corpus = encode(tokenizer, text_columns(df, names), markers)
    cells = np.fromiter(map(L, corpus.to_lists()), object, len(corpus))
    return _with_tokens(df, names, tok_text_col, cells, corpus), counter_of(corpus)


def column_names(df: Any, text_cols: Any) -> list[Any]:
    present = list(df.columns)
    names = [
        present[column]
        if isinstance(column, int) and -len(present) <= column < len(present)
        else column
        for column in L(text_cols)
    ]
    for name in names:
        if name not in present:
            raise InputError(f"There is no text column {name!r}. The columns are {present}.")
        if present.count(name) > 1:
            raise InputError(f"There are {present.count(name)} columns {name!r}. Rename one.")
    return names


def text_columns(df: Any, names: list[Any]) -> list[Any]:
    return [spelled(df[name]) for name in names]


def encode(tokenizer: FastTokenizer, columns: list[Any], markers: Markers) -> TokenizedCorpus:
    texts = Texts.check(columns, markers)
    train_if_needed(tokenizer, texts.joined)
    return tokenizer.pipeline.encode(texts)


def tokenized_view(df: Any, names: list[Any], column: str, corpus: TokenizedCorpus) -> FrameView:
    rows = np.arange(len(corpus))
    return FrameView(_with_tokens(df, names, column, rows, corpus), rows, corpus, column)


def _with_tokens(
    df: Any, names: list[Any], column: str, cells: Any, corpus: TokenizedCorpus
) -> Any:
    frame = df.drop(columns=names)
    frame[column] = cells
    frame[f"{column}_length"] = corpus.lengths
    return frame
