"""What fastai 2's learners need on a pretrained model's ids."""

from typing import Any

import torch

from fastai_fasttok.adapters.models import HFModel
from fastai_fasttok.v2.transforms import tokenizer_in

from fastai.callback.rnn import RNNCallback
from fastai.learner import Callback, defaults
from fastai.text.data import LMDataLoader
from fastai.text.learner import TextLearner
from fastai.text.models.core import SentenceEncoder


class AdaptLearner(Callback):  # type: ignore[misc]
    """One of fastai's default callbacks, which leaves each learner as soon as that is made."""

    def after_create(self) -> None:
        learn = self.learn
        learn.remove_cb(self)
        loader: Any = next(iter(getattr(learn.dls, "loaders", ())), None)
        if isinstance(learn.model, HFModel):
            learn.model.reads_streams = isinstance(loader, LMDataLoader)
            if isinstance(learn, TextLearner):
                learn.add_cb(NoActivations())
        lists = getattr(getattr(loader, "dataset", None), "tls", [None])[0]
        if (step := tokenizer_in(lists)) and (vocabulary := step.tok.pipeline.vocabulary):
            for module in learn.model.modules():
                if isinstance(module, SentenceEncoder):
                    module.pad_idx = vocabulary.pad_id  # fastai masks id 1, whatever pads the data


class NoActivations(Callback):  # type: ignore[misc]
    """A text learner expects an LSTM's activations beside the logits, to regularize them."""

    order = RNNCallback.order - 1

    def after_pred(self) -> None:
        nothing = torch.zeros(1, 1, device=self.pred.device)
        self.learn.pred = self.pred, nothing, nothing


def install() -> None:
    defaults.callbacks.append(AdaptLearner)
