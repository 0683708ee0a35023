"""`HFModel`, which lets either version of fastai train a transformers model."""

import contextlib
from operator import attrgetter
from typing import Any, NamedTuple, cast

import torch

from fastai_fasttok import _pickles
from fastai_fasttok.core import attributes
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.pretrained import ModelEngine, require_model_inputs
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.recipe import name_of
from fastai_fasttok.training import architectures, checks, precision, trial
from fastai_fasttok.training.batch_formats import BatchFormat, Layout, usual_format

PICKLE_VERSION = 3


class _Plan(NamedTuple):
    """All that `forward` needs to know, as constants that torch can compile."""

    layout: Layout
    inputs: list[str]
    pad_id: int  # what the model gets as padding
    ignores_padding: bool
    # An encoder-decoder's classifier needs the same number of these in each row.
    end_id: int | None
    half_weight: str | None  # a frozen weight's name, if the model mixes precisions


@_pickles.named
class HFModel(torch.nn.Module):  # type: ignore[misc]
    """Wraps a transformers model so that a fastai `Learner` can train it.

    It takes a padded batch of ids, builds the attention mask and the token type ids, and returns
    the logits. Each row gets the logits that the model gives for that row alone, whichever side is
    padded.

    Args:
        model: A transformers model with a head for sequence classification, token classification,
            causal language modelling or masked language modelling, or your own module that takes
            `input_ids` and `attention_mask` and returns logits. Trainable half-precision weights
            are converted to float32, unless the model is quantized. A configuration without a
            `pad_token_id` gets the tokenizer's.
        tokenizer: The `FastTokenizer` that made the data, from `from_hf` or `from_cubert`.
    """

    _version = 2  # of the state dict, in which torch records it
    class_order: torch.Tensor | None  # the head's output for each of the data's classes
    _is_new = False  # whether no learner has told it the data's classes yet

    def __init__(self, model: Any, tokenizer: FastTokenizer) -> None:
        super().__init__()
        if not isinstance(tokenizer, FastTokenizer):
            raise InputTypeError(
                f"HFModel takes the FastTokenizer that makes the data, not {name_of(tokenizer)}. "
                "Write HFModel(model, FastTokenizer.from_hf(name))."
            )
        require_model_inputs(tokenizer.pipeline.engine)
        self.model, self.tokenizer = model, tokenizer
        self.register_buffer("class_order", None)
        if (transformer := architectures.transformer_in(model)) is not None:
            if not has_own_forward(self) and architectures.has_stock_forward(model):
                architectures.check_head(transformer)
            if tokenizer.pipeline.recipe.kind == "huggingface":
                checks.check_tokenizer(transformer, engine_of(self).vocabulary.itos)
            architectures.fill_in_pad_id(transformer, engine_of(self).vocabulary.pad_id)
        is_quantized = getattr(transformer, "is_quantized", False)
        self._half_weights = [] if is_quantized else [*dict(model.named_parameters())]
        self._frozen_by_user: list[str] | None = None
        self._passed_trial: bool | None = None
        self._moves_padding = self._is_new = True
        self._expect(None)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        plan, layout = self._plan, self._plan.layout
        if type(ids) is not torch.Tensor:
            ids = _as_plain_tensor(ids)
        if not torch.jit.is_tracing() and ids.shape[1] == 0:
            ids = ids.new_full((ids.shape[0], 1), layout.pad_id)
        starts, lengths = layout.find_rows(ids)
        columns = torch.arange(ids.shape[1], device=ids.device)
        mask = (columns - starts) % ids.shape[1] < lengths
        # Batch norm in training mixes the rows anyway, and needs more than one.
        needs_all_rows = not plan.ignores_padding and architectures.trains_batch_norm(self.model)
        if needs_all_rows or not self._moves_padding:
            logits = self._run(ids, mask)
        else:
            # A model counts positions from the left, so all padding moves to the right.
            ids, mask = ids.gather(1, (columns + starts) % ids.shape[1]), columns < lengths
            is_whole = plan.ignores_padding and plan.end_id is None
            logits = self._run(ids, mask) if is_whole else self._run_in_groups(ids, mask)
            if layout.left is not None and logits.ndim > 2 and logits.shape[1] == ids.shape[1]:
                rows = torch.arange(ids.shape[0], device=ids.device)[:, None]
                logits = logits[rows, (columns - starts) % ids.shape[1]]
        return logits if self.class_order is None else logits.index_select(-1, self.class_order)

    def reset(self) -> None:
        """Does nothing. fastai's text learners call it to clear an LSTM's hidden state."""

    def _run_in_groups(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """One pass for each group of rows that can share it. This reads their lengths back."""
        if torch.jit.is_tracing() or type(ids).__name__ in ("FakeTensor", "FunctionalTensor"):
            raise InputError(
                f"{name_of(self.model)} can't take a padded batch whole, so HFModel divides each "
                "batch by its values, which a traced or exported graph can't do. Trace or export "
                "the wrapped model, and give it one row at a time."
            )
        plan, width = self._plan, ids.shape[1]
        lengths = mask.sum(1)
        keys = lengths * (not plan.ignores_padding)
        if plan.end_id is not None:
            keys = keys * (width + 1) + ((ids == plan.end_id) & mask).sum(1)
        groups = [(keys == key).nonzero()[:, 0] for key in keys.unique()]
        widths = [int(lengths[rows].max()) for rows in groups]
        parts = [self._run(ids[r, :w], mask[r, :w]) for r, w in zip(groups, widths, strict=True)]
        # A head that ends in `squeeze()` drops the dimension of a single row.
        parts = [
            p if p.shape[:1] == r.shape else p[None] for p, r in zip(parts, groups, strict=True)
        ]
        if parts[0].ndim > 2 and [part.shape[1] for part in parts] == widths:
            parts = [torch.nn.functional.pad(p, (0, 0, 0, width - p.shape[1])) for p in parts]
        return torch.cat(parts)[torch.cat(groups).argsort()]

    def _run(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        plan = self._plan
        given = {"input_ids": ids.masked_fill(~mask, plan.pad_id), "attention_mask": mask.long()}
        if "token_type_ids" in plan.inputs:
            given["token_type_ids"] = plan.layout.token_types(ids, mask)
        context: Any = contextlib.nullcontext()
        if plan.half_weight is not None and not ids.is_meta:
            context = precision.mixed(attrgetter(plan.half_weight)(self.model))
        with context:
            output = self.model(**{name: given[name] for name in plan.inputs})
        logits = output.get("logits") if type(output) is dict else getattr(output, "logits", output)
        if not isinstance(logits, torch.Tensor):
            architectures.refuse_head(self.model, "gives no logits")
        # fastai's losses and metrics go through numpy, which has no bfloat16.
        return logits.float() if logits.dtype in precision.HALF else logits

    def _expect(self, form: BatchFormat | None, reads_streams: bool = False) -> None:
        """Get ready for a loader's batches, with the wrapped model as it is now."""
        self._format, self.reads_streams = form, reads_streams
        self._half_weights = precision.widen_trainable(self.model, set(self._half_weights))
        self._plan = self._make_plan()
        is_known = architectures.ignores_masked_padding(self.model) is not None
        if not is_known and self._passed_trial is None and self._moves_padding:
            self._passed_trial = trial.ignores_padding(self.model, engine_of(self), self._run)
            self._plan = self._make_plan()

    def _make_plan(self) -> _Plan:
        model, engine = self.model, engine_of(self)
        form = (self._format or usual_format(engine)).copy()
        transformer = architectures.transformer_in(model)
        is_known = architectures.ignores_masked_padding(model)
        is_causal = transformer is not None and architectures.is_causal(transformer)
        if self.reads_streams:  # moving padding back would copy a language model's large logits
            form["left"] &= engine.vocabulary.pad_first and not is_causal
            form["may_hold_pairs"], is_known = False, is_causal or is_known
        if is_causal and is_known:
            # No token sees later ones, so padding on the right needs no mask. Where the pad token
            # is also the end token, a mask would hide the ends of documents.
            form["right"] = False
        is_guess = "model_input_names" not in self.tokenizer.pipeline.recipe.settings
        inputs = architectures.inputs_of(model, engine.input_names, is_guess)
        form["may_hold_pairs"] &= "token_type_ids" in inputs
        pad_id = form["pad_id"] if transformer is None else architectures.pad_id_of(transformer)
        has_float32 = any(parameter.dtype == torch.float32 for parameter in model.parameters())
        return _Plan(
            Layout.of(engine, form),
            inputs,
            pad_id or 0,
            bool(self._passed_trial if is_known is None else is_known),
            architectures.counted_end_id(transformer),
            self._half_weights[0] if self._half_weights and has_float32 else None,
        )

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        """Weights bring the order of classes that they were trained with."""
        _pickles.current_weights(state, prefix, metadata, self.class_order)
        if (order := state.get(f"{prefix}class_order")) is not None:
            self.class_order = order.to(next(self.parameters()).device, copy=True)
        super()._load_from_state_dict(state, prefix, metadata, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return attributes.state_of(self, PICKLE_VERSION, ("_compiled_call_impl", "_plan"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes.add(self, _pickles.current_model(state, PICKLE_VERSION))
        super().__setstate__({})  # adds the attributes that an older torch didn't have
        self._plan = self._make_plan()


@getattr(torch, "_disable_dynamo", lambda function: function)  # type: ignore[untyped-decorator]
def _as_plain_tensor(ids: torch.Tensor) -> torch.Tensor:
    """fastai 2's tensor types would spread to the logits, and can't enter a compiled graph."""
    with torch._C.DisableTorchFunction():  # noqa: SLF001
        return torch.clone(ids)


def engine_of(model: HFModel) -> ModelEngine:
    return cast(ModelEngine, model.tokenizer.pipeline.engine)


def has_own_forward(model: HFModel) -> bool:
    """Whether a subclass overrides `forward`, and so may mask inputs or use any kind of head."""
    return type(model).forward is not HFModel.forward
