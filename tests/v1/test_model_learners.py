"""A fastai 1 learner, its data and an `HFModel` are checked against each other."""

import pytest
import torch

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.v1 import FastTokenizer, HFModel
from tests import model_families as families
from tests import released
from tests.model_families import MASK, TABLE, TEXTS, assert_as_alone, tiny, tokenizers_for

from fastai import text as fastai

STORED = released.TESTS / "v1/stored/one-parameter-group"
TEST = fastai.DatasetType.Test


def data_for(tok, kind=fastai.TextClasDataBunch, path=".", texts=TEXTS, **options):
    frames = TABLE[:8], TABLE[8:], TABLE[: len(texts)].assign(text=texts)
    return kind.from_df(path, *frames, tokenizer=tok, bs=8, num_workers=0, **options)


def learner_for(model, side="right", kind=fastai.RNNLearner, **options):
    tok = tokenizers_for(families.kind_of(model), side)[1]
    return kind(data_for(tok, **options), HFModel(model, tok))


def assert_right_by_every_route(learn, texts=TEXTS):
    model = learn.model.model
    theirs = tokenizers_for(families.kind_of(model))[0]
    assert_as_alone(learn.get_preds(TEST, activ=fastai.noop)[0], model, theirs, texts)
    alone = families.each_alone(model, theirs, texts)[0].softmax(0)
    torch.testing.assert_close(learn.predict(texts[0])[2], alone)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "bart", "t5", "xlnet"])
def test_a_trained_and_exported_classifier(family, side, tmp_path):
    learn = learner_for(tiny(family), side, path=tmp_path)
    learn.freeze()
    learn.fit(1, slice(1e-3))
    assert_right_by_every_route(learn)
    learn.export()
    loaded = fastai.load_learner(tmp_path, test=fastai.TextList(TEXTS), num_workers=0)
    assert_right_by_every_route(loaded)


@pytest.mark.parametrize(
    ("family", "padding"),
    [("bert", {"pad_idx": 1}), ("bert", {"pad_first": True}), ("gpt2", {"pad_first": True})],
)
def test_other_padding_is_masked(family, padding):
    assert_right_by_every_route(learner_for(tiny(family), **padding))


def test_padding_that_looks_like_text_is_refused():
    with pytest.raises(FastTokError, match="pad_idx=5"):
        learner_for(tiny("gpt2"), pad_idx=1)


def test_one_text_that_contains_the_separator_is_not_a_pair():
    texts = ["it [SEP] is good", "so"]
    assert_right_by_every_route(learner_for(tiny("bert"), texts=texts), texts)


def test_a_plain_learner_warns_that_its_predictions_are_sorted():
    with pytest.warns(FastTokWarning, match="RNNLearner"):
        learner_for(tiny("bert"), kind=fastai.Learner).get_preds(TEST)


def test_data_with_other_ids_is_refused():
    learn = learner_for(tiny("bert"))
    stock = fastai.Tokenizer(lang="xx", n_cpus=1)
    for tok in (stock, FastTokenizer(lang="xx"), tokenizers_for("decoder")[1]):
        learn.data = data_for(tok)
        for action in (lambda: fastai.Learner(learn.data, learn.model), lambda: learn.fit(1)):
            with pytest.raises(FastTokError, match="as tokenizer="):
                action()
    with pytest.raises(FastTokError, match="backwards"):
        learner_for(tiny("bert"), backwards=True)


def test_the_classes_must_suit_the_head():
    with pytest.raises(FastTokError, match="num_labels=2"):
        learner_for(tiny("bert", num_labels=1)).fit(1)


class Masking(fastai.Callback):
    def on_batch_begin(self, last_input, **_):
        ids = last_input.clone()
        ids[:, 0] = MASK
        return {"last_input": ids, "last_target": last_input}


def test_a_masked_model_needs_masking_and_its_tied_weights_stay_frozen():
    tok, model = tokenizers_for("encoder")[1], tiny("bert", "MaskedLM")
    data = data_for(tok, fastai.TextLMDataBunch, bptt=4)
    learn = fastai.LanguageLearner(data, HFModel(model, tok))
    with pytest.raises(FastTokError, match="Mask the inputs"):
        learn.fit(1)
    learn.freeze()
    trained = families.changed_by(lambda: learn.fit(1, callbacks=Masking()), model)
    assert "cls.predictions.bias" in trained and all(name.startswith("cls.") for name in trained)


def test_a_bfloat16_checkpoint_trains():
    model = tiny("llama").bfloat16()
    learn = learner_for(model)
    assert "model.norm.weight" in families.changed_by(lambda: learn.fit(1, 1e-5), model)
    assert_right_by_every_route(learn)


def test_gradual_unfreezing():
    model = tiny("bert")
    learn = learner_for(model)
    parts = ["embeddings", "layer.0", "layer.1", "classifier"]
    for frozen in (-1, -2, 0):
        learn.freeze_to(frozen)
        names = families.changed_by(lambda: learn.fit(1, slice(1e-3, 1e-2)), model)
        assert [part for part in parts if any(part in name for name in names)] == parts[frozen:]


def test_a_state_saved_with_one_group_gives_each_weight_its_own_averages():
    """The file holds a learner after one epoch, which the release with one group saved."""
    averages, default = [], learner_for(tiny("bart"), path=STORED)
    one_group = [torch.nn.Sequential(*fastai.flatten_model(default.model))]
    own = fastai.Learner(default.data, default.model, layer_groups=one_group)
    assert len(default.layer_groups) > len(own.layer_groups) == 1
    for learn in (default, own):
        learn.model_dir = "."
        state = learn.load("adam").opt.opt.state
        averages.append([state[weight]["exp_avg"] for weight in learn.model.parameters()])
    torch.testing.assert_close(*averages)
