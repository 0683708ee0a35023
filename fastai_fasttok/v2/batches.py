"""Batches cut from a corpus's flat arrays, where a dataset's steps are all known ones."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas
import torch
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, TokenizedCorpus
from fastai_fasttok.v2.items import NewItems
from fastai_fasttok.v2.rows import corpus_rows
from fastai_fasttok.v2.steps import columns_read_by, function_of, working_steps
from fastai_fasttok.v2.transforms import Numericalize, Tokenizer

from fastai.data import transforms
from fastai.data.core import TfmdLists
from fastai.text import data

Places = NDArray[np.int64]

# Each gives a result that depends on its input alone.
_LABEL_STEPS = (
    transforms.Categorize,
    transforms.MultiCategorize,
    transforms.OneHotEncode,
    transforms.EncodedMultiCategorize,
    transforms.RegressionSetup,
)
_REMEMBERED_LABELS = 1 << 16


class FlatTexts(NamedTuple):
    """A dataset's texts, if they are tokenized, numbered, perhaps reversed, and no more."""

    cells_at: Callable[[Places], list[Any]]
    numericalize: Numericalize
    backwards: bool

    @classmethod
    def of(cls, lists: Any) -> "FlatTexts | None":
        if type(lists) not in (TfmdLists, NewItems):
            return None
        items = (lists.source if type(lists) is NewItems else lists).items
        steps = working_steps(lists.fs)
        backwards = bool(steps) and function_of(steps[-1]) is data.reverse_text
        steps = steps[:-1] if backwards else steps
        # Not a subclass, which may change what these give.
        if [type(step) for step in steps[-2:]] != [Tokenizer, Numericalize]:
            return None
        *readers, tokenizer, numericalize = steps
        if isinstance(items, pandas.DataFrame):
            name = tokenizer.tok_text_col
            if name not in items or list(map(columns_read_by, readers)) != [[name]]:
                return None
            column = items[name].to_numpy()
            return cls(lambda places: column[places].tolist(), numericalize, backwards)
        if readers or hasattr(items, "iloc"):
            return None

        def cells_at(places: Places) -> list[Any]:
            chosen = map(items.__getitem__, places.tolist())
            return [tokenizer.files.get(i) if isinstance(i, Path) else i for i in chosen]

        return cls(cells_at, numericalize, backwards)

    def rows_at(self, places: Places) -> tuple[TokenizedCorpus, Places, Ids] | None:
        """The corpus, its rows and the vocabulary's id for each of its own, if cells are rows."""
        found = corpus_rows(self.cells_at(places))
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


def label_reader(lists: Any) -> Callable[[Places], list[Any]] | None:
    """What gives a dataset's labels, with fastai's own steps run once for each distinct one."""
    steps = working_steps(lists.fs) if type(lists) is TfmdLists else []
    if not steps or not all(type(step) in _LABEL_STEPS for step in steps[1:]):
        return None
    items, reader = lists.items, steps[0]
    if function_of(reader) is transforms.parent_label and not hasattr(items, "iloc"):
        from_folder = functools.cache(lambda folder: lists.tfms(f"{folder}/file"))
        return lambda places: [from_folder(reader(items[i])) for i in places.tolist()]
    if type(reader) is not transforms.ColReader or not isinstance(items, pandas.DataFrame):
        return None
    columns = [items.iloc[:, c] if isinstance(c, int) else items[c] for c in reader.cols]

    def label(*cells: Any) -> Any:
        return lists.tfms(dict(zip(reader.cols, cells, strict=True)))

    remembered = functools.lru_cache(_REMEMBERED_LABELS, typed=True)(label)

    def read(places: Places) -> list[Any]:
        rows = zip(*(column.array[places] for column in columns), strict=True)
        return [(remembered if all(c.__hash__ for c in row) else label)(*row) for row in rows]

    return read
