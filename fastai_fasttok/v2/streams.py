"""The fast path of `LMDataLoader`: cuts sequences from the shuffled texts without joining them."""

from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.v2.batches import BatchElement, elements_of, per_item_names, run_user_steps
from fastai_fasttok.v2.collating import as_tensor
from fastai_fasttok.v2.getters import is_repeatable
from fastai_fasttok.v2.overrides import NoFastPath, require_methods
from fastai_fasttok.v2.row_order import Indices, arrays_of, as_array, ranges

from fastai.data.core import TfmdLists
from fastai.text import data
from fastai.torch_core import Chunks


@_pickles.named
class FlatChunks(Chunks):  # type: ignore[misc]
    """fastai's `Chunks`, which can also cut many sequences at once."""

    def __init__(self, items: Any, lens: Any) -> None:
        self.chunks, self.lens = items, np.asarray(lens.coll, np.int64).take(as_array(lens.idxs))
        self.cumlens = offsets_of(self.lens)
        self.totlen = self.cumlens[-1]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and index.start is not None and index.stop is not None:
            try:
                ids = self.sequences(np.array([index.start], np.int64), index.stop - index.start)
                return as_tensor(ids[0], data.TensorText)
            except NoFastPath:
                pass
        return super().__getitem__(index)

    def sequences(self, starts: Indices, size: int) -> Indices:
        """A row of `size` ids from each of `starts`. Falls back if a text's length has changed."""
        require_methods(self, ("__getitem__", "getslice", "doc_idx"))
        if not (size > 0 and 0 <= starts.min() <= starts.max() <= self.totlen - size):
            raise NoFastPath("a sequence reaches past the end of the texts")
        first, last = np.searchsorted(self.cumlens, [starts, starts + size - 1], "right") - 1
        positions, starts = ranges(first, last - first + 1), np.repeat(starts, last - first + 1)
        order = self.chunks.idxs
        array = arrays_of(order)
        rows = (
            as_array([order[i] for i in positions.tolist()]) if array is None else array[positions]
        )
        texts = texts_of(self.chunks, rows).texts()
        if texts is None:
            raise NoFastPath("the items aren't lists of tokens")
        if not np.array_equal(texts.lengths, self.lens[positions]):
            raise NoFastPath("a text's length differs from the one in lens")
        # Stock's reads would have replaced the cached items, so those must not be used later.
        getattr(self.chunks._get, "cache_clear", bool)()  # noqa: SLF001
        depths = starts - self.cumlens[positions]
        begins, ends = np.maximum(depths, 0), np.minimum(depths + size, texts.lengths)
        return texts.take(begins, ends - begins).reshape(-1, size)


def texts_of(items: Any, indices: Indices) -> BatchElement:
    """The texts at `indices` in a loader's `items`. Falls back unless all steps are repeatable.

    Stock reads a text again for each sequence that overlaps it, so a step that may be random or may
    edit its item can't be called just once for a batch.
    """
    require_methods(items, ("__getitem__",))
    if getattr(items, "tfm", None) is not data._maybe_first:  # noqa: SLF001
        raise NoFastPath("the loader's items have been replaced")
    dataset, is_single = items.coll, isinstance(items.coll, TfmdLists)
    elements = [BatchElement(dataset, indices)] if is_single else elements_of(dataset, indices)
    if not all(
        is_repeatable(step) for element in elements for step in element.steps_for_each_item()
    ):
        names = per_item_names(elements)
        raise NoFastPath(f"these transforms have to be called for each item: {names}")
    run_user_steps(elements)
    return elements[0]
