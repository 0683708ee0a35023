"""`HFModel` under `distrib_ctx`, with fastai's own padding."""

import pytest
import torch

from fastai_fasttok import v2
from tests import two_processes
from tests.model_families import TABLE, tokenizers_for

from fastai.text import all as stock


@two_processes.needs_linux
def test_two_processes_give_each_row_its_logits_and_end_with_the_same_weights():
    pytest.importorskip("accelerate")
    first, second = two_processes.run_twice(__name__)
    assert first == second


class Compare(stock.Callback):
    def after_pred(self):
        two_processes.assert_as_alone(self.learn.model, self.x, self.pred)


def train():
    import fastai.distributed  # noqa: F401

    torch.Tensor.cuda = lambda tensor: tensor  # fastai moves the rows' order to a GPU to send it
    tok, model = tokenizers_for("encoder")[1], two_processes.watched_model()
    dls = v2.TextDataLoaders.from_df(
        TABLE, text_col="text", label_col="label", valid_col="valid", tok=tok, bs=2, num_workers=0
    )
    for loader in dls.loaders:
        loader.before_batch = stock.Pipeline(stock.pad_input)
    learn = stock.Learner(dls, v2.HFModel(model, tok), cbs=Compare())
    with learn.distrib_ctx(sync_bn=False):
        learn.fit(2)
    two_processes.report(model)


if __name__ == "__main__":
    train()
