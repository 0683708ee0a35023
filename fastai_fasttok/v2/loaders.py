"""fastai 2's text loaders, giving the same batches in the same order, cut from flat arrays."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas
import torch
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, TokenizedCorpus, offsets_of
from fastai_fasttok.v2.rows import TokenRow
from fastai_fasttok.v2.transforms import Numericalize, Tokenizer

from fastai.data.transforms import ColReader, ToTensor
from fastai.imports import noop
from fastai.text import data


class SortedDL(data.SortedDL):  # type: ignore[misc]
    def __init__(self, dataset: Any, *args: Any, **kwargs: Any) -> None:
        _tokenize_new_items(dataset)
        super().__init__(dataset, *args, **kwargs)


class LMDataLoader(data.LMDataLoader):  # type: ignore[misc]
    """Falls back on fastai's item-by-item way wherever the user's own transforms take part."""

    def __init__(self, dataset: Any, *args: Any, **kwargs: Any) -> None:
        _tokenize_new_items(dataset)
        self._stream = _Stream.of(dataset)
        super().__init__(dataset, *args, **kwargs)

    def make_chunks(self) -> None:
        if self._stream is None:
            super().make_chunks()
        else:
            self._stream.reorder(np.array(self.items.idxs.items, np.int64))
            self.chunks = self._stream

    def shuffle_fn(self, idxs: Any) -> Any:
        # fastai's own draw, on the plain list inside its much slower `L`.
        random.shuffle(self.items.idxs.items)
        self.make_chunks()
        return idxs

    def create_batches(self, samps: Iterable[int]) -> Iterator[Any]:
        if self._stream is None or self._has_item_hooks():
            yield from super().create_batches(samps)
            return
        for batch in self.chunkify(samps):
            step, row = np.divmod(batch, self.bs)
            length = self.last_len if step[0] == self.n_batches - 1 else self.seq_len
            starts = row * self.bl + step * self.seq_len
            ids = torch.from_numpy(self._stream.take(starts[:, None] + np.arange(length + 1)))
            yield data.LMTensorText(ids[:, :-1].clone()), data.TensorText(ids[:, 1:].clone())

    def _has_item_hooks(self) -> bool:
        hooks = [*self.after_item.fs, *self.before_batch.fs]
        replaced = {"create_item", "create_batch", "do_batch", "retain"}.intersection(vars(self))
        return (
            type(self) is not LMDataLoader
            or bool(replaced)
            or not all(type(hook) is ToTensor or _runs(hook, noop) for hook in hooks)
        )


class _Stream:
    """Rows of a corpus end to end, in an order that changes each epoch, without copying them."""

    def __init__(
        self, corpus: TokenizedCorpus, rows: NDArray[np.int64], lookup: Ids, backwards: bool
    ) -> None:
        self._corpus, self._rows, self._lookup, self._backwards = corpus, rows, lookup, backwards

    @classmethod
    def of(cls, dataset: Any) -> "_Stream | None":
        """The dataset's stream, if its inputs are rows of one corpus and no more than that."""
        inputs = _lists_of(dataset)[0]
        steps = [step for step in getattr(inputs, "fs", ()) if not _runs(step, noop)]
        backwards = bool(steps) and _runs(steps[-1], data.reverse_text)
        match steps[:-1] if backwards else steps:
            case [Tokenizer() as tokenizer, Numericalize() as numericalize] if tokenizer.files:
                cells: list[Any] = [tokenizer.files.get(item) for item in inputs.items]
            case [ColReader() as reader, Tokenizer() as tokenizer, Numericalize() as numericalize]:
                column = tokenizer.tok_text_col
                if not isinstance(inputs.items, pandas.DataFrame) or reader.cols != [column]:
                    return None
                cells = inputs.items[column].tolist()
            case _:
                return None
        if set(map(type, cells)) != {TokenRow} or len({id(cell.corpus) for cell in cells}) != 1:
            return None
        corpus = cells[0].corpus
        rows = np.array([cell.row for cell in cells], np.int64)
        return cls(corpus, rows, numericalize.lookup(corpus), backwards)

    def reorder(self, order: NDArray[np.int64]) -> None:
        rows, offsets = self._rows[order], self._corpus.offsets
        self._starts = offsets_of(offsets[rows + 1] - offsets[rows])
        self._origins = offsets[rows + 1] - 1 if self._backwards else offsets[rows]

    def take(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        row = np.searchsorted(self._starts, positions, "right") - 1
        depth = positions - self._starts[row]
        places = self._origins[row] + (-depth if self._backwards else depth)
        return self._lookup[self._corpus.take(places)].astype(np.int64)

    def __getitem__(self, span: slice) -> Any:
        positions = np.arange(*span.indices(int(self._starts[-1])))
        return data.TensorText(torch.from_numpy(self.take(positions)))


def _runs(transform: Any, function: Any) -> bool:
    """Whether `transform` is what a pipeline makes of a plain `function`."""
    methods = getattr(vars(transform).get("encodes"), "methods", ())
    return bool(methods) and all(method.implementation is function for method in methods)


def _lists_of(dataset: Any) -> list[Any]:
    return list(getattr(dataset, "tls", [dataset]))


def _tokenize_new_items(dataset: Any) -> None:
    """`test_dl` hands its raw items to a new loader, which is the first that we see of them."""
    for inputs in _lists_of(dataset):
        for step in getattr(inputs, "fs", ()):
            if isinstance(step, Tokenizer):
                inputs.items = step.tokenized(inputs.items)
