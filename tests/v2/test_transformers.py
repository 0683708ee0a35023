"""From a DataFrame to a trained transformers model, in fastai 2."""

import pandas as pd
import pytest
import torch
import transformers

from fastai_fasttok import FastTokError, v2
from tests import transformers_models as models
from tests.transformers_models import BERT, END, GPT2, TABLE

from fastai.text import all as stock

OPTIONS = {"valid_col": "valid", "bs": 8, "num_workers": 0}


def classifier_data(tok, columns="passage", table=TABLE):
    return v2.TextDataLoaders.from_df(
        table, text_col=columns, label_col="label", tok=tok, **OPTIONS
    )


def language_data(tok, **options):
    return v2.TextDataLoaders.from_df(
        TABLE, text_col="passage", is_lm=True, tok=tok, valid_col="valid", bs=2, **options
    )


def reloaded(learn, folder):
    learn.export(folder / "learner.pkl")
    with pytest.warns(UserWarning, match="pickle"):
        return stock.load_learner(folder / "learner.pkl")


@pytest.mark.parametrize("kind", [stock.Learner, stock.TextLearner])
@pytest.mark.parametrize(("name", "side", "columns"), models.CLASSIFIERS)
def test_a_classifier_gives_transformers_logits(name, side, columns, kind, tmp_path):
    theirs, tok = models.tokenizers_of(name, side)
    model = models.small(name)
    learn = kind(classifier_data(tok, columns), v2.HFModel(model, tok))
    before = models.their_logits(model, theirs, TABLE[columns][8:])
    learn.fit(1, 0.01)
    wanted = models.their_logits(model, theirs, TABLE[columns][8:])
    assert not torch.allclose(before, wanted)
    torch.testing.assert_close(learn.get_preds(act=stock.noop)[0], wanted)
    row = TABLE[columns].iloc[9]
    alone = models.their_logits(model, theirs, TABLE[columns][9:10])[0].softmax(0)
    loaded = reloaded(learn, tmp_path)
    for item in (list(row), tuple(row), row, pd.Series(list(row))):
        torch.testing.assert_close(loaded.predict(item)[2], alone)


def test_a_real_reranker_gives_its_own_scores():
    name, columns = "cross-encoder/ms-marco-MiniLM-L6-v2", ["question", "passage"]
    theirs, tok = models.tokenizers_of(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    table = TABLE[columns][:6]
    loader = classifier_data(tok, columns).test_dl(table.values.tolist())
    loss = stock.BCEWithLogitsLossFlat()
    learn = stock.Learner(classifier_data(tok, columns), v2.HFModel(model, tok), loss)
    scores = learn.get_preds(dl=loader, act=stock.noop)
    torch.testing.assert_close(scores[0], models.their_logits(model, theirs, table))


def test_a_list_is_a_rows_texts_or_else_its_tokens():
    dls = classifier_data(None, ["question", "passage"])
    row = TABLE.iloc[0]
    wanted = dls.test_dl([row]).one_batch()[0].tolist()
    tokens = [dls.vocab[0][number] for number in wanted[0]]
    for item in ([row.question, row.passage], stock.L(tokens)):
        assert dls.test_dl([item]).one_batch()[0].tolist() == wanted
    with pytest.raises(FastTokError, match="a row has 2 text"):
        dls.test_dl([["a", "b"], ["c"]])


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_language_model_reads_whole_streams_and_continues_a_prompt(side, tmp_path, monkeypatch):
    theirs, tok = models.tokenizers_of(GPT2, side)
    dls, model = language_data(tok, include_eos=True, seq_len=5), models.small_language_model()
    assert dls.valid_ds[0][0].tolist() == [*theirs(TABLE.passage[8]).input_ids, END]
    learn = stock.LMLearner(dls, v2.HFModel(model, tok), loss_func=stock.CrossEntropyLossFlat())
    learn.fit(1)
    ids = torch.tensor([[END, 11, 12, END]])
    torch.testing.assert_close(learn.model.eval()(ids), model(ids).logits)
    models.take_the_likeliest(monkeypatch)
    predicted = reloaded(learn, tmp_path).predict("It is", n_words=4, no_unk=False)
    assert predicted == "It is" + models.greedy_continuation(model, "It is", 4)


def test_include_eos_on_every_route(tmp_path):
    tok = models.tokenizers_of(GPT2)[1]
    for place, text in enumerate(TABLE.passage):
        (tmp_path / f"{place}.txt").write_text(text)
    options = {"tok": tok, "include_eos": True}
    in_folder = v2.TextDataLoaders.from_folder(tmp_path, valid_pct=0.5, is_lm=True, bs=2, **options)
    assert {int(row[0][-1]) for row in in_folder.train_ds} == {END}
    again = language_data(in_folder.tokenizer)
    assert {int(row[0][-1]) for row in again.train_ds} == {END}
    assert v2.tokenize_df(TABLE, "passage", **options)[1]["<|endoftext|>"] == len(TABLE)
    prose = language_data(None, include_eos=True, min_freq=1)
    assert prose.train_ds.items.text.iloc[0][-2:] == [".", "xxeos"]


def test_rows_too_long_for_the_model_are_refused():
    theirs, tok = models.tokenizers_of(BERT)
    table, model = TABLE.assign(passage=models.LONG), models.small(BERT)
    with pytest.raises(FastTokError, match=r"902 ids.*max_length=512"):
        stock.Learner(classifier_data(tok, table=table), v2.HFModel(model, tok))
    tok = v2.FastTokenizer.from_hf(theirs, 512)
    learn = stock.Learner(classifier_data(tok, table=table), v2.HFModel(model, tok))
    assert learn.get_preds()[0].shape == (8, 2)


def test_an_lstm_masks_the_models_pad_and_other_learners_are_left_alone():
    config = {**stock.awd_lstm_clas_config, "emb_sz": 8, "n_hid": 8, "n_layers": 1}
    for tok, pad_id in [(models.tokenizers_of(BERT)[1], 0), (None, 1)]:
        learn = stock.text_classifier_learner(
            classifier_data(tok), stock.AWD_LSTM, config=dict(config), pretrained=False
        )
        assert learn.model[0].pad_idx == pad_id
        assert not any("fasttok" in type(callback).__module__ for callback in learn.cbs)


def test_cubert_reaches_a_model(tmp_path):
    entries = ["<pad>_", "[CLS]_", "[SEP]_", *map(chr, range(32, 127))]
    (tmp_path / "vocabulary.txt").write_text("".join(f"'{entry}'\n" for entry in entries))
    tok = v2.FastTokenizer.from_cubert(tmp_path / "vocabulary.txt", max_length=200)
    model, columns = models.small(BERT), ["question", "passage"]
    learn = stock.Learner(classifier_data(tok, columns), v2.HFModel(model, tok))
    inputs = tok.encode_padded(*(TABLE[name][8:] for name in columns), return_tensors="pt")
    assert inputs["token_type_ids"].any()
    torch.testing.assert_close(learn.get_preds(act=stock.noop)[0], model(**inputs).logits)


def test_what_hfmodel_cant_use_is_named():
    theirs, tok = models.tokenizers_of(BERT)
    with pytest.raises(FastTokError, match=r"FastTokenizer\.from_hf"):
        v2.HFModel(models.small(BERT), theirs)
    with pytest.raises(FastTokError, match=r"FastTokenizer\.from_hf"):
        v2.HFModel(models.small(BERT), v2.FastTokenizer())
    with pytest.raises(FastTokError, match="with a head"):
        v2.HFModel(models.small(BERT, transformers.AutoModel), tok)(torch.tensor([[101, 102]]))
