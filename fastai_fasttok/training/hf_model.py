"""`HFModel`, which lets either version of fastai train a transformers model."""

import inspect
from typing import Any, cast

import numpy as np
import torch

from fastai_fasttok import _pickles
from fastai_fasttok.core import attributes
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines import masks
from fastai_fasttok.engines.model_rows import Counts
from fastai_fasttok.engines.pretrained import ModelEngine, require_model_inputs
from fastai_fasttok.errors import InputTypeError, warn
from fastai_fasttok.recipe import name_of
from fastai_fasttok.training import architectures, checks, parameter_groups
from fastai_fasttok.training.batch_formats import BatchFormat, text_mask, usual_format

PICKLE_VERSION = 2
_HALF_PRECISION = (torch.bfloat16, torch.float16)


@_pickles.named
class HFModel(torch.nn.Module):  # type: ignore[misc]
    """Wraps a transformers model so that a fastai `Learner` can train it.

    It takes a padded batch of ids, builds the attention mask and the token type ids, and returns
    the logits. Each row gets the logits that the model gives for that row alone, whichever side is
    padded.

    Args:
        model: A transformers model with a head for sequence classification, token classification,
            causal language modelling or masked language modelling. Trainable half-precision weights
            are converted to float32, unless the model is quantized. A configuration without a
            `pad_token_id` gets the tokenizer's.
        tokenizer: The `FastTokenizer` that made the data, from `from_hf` or `from_cubert`.
    """

    # These defaults also serve older pickles, which lack the attributes.
    _format: BatchFormat | None = None
    _frozen_by_user: list[str] | None = None

    def __init__(self, model: Any, tokenizer: FastTokenizer) -> None:
        super().__init__()
        if not isinstance(tokenizer, FastTokenizer):
            raise InputTypeError(
                f"HFModel takes the FastTokenizer that makes the data, not {name_of(tokenizer)}. "
                "Write HFModel(model, FastTokenizer.from_hf(name))."
            )
        # Refuse a tokenizer that can't make a model's inputs now, not at the first batch.
        require_model_inputs(tokenizer.pipeline.engine)
        self.model, self.tokenizer = model, tokenizer
        # True when the learner has language-model data, whose batches have no padding.
        self.reads_streams = False
        if (transformer := architectures.transformer_in(model)) is None:
            return
        if not has_own_forward(self) and architectures.has_stock_forward(model):
            architectures.check_head(transformer)
        if tokenizer.pipeline.recipe.kind == "huggingface":
            checks.check_tokenizer(transformer, engine_of(self).vocabulary.itos)
        configs = architectures.configs_of(transformer)
        named = (getattr(config, "pad_token_id", None) for config in reversed(configs))
        pad_id = next((each for each in named if each is not None), None)
        for config in configs:
            if getattr(config, "pad_token_id", None) is None:
                # A decoder's classification head uses the pad id to find each row's last token.
                config.pad_token_id = tokenizer.pad_token_id if pad_id is None else pad_id
        is_half = any(p.requires_grad and p.dtype in _HALF_PRECISION for p in model.parameters())
        if is_half and not getattr(transformer, "is_quantized", False):
            model.float()  # in half precision, most optimizer steps would round to nothing

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        ids = ids.as_subclass(torch.Tensor)  # or the logits would get fastai 2's tensor type
        transformer = architectures.transformer_in(self.model)
        batch, mask = self._find_text(ids.cpu().numpy(), transformer)
        # An unknown module, or batch norm in training, must get the batch exactly as it is.
        if transformer is None or (self.training and architectures.trains_batch_norm(self.model)):
            return self._run(batch, mask, transformer, ids.device)
        # A model counts positions from the left, so all padding moves to the right.
        columns = np.argsort(~mask, axis=1, kind="stable")
        batch, mask = np.take_along_axis(batch, columns, 1), np.take_along_axis(mask, columns, 1)
        batch = np.where(mask, batch, architectures.pad_id_of(transformer) or 0)
        parts = []
        for rows in self._sub_batches(batch, mask, transformer):
            cells = rows, slice(int(mask[rows].sum(axis=1).max()))
            logits = self._run(batch[cells], mask[cells], transformer, ids.device)
            parts.append((rows, columns[cells], logits))
        return _reassemble(parts, batch.shape)

    def reset(self) -> None:
        """Does nothing. fastai's text learners call it to clear an LSTM's hidden state."""

    def _find_text(self, batch: Counts, transformer: Any) -> tuple[Counts, masks.Mask]:
        """The batch, at least one column wide, and a mask that is false on its padding."""
        engine = engine_of(self)
        form = (self._format or usual_format(engine)).copy()
        if self._is_causal(transformer):
            # In a causal model no token sees later ones, so padding on the right needs no mask.
            # Where the pad token is also the end token, a mask would hide the ends of documents.
            form["left"], form["right"] = form["left"] and not self.reads_streams, False
        if not batch.shape[1]:
            batch = np.full((len(batch), 1), form["pad_id"], np.int64)
        mask = text_mask(batch, engine, form)
        mask[:, 0] |= ~mask.any(axis=1)  # models refuse empty rows, so unmask one pad token
        size = None if transformer is None else architectures.vocabulary_size(transformer)
        if size and (largest := int(batch[mask].max(initial=0))) >= size:
            checks.refuse_ids(largest, size)
        return batch, mask

    def _is_causal(self, transformer: Any) -> bool:
        if transformer is None:
            return bool(getattr(self.model, "can_generate", bool)())
        if not transformer.can_generate() or architectures.is_masked_language_model(transformer):
            return False
        return self.reads_streams or architectures.ignores_masked_padding(self.model, transformer)

    def _sub_batches(self, batch: Counts, mask: masks.Mask, transformer: Any) -> list[Counts]:
        """Groups of rows that can share a forward pass without changing each other's logits."""
        config = transformer.config
        ignores_padding = self._is_causal(transformer) or (
            architectures.ignores_masked_padding(self.model, transformer)
            and architectures.pad_id_of(transformer) is not None
        )
        keys = mask.sum(axis=1) * (not ignores_padding)
        if getattr(config, "is_encoder_decoder", False):
            # These models' classifiers need the same number of end tokens in every row.
            ends = (batch == getattr(config, "eos_token_id", None)).sum(axis=1)
            keys = keys * (batch.shape[1] + 1) + ends
        return [np.flatnonzero(keys == key) for key in np.unique(keys)]

    def _run(
        self, batch: Counts, mask: masks.Mask, transformer: Any, device: torch.device
    ) -> torch.Tensor:
        names = engine_of(self).input_names
        arrays = {"input_ids": batch}
        if "token_type_ids" in names and self._takes_token_types(transformer):
            arrays["token_type_ids"] = self._token_types(batch, mask)
        if "attention_mask" in names or (transformer is not None and not mask.all()):
            arrays["attention_mask"] = mask.astype(np.int64)
        if transformer is self.model and architectures.has_stock_forward(transformer):
            accepted = inspect.signature(transformer.forward).parameters
            arrays = {k: v for k, v in arrays.items() if k in accepted}
        output = self.model(**{k: torch.as_tensor(v, device=device) for k, v in arrays.items()})
        logits: torch.Tensor | None = getattr(output, "logits", None)
        if logits is None:
            architectures.refuse_head(self.model, "gives no logits")
        # fastai's losses and metrics go through numpy, which has no bfloat16.
        return logits.float() if logits.dtype in _HALF_PRECISION else logits

    def _takes_token_types(self, transformer: Any) -> bool:
        """False if token types are only a guess and the model, like GPT-2, embeds them as words."""
        is_guess = "model_input_names" not in self.tokenizer.pipeline.recipe.settings
        return transformer is None or not is_guess or architectures.embeds_token_types(transformer)

    def _token_types(self, batch: Counts, mask: masks.Mask) -> Counts:
        engine = engine_of(self)
        single, pair = engine.special_tokens(1), engine.special_tokens(2)
        if self.reads_streams or (self._format and not self._format["may_hold_pairs"]):
            return masks.token_types(batch, mask, single, None)
        if masks.has_extra_separators(batch, mask, pair):
            warn(
                "A text in a pair contains the model's separator token, so the token type ids may "
                "end the first text too early. Remove that token from the texts, or load the "
                "tokenizer with split_special_tokens=True."
            )
        return masks.token_types(batch, mask, single, pair)

    def __getstate__(self) -> dict[str, Any]:
        return attributes.state_of(self, PICKLE_VERSION, leaving_out=("_compiled_call_impl",))

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes.restore(self, state, "This saved HFModel", PICKLE_VERSION)
        super().__setstate__({})  # adds the attributes that an older torch didn't have


def engine_of(model: HFModel) -> ModelEngine:
    return cast(ModelEngine, model.tokenizer.pipeline.engine)


def has_own_forward(model: HFModel) -> bool:
    """Whether a subclass overrides `forward`, and so may mask inputs or use any kind of head."""
    return type(model).forward is not HFModel.forward


def hf_model_in(model: Any) -> HFModel | None:
    """The `HFModel` that gets `model`'s input, also inside `DataParallel` or `Sequential`."""
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return hf_model_in(model.module)
    if isinstance(model, torch.nn.Sequential) and len(model):
        return hf_model_in(model[0])
    return model if isinstance(model, HFModel) else None


def expect_batches(model: HFModel, form: BatchFormat | None) -> None:
    """Tell the model how the next batches are padded. None means a language model's batches."""
    transformer = architectures.transformer_in(model.model)
    if form is not None:
        checked = form.copy()
        checked["right"] &= not model._is_causal(transformer)  # noqa: SLF001
        pad_id = None if transformer is None else architectures.pad_id_of(transformer)
        checks.check_padding(engine_of(model), checked, pad_id)
    model.reads_streams, model._format = form is None, form  # noqa: SLF001


@_pickles.named
def default_groups(model: Any) -> list[parameter_groups.Group]:
    """The parameter groups, without parameters that were frozen before the first call, as by LoRA.

    Parameters that fastai's `freeze` froze later stay in their groups, so `unfreeze` finds them.
    """
    frozen = {name: p for name, p in model.named_parameters() if not p.requires_grad}
    if isinstance(model, HFModel):
        if model._frozen_by_user is None:  # noqa: SLF001
            model._frozen_by_user = list(frozen)  # noqa: SLF001
        frozen = {name: frozen[name] for name in model._frozen_by_user if name in frozen}  # noqa: SLF001
    left_out = set(frozen.values())
    groups = ([p for p in group if p not in left_out] for group in parameter_groups.split(model))
    return [group for group in groups if group]


def _reassemble(
    parts: list[tuple[Counts, Counts, torch.Tensor]], shape: tuple[int, ...]
) -> torch.Tensor:
    """Put the sub-batches' logits back in their rows and, if they are per token, their columns."""
    _, columns, first = parts[0]
    by_token = all(logits.ndim > 2 and logits.shape[:2] == at.shape for _, at, logits in parts)
    if not by_token:
        rows = np.concatenate([rows for rows, _, _ in parts])
        return torch.cat([logits for *_, logits in parts])[torch.as_tensor(rows.argsort())]
    if columns.shape == shape and (columns == np.arange(shape[1])).all():
        return first  # a language model's logits are too large to copy for nothing
    whole = first.new_zeros(*shape, *first.shape[2:])
    for rows, columns, logits in parts:
        whole[torch.as_tensor(rows)[:, None], torch.as_tensor(columns)] = logits
    return whole
