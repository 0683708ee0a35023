"""A `DataBunch` from corpora that are tokenized already."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastai_fasttok.core.corpus import TokenizedCorpus, recorded_vocab
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import InputError
from fastai_fasttok.training.corpora import (
    has_written_bos,
    label_frame,
    require_corpus,
    require_like_training,
    text_columns_of,
    tokenizer_of,
)
from fastai_fasttok.v1.checks import check_vocab
from fastai_fasttok.v1.processor import FastProcessor
from fastai_fasttok.v1.rows import CorpusRows
from fastai_fasttok.v1.vocab import lookup_for, numericalize_each

from fastai.core import listify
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
    text_cols: str | list[str] | None = None,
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
        vocab: An existing `Vocab`, such as a language model's. By default, the one that
            `train` was encoded with, or else a new one.
        classes: The classes, in order. The default is the sorted labels of `train`, or the names in
            `label_cols` if there are several.
        label_delim: The delimiter between labels, if one column holds several labels per row.
        max_vocab: The largest size of a new vocabulary.
        min_freq: How often a token must occur to enter a new vocabulary.
        text_cols: The columns that the corpus was made of. They are needed only for a model's
            corpus that doesn't record them.
        **kwargs: Passed to fastai's `databunch`, such as `bs` or `bptt`.
    """
    corpora = {"train": train, "valid": valid} | ({} if test is None else {"test": test})
    for name, corpus in corpora.items():
        require_corpus(name, corpus)
    tokenizer = tokenizer_of(train, tokenizer, fastai=1)
    names, columns = listify(label_cols), text_columns_of(train, text_cols, "text_cols")
    count = len(columns) if columns else None
    is_written = has_written_bos(train, tokenizer)
    markers = train.markers._replace(bos=True) if is_written else train.markers
    for name, corpus in list(corpora.items())[1:]:
        require_like_training(corpus, name, tokenizer, markers, fastai=1, text_columns=columns)
    if not names:
        _check_for_language_model(train, tokenizer, classes, label_delim)
    if vocab is None and (max_vocab, min_freq) == (60000, 2) and (itos := recorded_vocab(train)):
        vocab = Vocab(itos)
    processor = FastProcessor(None, tokenizer, vocab, max_vocab=max_vocab, min_freq=min_freq)
    processor.include_bos, processor.include_eos, processor.mark_fields = markers
    processor.takes_written_bos, processor.made_pairs = is_written, (count or 1) > 1
    processor.n_fields = count if names else None  # a language model's prompt is one text

    def row_numbers(corpus: TokenizedCorpus) -> Any:
        # Until the vocabulary is known, a processor that does nothing marks the list as fast.
        waiting = SimpleNamespace(tokenizer=tokenizer, process=lambda _: None)
        labels = label_frame(corpus, names) if names else None
        return TextList(np.arange(len(corpus)), path=path, inner_df=labels, processor=waiting)

    lists = ItemLists(path, row_numbers(train), row_numbers(valid))
    if names:
        delimiter = {} if label_delim is None else {"label_delim": label_delim}
        known = names if classes is None and len(names) > 1 else classes
        lists.label_from_df(cols=names, classes=known, **delimiter)
    else:
        lists.label_for_lm()
    if test is not None:
        lists.add_test(np.arange(len(test)))
    # The vocabulary is built after labelling, which drops the rows whose class is unknown.
    kept = lists.train.x.items
    processor.prepare(lists.train.x, train if len(kept) == len(train) else train[kept])
    check_vocab(processor.vocab)
    for dataset, corpus in zip(lists.lists, corpora.values(), strict=True):
        inputs = dataset.y.x = dataset.x
        processor.prepare(inputs, corpus)
        if (lookup := lookup_for(corpus, processor.vocab)) is None:
            inputs.items = numericalize_each(corpus, processor.vocab, inputs.items)
        else:
            inputs.items = CorpusRows(corpus, lookup, inputs.items)
        # The frame of labels may know of other rows' labels, as a categorical column does.
        inputs.processor, inputs.inner_df = [processor], None
    return lists.databunch(**kwargs)


def _check_for_language_model(
    corpus: TokenizedCorpus, tokenizer: FastTokenizer, *unused: Any
) -> None:
    if any(value is not None for value in unused):
        raise InputError("classes= and label_delim= describe labels. Name those with label_cols=.")
    model = tokenizer.pipeline.vocabulary
    if model and tokenizer.pipeline.needs_end_token and not corpus.markers.eos:
        last_ids = corpus.take(np.cumsum(corpus.lengths) - 1)  # the texts may have their own
        if (last_ids != model.end_id).any():
            raise InputError(
                "This corpus's rows lack the model's end token, so a language model would read "
                "them as one text. Make it with encode_files(..., include_eos=True) or --eos."
            )
