"""`DataBlock` and `TextDataLoaders`, with fastai's signatures."""

import csv
from functools import partial
from pathlib import Path
from typing import Any

import pandas

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus, recorded_vocab
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.files.csv_frames import read_frame
from fastai_fasttok.training.corpora import require_corpus
from fastai_fasttok.training.frames import as_frame
from fastai_fasttok.v2.blocks import TextBlock
from fastai_fasttok.v2.corpora import corpus_test_set, kept_columns, transform_for
from fastai_fasttok.v2.datablock import frame_datasets
from fastai_fasttok.v2.factory_kwargs import refuse_unknown, take_block_kwargs, unused
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.lm_loader import LMDataLoader
from fastai_fasttok.v2.loaders import SortedDL
from fastai_fasttok.v2.new_texts import use_new_items
from fastai_fasttok.v2.text_io import listed
from fastai_fasttok.v2.tokenizing import Tokenizer
from fastai_fasttok.v2.weights import with_weighted_loader

from fastai.callback import data as sampling
from fastai.data import transforms
from fastai.data.block import CategoryBlock, MultiCategoryBlock
from fastai.data.block import DataBlock as StockDataBlock
from fastai.data.core import Datasets, test_set
from fastai.text import data
from fastai.text.core import L


class DataBlock(StockDataBlock):  # type: ignore[misc]
    """Builds `Datasets` and `DataLoaders` from blocks, as fastai's `DataBlock` does.

    For a DataFrame and this package's `TextBlock`, it reads texts and labels by column, which is
    much faster, and makes `dls.items` only when you ask. For other data, fastai's code runs.
    """

    def datasets(self, source: Any, verbose: bool = False) -> Any:
        steps = [step for step in self.type_tfms.concat() if isinstance(step, Tokenizer)]
        if not steps:
            return super().datasets(source, verbose)
        if any(step.mode == "df" for step in steps) and not self.get_items:
            source = as_frame(source)
        if isinstance(source, FrameView) or (
            type(source) is pandas.DataFrame and not self.get_items
        ):
            self.source = source
            view = source if isinstance(source, FrameView) else FrameView(source)
            datasets = frame_datasets(self, view, verbose)
        else:
            datasets = super().datasets(source, verbose)
        datasets._dbunch_type = TextDataLoaders  # noqa: SLF001
        datasets.dataloaders = partial(text_loaders, datasets, self.dls_kwargs.get("before_batch"))
        return datasets

    def weighted_dataloaders(self, source: Any, wgts: Any, *args: Any, **kwargs: Any) -> Any:
        """As fastai's method, which would look a column's weights up by their index labels."""
        if isinstance(wgts, pandas.Series) and wgts.index.equals(getattr(source, "index", None)):
            wgts = wgts.to_numpy()
        return super().weighted_dataloaders(source, wgts, *args, **kwargs)


@_pickles.named
def text_loaders(datasets: Any, padding: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`datasets.dataloaders`, with a `WeightedDL` that pads."""
    refuse_unknown(kwargs, datasets._dl_type)  # noqa: SLF001
    kind = kwargs.get("dl_type") or datasets._dl_type  # noqa: SLF001
    if getattr(kind, "func", kind) is sampling.WeightedDL and padding is not None:
        kwargs = {"before_batch": padding, **getattr(kind, "keywords", {}), **kwargs}
        kwargs = with_weighted_loader(kwargs, datasets)
    return Datasets.dataloaders(datasets, *args, **kwargs)


class TextDataLoaders(data.TextDataLoaders):  # type: ignore[misc]
    """Makes the training and validation loaders for texts, as fastai's `TextDataLoaders` does.

    With the same seed, the tokens, vocabulary, splits and batches are fastai's. `from_df`,
    `from_csv` and `from_folder` also take `lang`, `tok`, `rules`, `n_workers`, `min_freq`,
    `max_vocab` and `include_eos`. Other `kwargs`, such as `bs`, go to the loaders. A keyword that
    nothing reads is an error, where fastai drops it silently.
    """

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
            raise unused("vocab")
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

        `df` may also be a polars frame, an Arrow table or a `datasets.Dataset`. `text_col` may list
        several columns. Several label columns of 0 and 1 give one target each. This method also
        takes `mark_fields` and `sep`.
        """
        options = take_block_kwargs(kwargs, tok_tfm, is_lm, "mark_fields", "sep")
        text = TextBlock.from_df(
            text_col, text_vocab, is_lm, seq_len, backwards, tok_text_col=tok_text_col, **options
        )
        labels = None if is_lm else transforms.ColReader(listed(label_col), label_delim=label_delim)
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
        encoding: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Loaders for the CSV file `csv_fname` in the folder `path`. `kwargs` go to `from_df`."""
        # fastai's `from_csv` is bound to fastai's class, so it would not call this `from_df`.
        labels = listed(None if kwargs.get("is_lm") else kwargs.get("label_col", 1))
        columns = listed(kwargs.get("text_col", 0)), [*labels, *listed(kwargs.get("valid_col"))]
        options = {"header": header, "delimiter": delimiter, "quoting": quoting}
        df = read_frame(Path(path, csv_fname), *columns, **options, encoding=encoding)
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
        text_col: str | list[str] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Loaders for a `TokenizedCorpus`, whose rows are read as the batches need them.

        fastai has no such method. The arguments are those of `from_df`; `label_col` and `valid_col`
        name columns that were kept with the corpus. `tokenizer` tokenizes new texts, and is needed
        only if the corpus was stored with rules that you wrote. `splitter` replaces `valid_pct` and
        `valid_col`: it gets the kept columns as a DataFrame, and returns the indices of the
        training rows and of the validation rows, as fastai's splitters do. `text_col` names the
        columns that the corpus was made from, if it doesn't record them.
        """
        require_corpus("corpus", corpus)
        if splitter is not None and not callable(splitter):
            raise InputError(
                "splitter= takes a function. For rows that you have chosen, write "
                "splitter=IndexSplitter(valid_rows) or splitter=lambda _: (train_rows, valid_rows)."
            )
        if splitter is not None and (valid_col is not None or valid_pct != 0.2 or seed is not None):
            raise InputTypeError("splitter= replaces valid_col=, valid_pct= and seed=. Omit them.")
        refuse_unknown(kwargs, LMDataLoader if is_lm else SortedDL)
        names = [*listed(None if is_lm else label_col), *listed(valid_col)]
        view = FrameView(kept_columns(corpus, names, splitter is not None), None, corpus, "text")
        transform = transform_for(corpus, tokenizer, text_col)
        if text_vocab is None and (max_vocab, min_freq) == (60000, 3):
            text_vocab = recorded_vocab(corpus)
        limits = {"min_freq": min_freq, "max_vocab": max_vocab}
        text = TextBlock(transform, text_vocab, is_lm, seq_len, backwards, **limits)
        labels = None if is_lm else transforms.ColReader(listed(label_col), label_delim=label_delim)
        splitter = splitter or _splitter(valid_col, valid_pct, seed)
        block = _frame_block(text, labels, y_block, splitter)
        return cls.from_dblock(block, view, path=path, seq_len=seq_len, **kwargs)

    def test_dl(
        self, test_items: Any, rm_type_tfms: Any = None, with_labels: bool = False, **kwargs: Any
    ) -> Any:
        """A loader for new texts, files or rows of a table, which are tokenized all at once.

        Unlike fastai's `test_dl`, it also takes a `TokenizedCorpus`. `with_labels=True` then reads
        the labels from the columns that were kept with the corpus.
        """
        refuse_unknown(kwargs, type(self.valid))
        if isinstance(test_items, TokenizedCorpus):
            dataset = corpus_test_set(self.valid_ds, test_items, rm_type_tfms, with_labels)
            return self.valid.new(dataset, **kwargs)
        step = data._get_tokenizer(self.valid_ds)  # noqa: SLF001
        if step is None or step.mode != "df":
            return super().test_dl(test_items, rm_type_tfms, with_labels, **kwargs)
        dataset = test_set(self.valid_ds, as_frame(test_items), rm_type_tfms, with_labels)
        use_new_items(dataset, isinstance(self.valid, data.LMDataLoader))  # fastai's wouldn't
        return self.valid.new(dataset, **kwargs)


def _splitter(valid_col: Any, valid_pct: float, seed: int | None) -> Any:
    if valid_col is None:
        return transforms.RandomSplitter(valid_pct, seed)
    return transforms.ColSplitter(valid_col)


def _frame_block(text: TextBlock, labels: Any, y_block: Any, splitter: Any) -> Any:
    if labels is None:
        targets = []
    elif y_block is not None:
        targets = list(y_block) if isinstance(y_block, list | tuple | L) else [y_block]
    else:
        targets = [MultiCategoryBlock if len(labels.cols) > 1 else CategoryBlock]
    texts = transforms.ColReader(text.type_tfms[0].tok_text_col)
    return DataBlock([text, *targets], get_x=texts, get_y=labels, splitter=splitter)
