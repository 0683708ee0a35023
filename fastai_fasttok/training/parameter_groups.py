"""A transformers model's parameter groups, for freezing and for discriminative learning rates."""

from typing import Any

import torch

from fastai_fasttok.training.architectures import transformer_in

Group = list[torch.nn.Parameter]


def split(model: Any) -> list[Group]:
    """Groups for the embeddings, each layer and the head. Tied weights go with the embeddings."""
    transformer = transformer_in(model)
    if transformer is None:
        return [list(model.parameters())]
    body = transformer.base_model
    embeddings: Group = []
    layers: dict[tuple[str, str], Group] = {}
    after_layers: Group = []
    for name, parameter in body.named_parameters():
        if layer := _layer_of(body, name):
            layers.setdefault(layer, []).append(parameter)
        elif "pooler" not in name:  # a pooler may be untrained, so it joins the head
            (after_layers if layers and "emb" not in name else embeddings).append(parameter)
    groups = [embeddings, *layers.values()]
    in_body = {parameter for group in (*groups, after_layers) for parameter in group}
    if head := [parameter for parameter in model.parameters() if parameter not in in_body]:
        groups[-1] += after_layers
    # If all of the head's weights are tied, the final norm is the last group instead.
    return [group for group in (*groups, head or after_layers) if group]


def _layer_of(body: Any, name: str) -> tuple[str, str] | None:
    """The module that owns the outermost `ModuleList` with this parameter, and the index in it.

    The list's name is left out, because XLM has a separate list for each part of its layers.
    """
    parts = name.split(".")
    for depth in range(1, len(parts) - 1):
        path = ".".join(parts[:depth])
        if "emb" not in path and isinstance(body.get_submodule(path), torch.nn.ModuleList):
            return ".".join(parts[: depth - 1]), parts[depth]
    return None
