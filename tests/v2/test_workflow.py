"""Training, predicting and exporting, with a tiny AWD-LSTM."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import transformers

from fastai_fasttok import FastTokError
from fastai_fasttok.v2 import FastTokenizer, TextBlock, TextDataLoaders
from tests import samples
from tests.released import allow_paths_from_linux, needs_numpy_2

from fastai.text import all as fastai

STORED = Path(__file__).parent / "stored"
SENTENCE = "Return the NAME of the file."


def loaders(path=".", **options):
    options = {"text_col": "text", "label_col": "label", "bs": 16, "num_workers": 0, **options}
    return TextDataLoaders.from_df(samples.table(), path, **options)


def language_model(dls):
    config = {**fastai.awd_lstm_lm_config, **samples.TINY_LSTM}
    return fastai.language_model_learner(dls, fastai.AWD_LSTM, config, pretrained=False)


def classifier(dls):
    config = {**fastai.awd_lstm_clas_config, **samples.TINY_LSTM}
    return fastai.text_classifier_learner(dls, fastai.AWD_LSTM, config=config, pretrained=False)


def in_fresh_process(folder, expression):
    program = (
        "import json, sys\nfrom fastai.text.all import *\n"
        "lm, learn = (load_learner(f'{sys.argv[1]}/{name}.pkl') for name in ('lm', 'export'))\n"
        f"print('\\n' + json.dumps({expression}))"
    )
    return json.loads(
        subprocess.check_output([sys.executable, "-c", program, folder]).splitlines()[-1]
    )


def test_ulmfit(tmp_path):
    lm = language_model(loaders(tmp_path, is_lm=True))
    assert "xxbos" in str(lm.dls.show_batch(show=False)[2])
    before = lm.validate()[0]
    lm.fit(2, 1e-2)
    assert lm.validate()[0] < before
    assert lm.predict("Return the", n_words=5, no_bar=True).startswith("Return the ")
    lm.save_encoder("encoder")
    lm.export("lm.pkl")

    learn = classifier(loaders(tmp_path, text_vocab=lm.dls.vocab)).load_encoder("encoder")
    learn.dls.show_batch()
    learn.fit(1)
    wanted = learn.predict(SENTENCE)[2].tolist()
    dl = learn.dls.test_dl(pd.DataFrame({"text": [SENTENCE] * 2}))
    assert learn.get_preds(dl=dl)[0][0].tolist() == pytest.approx(wanted)
    learn.export()
    got, continued = in_fresh_process(
        tmp_path, f"[learn.predict({SENTENCE!r})[2].tolist(), lm.predict('The', 5, no_bar=True)]"
    )
    assert got == pytest.approx(wanted)
    assert continued.startswith("The ")


def test_a_hugging_face_tokenizer_brings_its_vocabulary_and_padding(tmp_path):
    reference = transformers.AutoTokenizer.from_pretrained(samples.MODEL)
    tok = FastTokenizer.from_hf(samples.MODEL, max_length=24)
    dls = loaders(tmp_path, tok=tok, text_col=["title", "text"], bs=8, val_bs=64)
    rows = samples.table().loc[dls.valid.items.index]
    wanted = reference(
        list(rows.title), list(rows.text), truncation=True, max_length=24, padding=True
    )
    assert sorted(dls.valid.one_batch()[0].tolist()) == sorted(wanted["input_ids"])
    dl = dls.test_dl([["a", "tokenizing"], ["a", "a b c d e"]])
    shown = dl.decode_batch(dl.one_batch())[1][0]
    assert "tokenizing" in shown
    assert "[PAD]" not in shown
    with pytest.raises(FastTokError, match="Leave vocab= out"):
        TextBlock.from_df("text", vocab=["a"], tok=tok)

    classifier(dls).export()
    language_model(loaders(tmp_path, tok=tok, is_lm=True)).export("lm.pkl")
    padded, continued = in_fresh_process(
        tmp_path,
        "[learn.dls.test_dl([['c', 'a b'], ['c', 'a']]).one_batch()[0].tolist(),"
        " lm.predict('tokenizing', 20, no_bar=True)]",
    )
    assert padded == reference(["c", "c"], ["a b", "a"], padding=True)["input_ids"]
    assert "tokenizing" in continued
    assert "##" not in continued


def test_source_code():
    frame = pd.DataFrame({"code": ["getURL = 10000  # R&amp;D"] * 10, "label": ["a", "b"] * 5})
    tok = FastTokenizer.from_cubert()
    dls = TextDataLoaders.from_df(frame, tok=tok, bs=2)
    wanted = ["xxbos", *tok.process_text(frame.code[0])]
    for dataset in (dls.train_ds, dls.test_dl([frame.code[0]]).dataset):
        assert [dls.vocab[0][i] for i in dataset[0][0]] == wanted


@pytest.mark.filterwarnings("ignore:load_learner")
@needs_numpy_2
def test_format_1_opens(monkeypatch):
    allow_paths_from_linux(monkeypatch)
    pytest.importorskip("fasttransform", reason="fastai 2.7 can't open 2.8's transforms")
    learn = fastai.load_learner(STORED / "export-1.pkl")
    dl = learn.dls.test_dl([SENTENCE])
    shown = dl.decode_batch(dl.one_batch())[0][0]
    assert shown == "xxbos xxmaj return the xxup name of the file ."
    assert learn.predict(SENTENCE)[0] in learn.dls.vocab[1]
