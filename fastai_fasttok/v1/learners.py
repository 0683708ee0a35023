"""What fastai 1's learners need on a pretrained model's ids."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from fastai_fasttok.adapters.models import HFModel
from fastai_fasttok.v1.processor import processor_of

from fastai.callbacks.rnn import RNNTrainer
from fastai.text.learner import MultiBatchEncoder


def adapt(learn: Any) -> None:
    if isinstance(learn.model, HFModel):
        # It expects an LSTM's activations beside the logits.
        learn.callbacks = [each for each in learn.callbacks if not isinstance(each, RNNTrainer)]
    processor = processor_of(getattr(learn.data, "x", None))
    if processor and (vocabulary := processor.tokenizer.pipeline.vocabulary):
        for module in learn.model.modules():
            if isinstance(module, MultiBatchEncoder):
                module.pad_idx = vocabulary.pad_id  # fastai masks id 1, whatever pads the data


@contextmanager
def continuing_a_prompt(learn: Any) -> Iterator[None]:
    """For a language model's `predict`."""
    with ExitStack() as undo:
        processor = processor_of(getattr(learn.data, "x", None))
        if processor and processor.tokenizer.pipeline.vocabulary:
            # After its end token, a model would start on another text.
            undo.callback(setattr, processor, "include_eos", processor.include_eos)
            processor.include_eos = False
        if isinstance(learn.model, HFModel):
            context: list[torch.Tensor] = []

            def with_context(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
                # fastai feeds only the newest token, since an LSTM remembers the others.
                context.extend(inputs)
                return torch.cat(context, dim=1)

            undo.enter_context(learn.model.register_forward_pre_hook(with_context))
        yield
