"""A `DataBunch` from corpora that are tokenized already."""

from pathlib import Path
from typing import Any

import numpy as np

from fastai_fasttok.adapters.corpora import NumberedRows, label_frame, tokenizer_of
from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.v1.processor import FastProcessor
from fastai_fasttok.v1.vocab import lookup_for

from fastai.data_block import ItemLists
from fastai.text.data import TextList
from fastai.text.transform import Vocab


def databunch_from_corpus(
    path: str | Path,
    train: TokenizedCorpus,
    valid: TokenizedCorpus,
    label_cols: str | list[str] | None = None,
    *,
    tokenizer: FastTokenizer | None = None,
    vocab: Vocab | None = None,
    classes: list[Any] | None = None,
    label_delim: str | None = None,
    max_vocab: int = 60000,
    min_freq: int = 2,
    **kwargs: Any,
) -> Any:
    """Like `from_df`: a classifier's data with `label_cols`, a language model's without.

    Rows are read from the corpora as batches need them. `tokenizer` is for predictions, and is
    needed only if the corpus was made with rules of your own. `kwargs` go to `databunch`.
    """
    processor = FastProcessor(
        tokenizer=tokenizer_of(train, tokenizer, fastai=1),
        vocab=vocab,
        max_vocab=max_vocab,
        min_freq=min_freq,
    )
    processor.include_bos, processor.include_eos, processor.mark_fields = train.markers
    names = [label_cols] if isinstance(label_cols, str) else label_cols

    def row_numbers(corpus: TokenizedCorpus) -> Any:
        labels = label_frame(corpus, names) if names else None
        return TextList(np.arange(len(corpus)), path=path, inner_df=labels, processor=[])

    lists = ItemLists(path, row_numbers(train), row_numbers(valid))
    if not names:
        lists = lists.label_for_lm()
    else:
        delimiter = {} if label_delim is None else {"label_delim": label_delim}
        classes = names if classes is None and len(names) > 1 else classes
        lists = lists.label_from_df(cols=label_cols, classes=classes, **delimiter)
    # Only now, since labelling drops the rows whose class is unknown.
    for inputs, corpus in ((lists.train.x, train), (lists.valid.x, valid)):
        processor.prepare(inputs, corpus)
        inputs.items = NumberedRows(corpus, lookup_for(corpus, processor.vocab), inputs.items)
        inputs.processor = [processor]
    return lists.databunch(**kwargs)
