"""fastai 2's text loaders, giving the same batches in the same order, cut from flat arrays."""

import random
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas
import torch
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, TokenizedCorpus, offsets_of
from fastai_fasttok.v2.batches import FlatTexts, label_reader
from fastai_fasttok.v2.items import NewItems, prepare
from fastai_fasttok.v2.pending import is_pending
from fastai_fasttok.v2.steps import working_steps
from fastai_fasttok.v2.transforms import tokenizer_in

from fastai.data.core import Datasets, show_results
from fastai.data.transforms import ToTensor
from fastai.text import data
from fastai.text.core import L
from fastai.torch_core import display_df, get_empty_df


class SortedDL(data.SortedDL):  # type: ignore[misc]
    """Cuts padded batches from flat arrays, or item by item if your own transforms take part."""

    def __init__(self, dataset: Any, sort_func: Any = None, res: Any = None, **kwargs: Any) -> None:
        inputs = prepare(dataset)
        if res is None and sort_func is None and FlatTexts.of(inputs):
            res = _new_lengths(inputs)
        super().__init__(dataset, sort_func, res, **kwargs)
        if sort_func is None and (step := tokenizer_in(inputs)) and not step.has_warned:
            step.has_warned = step.tok.pipeline.warn_of_long_rows(self.res)

    def __iter__(self) -> Iterator[Any]:
        batches = super().__iter__()
        if self._flat_sources() and "wif" not in vars(self):
            # Receiving a batch from a worker takes longer than cutting it here.
            with self.fake_l.no_multiproc():
                batches = chain(list(islice(batches, 1)), batches)
        yield from batches

    def _flat_sources(self) -> tuple[FlatTexts, list[Any], Any] | None:
        """The texts, what reads each label, and the padding, if nothing else makes a batch."""
        if type(self.dataset) is not Datasets or _has_item_hooks(self, SortedDL):
            return None
        inputs, *targets = self.dataset.tls
        texts, readers = FlatTexts.of(inputs), [label_reader(lists) for lists in targets]
        steps = working_steps(self.before_batch.fs)
        only_pads = list(map(type, steps)) == [data.Pad_Chunk]
        return (texts, readers, steps[0]) if texts and all(readers) and only_pads else None

    def create_batches(self, samps: Iterable[int]) -> Iterator[Any]:
        if (sources := self._flat_sources()) is None:
            yield from super().create_batches(samps)
            return
        texts, readers, padding = sources
        for batch in self.chunkify(samps):
            places = np.array(batch, np.int64)
            if (ids := texts.padded(places, padding)) is None:
                yield self.do_batch(list(map(self.do_item, batch)))
            else:
                yield ids, *(self._collated(read(places)) for read in readers)

    def _collated(self, labels: Any) -> Any:
        if not isinstance(labels, list):
            return labels
        items = list(zip(labels))
        return self.retain(self.create_batch(items), items)[0]

    def show_results(
        self, b: Any, out: Any, max_n: int = 9, ctxs: Any = None, show: bool = True, **kwargs: Any
    ) -> Any:
        """fastai's table of texts, targets and predictions, which its own code fails to make."""
        if not (show and type(b[0]) is data.TensorText and self.n_inp == 1):
            return super().show_results(b, out, max_n, ctxs, show, **kwargs)
        _, targets, samples, outputs = super().show_results(b, out, max_n, ctxs, False)
        if (words := kwargs.pop("trunc_at", 150)) is not None:
            samples = L((text.truncate(words), *rest) for text, *rest in samples)
        rows = get_empty_df(len(samples)) if ctxs is None else ctxs
        # With no inputs to dispatch on, this is the method for any kind of data.
        rows = show_results(None, targets, samples, outputs, ctxs=rows, max_n=max_n, **kwargs)
        display_df(pandas.DataFrame(rows))
        return None


class LMDataLoader(data.LMDataLoader):  # type: ignore[misc]
    """Cuts sequences from flat arrays, or item by item if your own transforms take part."""

    def __init__(
        self,
        dataset: Any,
        lens: Any = None,
        cache: int = 2,
        bs: int = 64,
        seq_len: int = 72,
        num_workers: int = 0,
        **kwargs: Any,
    ) -> None:
        inputs = prepare(dataset, for_language_model=True)
        self._stream = _Stream.of(inputs)
        if lens is None and self._stream is not None:
            lens = _new_lengths(inputs)
        super().__init__(dataset, lens, cache, bs, seq_len, num_workers, **kwargs)
        if (step := tokenizer_in(inputs)) and not step.has_warned:
            rows = map(inputs.__getitem__, range(len(inputs)))
            step.has_warned = step.tok.pipeline.warn_of_joined_rows(rows)

    def make_chunks(self) -> None:
        if self._stream is None:
            super().make_chunks()
        else:
            self._stream.reorder(np.fromiter(self.items.idxs.items, np.int64, len(self.items)))
            self.chunks = self._stream

    def shuffle_fn(self, idxs: Any) -> Any:
        # fastai's own draw, on the plain list inside its much slower `L`.
        random.shuffle(self.items.idxs.items)
        self.make_chunks()
        return idxs

    def create_batches(self, samps: Iterable[int]) -> Iterator[Any]:
        has_hooks = _has_item_hooks(self, LMDataLoader) or working_steps(self.before_batch.fs)
        if self._stream is None or has_hooks:
            yield from super().create_batches(samps)
            return
        for batch in self.chunkify(samps):
            step, row = np.divmod(batch, self.bs)
            length = self.last_len if step[0] == self.n_batches - 1 else self.seq_len
            starts = row * self.bl + step * self.seq_len
            ids = torch.from_numpy(self._stream.take(starts[:, None] + np.arange(length + 1)))
            yield data.LMTensorText(ids[:, :-1].clone()), data.TensorText(ids[:, 1:].clone())


class _Stream:
    """Rows of a corpus end to end, in an order that changes each epoch, without copying them."""

    def __init__(
        self, corpus: TokenizedCorpus, rows: NDArray[np.int64], lookup: Ids, backwards: bool
    ) -> None:
        self._corpus, self._rows, self._lookup, self._backwards = corpus, rows, lookup, backwards

    @classmethod
    def of(cls, inputs: Any) -> "_Stream | None":
        """The stream of `inputs`, if they are rows of one corpus and no more than that."""
        texts = FlatTexts.of(inputs)
        found = texts and texts.rows_at(np.arange(len(inputs)))
        return cls(*found, texts.backwards) if texts and found else None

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


def _has_item_hooks(loader: Any, kind: type) -> bool:
    """Whether anything of the user's sees single items, or makes batches of them."""
    replaced = {"create_item", "create_batch", "do_batch", "retain"}.intersection(vars(loader))
    steps = {type(step) for step in working_steps(loader.after_item.fs)}
    return bool(loader.prebatched or replaced or steps - {ToTensor} or type(loader) is not kind)


def _new_lengths(inputs: Any) -> Any:
    """fastai finds the lengths in `items`, which may be unmade, or new ones that lack them."""
    if is_pending(inputs):
        return inputs.view.corpus.lengths[inputs.view.corpus_rows()]
    tokenizer = tokenizer_in(inputs) if isinstance(inputs, NewItems) else None
    return tokenizer and tokenizer.get_lengths(inputs.source.items)
