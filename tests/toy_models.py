"""A model for pinned exports, since transformers' own pickles don't outlast its releases."""

from types import SimpleNamespace

import torch


class ScoresTokens(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = torch.nn.Parameter(torch.arange(22.0).reshape(11, 2) % 5)

    def forward(self, input_ids, attention_mask, **_):
        logits = (self.scores[input_ids] * attention_mask[..., None]).sum(dim=1)
        return SimpleNamespace(logits=logits)
