"""A fastai 2 learner, its data and an `HFModel` are checked against each other."""

import copy

import pytest
import torch

from fastai_fasttok import FastTokError, v2
from tests import model_families as families
from tests.model_families import MASK, TABLE, TEXTS, assert_as_alone, tiny, tokenizers_for
from tests.samples import TINY_LSTM

from fastai.text import all as stock


def data_for(tok, table=TABLE, kind=v2.TextDataLoaders, text_col="text", **options):
    columns = {"text_col": text_col, "label_col": "label", "valid_col": "valid"}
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


@pytest.mark.parametrize("in_frame", [False, True])
def test_strings_without_text_columns_are_no_pairs(in_frame):
    (theirs, tok), model = tokenizers_for("encoder"), tiny("bert")
    texts = ["it [SEP] is good", "so"]
    get_x = stock.ColReader("text") if in_frame else stock.noop
    blocks = v2.TextBlock(v2.Tokenizer(tok)), stock.CategoryBlock
    options = {"get_y": lambda item: len(get_x(item)), "splitter": lambda _: ([0, 1], [0, 1])}
    items = TABLE[:2].assign(text=texts) if in_frame else texts
    dls = v2.DataBlock(blocks, get_x=get_x, **options).dataloaders(items, bs=2, num_workers=0)
    logits = stock.Learner(dls, v2.HFModel(model, tok)).get_preds(act=stock.noop)[0]
    assert_as_alone(logits, model, theirs, texts)


def test_data_with_other_ids_is_refused():
    tok, learn = tokenizers_for("encoder")[1], learner_for(tiny("bert"))
    for dls in (data_for(v2.FastTokenizer(lang="xx")), data_for(tokenizers_for("decoder")[1])):
        with pytest.raises(FastTokError, match="as tok="):
            stock.Learner(dls, learn.model, default_cbs=False)
        with pytest.raises(FastTokError, match="as tok="):
            learn.get_preds(dl=dls.valid)
    with pytest.raises(FastTokError, match="backwards"):
        stock.Learner(data_for(tok, backwards=True), learn.model)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_classes_must_suit_the_head(outputs):
    model = tiny("bert")
    model.classifier = torch.nn.Linear(16, outputs)
    for options in ({}, {"default_cbs": False}, {"loss_func": stock.LabelSmoothingCrossEntropy()}):
        with pytest.raises(FastTokError, match="num_labels=2"):
            learner_for(model, **options)
    own_loss = learner_for(model, loss_func=lambda logits, _: logits.mean())
    assert own_loss.get_preds()[0].shape == (8, outputs)


def learner_in_other_order(path="."):
    table = TABLE.assign(label=["a", "b", "c", "a"] * 4)
    tok, model = tokenizers_for("encoder")[1], tiny("bert", id2label={0: "B", 1: "C", 2: "A"})
    return stock.Learner(data_for(tok, table), v2.HFModel(model, tok), path=path)


def test_a_head_with_the_classes_in_another_order_gives_the_right_labels(tmp_path):
    learn = learner_in_other_order(tmp_path)
    learn.fit(1)
    own = torch.stack(families.each_alone(learn.model.model, tokenizers_for("encoder")[0]))
    learn.save("weights")
    learn.export()
    with pytest.warns(UserWarning, match="pickle"):
        loaded = stock.load_learner(tmp_path / "export.pkl")
    for each in (learn, loaded, learner_in_other_order(tmp_path).load("weights")):
        logits = each.get_preds(dl=each.dls.test_dl(TEXTS), act=stock.noop)[0]
        torch.testing.assert_close(logits, own[:, [2, 0, 1]])


def test_a_model_inside_the_users_module_gets_its_padding_and_is_checked():
    theirs, tok = tokenizers_for("encoder")
    model, texts = tiny("bert"), ["it [SEP] is good", "so"]
    learn = stock.Learner(
        data_for(tok, before_batch=stock.pad_input), families.Around(v2.HFModel(model, tok))
    )
    logits = learn.get_preds(dl=learn.dls.test_dl(texts), act=stock.noop)[0]
    assert_as_alone(logits, model, theirs, texts)
    with pytest.raises(FastTokError, match="as tok="):
        stock.Learner(data_for(v2.FastTokenizer(lang="xx")), learn.model)


@pytest.mark.parametrize("wrap", [families.Around, torch.nn.Sequential])
def test_another_order_of_classes_is_refused_if_the_users_code_reads_the_logits(wrap):
    learn = learner_in_other_order()
    with pytest.raises(FastTokError, match="id2label"):
        stock.Learner(learn.dls, wrap(v2.HFModel(learn.model.model, learn.model.tokenizer)))


def test_a_model_that_is_assigned_later_gets_the_datas_order():
    learn = learner_in_other_order()
    wanted = learn.get_preds()[0]
    learn.model = v2.HFModel(learn.model.model, learn.model.tokenizer)
    torch.testing.assert_close(learn.get_preds()[0], wanted)


def test_a_head_that_squeezes_its_output():
    class Squeezing(families.OwnHead):
        def forward(self, input_ids, attention_mask):
            return super().forward(input_ids, attention_mask).squeeze()

    theirs, tok = tokenizers_for("encoder")
    head, texts = Squeezing(lambda states, _: states.mean(1)).eval(), ["so", "it", "it is so"]
    ids = tok.encode_padded(texts, return_tensors="pt")["input_ids"]
    rows = (theirs(text, return_tensors="pt") for text in texts)
    wanted = torch.stack([head(row["input_ids"], row["attention_mask"]) for row in rows])
    torch.testing.assert_close(v2.HFModel(head, tok)(ids), wanted)


def test_weights_of_version_1_keep_the_datas_order(tmp_path):
    learn = learner_in_other_order(tmp_path)
    state = learn.model.state_dict()
    del state["class_order"]
    state._metadata[""]["version"] = 1
    learn.model.load_state_dict(state)
    learn.save("again")
    logits = learner_in_other_order(tmp_path).load("again").get_preds(act=stock.noop)[0]
    assert_as_alone(logits, learn.model.model, tokenizers_for("encoder")[0])


@pytest.mark.parametrize(
    ("family", "side", "text", "columns", "error"),
    [
        ("bert", "right", "so " * 15, "text", "17 ids.*max_length=16"),
        ("roberta", "right", "so " * 14, "text", "16 ids.*max_length=15"),
        ("gpt2", "right", "so " * 17, "text", "17 ids.*max_length=16"),
        ("bert", "right", "it [SEP] is", ["text", "other"], "split_special_tokens"),
        ("gpt2", "left", "[END] it is", "text", "padding_side"),
    ],
)
def test_a_row_that_the_model_cant_take_is_refused_at_once(family, side, text, columns, error):
    model, good = tiny(family), TABLE.assign(other="it")
    tok, bad = tokenizers_for(families.kind_of(model), side)[1], good.copy()
    bad.loc[11, "text"] = text
    with pytest.raises(FastTokError, match=f"(?i)row 3 .*{error}"):
        stock.Learner(data_for(tok, bad, text_col=columns), v2.HFModel(model, tok))
    learn = stock.Learner(data_for(tok, good, text_col=columns), v2.HFModel(model, tok))
    with pytest.raises(FastTokError, match=error):
        learn.get_preds(dl=learn.dls.test_dl(bad))


@pytest.mark.parametrize(
    ("family", "text"),
    [("bert", "so " * 14), ("llama", "so " * 40), ("t5", "so " * 40), ("gpt2", "it is [END]")],
)
def test_a_row_that_only_looks_unfit_gets_its_logits(family, text):
    learn, texts = (
        learner_for(tiny(family, pad_token_id=families.END if "END" in text else 0)),
        [text, "it"],
    )
    logits = learn.get_preds(dl=learn.dls.test_dl(texts), act=stock.noop)[0]
    model = learn.model.model
    assert_as_alone(logits, model, tokenizers_for(families.kind_of(model))[0], texts)


def test_rows_that_the_user_cuts_may_be_long():
    tok, table = tokenizers_for("encoder")[1], TABLE.assign(text="so " * 40)
    dls = data_for(tok, table)
    for loader in dls.loaders:
        loader.after_item = stock.Pipeline(stock.ItemTransform(lambda item: (item[0][:9], item[1])))
    assert len(stock.Learner(dls, v2.HFModel(tiny("bert"), tok)).get_preds()[0]) == 8


def test_ids_without_embeddings_and_batches_too_wide_are_refused():
    with pytest.raises(FastTokError, match="resize_token_embeddings"):
        learner_for(tiny("bert", vocab_size=10))
    tok, model = tokenizers_for("decoder")[1], tiny("gpt2", "CausalLM")
    with pytest.raises(FastTokError, match="seq_len=16"):
        stock.LMLearner(data_for(tok, is_lm=True), v2.HFModel(model, tok), loss_func=stock.noop)


def test_an_export_doesnt_name_the_models_folder(tmp_path):
    folder = tmp_path / "my-secret-project"
    tiny("bert").save_pretrained(folder)
    model = type(tiny("bert")).from_pretrained(folder)
    learner_for(model).export(tmp_path / "export.pkl")
    assert b"my-secret-project" not in (tmp_path / "export.pkl").read_bytes()
    assert model.name_or_path == model.config.name_or_path == str(folder)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_an_lstm_gets_the_padding_that_it_needs(kind, side, tmp_path):
    torch.manual_seed(0)
    config = {**stock.awd_lstm_clas_config, **TINY_LSTM}
    dls = data_for(tokenizers_for(kind, side)[1])
    learn = stock.text_classifier_learner(dls, stock.AWD_LSTM, 4, config, pretrained=False)
    embedding = learn.model[0].module.encoder.weight
    before = embedding[1].clone()
    learn.fit(2, 1e-2, wd=0)
    assert not embedding[1].equal(before)  # fastai's pad id is a word here
    learn.export(tmp_path / "export.pkl")
    with pytest.warns(UserWarning, match="pickle"):
        loaded = stock.load_learner(tmp_path / "export.pkl")
    alone = torch.stack([learn.predict(text)[2] for text in TEXTS])
    assert len(alone.unique(dim=0)) == len(TEXTS)
    other_data = data_for(tokenizers_for(kind, side)[1])
    for loader in (dls.valid, loaded.dls.test_dl(TEXTS), other_data.valid):
        torch.testing.assert_close(loaded.get_preds(dl=loader)[0], alone)


def test_an_lstm_reads_a_row_as_fastai_does_and_takes_any_batch():
    tok, config = tokenizers_for("decoder")[1], {**stock.awd_lstm_clas_config, **TINY_LSTM}
    learn = stock.text_classifier_learner(
        data_for(tok), stock.AWD_LSTM, 3, config, pretrained=False
    )
    fastais = stock.get_text_classifier(stock.AWD_LSTM, 11, 2, 3, config, pad_idx=families.END)
    fastais.load_state_dict(learn.model.state_dict())
    batch = tok.encode_padded([*TEXTS, ""], return_tensors="pt")["input_ids"]
    logits = learn.model.eval()(batch)[0]
    alone = [fastais.eval()(row[row != families.END][None])[0][0] for row in batch[:-1]]
    torch.testing.assert_close(logits[:-1], torch.stack(alone))
    assert logits.isfinite().all()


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


@pytest.mark.parametrize("get_x", [stock.ColReader(["text", "label"]), lambda r: [r.text] * 2])
def test_a_getter_that_gives_two_texts_is_refused(get_x):
    blocks = v2.TextBlock(tokenizers_for("encoder")[1]), stock.CategoryBlock
    with pytest.raises(FastTokError, match=r"TextBlock\.from_df"):
        v2.DataBlock(blocks, get_x=get_x, get_y=stock.ColReader("label")).dataloaders(TABLE, bs=2)


def test_a_tuple_of_texts_gives_the_ids_of_each_and_its_getter_runs_once_in_set_up():
    def both(row):
        calls.append(row.name)
        return row.text, "it is"

    (theirs, tok), calls = tokenizers_for("encoder"), []
    lists = stock.TfmdLists(TABLE, [both, v2.Tokenizer(tok), v2.Numericalize()])
    assert calls == [0]
    assert [ids.tolist() for ids in lists[1]] == theirs([TABLE.text[1], "it is"])["input_ids"]


def test_a_token_that_is_added_later_never_becomes_unknown():
    theirs = copy.deepcopy(tokenizers_for("encoder")[0])
    learn = stock.Learner(data_for(theirs), v2.HFModel(tiny("bert"), v2.FastTokenizer(theirs)))
    before = learn.dls.tokenizer("it is")
    theirs.add_tokens(["it is"])
    learn.dls.tokenizer.rules.append(str.strip)
    assert learn.dls.tokenizer("it is") == before
    learn.dls.tokenizer.tok = learn.model.tokenizer = v2.FastTokenizer(theirs)
    with pytest.raises(FastTokError, match="not made by the tokenizer"):
        learn.predict("it is")
