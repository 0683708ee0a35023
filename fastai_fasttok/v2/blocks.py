"""`TextBlock` and `TextDataLoaders`, with fastai's signatures."""

import csv
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import torch

from fastai_fasttok.adapters.corpora import label_frame, tokenizer_of
from fastai_fasttok.adapters.dataframes import read_csv
from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.v2.arguments import whole_tokenizer
from fastai_fasttok.v2.datablock import DataBlock
from fastai_fasttok.v2.frames import tokenized_view
from fastai_fasttok.v2.keywords import take_block_arguments, unknown_to_loaders, warn_of_unused
from fastai_fasttok.v2.loaders import LMDataLoader, SortedDL
from fastai_fasttok.v2.transforms import Numericalize, Tokenizer

from fastai.data import transforms
from fastai.data.block import CategoryBlock, MultiCategoryBlock, TransformBlock
from fastai.text import data
from fastai.text.core import PAD, L


class TextBlock(data.TextBlock):  # type: ignore[misc]
    """A `TransformBlock` for texts. `kwargs` are `min_freq`, `max_vocab` and `special_toks`."""

    def __init__(
        self,
        tok_tfm: Any,
        vocab: Any = None,
        is_lm: bool = False,
        seq_len: int = 72,
        backwards: bool = False,
        **kwargs: Any,
    ) -> None:
        if isinstance(tok_tfm, FastTokenizer):
            tok_tfm = Tokenizer.around(whole_tokenizer(tok_tfm, None))
        tok = tok_tfm.tok if isinstance(tok_tfm, Tokenizer) else None
        numericalize = Numericalize(vocab, **kwargs)
        if tok is not None:
            numericalize.follow(tok)
        steps = [tok_tfm, numericalize]
        padding = _padding(tok, kwargs.get("special_toks") if vocab is None else vocab, seq_len)
        TransformBlock.__init__(
            self,
            type_tfms=[*steps, data.reverse_text] if backwards else steps,
            dl_type=LMDataLoader if is_lm else SortedDL,
            dls_kwargs={"seq_len": seq_len} if is_lm else {"before_batch": padding},
        )

    @classmethod
    def from_df(
        cls,
        text_cols: Any,
        vocab: Any = None,
        is_lm: bool = False,
        seq_len: int = 72,
        backwards: bool = False,
        min_freq: int = 3,
        max_vocab: int = 60000,
        **kwargs: Any,
    ) -> "TextBlock":
        """`kwargs` are those of `Tokenizer.from_df`."""
        tokenizer = Tokenizer.from_df(text_cols, **kwargs)
        return cls(
            tokenizer, vocab, is_lm, seq_len, backwards, min_freq=min_freq, max_vocab=max_vocab
        )

    @classmethod
    def from_folder(
        cls,
        path: str | Path,
        vocab: Any = None,
        is_lm: bool = False,
        seq_len: int = 72,
        backwards: bool = False,
        min_freq: int = 3,
        max_vocab: int = 60000,
        **kwargs: Any,
    ) -> "TextBlock":
        """`kwargs` are those of `Tokenizer.from_folder`."""
        tokenizer = Tokenizer.from_folder(path, **kwargs)
        return cls(
            tokenizer, vocab, is_lm, seq_len, backwards, min_freq=min_freq, max_vocab=max_vocab
        )


class TextDataLoaders(data.TextDataLoaders):  # type: ignore[misc]
    """fastai's factory methods. Each also takes `lang=` and the arguments of its `TextBlock`."""

    @classmethod
    def from_folder(
        cls,
        path: str | Path,
        train: str = "train",
        valid: str = "valid",
        valid_pct: float | None = None,
        seed: int | None = None,
        vocab: Any = None,
        text_vocab: Any = None,
        is_lm: bool = False,
        tok_tfm: Any = None,
        seq_len: int = 72,
        splitter: Any = None,
        backwards: bool = False,
        **kwargs: Any,
    ) -> Any:
        """From text files in `train` and `valid` subfolders, labelled by the folder they are in."""
        options = take_block_arguments(kwargs, tok_tfm, "extensions", "folders", "encoding")
        if is_lm and vocab is not None:
            warn_of_unused(["vocab"])
        text = TextBlock.from_folder(path, text_vocab, is_lm, seq_len, backwards, **options)
        extensions = options.get("extensions") or [".txt"]
        if valid_pct is None:
            folders, by_default = [train, valid], transforms.GrandparentSplitter(train, valid)
        else:
            folders, by_default = None, transforms.RandomSplitter(valid_pct, seed)
        block = DataBlock(
            [text] if is_lm else [text, CategoryBlock(vocab)],
            get_items=partial(transforms.get_files, extensions=extensions, folders=folders),
            get_y=None if is_lm else transforms.parent_label,
            splitter=splitter or by_default,
        )
        return cls.from_dblock(block, path, path=path, seq_len=seq_len, **kwargs)

    @classmethod
    def from_df(
        cls,
        df: Any,
        path: str | Path = ".",
        valid_pct: float = 0.2,
        seed: int | None = None,
        text_col: Any = 0,
        label_col: Any = 1,
        label_delim: str | None = None,
        y_block: Any = None,
        text_vocab: Any = None,
        is_lm: bool = False,
        valid_col: Any = None,
        tok_tfm: Any = None,
        tok_text_col: str = "text",
        seq_len: int = 72,
        backwards: bool = False,
        **kwargs: Any,
    ) -> Any:
        """From the texts in `text_col` and the labels in `label_col`."""
        options = take_block_arguments(kwargs, tok_tfm, "mark_fields", "sep")
        text = TextBlock.from_df(
            text_col, text_vocab, is_lm, seq_len, backwards, tok_text_col=tok_text_col, **options
        )
        labels = None if is_lm else transforms.ColReader(label_col, label_delim=label_delim)
        block = _frame_block(text, labels, y_block, _splitter(valid_col, valid_pct, seed))
        return cls.from_dblock(block, df, path=path, seq_len=seq_len, **kwargs)

    @classmethod
    def from_csv(
        cls,
        path: str | Path,
        csv_fname: str | Path = "labels.csv",
        header: Any = "infer",
        delimiter: str | None = None,
        quoting: int = csv.QUOTE_MINIMAL,
        **kwargs: Any,
    ) -> Any:
        """`from_df` for a file in `path`."""
        # fastai binds its own to its own class, not to ours.
        df = read_csv(Path(path, csv_fname), delimiter, header=header, quoting=quoting)
        return cls.from_df(df, path, **kwargs)

    @classmethod
    def from_corpus(
        cls,
        corpus: TokenizedCorpus,
        path: str | Path = ".",
        valid_pct: float = 0.2,
        seed: int | None = None,
        label_col: str | list[str] = "label",
        label_delim: str | None = None,
        y_block: Any = None,
        text_vocab: Any = None,
        is_lm: bool = False,
        valid_col: str | None = None,
        tokenizer: FastTokenizer | None = None,
        seq_len: int = 72,
        backwards: bool = False,
        min_freq: int = 3,
        max_vocab: int = 60000,
        **kwargs: Any,
    ) -> Any:
        """Like `from_df`, from rows that are tokenized already and are read as batches need them.

        `tokenizer` is for predictions, and is needed only if the corpus was made with rules of
        your own.
        """
        warn_of_unused(unknown_to_loaders(kwargs))
        names = [*([] if is_lm else L(label_col)), *L(valid_col)]
        df = label_frame(corpus, names) if names else pandas.DataFrame(index=range(len(corpus)))
        view = tokenized_view(df, [], "text", corpus)
        transform = Tokenizer.around(tokenizer_of(corpus, tokenizer, fastai=2), "df")
        transform.markers, transform.uncounted = corpus.markers, corpus
        limits = {"min_freq": min_freq, "max_vocab": max_vocab}
        text = TextBlock(transform, text_vocab, is_lm, seq_len, backwards, **limits)
        labels = None if is_lm else transforms.ColReader(label_col, label_delim=label_delim)
        block = _frame_block(text, labels, y_block, _splitter(valid_col, valid_pct, seed))
        return cls.from_dblock(block, view, path=path, seq_len=seq_len, **kwargs)


def _splitter(valid_col: Any, valid_pct: float, seed: int | None) -> Any:
    """The splits of fastai's `ColSplitter` or `RandomSplitter`, as arrays."""

    def split(df: Any) -> tuple[Any, Any]:
        if valid_col is not None:
            column = df.iloc[:, valid_col] if isinstance(valid_col, int) else df[valid_col]
            is_valid = np.asarray(column.values.astype(bool))
            return np.flatnonzero(~is_valid), np.flatnonzero(is_valid)
        if seed is not None:
            torch.manual_seed(seed)
        valid, train = np.split(torch.randperm(len(df)).numpy(), [int(valid_pct * len(df))])
        return train, valid

    return split


def _frame_block(text: TextBlock, labels: Any, y_block: Any, splitter: Any) -> Any:
    if labels is None:
        targets = []
    elif y_block is not None:
        targets = list(y_block) if isinstance(y_block, list | tuple | L) else [y_block]
    else:
        targets = [MultiCategoryBlock if len(labels.cols) > 1 else CategoryBlock]
    texts = transforms.ColReader(text.type_tfms[0].tok_text_col)
    return DataBlock([text, *targets], get_x=texts, get_y=labels, splitter=splitter)


def _padding(tok: FastTokenizer | None, known_tokens: Any, seq_len: int) -> Any:
    model = tok.pipeline.vocabulary if tok else None
    if model:
        # In chunks of one token, padding stands wholly on the model's side.
        return data.Pad_Chunk(model.pad_id, model.pad_first, seq_len=1)
    tokens = [] if known_tokens is None else list(known_tokens)
    return data.Pad_Chunk(tokens.index(PAD) if PAD in tokens else 1, seq_len=seq_len)
