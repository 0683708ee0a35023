"""Files of weights run no code, and files from 2019 load, predict, validate and train."""

import io
import json
import os
import pickle
import shutil

import numpy as np
import pytest
import torch

from fastai_fasttok import FastTokError
from fastai_fasttok.v1 import speed_up
from tests import released

from fastai import text as fastai

OLD = released.TESTS / "v1/stored/from-2019"
THEN = json.loads((OLD / "answers.json").read_text())
SIZES = {"emb_sz": 4, "n_hid": 4, "n_layers": 2}
OPTIONS = {"bs": 4, "num_workers": 0}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    released.allow_paths_from_linux(monkeypatch)
    torch.manual_seed(0)
    return shutil.copytree(OLD, tmp_path / "old")


def classifier(folder):
    config = {**fastai.awd_lstm_clas_config, **SIZES}
    data = fastai.load_data(folder, "data_clas.pkl", **OPTIONS)
    return fastai.text_classifier_learner(
        data, fastai.AWD_LSTM, config=config, lin_ftrs=[4], pretrained=False, model_dir="."
    )


def assert_predicts_as_then(learn):
    for text, wanted in THEN["probabilities"].items():
        assert learn.predict(text)[2].tolist() == pytest.approx(wanted, abs=1e-5)


def assert_trains_every_lstm(learn):
    weights = [p for name, p in learn.model.named_parameters() if name.endswith("hh_l0_raw")]
    before = [weight.clone() for weight in weights]
    learn.fit(1, 1e-2, wd=0)
    assert len(weights) == 2 and not any(map(torch.equal, before, weights))
    assert np.isfinite(learn.validate()[0])


@pytest.mark.parametrize("name", ["data_lm.pkl", "data_clas.pkl"])
def test_old_data_has_its_ids(name, folder):
    for file in (name, io.BytesIO((folder / name).read_bytes())):
        data = fastai.load_data(folder, file, **OPTIONS)
        assert [row.tolist() for row in data.valid_ds.x.items] == THEN["ids"]
        assert len(data.one_batch()[0]) == 4


def test_an_old_classifier_predicts_validates_and_trains(folder):
    learn = fastai.load_learner(folder, "classifier.pkl")
    assert_predicts_as_then(learn)
    assert_predicts_as_then(speed_up(fastai.load_learner(folder, "classifier.pkl")))
    learn.data = fastai.load_data(folder, "data_clas.pkl", **OPTIONS)
    assert learn.validate()[0] == pytest.approx(THEN["loss"], abs=1e-5)
    assert_trains_every_lstm(learn)
    learn.export("again.pkl")
    again = fastai.load_learner(folder, "again.pkl")
    torch.testing.assert_close(again.predict("So dull")[2], learn.predict("So dull")[2])


def test_an_old_language_model_predicts_and_trains(folder):
    learn = fastai.load_learner(folder, "language.pkl")
    learn.model.reset()
    chances = learn.pred_batch(batch=learn.data.one_item("A fine film."))[0][-1]
    assert chances.tolist() == pytest.approx(THEN["next"], abs=1e-5)
    learn.data = fastai.load_data(folder, "data_lm.pkl", bptt=5, **OPTIONS)
    assert_trains_every_lstm(learn)


@pytest.mark.parametrize("purge", [False, True])
def test_old_and_new_weights_load_with_their_optimizer(purge, folder):
    learn = classifier(folder).load("weights", purge=purge)
    assert_predicts_as_then(learn)
    assert learn.opt.opt.state
    learn.fit_one_cycle(1, slice(1e-3, 1e-2))
    learn.save("new")
    assert classifier(folder).load("new").opt.read_val("lr") == learn.opt.read_val("lr")


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch runs any file's code itself")
def test_weights_and_vocabularies_run_no_code(folder):
    learn, code = classifier(folder), MakesFolder(folder / "ran")
    torch.save(code, folder / "code.pth")
    (folder / "code.pkl").write_bytes(pickle.dumps(code))
    learn.data.vocab.save(folder / "itos.pkl")
    for load in (
        lambda: learn.load("code"),
        lambda: learn.load("code", purge=True),
        lambda: learn.load_encoder("code"),
        lambda: learn.load_pretrained(folder / "code.pth", folder / "itos.pkl"),
        lambda: learn.load_pretrained(folder / "weights.pth", folder / "code.pkl"),
    ):
        with pytest.raises((pickle.UnpicklingError, FastTokError)):
            load()
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("kind", [list, np.array, lambda tokens: list(np.array(tokens))])
def test_a_pretrained_vocabulary_may_be_a_list_or_an_array(kind, folder):
    source = fastai.load_learner(folder, "language.pkl")
    torch.save(source.model.state_dict(), folder / "source.pth")
    (folder / "itos.pkl").write_bytes(pickle.dumps(kind(source.data.vocab.itos), protocol=2))
    learn = fastai.language_model_learner(
        fastai.load_data(folder, "data_lm.pkl", **OPTIONS),
        fastai.AWD_LSTM,
        {**fastai.awd_lstm_lm_config, **SIZES},
        pretrained_fnames=["source", "itos"],
        model_dir=".",
    )
    assert learn.model[0].encoder.weight[:12].equal(source.model[0].encoder.weight[:12])
