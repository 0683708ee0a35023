"""Batches cut from a corpus's flat arrays, where a dataset's steps are all known ones."""

import functools
from collections.abc import Callable
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import torch
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, TokenizedCorpus
from fastai_fasttok.v2.items import NewItems
from fastai_fasttok.v2.pending import PendingLists, is_pending
from fastai_fasttok.v2.rows import corpus_rows
from fastai_fasttok.v2.steps import (
    columns_read_by,
    function_of,
    label_columns,
    label_source,
    working_steps,
)
from fastai_fasttok.v2.transforms import Numericalize, Tokenizer

from fastai.data import transforms
from fastai.data.core import TfmdLists
from fastai.text import data

Places = NDArray[np.int64]

_REMEMBERED_LABELS = 1 << 16
_NO_CLASS = -1  # fastai's own step then decides, or raises its error


class FlatTexts(NamedTuple):
    """A dataset's texts, if they are tokenized, numbered, perhaps reversed, and no more."""

    # The corpus and its rows for some places in the dataset, if their cells are such rows.
    find_rows: Callable[[Places], tuple[TokenizedCorpus, Places] | None]
    numericalize: Numericalize
    backwards: bool

    @classmethod
    def of(cls, lists: Any) -> "FlatTexts | None":
        if type(lists) not in (TfmdLists, NewItems, PendingLists):
            return None
        steps = working_steps(lists.fs)
        backwards = bool(steps) and function_of(steps[-1]) is data.reverse_text
        steps = steps[:-1] if backwards else steps
        # Not a subclass, which may change what these give.
        if [type(step) for step in steps[-2:]] != [Tokenizer, Numericalize]:
            return None
        *readers, tokenizer, numericalize = steps
        name = tokenizer.tok_text_col
        reads_tokens = list(map(columns_read_by, readers)) == [[name]]
        if is_pending(lists) and reads_tokens and lists.view.column == name:
            corpus, rows = lists.view.corpus, lists.view.corpus_rows()
            return cls(lambda places: (corpus, rows[places]), numericalize, backwards)
        items = (lists.source if type(lists) is NewItems else lists).items
        if isinstance(items, pandas.DataFrame):
            if name not in items or not reads_tokens:
                return None
            column = items[name].to_numpy()
            return cls(lambda places: corpus_rows(column[places].tolist()), numericalize, backwards)
        if readers or hasattr(items, "iloc"):
            return None

        def find_rows(places: Places) -> tuple[TokenizedCorpus, Places] | None:
            chosen = map(items.__getitem__, places.tolist())
            return corpus_rows(
                [tokenizer.files.get(i) if isinstance(i, Path) else i for i in chosen]
            )

        return cls(find_rows, numericalize, backwards)

    def rows_at(self, places: Places) -> tuple[TokenizedCorpus, Places, Ids] | None:
        """The corpus, its rows and the vocabulary's id for each of its own, if cells are rows."""
        found = self.find_rows(places)
        return found and (*found, self.numericalize.lookup(found[0]))

    def padded(self, places: Places, padding: Any) -> Any:
        """What `padding`, a `Pad_Chunk`, and collating make of these rows, or None."""
        if (found := self.rows_at(places)) is None:
            return None
        corpus, rows, lookup = found
        starts, stops = corpus.offsets[rows, None], corpus.offsets[rows + 1, None]
        lengths = stops - starts
        missing = lengths.max() - lengths
        in_front = missing - missing % padding.seq_len if padding.pad_first else 0 * missing
        depths = np.arange(lengths.max()) - in_front
        is_token = (depths >= 0) & (depths < lengths)
        positions = stops - 1 - depths if self.backwards else starts + depths
        ids = np.full(depths.shape, padding.pad_idx, np.int64)
        ids[is_token] = lookup[corpus.take(positions[is_token])]
        return data.TensorText(torch.from_numpy(ids))


def label_reader(lists: Any) -> Callable[[Places], Any] | None:
    """What gives a dataset's labels: as a batch if they are plain classes, or else as a list.

    For a list, fastai's own steps run once for each distinct label.
    """
    steps = working_steps(lists.fs) if type(lists) in (TfmdLists, PendingLists) else []
    if (reader := label_source(steps)) is None:
        return None
    items = lists.view.frame if is_pending(lists) else lists.items
    if function_of(reader) is transforms.parent_label and not hasattr(items, "iloc"):
        from_folder = functools.cache(lambda folder: lists.tfms(f"{folder}/file"))
        return lambda places: [from_folder(reader(items[i])) for i in places.tolist()]
    if not isinstance(items, pandas.DataFrame) or not (columns := label_columns(steps, items)):
        return None
    rows = lists.view.rows if is_pending(lists) else np.arange(len(items))

    def label(*cells: Any) -> Any:
        return lists.tfms(dict(zip(reader.cols, cells, strict=True)))

    remembered = functools.lru_cache(_REMEMBERED_LABELS, typed=True)(label)

    # Taken once, since Arrow joins all of a column's chunks each time that it takes from them.
    whole = functools.cache(lambda: [column.array[rows] for column in columns])

    def read(places: Places) -> list[Any]:
        cells = zip(*(column[places] for column in whole()), strict=True)
        return [(remembered if all(c.__hash__ for c in row) else label)(*row) for row in cells]

    if len(columns_read_by(reader)) != 1 or list(map(type, steps[1:])) != [transforms.Categorize]:
        return read
    classes = functools.cache(lambda: _classes(whole()[0], steps[1].vocab.o2i))

    def read_classes(places: Places) -> Any:
        found = classes()[places]
        return read(places) if _NO_CLASS in found else data.TensorCategory(torch.from_numpy(found))

    return read_classes


def _classes(cells: Any, class_of: dict[Any, int]) -> NDArray[np.int64]:
    if getattr(cells.dtype, "storage", cells.dtype.name) in ("object", "python"):
        # Before pandas 3, `factorize` compares Python's strings only as far as a NUL.
        found = map(class_of.get, np.asarray(cells), repeat(_NO_CLASS))
        return np.fromiter(found, np.int64, len(cells))
    codes, distinct = pandas.factorize(cells)
    # A missing cell's code is -1, which takes the last entry.
    by_code = [*(class_of.get(cell, _NO_CLASS) for cell in distinct), _NO_CLASS]
    return np.array(by_code, np.int64)[codes]  # type: ignore[no-any-return]
