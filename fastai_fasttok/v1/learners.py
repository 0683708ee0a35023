"""The hooks that let fastai 1's learners train an `HFModel`, or use a pretrained model's ids."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from fastai_fasttok.errors import warn
from fastai_fasttok.training import batch_formats, checks, hf_model, parameter_groups
from fastai_fasttok.training.hf_model import HFModel, hf_model_in
from fastai_fasttok.v1.processor import processor_of
from fastai_fasttok.v1.wrapping import Call, wrap

from fastai.basic_data import DatasetType
from fastai.basic_train import Learner, LearnerCallback
from fastai.callbacks.rnn import RNNTrainer
from fastai.core import listify
from fastai.text.data import LanguageModelPreLoader, SortishSampler, SortSampler
from fastai.text.learner import LanguageLearner, MultiBatchEncoder, RNNLearner
from fastai.torch_core import ParameterModule, flatten_model, split_no_wd_params


def install() -> None:
    # An HFModel gets layer groups, learns how its batches are padded and is checked against them.
    wrap(Learner, "__post_init__", instead=init, when=has_hf_model)
    wrap(Learner, "create_opt", after=accept_ungrouped_state, when=has_hf_model)
    wrap(Learner, "fit", before=check_fit, when=has_hf_model)
    wrap(Learner, "get_preds", before=check_get_preds, when=has_hf_model)
    wrap(Learner, "pred_batch", before=check_inference, when=has_hf_model)
    wrap(Learner, "validate", before=check_inference, when=has_hf_model)

    # The text learners assume an LSTM and fastai's ids. These let them take a pretrained model's.
    wrap(RNNLearner, "__init__", after=adapt_text_learner)
    wrap(LanguageLearner, "predict", instead=continue_prompt)


def has_hf_model(call: Call) -> bool:
    return hf_model_in(call.instance.model) is not None


def init(call: Call) -> None:
    learn = call.instance
    has_user_groups = bool(learn.layer_groups)
    call.run_original()
    if not has_user_groups:
        learn.layer_groups = _layer_groups(learn.model)
    if len(learn.data.train_dl.dataset):  # an export has no rows, and must always open
        _check_loader(learn, learn.data.train_dl)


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


def accept_ungrouped_state(call: Call) -> None:
    """Let the new optimizer also load a state that was saved with all layers in one group."""
    learn = call.instance
    if len(learn.layer_groups) > 1:
        learn.opt.load_state_dict = partial(_load_state, learn.opt.opt, learn.model)


def _load_state(optimizer: Any, model: Any, state: dict[str, Any]) -> None:
    saved = split_no_wd_params([torch.nn.Sequential(*flatten_model(model))])
    wanted = [group["params"] for group in optimizer.param_groups]
    optimizer.load_state_dict(parameter_groups.regroup_torch_state(state, saved, wanted))


def check_fit(call: Call) -> None:
    learn = call.instance
    _check_loader(learn, learn.data.train_dl)
    given = listify(call.arguments.get("callbacks"))
    call.arguments["callbacks"] = [*given, _CheckFirstBatch(learn)]


def check_get_preds(call: Call) -> None:
    is_sorted = isinstance(getattr(_loader_in(call), "sampler", None), SortSampler | SortishSampler)
    if is_sorted and not isinstance(call.instance, RNNLearner):
        warn(
            "A plain Learner's get_preds returns these rows sorted by length. To get them in the "
            "order of the data, write RNNLearner(data, HFModel(model, tokenizer))."
        )
    check_inference(call)


def check_inference(call: Call) -> None:
    _check_loader(call.instance, _loader_in(call))


def _loader_in(call: Call) -> Any:
    given = call.arguments
    if given.get("dl") is not None:
        return given["dl"]
    return given["self"].dl(given.get("ds_type", DatasetType.Valid))


def _check_loader(learn: Any, loader: Any) -> None:
    """Check that the model's tokenizer made the loader's ids, and tell the model their padding."""
    model, bunch = hf_model_in(learn.model), learn.data
    if model is None or not hasattr(loader, "collate_fn"):
        return  # a plain list of batches is assumed to be padded as the last loader was
    engine, texts = hf_model.engine_of(model), getattr(loader.dataset, "x", None)
    processor = processor_of(texts)
    # Skip ids that the user made, as for `from_ids`. Their training set has no processor, though
    # the other sets get fastai's.
    if processor or getattr(getattr(bunch.train_dl.dataset, "x", None), "processor", None):
        steps = listify(getattr(texts, "processor", None))
        tokenizer = next((step.tokenizer for step in steps if hasattr(step, "tokenizer")), None)
        if processor is None:
            tokenizer = getattr(tokenizer, "tok_func", None)
        tokens = getattr(getattr(texts, "vocab", None), "itos", None)
        checks.check_source(engine, tokenizer, tokens, "tokenizer= to the data.")
    if isinstance(loader.dataset, LanguageModelPreLoader):
        hf_model.expect_batches(model, None)
        return
    collate = loader.collate_fn
    form = batch_formats.observed_format(engine, lambda rows: collate([(r, 0) for r in rows])[0])
    if processor:
        form["ends_in_eos"], form["may_hold_pairs"] = processor.include_eos, processor.made_pairs
    hf_model.expect_batches(model, form)


class _CheckFirstBatch(LearnerCallback):  # type: ignore[misc]
    def on_loss_begin(
        self, last_input: Any, last_target: Any, last_output: Any, train: bool, **state: Any
    ) -> None:
        """The check waits until now, when the user's callbacks have masked the inputs."""
        learn = self.learn
        if not train or state["iteration"]:
            return
        if isinstance(learn.model, HFModel) and not hf_model.has_own_forward(learn.model):
            has_default_loss = learn.loss_func is getattr(learn.data, "loss_func", None)
            classes = getattr(learn.data, "classes", None) if has_default_loss else None
            batch = last_input, last_target, last_output
            checks.check_training_batch(learn.model, *batch, classes)


def adapt_text_learner(call: Call) -> None:
    learn = call.instance
    if isinstance(learn.model, HFModel):
        # `RNNTrainer` expects an LSTM's activations beside the logits.
        learn.callbacks = [each for each in learn.callbacks if not isinstance(each, RNNTrainer)]
    processor = processor_of(getattr(learn.data, "x", None))
    if processor and (vocabulary := processor.tokenizer.pipeline.vocabulary):
        for module in learn.model.modules():
            if isinstance(module, MultiBatchEncoder):
                module.pad_idx = vocabulary.pad_id  # fastai would mask id 1, whatever the pad id


def continue_prompt(call: Call) -> Any:
    learn = call.instance
    with ExitStack() as undo:
        processor = processor_of(getattr(learn.data, "x", None))
        if processor and processor.tokenizer.pipeline.vocabulary:
            # After an end token, the model would start a new text and not continue the prompt.
            undo.callback(setattr, processor, "include_eos", processor.include_eos)
            processor.include_eos = False
        if isinstance(learn.model, HFModel):
            context: list[torch.Tensor] = []

            def with_context(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
                # fastai feeds only the newest token, since an LSTM remembers the others.
                context.extend(inputs)
                return torch.cat(context, dim=1)

            undo.enter_context(learn.model.register_forward_pre_hook(with_context))
        return call.run_original()
