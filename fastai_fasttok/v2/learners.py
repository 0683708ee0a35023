"""Adapts a `Learner` to a Hugging Face model or vocabulary, and leaves other learners alone."""

import functools
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fastai_fasttok import _pickles
from fastai_fasttok.training import batch_formats, checks, learners
from fastai_fasttok.training.hf_model import HFModel, engine_of
from fastai_fasttok.v2.plans import id_reader
from fastai_fasttok.v2.tokenizing import tokenizer_in

from fastai import losses
from fastai.callback.rnn import RNNCallback
from fastai.learner import Callback, Learner
from fastai.optimizer import OptimWrapper
from fastai.text.core import L, Tokenizer
from fastai.text.data import LMDataLoader, Numericalize, Pad_Chunk, TensorText
from fastai.text.learner import TextLearner
from fastai.text.models.core import SentenceEncoder
from fastai.torch_core import trainable_params

_ROWS_AT_ONCE = 16384
_LOSSES_BY_CLASS = (
    torch.nn.CrossEntropyLoss,
    losses.CrossEntropyLossFlat,
    losses.FocalLossFlat,
    losses.LabelSmoothingCrossEntropy,
    losses.LabelSmoothingCrossEntropyFlat,
)


def install() -> None:
    """Hook into `Learner` itself, since `default_cbs=False` would leave a callback out."""
    init, all_batches, export = Learner.__init__, Learner.all_batches, Learner.export

    @functools.wraps(init)
    def adapted_init(self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        _adapt(self)

    @functools.wraps(all_batches)
    def checked_batches(self: Any) -> Any:
        _prepare_models(self, self.dl, checks_rows=not getattr(self, "epoch", 0))
        if learners.has_new_model(self.model):
            _expect_classes(self)  # it was assigned to `learn.model`
        return all_batches(self)

    @functools.wraps(export)
    def export_without_folders(self: Any, *args: Any, **kwargs: Any) -> Any:
        with learners.without_folder_names(self.model):
            return export(self, *args, **kwargs)

    Learner.__init__, Learner.all_batches = adapted_init, checked_batches
    Learner.export = export_without_folders


def _adapt(learn: Any) -> None:
    loaders = list(getattr(learn.dls, "loaders", ()))
    for loader in loaders:
        _prepare_models(learn, loader, checks_rows=True)
    if learners.hf_models_within(learn.model):
        _expect_classes(learn)
    if learners.hf_model_in(learn.model) is None:
        _adapt_lstm(learn.model, loaders[0] if loaders else None)
        return
    if learn.splitter is trainable_params and not isinstance(learn.opt_func, OptimWrapper):
        learn.splitter = learners.default_groups
        # fastai looks for a learning rate among a partial's keywords.
        keywords = learn.opt_func.keywords if isinstance(learn.opt_func, partial) else {}
        make_optimizer = _pickles.find("make_optimizer")
        learn.opt_func = partial(make_optimizer, learn.opt_func, learn.model, **keywords)
    learn.add_cb(AdaptLearner())
    if isinstance(learn, TextLearner):
        learn.add_cb(NoActivations())


def _expect_classes(learn: Any) -> None:
    dataset = getattr(next(iter(getattr(learn.dls, "loaders", ())), None), "dataset", None)
    for labels in getattr(dataset, "tls", ())[1:2]:
        usual = type(getattr(dataset, "loss_func", None))
        is_by_class = isinstance(learn.loss_func, (usual, *_LOSSES_BY_CLASS))
        learners.expect_classes(learn.model, labels, "vocab", is_by_class)


def _texts_of(loader: Any) -> Any:
    dataset = getattr(loader, "dataset", None)
    return getattr(dataset, "tls", [dataset])[0]


def _prepare_models(learn: Any, loader: Any, checks_rows: bool) -> None:
    first = learners.hf_model_in(learn.model)
    for model in learners.hf_models_within(learn.model):
        loader = getattr(loader, "__dict__", {}).get("dl", loader)  # what a `DistributedDL` wraps
        if model is first:
            _prepare(model, loader, checks_rows)
        elif tokenizer_in(_texts_of(loader)) and getattr(loader, "n_inp", 1) == 1:
            _prepare(model, loader, checks_rows=False)  # the user's module may cut the rows


def _prepare(model: HFModel, loader: Any, checks_rows: bool) -> None:
    if (texts := _texts_of(loader)) is None:
        return  # a list of batches, as from `show_results`, is taken to be like the last loader
    steps, ours = list(getattr(texts, "fs", ())), tokenizer_in(texts)
    rows = _rows_of(loader.dataset) if ours and checks_rows else ()
    tokenizer = next((step.tok for step in steps if isinstance(step, Tokenizer)), None)
    tokenizer = ours.fast_tokenizer if ours else tokenizer
    tokens = next((step.vocab for step in steps if isinstance(step, Numericalize)), None)
    keyword = "tok= to the TextDataLoaders or TextBlock of fastai_fasttok.v2."
    checks.check_source(engine_of(model), tokenizer, tokens, keyword)
    if isinstance(loader, LMDataLoader):
        learners.expect_streams(model, loader.seq_len, rows)
    elif any(getattr(step, "name", None) == "reverse_text" for step in steps):
        batch_formats.refuse_backwards()
    elif ours:
        pairs = _are_pairs(texts, ours)
        learners.expect_rows(model, partial(_pad, loader), rows, ours.markers.eos, pairs)
    else:
        learners.expect_rows(model, partial(_pad, loader), rows, False, None)


def _are_pairs(texts: Any, step: Any) -> bool | None:
    """None if the `Tokenizer` has no text columns, and gets items that may be lists of texts."""
    if step.text_cols is not None or step.mode == "folder":
        return len(step.text_columns) > 1
    if step.mode == "df" or not len(texts):
        return None
    item = L(texts.items, use_list=None)[0]
    with batch_formats.same_random_numbers_after():
        for earlier in takewhile(lambda each: each is not step, texts.fs):
            item = earlier(item, split_idx=texts.split_idx)
    return False if isinstance(item, str | Path) else None


def _pad(loader: Any, rows: list[Any]) -> Any:
    others = tuple(loader.dataset[0])[1:] if len(loader.dataset) else ()
    samples = [(TensorText(torch.from_numpy(row)), *others) for row in rows]
    if isinstance(loader, torch.utils.data.DataLoader):
        return loader.collate_fn(samples)[0]
    return loader.create_batch(loader.before_batch([*map(loader.after_item, samples)]))[0]


def _rows_of(dataset: Any) -> Iterator[Any]:
    read = id_reader(dataset)
    for start in range(0, len(dataset), _ROWS_AT_ONCE):
        with batch_formats.same_random_numbers_after():
            rows = read(np.arange(start, min(start + _ROWS_AT_ONCE, len(dataset))))
        yield rows


def _adapt_lstm(model: Any, loader: Any) -> None:
    if not (step := tokenizer_in(_texts_of(loader))) or not isinstance(model, torch.nn.Module):
        return
    vocabulary = step.fast_tokenizer.pipeline.vocabulary
    pad_ids = [
        each.pad_idx for each in getattr(loader, "before_batch", ()) if isinstance(each, Pad_Chunk)
    ]
    pad_id = pad_ids[0] if pad_ids else getattr(vocabulary, "pad_id", 1)
    for module in model.modules():
        if isinstance(module, SentenceEncoder):
            learners.mask_in_lstm(module, pad_id)
        if vocabulary and type(module) is SentenceEncoder:
            module.__class__ = RepaddingEncoder


@_pickles.named
class RepaddingEncoder(SentenceEncoder):  # type: ignore[misc]
    """fastai's encoder for batches that are padded as a transformer's are, on either side.

    fastai reads a batch in chunks of `bptt`. It needs the longest row first, and each row to start
    where a chunk starts and to end in the last chunk.
    """

    def forward(self, ids: Any) -> Any:
        ids = ids.as_subclass(torch.Tensor)
        is_text = ids != self.pad_idx
        chunks = (is_text.sum(1).clamp(min=1) + self.bptt - 1) // self.bptt
        most, rows = int(chunks.max()), torch.arange(len(ids), device=ids.device)
        starts = (most - chunks) * self.bptt
        padded = ids.new_full((len(ids), most * self.bptt), self.pad_idx)
        padded[rows, starts] = int(self.pad_idx == 0)  # or an empty row would give NaN
        columns = starts[:, None] + is_text.cumsum(1) - 1
        padded[is_text.nonzero()[:, 0], columns[is_text]] = ids[is_text]
        order = starts.sort(stable=True).indices
        return tuple(each[order.argsort()] for each in super().forward(padded[order]))


@_pickles.named
class AdaptLearner(Callback):  # type: ignore[misc]
    """Gives an `HFModel` plain tensors, which compile whole, and checks its first targets."""

    order = 100  # after the user's callbacks, which may mask the inputs

    def before_batch(self) -> None:
        if learners.gives_heads_logits(self.model):
            self.ids_type = type(self.xb[0])
            self.learn.xb = (self.xb[0].as_subclass(torch.Tensor),)

    def after_pred(self) -> None:
        learn = self.learn
        if not learners.gives_heads_logits(learn.model):
            return
        learn.xb = (learn.xb[0].as_subclass(self.ids_type),)
        if learn.training and not learn.iter and not learn.epoch and learn.yb:
            checks.check_targets(learn.model, learn.xb[0], learn.yb[0])


@_pickles.named
class NoActivations(Callback):  # type: ignore[misc]
    """Adds zeros for the LSTM activations that a `TextLearner` expects beside the logits."""

    order = RNNCallback.order - 1

    def after_pred(self) -> None:
        nothing = torch.zeros(1, 1, device=self.pred.device)
        self.learn.pred = self.pred, nothing, nothing
