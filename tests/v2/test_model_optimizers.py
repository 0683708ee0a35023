"""An `HFModel`'s precision, parameter groups and optimizer states in fastai 2."""

from functools import partial

import pytest
import torch

from fastai_fasttok import v2
from tests import model_families as families
from tests import released
from tests.model_families import TEXTS, tiny, tokenizers_for
from tests.v2.test_model_learners import assert_right_by_every_route, data_for, learner_for

from fastai.text import all as stock

STORED = released.TESTS / "v2/stored/one-parameter-group"
OPTIMIZERS = {
    "adam": stock.Adam,
    "ranger": stock.ranger,
    "torch": partial(stock.OptimWrapper, opt=torch.optim.AdamW),
}


def test_a_bfloat16_checkpoint_trains():
    model = tiny("llama").bfloat16()
    learn = learner_for(model)
    assert "model.norm.weight" in families.changed_by(lambda: learn.fit(1, 1e-5), model)
    assert_right_by_every_route(learn)
    learn.model.bfloat16()
    assert learn.get_preds()[0].dtype == torch.float32


@pytest.mark.parametrize("trained", ["classifier", "layer.1", "word_embeddings", "bias"])
def test_frozen_bfloat16_weights_stay_bfloat16(trained):
    model = tiny("bert").bfloat16()
    for name, weight in model.named_parameters():
        weight.requires_grad = trained in name
    learn = learner_for(model, train_bn=False)
    changed = families.changed_by(lambda: learn.fit(1, 1e-5, wd=0), model)
    assert changed and all(trained in name for name in changed)
    for name, weight in model.named_parameters():
        assert weight.dtype == (torch.float32 if trained in name else torch.bfloat16)
    logits = learn.get_preds(act=stock.noop)[0]
    wanted = torch.stack(families.each_alone(model.float(), tokenizers_for("encoder")[0]))
    torch.testing.assert_close(logits, wanted, atol=0.1, rtol=0)
    ids = learn.model.tokenizer.encode_padded(TEXTS, return_tensors="pt")["input_ids"]
    torch.testing.assert_close(learn.model(ids), wanted)  # it is all float32 now


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        (stock.TextLearner, stock.noop),
        (stock.Learner, torch.nn.DataParallel),
    ],
)
def test_gradual_unfreezing(kind, wrap):
    model, tok = tiny("bert"), tokenizers_for("encoder")[1]
    model.bert.embeddings.position_embeddings.requires_grad_(False)
    learn = kind(data_for(tok), wrap(v2.HFModel(model, tok)), train_bn=False)

    def trained_parts(frozen):
        learn.freeze_to(frozen)
        names = families.changed_by(lambda: learn.fit(1, slice(1e-3, 1e-2)), model)
        parts = ["position", "word", "layer.0", "layer.1", "pooler", "classifier"]
        return [part for part in parts if any(part in name for name in names)]

    assert trained_parts(-1) == ["pooler", "classifier"]
    learn.create_opt()
    assert trained_parts(-2) == ["layer.1", "pooler", "classifier"]
    assert trained_parts(0) == ["word", "layer.0", "layer.1", "pooler", "classifier"]


def test_a_users_splitter_wins():
    learn = learner_for(tiny("bert"), splitter=stock.params)
    learn.create_opt()
    assert len(learn.opt.param_lists) == 1


@pytest.mark.filterwarnings("error:Could not load")
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_state_saved_with_one_group_trains_on_as_it_did(name):
    """The files hold a learner after one epoch, which the release with one group saved."""
    results = []
    for splitter in (stock.trainable_params, stock.params):
        model = tiny("bart", dropout=0.0)
        learn = learner_for(model, splitter=splitter, opt_func=OPTIMIZERS[name], path=STORED)
        learn.model_dir = "."
        with stock.no_random():
            learn.load(name).fit(1)
        results.append((len(learn.opt.param_lists), model.state_dict()))
    assert results[0][0] > results[1][0] == 1
    torch.testing.assert_close(results[0][1], results[1][1])
