"""A fastai 2 learner, its data and an `HFModel` are checked against each other."""

from functools import partial

import pytest
import torch

from fastai_fasttok import FastTokError, FastTokWarning, v2
from tests import model_families as families
from tests import released
from tests.model_families import MASK, TABLE, TEXTS, assert_as_alone, tiny, tokenizers_for

from fastai.text import all as stock

STORED = released.TESTS / "v2/stored/one-parameter-group"
OPTIMIZERS = {
    "adam": stock.Adam,
    "ranger": stock.ranger,
    "torch": partial(stock.OptimWrapper, opt=torch.optim.AdamW),
}


def data_for(tok, table=TABLE, kind=v2.TextDataLoaders, **options):
    columns = {"text_col": "text", "label_col": "label", "valid_col": "valid"}
    return kind.from_df(table, tok=tok, bs=8, num_workers=0, **columns, **options)


def learner_for(model, side="right", padding=None, kind=stock.Learner, **options):
    tok = tokenizers_for(families.kind_of(model), side)[1]
    dls = data_for(tok)
    for loader in dls.loaders if padding else ():
        loader.before_batch = stock.Pipeline(padding)
    return kind(dls, v2.HFModel(model, tok), **options)


def assert_right_by_every_route(learn):
    model = learn.model.model
    theirs = tokenizers_for(families.kind_of(model))[0]
    for loader in (None, learn.dls.test_dl(TEXTS, bs=3)):
        assert_as_alone(learn.get_preds(dl=loader, act=stock.noop)[0], model, theirs)
    alone = families.each_alone(model, theirs)[0].softmax(0)
    torch.testing.assert_close(learn.predict(TEXTS[0])[2], alone)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "bart", "t5", "xlnet"])
def test_a_trained_and_exported_classifier(family, side, tmp_path):
    learn = learner_for(tiny(family), side, path=tmp_path)
    learn.fine_tune(1, 1e-3)
    learn.export()
    assert_right_by_every_route(learn)
    with pytest.warns(UserWarning, match="pickle"):
        loaded = stock.load_learner(tmp_path / "export.pkl")
    torch.testing.assert_close(loaded.predict(TEXTS[2])[2], learn.predict(TEXTS[2])[2])


@pytest.mark.parametrize(
    ("family", "padding"),
    [
        ("bert", stock.pad_input),
        ("bert", stock.Pad_Chunk(seq_len=4)),
        ("bert", lambda samples: stock.pad_input(samples, pad_idx=2, pad_first=True)),
        ("gpt2", stock.Pad_Chunk(families.END, seq_len=4)),
        ("t5", stock.Pad_Chunk(families.PAD, seq_len=4)),
    ],
)
def test_other_padding_is_masked(family, padding):
    assert_right_by_every_route(learner_for(tiny(family), padding=padding))


def test_padding_that_looks_like_text_is_refused():
    with pytest.raises(FastTokError, match="pad_idx=5"):
        learner_for(tiny("gpt2"), padding=stock.pad_input)


def test_one_text_that_contains_the_separator_is_no_pair():
    model, texts = tiny("bert"), ["it [SEP] is good", "so"]
    learn = learner_for(model)
    logits = learn.get_preds(dl=learn.dls.test_dl(texts), act=stock.noop)[0]
    assert_as_alone(logits, model, tokenizers_for("encoder")[0], texts)


def test_data_with_other_ids_is_refused():
    tok, learn = tokenizers_for("encoder")[1], learner_for(tiny("bert"))
    for dls in (data_for(v2.FastTokenizer(lang="xx")), data_for(tokenizers_for("decoder")[1])):
        with pytest.raises(FastTokError, match="as tok="):
            stock.Learner(dls, learn.model)
        with pytest.raises(FastTokError, match="as tok="):
            learn.get_preds(dl=dls.valid)
    with pytest.raises(FastTokError, match="backwards"):
        stock.Learner(data_for(tok, backwards=True), learn.model)


def test_the_classes_must_suit_the_head():
    with pytest.raises(FastTokError, match="num_labels=2"):
        learner_for(tiny("bert", num_labels=1)).fit(1)
    with pytest.warns(FastTokWarning, match="num_labels=2"):
        learner_for(tiny("bert", num_labels=3)).fit(1)
    with pytest.warns(FastTokWarning, match="in the model's order"):
        learner_for(tiny("bert", id2label={0: "YES", 1: "NO"})).fit(1)


class Masking(stock.Callback):
    def before_batch(self):
        ids = self.x.clone()
        ids[:, 0] = MASK
        self.learn.xb, self.learn.yb = (ids,), (self.x,)


@pytest.mark.parametrize("head", ["MaskedLM", "CausalLM"])
def test_an_encoder_needs_masking_to_learn_language(head):
    tok, model = tokenizers_for("encoder")[1], tiny("bert", head)
    dls, loss = data_for(tok, is_lm=True, seq_len=4), stock.CrossEntropyLossFlat()
    learn = stock.LMLearner(dls, v2.HFModel(model, tok), loss_func=loss)

    def refused():
        with pytest.raises(FastTokError, match="Mask the inputs"):
            learn.fit(1)

    assert not families.changed_by(refused, model)
    assert families.changed_by(lambda: learn.fit(1, cbs=Masking()), model)


def test_a_bfloat16_checkpoint_trains():
    model = tiny("llama").bfloat16()
    learn = learner_for(model)
    assert "model.norm.weight" in families.changed_by(lambda: learn.fit(1, 1e-5), model)
    assert_right_by_every_route(learn)
    learn.model.bfloat16()
    assert learn.get_preds()[0].dtype == torch.float32


@pytest.mark.parametrize("kind", [stock.Learner, stock.TextLearner])
def test_gradual_unfreezing(kind):
    model = tiny("bert")
    model.bert.embeddings.position_embeddings.requires_grad_(False)
    learn = learner_for(model, kind=kind, train_bn=False)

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
