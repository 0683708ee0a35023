"""`speed_up`, against the same export as stock loads it."""

import io
import random
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import spacy
import torch

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.v1 import FastTokenizer, speed_up
from tests import awkward, samples, shared
from tests.insides import done_by
from tests.v1.common import epoch

from fastai import text as stock

TABLE = samples.table()[:48]
_rng = random.Random(0)
TEXTS = [case["text"] for case in shared.cases()] + shared.texts("emotions", 20)
TEXTS += [awkward.random_text(_rng) for _ in range(20)] + ["a <ORT> z.B. 12 NAME", "", "nan", "a\0"]
# spaCy can't store a lone surrogate.
TEXTS = [text[:400] for text in TEXTS if not re.search("[\ud800-\udfff]", text)]
LOADING = {"bs": 8, "num_workers": 0}


def zero_digits(text):
    return re.sub(r"\d", "0", text)


class KeepsHyphens(stock.SpacyTokenizer):
    def __init__(self, lang):
        self.tok = spacy.blank(lang)
        self.tok.tokenizer.infix_finditer = re.compile("~").finditer


def tokenizer(*arguments, lang="xx", **options):
    """Stock makes spaCy anew for each call, which takes least time for this language."""
    return stock.Tokenizer(*arguments, lang=lang, n_cpus=1, **options)


def whole_vocab(tokenizer):
    tokens = tokenizer.process_all([*TEXTS, "None 7 0.5 1 2"])
    return stock.Vocab.create(tokens, 60000, 1)


def from_df(tokenizer, bunch=stock.TextClasDataBunch, **options):
    options |= {"tokenizer": tokenizer, "vocab": whole_vocab(tokenizer), **LOADING}
    return bunch.from_df(".", TABLE, TABLE, **options)


def with_own_settings(folder):
    own = tokenizer(
        KeepsHyphens,
        pre_rules=[zero_digits, *stock.defaults.text_pre_rules],
        post_rules=[stock.replace_all_caps, sorted],
        special_cases=["<ORT>"],
    )
    markers = {"mark_fields": True, "include_bos": False, "include_eos": True}
    return from_df(own, text_cols=["title", "text"], **markers)


def from_folder(folder):
    samples.write_folders(folder)
    return stock.TextClasDataBunch.from_folder(folder, tokenizer=tokenizer(), **LOADING)


def exported(data):
    is_lm = isinstance(data, stock.TextLMDataBunch)
    config = {
        **(stock.awd_lstm_lm_config if is_lm else stock.awd_lstm_clas_config),
        **samples.TINY_LSTM,
    }
    make = stock.language_model_learner if is_lm else stock.text_classifier_learner
    return export_of(make(data, stock.AWD_LSTM, config=config, pretrained=False))


def export_of(learn):
    learn.export(file := io.BytesIO())
    return file.getvalue()


def load(export, **options):
    return stock.load_learner(".", io.BytesIO(export), **LOADING, **options)


def quietly_sped_up(learn):
    with warnings.catch_warnings():
        warnings.simplefilter("error", FastTokWarning)
        assert speed_up(learn) is learn
    return learn


def on_new(learn, items, **options):
    learn.data.add_test(items, **options)
    return epoch(learn.data.test_dl)


def classifier_answers(learn, folder):
    frame = pd.DataFrame({"number": 7, "title": "A title", "text": TEXTS})
    found = [on_new(learn, TEXTS, label="logging"), on_new(learn, frame.text)]
    found.append(on_new(learn, stock.TextList.from_df(frame, cols=["title", "text"])))
    found.append(on_new(learn, stock.TextList.from_df(frame, cols=["number", "text"])))
    found.append(on_new(learn, stock.TextList.from_folder(folder).items[:12]))
    found.append(on_new(learn, ["A text", None, np.nan, 0.5, *TEXTS[-8:]]))
    found.append(on_new(learn, [b"some bytes", "A text", None, ["a", "list"]]))
    found += [learn.get_preds(stock.DatasetType.Test)[0].tolist(), str(learn.data.test_ds)]
    for item in ("a <ORT> z.B. 12\0", ["A title", "A text"], np.nan):
        text, label, _, chances = learn.predict(item, return_x=True)
        found.append((str(text), str(label), chances.tolist()))
    return found


@pytest.mark.filterwarnings("ignore::fastai_fasttok.FastTokWarning")  # of missing values
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda folder: from_df(tokenizer()), {}),
        (with_own_settings, {"backwards": True}),
        (from_folder, {"pad_first": False, "pad_idx": 0}),
    ],
    ids=["defaults", "own settings", "folder"],
)
def test_a_classifier_gives_stocks_answers_by_every_route(make, options, tmp_path):
    export = exported(make(tmp_path))
    samples.write_folders(tmp_path)
    learn = quietly_sped_up(load(export, **options))
    with done_by(rows=4 * len(TEXTS)):
        got = classifier_answers(learn, tmp_path)
    assert got == classifier_answers(load(export, **options), tmp_path)


def test_a_language_model_gives_stocks_answers():
    def answers(learn):
        torch.manual_seed(0)
        words = learn.predict("Return THE", 5), learn.beam_search("A <ORT>", 3, beam_sz=4)
        return words, learn.data.one_item(" ".join(TEXTS))[0].tolist()

    export = exported(from_df(tokenizer(lang="en"), stock.TextLMDataBunch))
    learn = quietly_sped_up(load(export))
    with done_by(rows=3):
        assert answers(learn) == answers(load(export))


@pytest.fixture(scope="module")
def export():
    return exported(from_df(tokenizer(pre_rules=[zero_digits])))


def test_a_learner_can_be_sped_up_twice_and_exported_again(export):
    def chances(export):
        return load(export, test=TEXTS[-20:]).get_preds(stock.DatasetType.Test)[0].tolist()

    again = export_of(quietly_sped_up(quietly_sped_up(load(export))))
    wanted = chances(export)
    with done_by(rows=20):
        assert chances(again) == wanted


def test_batches_need_no_text_until_the_rows_are_edited(export):
    def edited(learn):
        learn.data.test_ds.x.items[0] = np.array([5, 6])
        return next(iter(learn.data.test_dl))[0].tolist()

    ours, theirs = quietly_sped_up(load(export)), load(export)
    itos, ours.data.vocab.itos = ours.data.vocab.itos, []  # so stock's own batches would fail
    assert on_new(ours, TEXTS) == on_new(theirs, TEXTS)
    ours.data.vocab.itos = itos
    assert edited(ours) == edited(theirs)


class Shouting(stock.Tokenizer):
    def process_text(self, t, tok):
        return super().process_text(t.upper(), tok)


class ShoutingPieces(stock.SPProcessor):
    def process_one(self, item, join=True):
        return super().process_one(item.upper(), join)


def with_sentencepiece(folder):
    pytest.importorskip("sentencepiece")
    processor = ShoutingPieces(vocab_sz=150, n_cpus=1)
    texts = stock.TextList.from_df(TABLE, folder, "text", processor=processor)
    return texts.split_by_rand_pct().label_from_df("label").databunch(**LOADING)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda folder: from_df(tokenizer(stock.BaseTokenizer)), "BaseTokenizer is not spaCy's"),
        (lambda folder: from_df(Shouting(lang="xx", n_cpus=1)), "Shouting overrides fastai's"),
        (with_sentencepiece, "ShoutingPieces overrides fastai's"),
    ],
)
def test_another_tokenizer_is_left_working(make, reason, tmp_path):
    learn = load(exported(make(tmp_path)))
    wanted = learn.predict("Return the name")[2].tolist()
    with pytest.warns(FastTokWarning, match=reason):
        assert speed_up(learn).predict("Return the name")[2].tolist() == wanted


def test_a_learner_with_a_fast_tokenizer_stays_as_it_is():
    learn = load(exported(from_df(FastTokenizer())))
    ours = learn.data.processor[0].tokenizer
    assert quietly_sped_up(learn).data.processor[0].tokenizer is ours


def test_anything_but_a_text_learner_is_refused():
    with pytest.raises(FastTokError, match=r"takes a Learner, not str.*load_learner"):
        speed_up("export.pkl")
    numbers = torch.utils.data.TensorDataset(torch.ones(4, 1), torch.ones(4, 1))
    data = stock.DataBunch.create(numbers, numbers, bs=2, num_workers=0)
    with pytest.raises(FastTokError, match="text classifier or a language model"):
        speed_up(stock.Learner(data, torch.nn.Linear(1, 1)))


def test_texts_within_a_mixed_list_are_sped_up():
    steps = [stock.TokenizeProcessor(tokenizer=tokenizer()), stock.NumericalizeProcessor()]
    texts = stock.TextList.from_df(TABLE, cols="text", processor=steps)
    lists = stock.MixedItemList([texts], inner_df=TABLE).split_by_idx([0, 1]).label_from_df("label")
    learn = stock.Learner(lists.databunch(no_check=True, **LOADING), torch.nn.Linear(1, 1))
    [mixed] = lists.valid.x.processor
    wanted = mixed.process_one([TEXTS[-5]])[0].tolist()
    assert speed_up(learn) is learn
    with done_by(rows=1):
        assert mixed.process_one([TEXTS[-5]])[0].tolist() == wanted
