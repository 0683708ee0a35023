"""A `DataBunch` from corpora that are tokenized already."""

from pathlib import Path
from typing import Any

import numpy as np

from fastai_fasttok.core.corpus import TokenizedCorpus, first_seen
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.training.corpora import (
    NumberedRows,
    has_written_bos,
    label_frame,
    require_like_training,
    tokenizer_of,
)
from fastai_fasttok.v1.factories import with_fast_lists
from fastai_fasttok.v1.processor import FastProcessor
from fastai_fasttok.v1.vocab import count_vocab, lookup_for, numericalize_each

from fastai.data_block import ItemLists
from fastai.text.data import TextList
from fastai.text.transform import Vocab


def databunch_from_corpus(
    path: str | Path,
    train: TokenizedCorpus,
    valid: TokenizedCorpus,
    label_cols: str | list[str] | None = None,
    *,
    test: TokenizedCorpus | None = None,
    tokenizer: FastTokenizer | None = None,
    vocab: Vocab | None = None,
    classes: list[Any] | None = None,
    label_delim: str | None = None,
    max_vocab: int = 60000,
    min_freq: int = 2,
    **kwargs: Any,
) -> Any:
    """Make a fastai 1 `DataBunch` from corpora that are already tokenized.

    The vocabulary and the batches are those that `from_df` gives for the same rows. Rows are read
    from the corpora only when a batch needs them.

    Args:
        path: The folder in which fastai saves the data and its models.
        train: The training rows: a corpus, or a selection such as `corpus[:1000]`.
        valid: The validation rows.
        label_cols: The name or names of the corpus's label columns, for a `TextClasDataBunch`.
            Without them, the result is a `TextLMDataBunch`.
        test: The test rows, which need no labels.
        tokenizer: The tokenizer for new texts, as in `predict`. A corpus stores its tokenizer, so
            this is needed only if the corpus was made with your own rules.
        vocab: An existing `Vocab`, such as a language model's. By default, one is built from
            `train`.
        classes: The classes, in order. The default is the sorted labels of `train`, or the names in
            `label_cols` if there are several.
        label_delim: The delimiter between labels, if one column holds several labels per row.
        max_vocab: The largest size of a new vocabulary.
        min_freq: How often a token must occur to enter a new vocabulary.
        **kwargs: Passed to fastai's `databunch`, such as `bs` or `bptt`.
    """
    corpora = {"train": train, "valid": valid} | ({} if test is None else {"test": test})
    for name, corpus in corpora.items():
        if not isinstance(corpus, TokenizedCorpus):
            raise InputTypeError(
                f"{name}= takes a TokenizedCorpus, not {type(corpus).__name__}. Make one with "
                "encode_files, or with a FastTokenizer's encode."
            )
    tokenizer = tokenizer_of(train, tokenizer, fastai=1)
    is_written = has_written_bos(train, tokenizer)
    markers = train.markers._replace(bos=True) if is_written else train.markers
    for name, corpus in list(corpora.items())[1:]:
        require_like_training(corpus, name, tokenizer, markers, fastai=1)
    processor = FastProcessor(None, tokenizer, vocab, max_vocab=max_vocab, min_freq=min_freq)
    processor.include_bos, processor.include_eos, processor.mark_fields = markers
    processor.takes_written_bos = is_written
    processor.made_pairs = True  # a corpus doesn't record its number of text columns
    names = [label_cols] if isinstance(label_cols, str) else label_cols

    def row_numbers(corpus: TokenizedCorpus) -> Any:
        labels = label_frame(corpus, names) if names else None
        return TextList(np.arange(len(corpus)), path=path, inner_df=labels, processor=[])

    def labelled() -> Any:
        lists = ItemLists(path, row_numbers(train), row_numbers(valid))
        if not names:
            return lists.label_for_lm()
        delimiter = {} if label_delim is None else {"label_delim": label_delim}
        known = names if classes is None and len(names) > 1 else classes
        return lists.label_from_df(cols=label_cols, classes=known, **delimiter)

    lists = with_fast_lists(labelled)
    if test is not None:
        lists.add_test(np.arange(len(test)))
    # The vocabulary is built after labelling, which drops the rows whose class is unknown.
    if processor.vocab is None:
        kept = lists.train.x.items
        counted = train if len(kept) == len(train) else train[kept]
        protected, order = tokenizer.pipeline.protected, first_seen(counted)
        processor.vocab = count_vocab(
            counted, counted.counts(), protected, max_vocab, min_freq, order
        )
    for dataset, corpus in zip(lists.lists, corpora.values(), strict=True):
        inputs = dataset.x
        processor.prepare(inputs, corpus)
        if (lookup := lookup_for(corpus, processor.vocab)) is None:
            inputs.items = numericalize_each(corpus, processor.vocab, inputs.items)
        else:
            inputs.items = NumberedRows(corpus, lookup, inputs.items)
        inputs.processor = [processor]
    return lists.databunch(**kwargs)
