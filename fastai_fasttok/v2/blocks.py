"""`TextBlock` and `TextDataLoaders`, with fastai's signatures."""

import csv
from functools import partial
from pathlib import Path
from typing import Any

import pandas

from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.files.csv_frames import read_csv, require_columns
from fastai_fasttok.training.corpora import has_written_bos, tokenizer_of
from fastai_fasttok.v2.corpora import DataLoaders, kept_columns
from fastai_fasttok.v2.datablock import DataBlock
from fastai_fasttok.v2.factory_kwargs import take_block_kwargs, unknown_kwargs, warn_of_unused
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.getters import columns_in
from fastai_fasttok.v2.loaders import LMDataLoader, SortedDL
from fastai_fasttok.v2.numericalizing import Numericalize
from fastai_fasttok.v2.tok_and_rules import build_tokenizer
from fastai_fasttok.v2.tokenizing import Tokenizer

from fastai.data import transforms
from fastai.data.block import CategoryBlock, MultiCategoryBlock, TransformBlock
from fastai.text import data
from fastai.text.core import PAD, L


class TextBlock(data.TextBlock):  # type: ignore[misc]
    """A `TransformBlock` that tokenizes and numericalizes texts, as fastai's `TextBlock` does.

    `tok_tfm` is a `Tokenizer` transform or a `FastTokenizer`. A Hugging Face tokenizer brings its
    model's vocabulary and padding. `kwargs` are `min_freq`, `max_vocab` and `special_toks`.
    """

    __module__ = "fastai_fasttok.v2"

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
            tok_tfm = Tokenizer.around(build_tokenizer(tok_tfm, None))
        tok = tok_tfm.tok if isinstance(tok_tfm, Tokenizer) else None
        numericalize = Numericalize(vocab, **kwargs)
        if tok is not None:
            numericalize.follow(tok)
        steps = [tok_tfm, numericalize]
        known_tokens = kwargs.get("special_toks") if vocab is None else vocab
        padding = None if is_lm else _padding(tok, known_tokens, seq_len)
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
        """A block for the `text_cols` of a DataFrame. `kwargs` go to `Tokenizer.from_df`."""
        tokenizer = Tokenizer.from_df(text_cols, **kwargs)
        options = {"vocab": vocab, "is_lm": is_lm, "seq_len": seq_len, "backwards": backwards}
        return cls(tokenizer, **options, min_freq=min_freq, max_vocab=max_vocab)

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
        """A block for the text files in `path`. `kwargs` go to `Tokenizer.from_folder`."""
        tokenizer = Tokenizer.from_folder(path, **kwargs)
        options = {"vocab": vocab, "is_lm": is_lm, "seq_len": seq_len, "backwards": backwards}
        return cls(tokenizer, **options, min_freq=min_freq, max_vocab=max_vocab)


class TextDataLoaders(data.TextDataLoaders, DataLoaders):  # type: ignore[misc]
    """Makes the training and validation loaders for texts, as fastai's `TextDataLoaders` does.

    With the same seed, the tokens, vocabulary, splits and batches are fastai's. `from_df`,
    `from_csv` and `from_folder` also take `lang`, `tok`, `rules`, `n_workers`, `min_freq`,
    `max_vocab` and `include_eos`. Other `kwargs`, such as `bs`, go to the loaders. A keyword that
    nothing reads gets a warning, where fastai drops it silently.
    """

    __module__ = "fastai_fasttok.v2"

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
        """Loaders for the text files in `path`, each labelled with the name of its folder.

        The subfolders `train` and `valid` give the split, unless you pass `valid_pct` or
        `splitter`. This method also takes `extensions`, `folders` and `encoding`.
        """
        options = take_block_kwargs(kwargs, tok_tfm, is_lm, "extensions", "folders", "encoding")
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
        """Loaders for a DataFrame, with the texts in `text_col` and the labels in `label_col`.

        `text_col` may list several columns. This method also takes `mark_fields` and `sep`.
        """
        options = take_block_kwargs(kwargs, tok_tfm, is_lm, "mark_fields", "sep")
        text = TextBlock.from_df(
            text_col, text_vocab, is_lm, seq_len, backwards, tok_text_col=tok_text_col, **options
        )
        labels = None if is_lm else transforms.ColReader(label_col, label_delim=label_delim)
        block = _frame_block(df, text, labels, y_block, _splitter(valid_col, valid_pct, seed))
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
        """Loaders for the CSV file `csv_fname` in the folder `path`. `kwargs` go to `from_df`."""
        # fastai's `from_csv` is bound to fastai's class, so it would not call this `from_df`.
        labels = L(None if kwargs.get("is_lm") else kwargs.get("label_col", 1))
        others = [*labels, *L(kwargs.get("valid_col"))]
        columns = [*L(kwargs.get("text_col", 0)), *others]
        df = read_csv(Path(path, csv_fname), delimiter, header, quoting, columns)
        require_columns(df, others)
        return cls.from_df(df, path=path, **kwargs)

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
        splitter: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Loaders for a `TokenizedCorpus`, whose rows are read as the batches need them.

        fastai has no such method. The arguments are those of `from_df`; `label_col` and `valid_col`
        name columns that were kept with the corpus. `tokenizer` tokenizes new texts, and is needed
        only if the corpus was stored with rules that you wrote. `splitter` replaces `valid_pct` and
        `valid_col`: it gets the kept columns as a DataFrame, and returns the indices of the
        training rows and of the validation rows, as fastai's splitters do.
        """
        if splitter is not None and not callable(splitter):
            raise InputError(
                "splitter= takes a function. For rows that you have chosen, write "
                "splitter=IndexSplitter(valid_rows) or splitter=lambda _: (train_rows, valid_rows)."
            )
        if splitter is not None and (valid_col is not None or valid_pct != 0.2 or seed is not None):
            warn("valid_col=, valid_pct= and seed= have no effect with splitter=. Omit them.")
        warn_of_unused(unknown_kwargs(kwargs, is_lm))
        names = [*([] if is_lm else L(label_col)), *L(valid_col)]
        df = kept_columns(corpus, names, and_the_rest=splitter is not None)
        view = FrameView(df, None, corpus, "text")
        transform = Tokenizer.around(tokenizer_of(corpus, tokenizer, fastai=2), "df")
        transform.markers = corpus.markers
        if has_written_bos(corpus, transform.tok):
            warn(
                "This corpus's texts start with xxbos, but its rules don't add xxbos to new texts. "
                "Write xxbos before each text that you predict, or use fastai 2's default rules."
            )
        transform.count_later(corpus)
        limits = {"min_freq": min_freq, "max_vocab": max_vocab}
        text = TextBlock(transform, text_vocab, is_lm, seq_len, backwards, **limits)
        labels = None if is_lm else transforms.ColReader(label_col, label_delim=label_delim)
        splitter = splitter or _splitter(valid_col, valid_pct, seed)
        block = _frame_block(df, text, labels, y_block, splitter)
        return cls.from_dblock(block, view, path=path, seq_len=seq_len, **kwargs)


def _splitter(valid_col: Any, valid_pct: float, seed: int | None) -> Any:
    if valid_col is None:
        return transforms.RandomSplitter(valid_pct, seed)
    return transforms.ColSplitter(valid_col)


def _frame_block(df: Any, text: TextBlock, labels: Any, y_block: Any, splitter: Any) -> Any:
    for name in columns_in(FrameView(df), labels) if isinstance(df, pandas.DataFrame) else ():
        if (missing := df[name].isna()).any():
            warn(
                f"{missing.sum():,} row(s) have no label in the column {name!r}; the first is row "
                f"{missing.argmax()}. fastai takes nan as their label. Fill or drop these rows."
            )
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
        # With chunks of one token, all the padding goes on the side that the model expects.
        return data.Pad_Chunk(model.pad_id, model.pad_first, seq_len=1)
    tokens = [] if known_tokens is None else list(known_tokens)
    if PAD in tokens and len(tokens) > 1 and tokens[1] != PAD:
        warn(
            f"fastai pads with id 1 and its classifier masks that id, which in this vocabulary is "
            f"{tokens[1]!r}. Put {PAD} second in the vocabulary."
        )
    return data.Pad_Chunk(seq_len=seq_len)
