"""The hooks that let fastai 1's learners train an `HFModel`, or use a pretrained model's ids."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from fastai_fasttok import _pickles
from fastai_fasttok.training import checks, learners, parameter_groups
from fastai_fasttok.training.hf_model import HFModel, engine_of
from fastai_fasttok.training.learners import hf_model_in
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.processor import processor_of
from fastai_fasttok.v1.wrapping import Call, wrap

from fastai.basic_data import DatasetType
from fastai.basic_train import Learner, LearnerCallback
from fastai.callbacks.rnn import RNNTrainer
from fastai.core import listify
from fastai.data_block import ItemList
from fastai.text.data import LanguageModelPreLoader, SortishSampler, SortSampler, pad_collate
from fastai.text.learner import LanguageLearner, MultiBatchEncoder, RNNLearner
from fastai.torch_core import ParameterModule, flatten_model, split_no_wd_params

_ROWS_AT_ONCE = 16384


def install() -> None:
    # Before a loader is used, it and the model are fitted to each other and checked.
    wrap(Learner, "__post_init__", instead=_init)
    wrap(Learner, "fit", before=_prepare_fit)
    wrap(Learner, "get_preds", before=_prepare_inference, instead=_in_row_order)
    wrap(Learner, "pred_batch", before=_prepare_one_batch)
    wrap(Learner, "validate", before=_prepare_inference)

    wrap(Learner, "create_opt", after=_accept_ungrouped_state, when=_has_hf_model)
    wrap(Learner, "export", instead=_export, when=_holds_hf_model)
    # The text learners assume an LSTM and fastai's ids.
    wrap(RNNLearner, "__init__", after=_drop_rnn_trainer)
    wrap(LanguageLearner, "predict", instead=_continue_prompt)


def _has_hf_model(call: Call) -> bool:
    return hf_model_in(call.instance.model) is not None


def _holds_hf_model(call: Call) -> bool:
    return bool(learners.hf_models_within(call.instance.model))


def _init(call: Call) -> None:
    learn = call.instance
    has_user_groups, model = bool(learn.layer_groups), hf_model_in(learn.model)
    call.run_original()
    if model is not None and not has_user_groups:
        learn.layer_groups = _layer_groups(learn.model)
    names = ["test_dl", "valid_dl", "train_dl"]
    if _holds_hf_model(call):
        if _is_empty(learn.data.train_dl.dataset):
            names = ["test_dl"]  # an export, which keeps the classes that it was trained with
        else:
            _expect_classes(learn)
    for name in names:
        _prepare(learn, getattr(learn.data, name, None))


def _is_empty(dataset: Any) -> bool:
    """fastai gives an empty list the length 1."""
    inputs = getattr(dataset, "x", None)
    return not len(lazy.peek(inputs) if isinstance(inputs, ItemList) else dataset)


def _expect_classes(learn: Any) -> None:
    labels = getattr(learn.data.train_dl.dataset, "y", None)
    is_usual = learn.loss_func is getattr(labels, "loss_func", None)
    loss = getattr(learn.loss_func, "func", learn.loss_func)
    is_by_class = is_usual or isinstance(loss, torch.nn.CrossEntropyLoss)
    learners.expect_classes(learn.model, labels, "classes", is_by_class)


def _layer_groups(model: Any) -> list[Any]:
    """The parameter groups as groups of modules, whose types fastai uses to choose weight decay."""
    groups = parameter_groups.split(model)
    ungrouped = {parameter: index for index, group in enumerate(groups) for parameter in group}
    modules: list[list[Any]] = [[] for _ in groups]
    for module in flatten_model(model):
        parameters = list(module.parameters())
        indices = {ungrouped.get(parameter) for parameter in parameters}
        if len(indices) == 1 and (index := indices.pop()) is not None:
            modules[index].append(module)
            for parameter in parameters:
                del ungrouped[parameter]
    # Each remaining parameter shares its module with a tied weight from another group.
    for parameter, index in ungrouped.items():
        modules[index].append(ParameterModule(parameter))
    return [torch.nn.Sequential(*group) for group in modules]


def _accept_ungrouped_state(call: Call) -> None:
    learn = call.instance
    saved = split_no_wd_params([torch.nn.Sequential(*flatten_model(learn.model))])
    learn.opt.load_state_dict = partial(_pickles.load_regrouped, learn.opt.opt, saved)


def _export(call: Call) -> None:
    with learners.without_folder_names(call.instance.model):
        call.run_original()


def _prepare_fit(call: Call) -> None:
    learn = call.instance
    for name in ("valid_dl", "train_dl"):
        _prepare(learn, getattr(learn.data, name, None))
    if learners.gives_heads_logits(learn.model):
        given = listify(call.arguments.get("callbacks"))
        call.arguments["callbacks"] = [*given, _CheckFirstBatch(learn)]


def _prepare_inference(call: Call) -> None:
    _prepare(call.instance, _loader_in(call))


def _prepare_one_batch(call: Call) -> None:
    """`predict` gives a batch of one row, which has no padding and so can be checked."""
    if (batch := call.arguments.get("batch")) is None:
        _prepare_inference(call)
    else:
        is_one_row = _has_hf_model(call) and torch.is_tensor(batch[0]) and len(batch[0]) == 1
        _prepare(call.instance, _loader_in(call), batch[0].cpu().numpy() if is_one_row else ())


def _loader_in(call: Call) -> Any:
    if call.arguments.get("dl") is not None:
        return call.arguments["dl"]
    return call.instance.dl(call.arguments.get("ds_type", DatasetType.Valid))


def _prepare(learn: Any, loader: Any, rows: Any = None) -> None:
    """Fit the model and a loader to each other. A list of batches is taken to be like the last."""
    if not hasattr(loader, "collate_fn"):
        return
    loader = getattr(loader, "dl", loader)  # torch's loader, whose `collate_fn` makes the batches
    if learners.has_new_model(learn.model):  # it was assigned to `learn.model`
        _expect_classes(learn)
    texts = getattr(loader.dataset, "x", None)
    processor = processor_of(texts)
    if (model := hf_model_in(learn.model)) is not None:
        if rows is None:
            rows = lazy.peek(texts) if hasattr(texts, "vocab") else ()
        _prepare_hf_model(model, learn.data, loader, _in_chunks(rows))
    elif processor and (models := learners.hf_models_within(learn.model)):
        for model in models:
            _prepare_hf_model(model, learn.data, loader, ())  # the user's module may cut the rows
    elif processor and getattr(loader.collate_fn, "func", None) is pad_collate:
        options = loader.collate_fn.keywords
        for module in learn.model.modules():
            if isinstance(module, MultiBatchEncoder):
                learners.mask_in_lstm(module, options.get("pad_idx", 1))
                if processor.tokenizer.pipeline.vocabulary:
                    options["pad_first"] = True  # the classifier reads each row's last position


def _prepare_hf_model(model: HFModel, bunch: Any, loader: Any, rows: checks.Rows) -> None:
    texts = getattr(loader.dataset, "x", None)
    processor = processor_of(texts)
    # Skip ids that the user made, as for `from_ids`. Their training set has no processor, though
    # the other sets get fastai's.
    if processor or getattr(getattr(bunch.train_dl.dataset, "x", None), "processor", None):
        steps = listify(getattr(texts, "processor", None))
        tokenizer = next((step.tokenizer for step in steps if hasattr(step, "tokenizer")), None)
        if processor is None:
            tokenizer = getattr(tokenizer, "tok_func", None)
        tokens = getattr(getattr(texts, "vocab", None), "itos", None)
        checks.check_source(engine_of(model), tokenizer, tokens, "tokenizer= to the data.")
    if isinstance(loader.dataset, LanguageModelPreLoader):
        # An export has no rows, and fastai gives it the default `bptt`.
        width = loader.dataset.bptt if len(bunch.train_dl.dataset) else 0
        learners.expect_streams(model, width, rows)
    else:
        eos, pairs = (processor.include_eos, processor.made_pairs) if processor else (False, None)
        learners.expect_rows(model, partial(_pad, loader), rows, bool(eos), pairs)


def _pad(loader: Any, rows: list[Any]) -> Any:
    return loader.collate_fn([(row, 0) for row in rows])[0]


def _in_chunks(rows: Any) -> Iterator[Any]:
    remaining = iter(rows)
    while chunk := [np.asarray(row) for row in islice(remaining, _ROWS_AT_ONCE)]:
        yield np.concatenate(chunk), np.array([*map(len, chunk)])


def _in_row_order(call: Call) -> Any:
    """fastai's loaders sort texts by length, which only an `RNNLearner` undoes."""
    is_left_sorted = _holds_hf_model(call) and not isinstance(call.instance, RNNLearner)
    sampler = getattr(_loader_in(call), "sampler", None) if is_left_sorted else None
    if not isinstance(sampler, SortSampler | SortishSampler):
        return call.run_original()
    state = np.random.get_state()  # so that the loader draws this order again
    order = list(sampler)
    np.random.set_state(state)
    return [values[np.argsort(order[: len(values)])] for values in call.run_original()]


class _CheckFirstBatch(LearnerCallback):  # type: ignore[misc]
    def on_loss_begin(self, last_input: Any, last_target: Any, train: bool, **state: Any) -> None:
        if train and not state["iteration"]:
            checks.check_targets(self.learn.model, last_input, last_target)


def _drop_rnn_trainer(call: Call) -> None:
    """`RNNTrainer` expects an LSTM's activations beside the logits."""
    learn = call.instance
    if _has_hf_model(call):
        learn.callbacks = [each for each in learn.callbacks if not isinstance(each, RNNTrainer)]


def _continue_prompt(call: Call) -> Any:
    learn = call.instance
    with ExitStack() as undo:
        processor = processor_of(getattr(learn.data, "x", None))
        if processor and processor.tokenizer.pipeline.vocabulary:
            # After an end token, the model would start a new text and not continue the prompt.
            undo.callback(setattr, processor, "include_eos", processor.include_eos)
            processor.include_eos = False
        if (model := hf_model_in(learn.model)) is not None:
            context: list[torch.Tensor] = []

            def with_context(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
                # fastai feeds only the newest token, since an LSTM remembers the others.
                context.extend(inputs)
                return torch.cat(context, dim=1)

            undo.enter_context(model.register_forward_pre_hook(with_context))
        return call.run_original()
