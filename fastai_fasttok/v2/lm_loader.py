"""`LMDataLoader`, which cuts sequences from the shuffled texts without joining them."""

import contextlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from fastai_fasttok import _pickles
from fastai_fasttok.errors import InputError
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.v2 import row_order
from fastai_fasttok.v2.collating import as_tensor
from fastai_fasttok.v2.loaders import PlannedLoader
from fastai_fasttok.v2.new_texts import use_new_items
from fastai_fasttok.v2.overrides import NoFastPath, names_of, overridden, require_stock
from fastai_fasttok.v2.plans import Plan
from fastai_fasttok.v2.row_order import Indices, LazyIndices, as_array, ranges
from fastai_fasttok.v2.tokenizing import tokenizer_in
from fastai_fasttok.v2.worker_batches import to_send

from fastai.data.core import ReindexCollection, round_multiple
from fastai.text import data
from fastai.torch_core import Chunks

_ROWS_SAMPLED = 8


class LMDataLoader(PlannedLoader, data.LMDataLoader):  # type: ignore[misc]
    """A language model's loader, which cuts the joined texts into sequences, as fastai's does.

    It gives the same batches in the same order, cut from flat arrays. It starts its workers only
    if your own code runs while it makes batches.
    """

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
        _require_separated(inputs)
        if overridden(data.LMDataLoader, "__init__"):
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

    def _lengths(self, inputs: Any) -> Any:
        if (lengths := self._known_lengths(self.items.coll, inputs)) is not None:
            return lengths
        with contextlib.suppress(NoFastPath):
            plan = self._require_texts(Plan(self.items.coll))
            if flat := _flat_texts(plan):
                return flat.lengths(slice(None)).tolist()
            return list(map(len, self._read(plan, np.arange(len(self.items)))))
        return list(map(len, self.items))

    def _require_texts(self, plan: Plan) -> Plan:
        require_stock(data, "_maybe_first")
        require_stock(self.items, "__getitem__")
        if self.items.tfm is not data._maybe_first or not plan.elements[0].is_text:  # noqa: SLF001
            raise NoFastPath("the last transform isn't Numericalize or reverse_text")
        return plan

    def _plan(self) -> Plan:
        if steps := self._steps("before_batch"):
            raise NoFastPath(f"before_batch has {names_of(steps)}")
        require_stock(self, "make_chunks")
        require_stock(self.chunks, "__getitem__", "getslice", "doc_idx")
        if self.chunks.chunks is not self.items or self.items.coll is not self.dataset:
            raise NoFastPath("the loader's items or chunks have been replaced")
        plan = self._require_texts(super()._plan())
        if flat := _flat_texts(plan):
            if not np.array_equal(flat.lengths(slice(None)), self.lens.coll):
                raise NoFastPath("a text's length differs from the one in lens")
            # Stock's reads would replace the cached items, so those must not be used later.
            getattr(self.items._get, "cache_clear", bool)()  # noqa: SLF001
        return plan

    def make_chunks(self) -> None:
        is_plain = type(self.lens) is ReindexCollection and data.Chunks is Chunks
        if not is_plain or overridden(data.LMDataLoader, "make_chunks"):
            super().make_chunks()
            return
        # fastai's constructor would loop over the lengths.
        self.chunks = chunks = Chunks.__new__(Chunks)
        chunks.lens = np.asarray(self.lens.coll, np.int64).take(as_array(self.lens.idxs))
        chunks.chunks, chunks.cumlens = self.items, offsets_of(chunks.lens)
        chunks.totlen = chunks.cumlens[-1]

    def get_idxs(self) -> Any:
        is_patched = overridden(self, "get_idxs", "shuffle_fn") or overridden(self.items, "shuffle")
        if is_patched or not self.indexed:
            return super().get_idxs()
        if self.shuffle:
            row_order.shuffle(self.items.idxs)
            self.make_chunks()
        return LazyIndices(np.arange(self.n, dtype=np.int64))

    def _batch(self, plan: Plan, indices: Indices, later: Iterator[Any]) -> Any:
        steps, rows = np.divmod(indices, self.bs)
        sizes = np.where(steps == self.n_batches - 1, self.last_len, self.seq_len) + 1
        starts, ends = rows * self.bl + steps * self.seq_len, self.chunks.cumlens
        is_inside = (
            indices.min() >= 0 and indices.max() < self.n and all(starts + sizes <= ends[-1])
        )
        if not is_inside or sizes.min() != sizes.max():
            raise NoFastPath("get_idxs gives sequences that don't make a batch")
        # As in stock, a sequence that ends with a text also reads the next text.
        first, last = np.searchsorted(ends, [starts, starts + sizes], "right") - 1
        counts = np.minimum(last, len(ends) - 2) - first + 1
        texts = ranges(first, counts)
        depths = starts.repeat(counts) - ends[texts]
        begins, stops = np.maximum(depths, 0), depths + sizes[0]
        if flat := _flat_texts(plan):
            stops = np.minimum(stops, ends[texts + 1] - ends[texts])
            ids = flat.take(self._rows(texts), begins, stops - begins).reshape(len(starts), -1)
        else:
            stops[texts != last.repeat(counts)] = np.iinfo(np.int64).max
            ids = self._sequences(plan, texts, counts, map(slice, begins.tolist(), stops.tolist()))
        batch = as_tensor(ids[:, :-1], data.LMTensorText), as_tensor(ids[:, 1:], data.TensorText)
        return to_send(batch, self.fake_l)

    def _sequences(self, plan: Plan, texts: Indices, counts: Indices, spans: Any) -> Indices:
        """Each sequence joins `counts` of the `texts`, cut to their `spans`."""
        # After each sequence, stock reads the first text too, for its type.
        read = self._read(plan, np.insert(texts, counts.cumsum(), 0))
        sequences = []
        for count in counts.tolist():
            sequences.append(np.concatenate([next(read)[next(spans)] for _ in range(count)]))
            next(read)
        if len(set(map(len, sequences))) > 1:
            raise InputError(
                "A text's length differs from the one that this loader was made with. A language "
                "model's getter must keep each length, unless you pass the new ones as lens=."
            )
        return np.stack(sequences)

    def _rows(self, texts: Indices) -> Indices:
        order = self.items.idxs
        array = row_order.arrays_of(order)
        return as_array([order[i] for i in texts.tolist()]) if array is None else array[texts]

    def _read(self, plan: Plan, texts: Indices) -> Iterator[Indices]:
        """Read through the cache of `items`, so that the user's code runs just as in stock."""
        rows, items, first = self._rows(texts), self.items, plan.elements[0]
        others = [each for each in plan.elements[1:] if each.has_user_code]
        inputs = [element.inputs(rows)[::-1] for element in (first, *others)]
        arrays = {}  # by each new tensor's id, since asking a `TensorText` for its array is slow

        def text_of(values: list[Any]) -> Any:
            ids = first.run(values[0])
            for index, element in enumerate(others, 1):
                element.run(values[index])
            text = as_tensor(ids, data.TensorText)
            arrays[id(text)] = ids
            return text

        found, stocks = [], (items.coll, items.tfm)
        try:
            items.tfm = text_of
            for row in rows.tolist():
                # Rows that were kept for the whole batch would cause full garbage collections.
                items.coll = {row: [values.pop() for values in inputs]}
                found.append(items._get(row))  # noqa: SLF001
        finally:
            items.coll, items.tfm = stocks
        return (arrays[id(text)] if id(text) in arrays else text.numpy() for text in found)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_pickles.current_lm_loader(state))
        if "chunks" not in vars(self):
            self.make_chunks()


def _flat_texts(plan: Plan) -> Any:
    return None if any(each.has_user_code for each in plan.elements) else plan.elements[0].flat


def _require_separated(texts: Any) -> None:
    """Refuse rows that would run into each other, as GPT-2's do without its end token."""
    step = tokenizer_in(texts)
    if step is None or step.markers.eos or step.include_eos is not None or len(texts) < 2:
        return
    pipeline = step.fast_tokenizer.pipeline
    if not (pipeline.needs_end_token and pipeline.vocabulary):
        return
    rows = map(texts.__getitem__, range(min(len(texts), _ROWS_SAMPLED)))
    if not all(pipeline.vocabulary.end_id in chain(row[:1], row[-1:]) for row in rows):
        raise InputError(
            "These texts would run into each other, since this tokenizer marks no start or end. "
            "Tokenize them with include_eos=True (--eos for `fasttok encode`), or end each text "
            "with the model's end token."
        )
