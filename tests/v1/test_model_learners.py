"""A fastai 1 learner, its data and an `HFModel` are checked against each other."""

from functools import partial

import pytest
import torch

from fastai_fasttok import FastTokError
from fastai_fasttok.v1 import FastTokenizer, HFModel
from tests import model_families as families
from tests import released
from tests.model_families import MASK, TABLE, TEXTS, assert_as_alone, tiny, tokenizers_for
from tests.samples import TINY_LSTM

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


def test_a_plain_learner_predicts_in_row_order():
    learn = learner_for(tiny("bert"), kind=fastai.Learner)
    assert_right_by_every_route(learn)
    for ds_type in (fastai.DatasetType.Train, fastai.DatasetType.Valid, fastai.DatasetType.Fix):
        logits, labels, losses = learn.get_preds(ds_type, fastai.noop, with_loss=True)
        assert_as_alone(logits, learn.model.model, tokenizers_for("encoder")[0])
        assert labels.tolist() == [0, 1] * 4
        wanted = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        torch.testing.assert_close(losses, wanted)


@pytest.mark.parametrize("wrap", [torch.nn.DataParallel, families.compiled])
def test_a_wrapped_model_is_checked_grouped_and_right(wrap):
    (theirs, tok), model = tokenizers_for("encoder"), tiny("bert")
    with pytest.raises(FastTokError, match="as tokenizer="):
        fastai.Learner(data_for(FastTokenizer(lang="xx")), wrap(HFModel(model, tok)))
    learn = fastai.Learner(data_for(tok, pad_idx=1, pad_first=True), wrap(HFModel(model, tok)))
    learn.freeze()
    trained = families.changed_by(lambda: learn.fit(1), model)
    assert trained and not any("encoder" in name for name in trained)
    assert_as_alone(learn.get_preds(TEST, fastai.noop)[0], model, theirs)


def test_rows_that_the_model_cant_take_are_refused_at_once():
    with pytest.raises(FastTokError, match=r"Row 1 has 17 ids.*max_length=16"):
        learner_for(tiny("bert"), texts=["it", "so " * 15])
    with pytest.raises(FastTokError, match="padding_side"):
        learner_for(tiny("gpt2"), "left", texts=["it", "[END] it"])
    tok, pairs = tokenizers_for("encoder")[1], TABLE.assign(other="it")
    options = {"tokenizer": tok, "text_cols": ["text", "other"], "bs": 8, "num_workers": 0}
    data = fastai.TextClasDataBunch.from_df(".", pairs, pairs, **options)
    with pytest.raises(FastTokError, match="split_special_tokens"):
        fastai.Learner(data, HFModel(tiny("bert"), tok)).predict(["it [SEP] is", "so"])
    tok, model = tokenizers_for("decoder")[1], tiny("gpt2", "CausalLM")
    with pytest.raises(FastTokError, match="bptt=16"):
        fastai.LanguageLearner(data_for(tok, fastai.TextLMDataBunch), HFModel(model, tok))


def test_an_exported_language_model_with_few_positions_predicts(tmp_path):
    tok, model = tokenizers_for("decoder")[1], tiny("gpt2", "CausalLM")
    data = data_for(tok, fastai.TextLMDataBunch, tmp_path, bptt=4)
    learn = fastai.LanguageLearner(data, HFModel(model, tok))
    learn.export()
    texts = []
    for each in (learn, fastai.load_learner(tmp_path)):
        torch.manual_seed(0)
        texts.append(each.predict("it is", 3))
    assert texts[0] == texts[1] != "it is"


def test_a_head_with_the_classes_in_another_order_gives_the_right_labels(tmp_path):
    folder = tmp_path / "my-secret-project"
    tiny("bert", id2label={0: "yes", 1: "no"}).save_pretrained(folder)
    model = type(tiny("bert")).from_pretrained(folder)
    learn = learner_for(model, path=tmp_path)
    learn.export()
    assert b"my-secret-project" not in (tmp_path / "export.pkl").read_bytes()
    own = families.each_alone(model, tokenizers_for("encoder")[0])[0]
    for each in (learn, fastai.load_learner(tmp_path)):
        label, _, chances = each.predict(TEXTS[0])
        assert str(label) == model.config.id2label[int(own.argmax())]
        torch.testing.assert_close(chances, own.softmax(0).flip(0))


def test_a_model_that_is_assigned_later_gets_the_datas_order():
    learn = learner_for(tiny("bert", id2label={0: "yes", 1: "no"}))
    wanted = learn.get_preds()[0]
    learn.model = HFModel(learn.model.model, learn.model.tokenizer)
    torch.testing.assert_close(learn.get_preds()[0], wanted)


def test_a_model_inside_the_users_module_gets_its_padding_and_is_checked():
    (theirs, tok), model = tokenizers_for("encoder"), tiny("bert")
    learn = fastai.Learner(data_for(tok, pad_first=True), families.Around(HFModel(model, tok)))
    assert_as_alone(learn.get_preds(TEST, activ=fastai.noop)[0], model, theirs)
    with pytest.raises(FastTokError, match="tokenizer= to the data"):
        fastai.Learner(data_for(tokenizers_for("decoder")[1]), learn.model)
    swapped = HFModel(tiny("bert", id2label={0: "yes", 1: "no"}), tok)
    with pytest.raises(FastTokError, match="id2label"):
        fastai.Learner(learn.data, families.Around(swapped))


@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_an_lstm_gets_the_padding_that_it_needs(kind, tmp_path):
    tok, config = tokenizers_for(kind)[1], {**fastai.awd_lstm_clas_config, **TINY_LSTM}
    data = data_for(tok, path=tmp_path)
    learn = fastai.text_classifier_learner(data, fastai.AWD_LSTM, config=config, pretrained=False)
    learn.export()
    for each in (learn, fastai.load_learner(tmp_path, test=fastai.TextList(TEXTS), num_workers=0)):
        batch = next(iter(each.data.test_dl))[0]
        assert each.model[0].pad_idx == tok.pad_token_id == batch[-1, 0]
        assert (batch[:, -1] != tok.pad_token_id).all()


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
    for outputs in (1, 3):
        with pytest.raises(FastTokError, match="num_labels=2"):
            learner_for(tiny("bert", num_labels=outputs))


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


def test_frozen_bfloat16_weights_stay_bfloat16_until_they_are_unfrozen():
    model = tiny("bert").bfloat16()
    model.bert.requires_grad_(False)
    learn = learner_for(model)
    assert families.changed_by(lambda: learn.fit(1), model) == {
        "classifier.weight",
        "classifier.bias",
    }
    assert {weight.dtype for weight in model.bert.parameters()} == {torch.bfloat16}
    learn.unfreeze()
    assert "bert.embeddings.LayerNorm.weight" in families.changed_by(
        lambda: learn.fit(1, 1e-5), model
    )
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


def test_an_export_keeps_the_order_of_classes_that_its_weights_were_trained_with(tmp_path):
    learn = learner_for(tiny("bert"), path=tmp_path)
    classes = list(learn.data.classes)
    # As in release 0.1.0, the head was trained in the data's order, whatever its `id2label` says.
    learn.model.model.config.id2label = dict(enumerate(map(str, classes[::-1])))
    wanted = learn.predict(TEXTS[0])[2]
    learn.export()
    assert not torch.allclose(wanted, wanted.flip(0))
    torch.testing.assert_close(fastai.load_learner(tmp_path).predict(TEXTS[0])[2], wanted)


@pytest.mark.parametrize("is_used", [True, False])
def test_the_padding_is_that_of_the_collate_fn_that_makes_the_batches(is_used):
    learn = learner_for(tiny("bert"))
    loader = learn.data.test_dl.dl if is_used else learn.data.test_dl
    loader.collate_fn = partial(fastai.pad_collate, pad_idx=1, pad_first=True)
    assert_right_by_every_route(learn)


def test_a_loaded_model_takes_the_batches_of_its_test_set(tmp_path):
    learner_for(tiny("bert"), path=tmp_path, pad_idx=1, pad_first=True).export()
    learn = fastai.load_learner(tmp_path, test=fastai.TextList(TEXTS), num_workers=0)
    [(ids, _)] = learn.data.test_dl
    logits = learn.model.eval()(ids)[torch.tensor(list(learn.data.test_dl.sampler)).argsort()]
    assert_as_alone(logits.detach(), learn.model.model, tokenizers_for("encoder")[0])
