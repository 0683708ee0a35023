"""`HFModel` after `to_distributed`, with fastai's own padding."""

import tempfile

import torch

from fastai_fasttok.v1 import HFModel
from tests import two_processes
from tests.model_families import TABLE, tokenizers_for

from fastai import distributed
from fastai import text as fastai


@two_processes.needs_linux
def test_two_processes_give_each_row_its_logits_and_end_with_the_same_weights():
    first, second = two_processes.run_twice(__name__)
    assert first == second


class Compare(fastai.LearnerCallback):
    def on_loss_begin(self, last_input, last_output, **_):
        two_processes.assert_as_alone(self.learn.model, last_input, last_output)


def train(folder):
    torch.distributed.init_process_group("gloo")
    parallel = distributed.DistributedDataParallel
    distributed.DistributedDataParallel = lambda model, **gpus: parallel(model)
    tok, model = tokenizers_for("encoder")[1], two_processes.watched_model()
    options = {"bs": 2, "num_workers": 0, "pad_idx": 1, "pad_first": True}
    data = fastai.TextClasDataBunch.from_df(folder, TABLE, TABLE, tokenizer=tok, **options)
    fastai.RNNLearner(data, HFModel(model, tok), callback_fns=Compare).to_distributed(0).fit(2)
    two_processes.report(model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        train(name)
