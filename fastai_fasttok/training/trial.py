"""Tries a model on sample rows, to find out whether masked padding changes its logits."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from fastai_fasttok.engines.model_rows import SPECIAL
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.training.architectures import transformer_in
from fastai_fasttok.training.batch_formats import same_random_numbers_after, sample_ids


def sample_row(model: Any, engine: ModelEngine, length: int) -> torch.Tensor:
    """A batch of one row, on the model's device, with `length` ids between its special tokens."""
    template, text = engine.special_tokens(1), sample_ids(engine, 2 * length)[length:].tolist()
    parts = zip(template.columns, template.ids, strict=True)
    row = [each for column, own in parts for each in ([own] if column == SPECIAL else text)]
    return torch.tensor([row], device=next(model.parameters(), torch.empty(0)).device)


@contextlib.contextmanager
def trying(model: Any) -> Iterator[None]:
    """Ignore errors, since a model may run only on a GPU. A real fault shows at the first batch."""
    modes = {module: module.training for module in model.modules()}
    try:
        with contextlib.suppress(Exception), same_random_numbers_after(), torch.no_grad():
            model.eval()
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def ignores_padding(
    model: Any, engine: ModelEngine, run: Callable[..., torch.Tensor]
) -> bool | None:
    """Whether `run(ids, mask)` gives padded rows their own logits. None if it can't run now."""
    with trying(model), _with_random_head(model):
        rows = [sample_row(model, engine, length)[0] for length in (2, 7, 12)]
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1)
        together = run(ids, ids >= 0)
        alone = [run(row.repeat(2, 1), row.repeat(2, 1) >= 0)[0] for row in rows[:2]]
        if together.ndim > 2:  # logits for each token
            together = together[:, : len(rows[0])]
            alone = [logits[: len(rows[0])] for logits in alone]
        error = (together[:2] - torch.stack(alone)).abs().max()
        is_rough = any(parameter.element_size() < 4 for parameter in model.parameters())
        is_close = error <= (5e-2 if is_rough else 1e-4) * together.abs().max()
        # Logits that hardly depend on the text would prove nothing.
        return bool(is_close and 4 * error < (together[0] - together[1]).abs().max())
    return None


@contextlib.contextmanager
def _with_random_head(model: Any) -> Iterator[None]:
    """A weight that starts at or near zero would hide what its layer does with the padding."""
    transformer = transformer_in(model)
    body = set(() if transformer is None else transformer.base_model.parameters())
    weights = {p: p.data for p in model.parameters() if p.is_floating_point() and p.numel()}
    torch.default_generator.manual_seed(0)
    try:
        for parameter, weight in weights.items():
            if parameter not in body or not weight.any():
                inputs = weight[0].numel() if weight.ndim > 1 else 16
                parameter.data = weight + torch.randn(weight.shape).to(weight) / inputs**0.5
        yield
    finally:
        for parameter, weight in weights.items():
            parameter.data = weight
