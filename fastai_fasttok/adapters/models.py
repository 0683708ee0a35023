"""A transformers model as a module that takes fastai's batches."""

from typing import Any

import torch

from fastai_fasttok.errors import InputError, InputTypeError, require_version
from fastai_fasttok.recipe import name_of
from fastai_fasttok.tokenizer import FastTokenizer

PICKLE_VERSION = 1


class HFModel(torch.nn.Module):  # type: ignore[misc]
    """Gives a transformers model its attention mask and token types, and returns its logits.

    Args:
        model: A transformers model with a head, such as a classifier or a causal language model.
        tokenizer: The `FastTokenizer` that makes the batches, from `from_hf` or `from_cubert`.
    """

    def __init__(self, model: Any, tokenizer: FastTokenizer) -> None:
        super().__init__()
        if not isinstance(tokenizer, FastTokenizer):
            raise InputTypeError(
                f"HFModel takes the FastTokenizer that makes the data, not {name_of(tokenizer)}. "
                "Write HFModel(model, FastTokenizer.from_hf(name))."
            )
        # Refuses a tokenizer that has no model's inputs now, rather than at the first batch.
        tokenizer.pipeline.engine.model_inputs(torch.zeros(0, 1, dtype=torch.int64).numpy())
        self.model, self.tokenizer = model, tokenizer
        # Set for a learner on language-model data, whose batches have no padding.
        self.reads_streams = False
        if getattr(getattr(model, "config", None), "pad_token_id", 0) is None:
            # GPT-2's classifier finds each row's last token by it.
            model.config.pad_token_id = tokenizer.pad_token_id

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        ids = ids.as_subclass(torch.Tensor)  # fastai 2's types would spread to the logits
        arrays = self.tokenizer.pipeline.engine.model_inputs(ids.cpu().numpy())
        inputs = {name: torch.as_tensor(array, device=ids.device) for name, array in arrays.items()}
        if self._ignores_padding():
            inputs["attention_mask"] = torch.ones_like(ids)
        output = self.model(**inputs)
        if not hasattr(output, "logits"):
            raise InputError(
                f"{name_of(self.model)} gives no logits. Load the model with a head, such as "
                "AutoModelForSequenceClassification's or AutoModelForCausalLM's."
            )
        logits: torch.Tensor = output.logits
        return logits

    def reset(self) -> None:
        """fastai's text learners call this to clear a hidden state, of which there is none."""

    def _ignores_padding(self) -> bool:
        """Where the pad is also the end token, a mask would hide the ends of documents."""
        vocabulary = self.tokenizer.pipeline.vocabulary
        assert vocabulary is not None
        # No token of a causal model sees what follows it, so padding there needs no mask.
        is_causal = getattr(self.model, "can_generate", bool)()
        return is_causal and (self.reads_streams or not vocabulary.pad_first)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "version": PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved HFModel", state.pop("version", None), PICKLE_VERSION)
        super().__setstate__(state)
