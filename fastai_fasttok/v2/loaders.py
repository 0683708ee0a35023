"""`SortedDL` and `LMDataLoader`, which take the fast path or fall back to fastai for each batch."""

import contextlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from numbers import Number
from typing import Any

import numpy as np
import pandas
import torch

from fastai_fasttok import _pickles
from fastai_fasttok.v2 import row_order
from fastai_fasttok.v2.batches import BatchElement, elements_of, per_item_names, run_user_steps
from fastai_fasttok.v2.collating import ChunkPadding, as_tensor, label_batch
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.new_texts import NewItems, use_new_items
from fastai_fasttok.v2.overrides import (
    NoFastPath,
    active_steps,
    is_patched,
    known_class,
    name_of_step,
    replaced_method,
    require_methods,
)
from fastai_fasttok.v2.pickling import pipeline_to_export
from fastai_fasttok.v2.row_order import Indices, LazyIndices
from fastai_fasttok.v2.streams import FlatChunks, texts_of
from fastai_fasttok.v2.tokenizing import tokenizer_in

from fastai.data.core import ReindexCollection, TfmdDL, TfmdLists, round_multiple, show_results
from fastai.data.transforms import ToTensor
from fastai.text import data
from fastai.text.core import L
from fastai.torch_core import display_df, get_empty_df

# The fast path does the work of these methods, so it can't be used if the user overrides one.
_SKIPPED_METHODS = ("create_item", "do_item", "chunkify", "do_batch", "create_batch", "retain")
_FAST_PATH = "The fast path cuts the batches from flat arrays."
_FALLS_BACK = "This loader falls back to fastai's per-item code, because {}."


class _TextLoader(TfmdDL):  # type: ignore[misc]
    def new(self, dataset: Any = None, *args: Any, **kwargs: Any) -> Any:
        if _is_emptied(dataset, self.dataset):
            for lists in getattr(dataset, "tls", [dataset]):
                if tokenizer := tokenizer_in(lists):
                    lists.tfms = pipeline_to_export(lists.tfms, tokenizer)
        return super().new(dataset, *args, **kwargs)

    def _require_plain_items(self) -> None:
        """Raise `NoFastPath` if the user's code runs between the dataset and a batch."""
        require_methods(self, _SKIPPED_METHODS)
        if is_patched(self, _TextLoader, "create_batches"):
            raise NoFastPath("fastai's create_batches has been patched")
        if self.prebatched or not self.indexed:
            raise NoFastPath("the loader has bs=None or indexed=False")
        for step in active_steps(self.after_item):
            if known_class(step) is not ToTensor:
                raise NoFastPath(f"after_item has {name_of_step(step)}")


class SortedDL(_TextLoader, data.SortedDL):  # type: ignore[misc]
    """A classifier's loader, which batches texts of similar length, as fastai's `SortedDL` does.

    It gives the same batches in the same order, on the fast path: they are cut from flat arrays. It
    falls back to fastai's per-item code where your transforms or methods need that, and starts
    workers only then, or if your code may be random or slow.
    """

    __module__ = "fastai_fasttok.v2"

    def __init__(self, dataset: Any, sort_func: Any = None, res: Any = None, **kwargs: Any) -> None:
        inputs = use_new_items(dataset)
        if res is None and sort_func is None:
            super().__init__(dataset, None, (), **kwargs)
            self.res = self._lengths(inputs)
            if len(self.res):
                self.idx_max = np.argmax(self.res)
        else:
            super().__init__(dataset, sort_func, res, **kwargs)
        if sort_func is None and (step := tokenizer_in(inputs)) and not step.has_warned:
            step.has_warned = step.tok.pipeline.warn_of_long_rows(self.res)

    def _lengths(self, inputs: Any) -> Any:
        if (lengths := _stored_lengths(self.dataset, inputs)) is not None:
            return lengths
        with contextlib.suppress(NoFastPath):
            self._require_plain_items()
            elements = elements_of(self.dataset, np.arange(len(self.dataset)))
            if len(self.dataset) and not run_user_steps(elements):
                texts = elements[0].texts()
                return texts.lengths.tolist() if texts else list(map(len, elements[0].finished()))
        return [self.sort_func(self.do_item(i)) for i in range(len(self.dataset))]

    def explain(self) -> str:
        """Say whether this loader now takes the fast path or falls back to fastai, and why."""
        try:
            elements = self._first_elements()
        except NoFastPath as reason:
            return _FALLS_BACK.format(reason)
        if ChunkPadding.of(self.before_batch) is None:
            lines = ["fastai's per-item code pads the batches, because before_batch is customized."]
        elif elements[0].is_numericalized:
            lines = [_FAST_PATH]
        else:
            lines = ["Your transforms give the ids, and the fast path pads them as flat arrays."]
        if names := per_item_names(elements):
            lines.append(f"These transforms are called for each item: {names}.")
        if self.fake_l.num_workers and self._needs_workers():
            lines.append("Workers make the batches, because your code may be random or slow.")
        return " ".join(lines)

    def _first_elements(self) -> list[BatchElement]:
        require_methods(self, ["create_batches"])
        self._require_plain_items()
        return elements_of(self.dataset, np.arange(min(len(self.dataset), 1)))

    def _needs_workers(self) -> bool:
        """Whether the user's code needs workers. Without it, workers are only slower."""
        try:
            elements = self._first_elements()
        except NoFastPath:
            return True
        if replaced_method(self, ("wif", "sample")) or ChunkPadding.of(self.before_batch) is None:
            return True
        return not all(element.is_self_contained() for element in elements)

    def __iter__(self) -> Iterator[Any]:
        batches = super().__iter__()
        if self.fake_l.num_workers and not self._needs_workers():
            with self.fake_l.no_multiproc():
                batches = chain(list(islice(batches, 1)), batches)
        yield from batches

    def get_idxs(self) -> Any:
        if is_patched(self, SortedDL, "get_idxs"):
            return super().get_idxs()
        if self.shuffle and not replaced_method(self, ["shuffle_fn"]):
            return self.shuffle_fn(None)  # `shuffle_fn` ignores its list, so don't make one
        is_sorted = not self.shuffle and self.indexed and self.n is not None
        keys = row_order.integer_keys(self.res, self.n) if is_sorted else None
        return super().get_idxs() if keys is None else row_order.longest_first(keys).tolist()

    def shuffle_fn(self, idxs: Any) -> Any:
        keys = row_order.integer_keys(self.res, len(self.dataset))
        if keys is None or self.prebatched or is_patched(self, SortedDL, "shuffle_fn"):
            return super().shuffle_fn(idxs)
        return iter(row_order.sorted_shuffle(keys, int(self.idx_max), self.bs))

    def create_batches(self, samps: Iterable[Any]) -> Iterator[Any]:
        samps, size, drop_last = iter(samps), self.bs, self.drop_last
        while chosen := list(islice(samps, size or 1)):
            try:
                self._require_plain_items()
                elements = elements_of(self.dataset, _as_indices(chosen))
            except NoFastPath:
                yield from super().create_batches(chain(chosen, samps))
                return
            if run_user_steps(elements):
                # Later items replace the ones that the user's steps have skipped.
                items = self._items(elements)
                later = (item for item in map(self.do_item, samps) if item is not None)
                items += islice(later, size - len(items))
                if items and (len(items) == size or not drop_last):
                    yield self.do_batch(items)
            elif len(chosen) == size or not drop_last:
                yield self._flat_batch(elements) or self.do_batch(self._items(elements))

    def _items(self, elements: list[BatchElement]) -> list[Any]:
        return list(map(self.after_item, zip(*map(BatchElement.finished, elements), strict=True)))

    def _flat_batch(self, elements: list[BatchElement]) -> tuple[Any, ...] | None:
        """The batch, or None unless the first element is a text and `before_batch` only pads."""
        if (padding := ChunkPadding.of(self.before_batch)) is None:
            return None
        texts = {
            i: element.texts()
            for i, element in enumerate(elements)
            if i == 0 or (element.is_numericalized and padding.pads_every_text)
        }
        labels = {i: self._labels(element) for i, element in enumerate(elements) if i not in texts}
        if any(each is None for each in (*texts.values(), *labels.values())):
            return None
        width = max(rows.lengths.max() for rows in texts.values() if rows)
        padded = {
            i: as_tensor(padding(rows.whole(), rows.lengths, width), data.TensorText)
            for i, rows in texts.items()
            if rows
        }
        return tuple(padded[i] if i in padded else labels[i] for i in range(len(elements)))

    def _labels(self, element: BatchElement) -> Any:
        batch = label_batch(element.values, element.batch_steps, element.kinds)
        if batch is not None:
            return batch
        items = list(zip(element.finished()))
        for kind in {type(label) for (label,) in items}:
            # fastai would pad a text, and its `ToTensor` may change other kinds.
            is_plain = issubclass(kind, torch.Tensor | np.ndarray | Number | str)
            if not is_plain or issubclass(kind, data.TensorText):
                return None
        return self.retain(self.create_batch(items), items)[0]

    def show_results(
        self, b: Any, out: Any, max_n: int = 9, ctxs: Any = None, show: bool = True, **kwargs: Any
    ) -> Any:
        """Show a table of texts, targets and predictions. fastai's method fails to make it."""
        if not (show and type(b[0]) is data.TensorText and self.n_inp == 1):
            return super().show_results(b, out, max_n, ctxs, show, **kwargs)
        _, targets, samples, outputs = super().show_results(b, out, max_n, ctxs, False)
        if (words := kwargs.pop("trunc_at", 150)) is not None:
            samples = L((text.truncate(words), *rest) for text, *rest in samples)
        rows = get_empty_df(len(samples)) if ctxs is None else ctxs
        # With None as the inputs, fastai dispatches to its version for any type of data.
        rows = show_results(None, targets, samples, outputs, ctxs=rows, max_n=max_n, **kwargs)
        display_df(pandas.DataFrame(rows))
        return None


class LMDataLoader(_TextLoader, data.LMDataLoader):  # type: ignore[misc]
    """A language model's loader, which cuts the joined texts into sequences, as fastai's does.

    It gives the same batches in the same order, on the fast path: they are cut from flat arrays. It
    falls back to fastai's per-item code where your transforms or methods need that.
    """

    __module__ = "fastai_fasttok.v2"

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
        inputs = use_new_items(dataset, for_language_model=True)
        if is_patched(self, LMDataLoader, "__init__"):
            options = {"cache": cache, "bs": bs, "seq_len": seq_len, "num_workers": num_workers}
            super().__init__(dataset, lens=lens, **options, **kwargs)
            return
        # This replaces fastai's constructor, which loops over every row three times.
        order = LazyIndices(np.arange(len(dataset), dtype=np.int64))
        self.items = ReindexCollection(dataset, order, cache, data._maybe_first)  # noqa: SLF001
        self.lens = ReindexCollection(self._lengths(inputs) if lens is None else lens, order)
        self.make_chunks()
        # The last token is only a target, and tokens that don't fill every row are left out.
        tokens = int(np.sum(self.lens.coll, dtype=np.int64))
        self.bl = round_multiple(tokens - 1, bs, round_down=True) // bs
        self.seq_len, self.n_batches = seq_len, -(-self.bl // seq_len)
        self.last_len = self.bl - seq_len * (self.n_batches - 1)
        super(data.LMDataLoader, self).__init__(dataset, bs, num_workers=num_workers, **kwargs)
        self.n = bs * self.n_batches
        if (step := tokenizer_in(inputs)) and not step.has_warned:
            rows = map(inputs.__getitem__, range(len(inputs)))
            step.has_warned = step.tok.pipeline.warn_of_joined_rows(rows)

    def _lengths(self, inputs: Any) -> Any:
        if (lengths := _stored_lengths(self.items.coll, inputs)) is not None:
            return lengths
        with contextlib.suppress(NoFastPath):
            if len(self.items) and (texts := texts_of(self.items, np.arange(len(inputs))).texts()):
                return texts.lengths.tolist()
        return list(map(len, self.items))

    def explain(self) -> str:
        """Say whether this loader now takes the fast path or falls back to fastai, and why."""
        try:
            require_methods(self, ["create_batches"])
            self._flat_batch(list(range(min(self.bs or 1, self.n))))
        except NoFastPath as reason:
            return _FALLS_BACK.format(reason)
        return _FAST_PATH

    def make_chunks(self) -> None:
        is_plain = type(self.lens) is ReindexCollection and data.Chunks is FlatChunks.__base__
        if is_plain and not is_patched(self, LMDataLoader, "make_chunks"):
            self.chunks = FlatChunks(self.items, self.lens)
        else:
            super().make_chunks()

    def get_idxs(self) -> Any:
        is_usual = self.indexed and not replaced_method(self, ["shuffle_fn"])
        if not is_usual or is_patched(self, LMDataLoader, "get_idxs"):
            return super().get_idxs()
        sequences = LazyIndices(np.arange(self.n, dtype=np.int64))
        return self.shuffle_fn(sequences) if self.shuffle else sequences

    def shuffle_fn(self, idxs: Any) -> Any:
        if replaced_method(self.items, ["shuffle"]) or is_patched(self, LMDataLoader, "shuffle_fn"):
            return super().shuffle_fn(idxs)
        row_order.shuffle(self.items.idxs)
        self.make_chunks()
        return idxs

    def create_batches(self, samps: Iterable[Any]) -> Iterator[Any]:
        samps, size, drop_last = iter(samps), self.bs, self.drop_last
        while chosen := list(islice(samps, size or 1)):
            try:
                batch = self._flat_batch(chosen)
            except NoFastPath:
                yield from super().create_batches(chain(chosen, samps))
                return
            if len(chosen) == size or not drop_last:
                yield batch

    def _flat_batch(self, chosen: list[Any]) -> tuple[Any, Any]:
        self._require_plain_items()
        for step in active_steps(self.before_batch):
            raise NoFastPath(f"before_batch has {name_of_step(step)}")
        if type(self.chunks) is not FlatChunks:
            raise NoFastPath("the loader's chunks have been replaced")
        steps, rows = np.divmod(_as_indices(chosen), self.bs)
        sizes = np.where(steps == self.n_batches - 1, self.last_len, self.seq_len)
        if max(chosen) >= self.n or sizes.min() != sizes.max():
            raise NoFastPath("get_idxs gives sequences that don't make a batch")
        ids = self.chunks.sequences(rows * self.bl + steps * self.seq_len, sizes[0] + 1)
        return as_tensor(ids[:, :-1], data.LMTensorText), as_tensor(ids[:, 1:], data.TensorText)

    def __setstate__(self, state: dict[str, Any]) -> None:
        had_stream = state.pop("_stream", None) is not None
        super().__setstate__(state)
        if had_stream:
            self.make_chunks()


@_pickles.named
class _Stream:
    """Only for earlier releases' pickles, which hold a copy of the ids that is now discarded."""


def _is_emptied(dataset: Any, original: Any) -> bool:
    """Whether `dataset` is `original.new_empty()`, as in an export, and not an empty split."""
    if not isinstance(getattr(dataset, "tls", [dataset])[0], TfmdLists) or dataset is original:
        return False
    return len(dataset) == 0 and dataset.split_idx == getattr(original, "split_idx", None)


def _as_indices(chosen: list[Any]) -> Indices:
    indices = np.array(chosen)
    if indices.dtype.kind != "i" or indices.ndim != 1:
        raise NoFastPath("get_idxs gives something other than integers")
    return indices.astype(np.int64, copy=False)


def _stored_lengths(dataset: Any, inputs: Any) -> Any:
    """The text lengths that fastai would get from the tokenizer, without making the items."""
    tokenizer = data._get_tokenizer(dataset)  # noqa: SLF001
    if tokenizer is None:
        return None
    if not replaced_method(tokenizer, ["get_lengths"]):
        if is_lazy(inputs) and inputs.view.corpus is not None:
            return inputs.view.lengths()
        if type(inputs) is NewItems and hasattr(inputs.items, "columns"):
            return None  # a column of lengths beside raw texts doesn't count their tokens
    return tokenizer.get_lengths(dataset.items)
