"""The loaders, which follow a plan for each epoch, or else fall back to fastai's per-item code."""

import contextlib
import gc
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from numbers import Number
from typing import Any

import numpy as np
import pandas
import torch

from fastai_fasttok.v2 import row_order
from fastai_fasttok.v2.collating import ChunkPadding, label_batch, require_right_padding
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.new_texts import NewItems, use_new_items
from fastai_fasttok.v2.overrides import (
    NoFastPath,
    active_steps,
    kind_of,
    names_of,
    overridden,
    require_stock,
)
from fastai_fasttok.v2.plans import Element, Plan, texts_in
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.tokenizing import Tokenizer, tokenizer_in
from fastai_fasttok.v2.worker_batches import to_send

from fastai.data.core import Datasets, TfmdDL
from fastai.data.transforms import MultiCategory, ToTensor
from fastai.text import data
from fastai.torch_core import display_df, get_empty_df

# The plan does the work of these methods, so it can't be used if the user overrides one.
_SKIPPED = ("create_item", "do_item", "chunkify", "do_batch", "create_batch", "retain")


class PlannedLoader(TfmdDL):  # type: ignore[misc]
    """What the classifiers' and the language model's loaders share."""

    def _plan(self) -> Plan:
        require_stock(self, "create_batches", *_SKIPPED)
        if self.prebatched or not self.indexed:
            raise NoFastPath("the loader has bs=None or indexed=False")
        if steps := [step for step in self._steps("after_item") if kind_of(step) is not ToTensor]:
            raise NoFastPath(f"after_item has {names_of(steps)}")
        return Plan(self.dataset)

    def _steps(self, event: str) -> list[Any]:
        return active_steps(getattr(self, event), getattr(self.dataset, "split_idx", None))

    def _has_user_code(self, plan: Plan) -> bool:
        has_methods = overridden(self, "before_iter", "wif", "sample")
        return bool(has_methods) or any(element.has_user_code for element in plan.elements)

    def _batch(self, plan: Plan, indices: Indices, later: Iterator[Any]) -> Any:
        """The batch for `indices`, or None. The `later` indices replace any skipped items."""
        raise NotImplementedError

    def explain(self) -> str:
        """Say whether this loader now takes the fast path or falls back to fastai, and why."""
        try:
            plan = self._plan()
        except NoFastPath as reason:
            return f"This loader falls back to fastai's per-item code, because {reason}."
        lines = ["The fast path cuts the batches from flat arrays."]
        if self.fake_l.num_workers and self._has_user_code(plan):
            lines.append("Workers make the batches, because your own code runs.")
        if names := names_of(step for element in plan.elements for step in element.called):
            lines.append(f"These transforms are called for each item: {names}.")
        return " ".join(lines)

    def __iter__(self) -> Iterator[Any]:
        batches, torch_loader, plan = super().__iter__(), self.fake_l, None
        options = torch_loader.num_workers, torch_loader.timeout
        # Plan here, so that forked workers share it, unless `before_iter` must run first.
        if not overridden(self, "before_iter"):
            with contextlib.suppress(NoFastPath):
                self._epochs_plan = plan = self._plan()
        if plan and not self._has_user_code(plan):
            torch_loader.num_workers = torch_loader.timeout = 0  # workers would only be slower
        try:
            first = list(islice(batches, 1))
        finally:
            torch_loader.num_workers, torch_loader.timeout = options
            self.__dict__.pop("_epochs_plan", None)
        yield from chain(first, batches)

    def create_batches(self, samps: Iterable[Any]) -> Iterator[Any]:
        samps, chosen = iter(samps), []
        if torch.utils.data.get_worker_info():
            gc.freeze()  # a full collection would copy the parent's pages, and outlast the batches
        with contextlib.suppress(NoFastPath):
            plan = vars(self).get("_epochs_plan") or self._plan()
            while chosen := list(islice(samps, self.bs)):
                indices = np.array(chosen)
                if indices.dtype.kind != "i" or indices.ndim != 1:
                    raise NoFastPath("get_idxs gives something other than integers")
                batch = self._batch(plan, indices.astype(np.int64, copy=False), samps)
                if batch is not None and (len(chosen) == self.bs or not self.drop_last):
                    yield batch
            return
        yield from super().create_batches(chain(chosen, samps))

    def _known_lengths(self, dataset: Any, inputs: Any) -> Any:
        """The text lengths that fastai would get from the tokenizer, without making the items."""
        step = data._get_tokenizer(dataset)  # noqa: SLF001
        if not isinstance(step, Tokenizer) or overridden(step, "get_lengths"):
            return None if step is None else step.get_lengths(dataset.items)
        if is_lazy(inputs) and inputs.view.corpus is not None:
            return inputs.view.lengths()
        if type(inputs) is NewItems:
            return None  # a column of lengths beside raw texts doesn't count their tokens
        return step.get_lengths(dataset.items, check=dataset.split_idx != 0)

    def _training_tokenizers(self) -> list[Tokenizer]:
        parts = getattr(self.dataset, "tls", [self.dataset])
        steps = filter(None, map(tokenizer_in, parts))
        return [step for step in steps if len(self.dataset) and self.dataset.split_idx != 1]

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_epochs_plan"}
        state["_training"] = [(s, s.training_attributes()) for s in self._training_tokenizers()]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        for step, attributes in state.pop("_training", ()):
            for name, value in attributes.items():
                setattr(step, name, value)
        self.__dict__.update(state)


class SortedDL(PlannedLoader, data.SortedDL):  # type: ignore[misc]
    """A classifier's loader, which batches texts of similar length, as fastai's `SortedDL` does.

    It gives the same batches in the same order, cut from flat arrays. It starts its workers only
    if your own code runs while it makes batches.
    """

    def __init__(self, dataset: Any, sort_func: Any = None, res: Any = None, **kwargs: Any) -> None:
        inputs = use_new_items(dataset)
        if res is None and sort_func is None:
            super().__init__(dataset, None, (), **kwargs)
            self.res = self._lengths(inputs)
            if len(self.res):
                self.idx_max = np.argmax(self.res)
        else:
            super().__init__(dataset, sort_func, res, **kwargs)
        if step := tokenizer_in(inputs):
            if kwargs.get("do_setup", True):  # `new` must pad as the model was trained
                require_right_padding(self.before_batch, inputs)
            if sort_func is None and not step.has_warned:
                step.has_warned = step.fast_tokenizer.pipeline.warn_of_long_rows(self.res)

    def _lengths(self, inputs: Any) -> Any:
        if (lengths := self._known_lengths(self.dataset, inputs)) is not None:
            return lengths
        with contextlib.suppress(NoFastPath):
            plan = self._plan()
            first, has_user_code = plan.elements[0], self._has_user_code(plan)
            if first.flat and not has_user_code:
                return first.flat.lengths(slice(None)).tolist()
            kept, columns = plan.read(np.arange(len(self.dataset)))
            if len(kept) == len(self.dataset) and not first.label_steps:
                return first.flat.lengths(kept).tolist() if first.flat else [*map(len, columns[0])]
        return [self.sort_func(self.do_item(i)) for i in range(len(self.dataset))]

    def get_idxs(self) -> Any:
        if overridden(self, "get_idxs", "shuffle_fn") or not self.indexed or self.prebatched:
            return super().get_idxs()
        keys = row_order.integer_keys(self.res, len(self.dataset) if self.shuffle else self.n)
        if keys is None:
            return super().get_idxs()
        if self.shuffle:
            return iter(row_order.sorted_shuffle(keys, int(self.idx_max), self.bs))
        return row_order.longest_first(keys).tolist()

    def _plan(self) -> Plan:
        if not isinstance(self.dataset, Datasets):
            raise NoFastPath(f"the dataset is a {type(self.dataset).__name__}, not a Datasets")
        steps = self._steps("before_batch")
        plan = super()._plan()
        plan.padding = ChunkPadding.of(steps)
        return plan

    def _has_user_code(self, plan: Plan) -> bool:
        return plan.padding is None or super()._has_user_code(plan)

    def _batch(self, plan: Plan, indices: Indices, later: Iterator[Any]) -> Any:
        kept, columns = plan.read(indices)
        if len(kept) == len(indices) and (batch := self._flat_batch(plan, kept, columns)):
            return to_send(batch, self.fake_l)
        finished = (_finished(*pair, kept) for pair in zip(plan.elements, columns, strict=True))
        items = list(map(self.after_item, zip(*finished, strict=True)))
        others = (item for item in map(self.do_item, later) if item is not None)
        items += islice(others, self.bs - len(items))
        is_wanted = len(items) == self.bs or (items and not self.drop_last)
        return self.do_batch(items) if is_wanted else None

    def _flat_batch(self, plan: Plan, indices: Indices, columns: list[Any]) -> Any:
        """The batch, or None unless the first element is a text and `before_batch` only pads."""
        if (padding := plan.padding) is None:
            return None
        texts, labels = {}, {}
        for i, (element, values) in enumerate(zip(plan.elements, columns, strict=True)):
            if i == 0 or (element.is_text and padding.pads_every_text):
                texts[i] = texts_in(element, indices, values)
            else:
                labels[i] = None if element.is_text else self._labels(element, values)
        if any(each is None for each in (*texts.values(), *labels.values())):
            return None
        width = max(text[1].max() for text in texts.values() if text)
        padded = {i: padding(*text, width) for i, text in texts.items() if text}
        return tuple({**padded, **labels}[i] for i in range(len(columns)))

    def _labels(self, element: Element, values: list[Any]) -> Any:
        if (batch := label_batch(values, element.label_steps)) is not None:
            return batch
        items = [(element.finish(value),) for value in values]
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
        _, _, samples, outputs = super().show_results(b, out, max_n, ctxs, False)
        words, rows = kwargs.pop("trunc_at", 150), []
        contexts = get_empty_df(len(samples)) if ctxs is None else ctxs
        for row, (text, *targets), predictions in zip(contexts, samples, outputs, strict=False):
            row = (text if words is None else text.truncate(words)).show(ctx=row, **kwargs)
            for each in (*targets, *predictions):
                unnamed = {"label": "categories"} if isinstance(each, MultiCategory) else {}
                row = each.show(ctx=row, **unnamed, **kwargs)
            rows.append(row)
        display_df(pandas.DataFrame(rows))
        return None


def _finished(element: Element, values: Any, indices: Indices) -> list[Any]:
    if values is None:
        ids, lengths = texts_in(element, indices, values)  # type: ignore[misc]
        values = np.split(ids, lengths.cumsum())[:-1]
    return list(map(element.finish, values))
