"""From a DataFrame to a trained transformers model, in fastai 1."""

import pytest
import torch

from fastai_fasttok import FastTokError
from fastai_fasttok.v1 import FastProcessor, HFModel
from tests import transformers_models as models
from tests.transformers_models import BERT, END, GPT2, TABLE

from fastai import text as fastai


def data_for(kind, tok, path=".", columns="passage", table=TABLE, **options):
    options = {"label_cols": "label", "num_workers": 0, "bs": 8, **options}
    return kind.from_df(path, table[:8], table[8:], tokenizer=tok, text_cols=columns, **options)


@pytest.mark.parametrize("kind", [fastai.Learner, fastai.RNNLearner])
@pytest.mark.parametrize(("name", "side", "columns"), models.CLASSIFIERS)
def test_a_classifier_gives_transformers_logits(name, side, columns, kind, tmp_path):
    theirs, tok = models.tokenizers_of(name, side)
    model = models.small(name)
    data = data_for(fastai.TextClasDataBunch, tok, tmp_path, columns)
    learn = kind(data, HFModel(model, tok))
    before = models.their_logits(model, theirs, TABLE[columns][8:])
    learn.fit(1, 0.01)
    wanted = models.their_logits(model, theirs, TABLE[columns][8:])
    assert not torch.allclose(before, wanted)
    torch.testing.assert_close(learn.get_preds(activ=fastai.noop)[0], wanted)
    learn.export()
    loaded, row = fastai.load_learner(tmp_path), TABLE[columns].iloc[9]
    alone = models.their_logits(model, theirs, TABLE[columns][9:10])[0].softmax(0)
    for item in (list(row), tuple(row), row):
        torch.testing.assert_close(loaded.predict(item)[2], alone)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_language_model_reads_whole_streams_and_continues_a_prompt(side, tmp_path, monkeypatch):
    theirs, tok = models.tokenizers_of(GPT2, side)
    data = data_for(fastai.TextLMDataBunch, tok, tmp_path, include_eos=True, bs=2, bptt=5)
    assert data.valid_ds.x.items[0].tolist() == [*theirs(TABLE.passage[8]).input_ids, END]
    model = models.small_language_model()
    learn = fastai.LanguageLearner(data, HFModel(model, tok))
    learn.fit(1)
    ids = torch.tensor([[END, 11, 12, END]])
    torch.testing.assert_close(learn.model.eval()(ids), model(ids).logits)
    learn.export()
    loaded = fastai.load_learner(tmp_path)
    models.take_the_likeliest(monkeypatch)
    for prompt in ("It is", "Another"):
        wanted = f"{prompt} {models.greedy_continuation(model, prompt, 4).strip(' ')}"
        assert loaded.predict(prompt, n_words=4, no_unk=False) == wanted


def test_documents_are_separated_by_default():
    data = data_for(fastai.TextLMDataBunch, models.tokenizers_of(GPT2)[1])
    assert {row[-1] for row in data.train_ds.x.items} == {END}


def test_rows_too_long_for_the_model_are_refused():
    tok, table = models.tokenizers_of(BERT)[1], TABLE.assign(passage=models.LONG)
    data = data_for(fastai.TextClasDataBunch, tok, table=table)
    with pytest.raises(FastTokError, match=r"902 ids.*max_length=512"):
        fastai.Learner(data, HFModel(models.small(BERT), tok))


@pytest.mark.parametrize("route", ["from_df", "label_from_df", "label_from_func"])
def test_a_classifier_of_pairs_refuses_single_texts(route):
    tok, columns = models.tokenizers_of(BERT)[1], ["passage", "passage"]
    if route == "from_df":
        data = data_for(fastai.TextClasDataBunch, tok, columns=columns)
    else:
        texts = fastai.TextList.from_df(TABLE, cols=columns, processor=FastProcessor(None, tok))
        label = getattr(texts.split_by_idx([0, 1]), route)
        data = label("label" if route == "label_from_df" else len).databunch(bs=2)
    assert data.one_item(["a", "b"])[0][0].tolist().count(tok.sep_token_id) == 2
    with pytest.raises(FastTokError, match=r"has 2 text\(s\) in each row, but these rows have 1"):
        data.one_item("a")
    with pytest.raises(FastTokError, match="these rows have 1"):
        data.add_test(fastai.TextList.from_df(TABLE, cols="passage"))
