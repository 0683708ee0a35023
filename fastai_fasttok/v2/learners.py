"""Callbacks and optimizers that adapt a `Learner` to a Hugging Face model or vocabulary."""

from functools import partial
from typing import Any

import torch

from fastai_fasttok import _pickles
from fastai_fasttok.training import batch_formats, checks, hf_model
from fastai_fasttok.training.hf_model import default_groups
from fastai_fasttok.training.parameter_groups import regroup_torch_state
from fastai_fasttok.v2.collating import ChunkPadding
from fastai_fasttok.v2.overrides import function_of
from fastai_fasttok.v2.tokenizing import tokenizer_in

from fastai.callback.rnn import RNNCallback
from fastai.learner import Callback
from fastai.losses import CrossEntropyLossFlat
from fastai.optimizer import OptimWrapper
from fastai.text.core import L, Tokenizer
from fastai.text.data import LMDataLoader, Numericalize, TensorText, reverse_text
from fastai.text.learner import TextLearner
from fastai.text.models.core import SentenceEncoder
from fastai.torch_core import trainable_params


@_pickles.named
class AdaptLearner(Callback):  # type: ignore[misc]
    """A default callback that adapts a new `Learner` as needed, and then removes itself."""

    def after_create(self) -> None:
        learn = self.learn
        learn.remove_cb(self)
        loader: Any = next(iter(getattr(learn.dls, "loaders", ())), None)
        if (model := hf_model.hf_model_in(learn.model)) is not None:
            _check_loader(model, loader)
            _use_default_groups(learn)
            learn.add_cb(CheckHFModel())
            if isinstance(learn, TextLearner):
                learn.add_cb(NoActivations())
        step = tokenizer_in(_texts_of(loader))
        if step and (vocabulary := step.tok.pipeline.vocabulary):
            padding = ChunkPadding.of(loader.before_batch)
            for module in learn.model.modules():
                if isinstance(module, SentenceEncoder):
                    # By default fastai masks id 1, whichever id pads the data.
                    module.pad_idx = padding.pad_idx if padding else vocabulary.pad_id


@_pickles.named
class CheckHFModel(Callback):  # type: ignore[misc]
    """Checks each loader against an `HFModel` before its first batch, and then that batch."""

    order = RNNCallback.order - 2

    def before_train(self) -> None:
        if (model := hf_model.hf_model_in(self.learn.model)) is not None:
            _check_loader(model, self.dl)

    before_validate = before_train

    def after_pred(self) -> None:
        """Check the first training batch, now that the user's callbacks have masked it."""
        learn = self.learn
        if not learn.training or learn.iter or learn.epoch or not learn.yb:
            return
        if isinstance(learn.model, hf_model.HFModel) and not hf_model.has_own_forward(learn.model):
            is_usual = type(learn.loss_func) is CrossEntropyLossFlat
            classes = getattr(getattr(learn.dl, "categorize", None), "vocab", None)
            batch = learn.xb[0], learn.yb[0], learn.pred
            checks.check_training_batch(learn.model, *batch, classes if is_usual else None)


def _texts_of(loader: Any) -> Any:
    dataset = getattr(loader, "dataset", None)
    return getattr(dataset, "tls", [dataset])[0]


def _check_loader(model: hf_model.HFModel, loader: Any) -> None:
    if not hasattr(loader, "before_batch"):
        return  # assume that a list of batches, as from `show_results`, is like the last loader
    engine, texts = hf_model.engine_of(model), _texts_of(loader)
    steps = list(getattr(texts, "fs", ()))
    tokenizer = next((step.tok for step in steps if isinstance(step, Tokenizer)), None)
    tokens = next((step.vocab for step in steps if isinstance(step, Numericalize)), None)
    keyword = "tok= to the TextDataLoaders or TextBlock of fastai_fasttok.v2."
    checks.check_source(engine, tokenizer, tokens, keyword)
    if isinstance(loader, LMDataLoader):
        hf_model.expect_batches(model, None)
        return
    if any(function_of(step) is reverse_text for step in steps):
        batch_formats.refuse_backwards()
    form = batch_formats.observed_format(engine, partial(_pad, loader))
    if step := tokenizer_in(texts):
        form["ends_in_eos"] = step.markers.eos
        # A stored corpus doesn't say how many columns it was made of.
        is_unknown = step.text_cols is None and step.mode != "folder"
        form["may_hold_pairs"] = is_unknown or len(step.text_columns) > 1
    hf_model.expect_batches(model, form)


def _pad(loader: Any, rows: list[Any]) -> Any:
    samples = [(TensorText(torch.from_numpy(row)), torch.tensor(0)) for row in rows]
    return loader.create_batch(loader.before_batch(samples))[0]


@_pickles.named
class NoActivations(Callback):  # type: ignore[misc]
    """Adds zeros for the LSTM activations that a `TextLearner` expects beside the logits."""

    order = RNNCallback.order - 1

    def after_pred(self) -> None:
        nothing = torch.zeros(1, 1, device=self.pred.device)
        self.learn.pred = self.pred, nothing, nothing


def _use_default_groups(learn: Any) -> None:
    if learn.splitter is trainable_params and not isinstance(learn.opt_func, OptimWrapper):
        learn.splitter = default_groups
        # fastai looks for a learning rate among a partial's keywords.
        keywords = learn.opt_func.keywords if isinstance(learn.opt_func, partial) else {}
        learn.opt_func = partial(make_optimizer, learn.opt_func, learn.model, **keywords)


@_pickles.named
def make_optimizer(opt_func: Any, model: Any, groups: Any, /, **options: Any) -> Any:
    """Call `opt_func`, and let the optimizer also load a state saved with one parameter group."""
    optimizer = opt_func(groups, **options)
    optimizer.load_state_dict = partial(_load_state, optimizer, model)
    return optimizer


def _load_state(optimizer: Any, model: Any, state: dict[str, Any]) -> None:
    groups = [list(group) for group in optimizer.param_lists]
    held = {parameter for group in groups for parameter in group}
    in_one_group = [parameter for parameter in model.parameters() if parameter in held]
    if isinstance(optimizer, OptimWrapper):
        optimizer.opt.load_state_dict(regroup_torch_state(state, [in_one_group], groups))
        return

    def regroup(values: Any) -> Any:
        by_parameter = dict(zip(in_one_group, values, strict=True))
        return L([L([by_parameter[parameter] for parameter in group]) for group in groups])

    if len(state["hypers"]) == 1 < len(groups):
        state = {
            **state,
            "hypers": L([dict(state["hypers"][0]) for _ in groups]),
            "state": [each for group in regroup(state["state"]) for each in group],
        }
        if state.get("slow_weights") is not None:  # Lookahead's
            state["slow_weights"] = regroup(state["slow_weights"][0])
    type(optimizer).load_state_dict(optimizer, state)
