"""ULMFiT from end to end, with a tiny AWD-LSTM."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from fastai_fasttok.v1 import FastTokenizer
from tests.released import allow_paths_from_linux, needs_numpy_2
from tests.samples import TINY_LSTM

from fastai import text as fastai

STORED = Path(__file__).parent / "stored"
SENTENCE = "Return the NAME of the file."


def language_model(data):
    config = {**fastai.awd_lstm_lm_config, **TINY_LSTM}
    return fastai.language_model_learner(data, fastai.AWD_LSTM, config, pretrained=False)


def classifier(data):
    config = {**fastai.awd_lstm_clas_config, **TINY_LSTM}
    return fastai.text_classifier_learner(data, fastai.AWD_LSTM, config=config, pretrained=False)


def in_fresh_process(folder, expression):
    program = (
        "import json, sys, fastai_fasttok.v1\nfrom fastai.text import load_learner\n"
        f"learn = load_learner(sys.argv[1])\nprint(json.dumps({expression}))"
    )
    return json.loads(
        subprocess.check_output([sys.executable, "-c", program, folder]).splitlines()[-1]
    )


@pytest.fixture
def shown(monkeypatch):
    pages = []
    monkeypatch.setattr("IPython.display.display", lambda page: pages.append(page.data))
    return pages


@pytest.mark.filterwarnings("error:.*pin_memory")
def test_ulmfit(frames, tmp_path, shown):
    tokenizer = FastTokenizer(pre_rules=[*fastai.defaults.text_pre_rules, lambda t: t.strip()])
    options = {
        "tokenizer": tokenizer,
        "text_cols": ["title", "text"],
        "mark_fields": True,
        "bs": 16,
    }
    fastai.TextLMDataBunch.from_df(tmp_path, *frames, **options).save("lm.pkl")
    lm_data = fastai.load_data(tmp_path, "lm.pkl", bs=16)
    lm_data.show_batch()
    assert "xxfld 2" in shown.pop()
    learn = language_model(lm_data)
    before = learn.validate()[0]
    learn.fit(2, 1e-2)
    assert learn.validate()[0] < before
    assert len(learn.predict(SENTENCE, n_words=20)) > len(SENTENCE) + 1
    learn.save_encoder("encoder")
    learn.load(learn.save("whole", return_path=True).stem)

    test = frames[1][:5]
    fastai.TextClasDataBunch.from_df(tmp_path, *frames, test, vocab=lm_data.vocab, **options).save()
    learn = classifier(fastai.load_data(tmp_path, bs=16))
    learn.data.show_batch()
    assert "xxbos xxfld 1" in shown.pop()
    learn.load_encoder("encoder")
    learn.fit(1)
    probabilities = learn.get_preds(fastai.DatasetType.Test, ordered=True)[0]
    assert probabilities.shape == (5, 3)
    fields = [test.title[0], test.text[0]]
    assert learn.data.one_item(fields)[0][0].tolist() == list(learn.data.test_ds.x.items[0])
    wanted = learn.predict(fields)[2].tolist()
    learn.export()
    assert in_fresh_process(tmp_path, f"learn.predict({fields})[2].tolist()") == pytest.approx(
        wanted
    )


@pytest.mark.parametrize(
    "labels", [{"label_cols": "tags", "label_delim": ";"}, {"label_cols": ["long", "short"]}]
)
def test_multi_label(frames, tmp_path, labels):
    data = fastai.TextClasDataBunch.from_df(
        tmp_path, *frames, tokenizer=FastTokenizer(), bs=16, **labels
    )
    learn = classifier(data)
    learn.fit(1)
    wanted = learn.predict(SENTENCE)[2]
    assert wanted.shape == (data.c,)
    learn.export()
    loaded = fastai.load_learner(tmp_path, test=[SENTENCE, SENTENCE])
    assert torch.allclose(loaded.get_preds(fastai.DatasetType.Test)[0][0], wanted, atol=1e-6)


def test_an_exported_language_model_predicts(frames, tmp_path):
    language_model(
        fastai.TextLMDataBunch.from_df(tmp_path, *frames, tokenizer=FastTokenizer())
    ).export()
    assert fastai.load_learner(tmp_path).predict("The", n_words=20).startswith("The ")


@needs_numpy_2
def test_format_1_opens(monkeypatch):
    allow_paths_from_linux(monkeypatch)
    learn = fastai.load_learner(STORED, "export-1.pkl")
    ids = learn.data.one_item(SENTENCE)[0][0]
    assert learn.data.vocab.textify(ids) == "xxbos xxmaj return the xxup name of the file ."
    assert str(learn.predict(SENTENCE)[0]) in learn.data.classes
    data = fastai.load_data(STORED, "data-1.pkl", bs=4)
    assert list(data.train_ds.x.items[0]) == ids.tolist()
