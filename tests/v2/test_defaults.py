"""Where stock fastai gives a wrong result or leaks, this package gives the right one or refuses."""

import pickle

import pandas as pd
import pytest
import torch

from fastai_fasttok import FastTokError, v2
from tests import released, samples
from tests.v2.helpers import batches, our_tokenizer
from tests.v2.test_workflow import classifier

from fastai.text import all as stock

pytestmark = pytest.mark.filterwarnings("ignore:load_learner")

LABELS = ["toxic", "obscene", "insult"]
FRAME = pd.DataFrame({"text": ["a fine film", "you idiot"] * 10, "label": ["good", "bad"] * 10})
FRAME = FRAME.assign(toxic=[0, 1] * 10, obscene=0.0, insult=[False, True] * 10, score=0.5)
LOADING = {"bs": 4, "num_workers": 0}
SECRET = "patient jsmith has hepatitis"


def from_df(frame=FRAME, **options):
    columns = {"text_col": "text", "label_col": "label"}
    return v2.TextDataLoaders.from_df(
        frame, **{"tok": our_tokenizer(), **LOADING, **columns, **options}
    )


def from_csv(frame, **options):
    frame.to_csv("labels.csv", index=False)
    return v2.TextDataLoaders.from_csv(".", tok=our_tokenizer(), **LOADING, **options)


def from_corpus(frame, **options):
    our_tokenizer().encode(frame.text).save("tokens", frame.drop(columns="text"))
    corpus = our_tokenizer().encode([]).load("tokens")
    return v2.TextDataLoaders.from_corpus(corpus, **LOADING, **options)


def from_block(frame, label_col, y_block=stock.MultiCategoryBlock, module=v2, **options):
    blocks = v2.TextBlock.from_df("text", tok=our_tokenizer()), y_block
    block = module.DataBlock(blocks, getters=[stock.ColReader("text"), stock.ColReader(label_col)])
    return block.dataloaders(frame, **LOADING, **options)


ROUTES = [from_df, from_csv, from_corpus, from_block]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("route", ROUTES)
def test_each_column_of_0_and_1_is_a_target(route):
    dls = route(FRAME, label_col=LABELS)
    assert list(dls.vocab[1]) == LABELS
    wanted = FRAME[LABELS].loc[dls.valid_ds.items.index].astype(float).values.tolist()
    assert [target.tolist() for _, target in dls.valid_ds] == wanted
    assert sorted(dls.valid.one_batch()[1].tolist()) == sorted(wanted)
    with pytest.raises(FastTokError, match="RegressionBlock for scores"):
        route(FRAME, label_col=["toxic", "score"])


@pytest.mark.parametrize("route", [from_df, from_csv, from_corpus])
def test_columns_may_be_a_slice_of_the_frames(route):
    names = FRAME.columns
    texts = {} if route is from_corpus else {"text_col": names[names == "text"]}
    assert list(route(FRAME, label_col=names[names.isin(LABELS)], **texts).vocab[1]) == LABELS


def test_new_rows_need_every_text_column():
    frame = FRAME.rename(columns={"text": "body"})
    dls = from_df(frame, text_col=["label", "body"], label_col="toxic")
    with pytest.raises(FastTokError, match="no text column 'body'"):
        dls.test_dl(FRAME)


def test_show_results_with_several_labels(monkeypatch):
    pages = []
    monkeypatch.setattr("IPython.display.display", lambda page: pages.append(page.data))
    classifier(from_df(FRAME[1::2], label_col=LABELS)).show_results(max_n=1)
    assert "<td>toxic;insult</td>" in pages.pop()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("column", "options"),
    [
        ("label", {"label_col": "label", "y_block": stock.CategoryBlock}),
        ("score", {"label_col": "score", "y_block": stock.RegressionBlock}),
        ("obscene", {"label_col": LABELS}),
    ],
)
def test_a_missing_label_is_refused(route, column, options):
    frame = FRAME.assign(**{column: FRAME[column].where(FRAME.index != 7)})
    with pytest.raises(FastTokError, match=f"no label in the column '{column}'.*is row 7"):
        route(frame, **options)


@pytest.mark.parametrize("specials", [["xxpad", "xxunk"], ["a", "film", "[UNK]", "[PAD]"]])
def test_padding_and_unknown_words_get_their_own_ids(specials):
    vocab = [*specials, "xxbos", "fine"]
    dls = from_df(text_vocab=vocab)
    pad, unknown = (next(t for t in specials if name in t.lower()) for name in ("pad", "unk"))
    for loaders in (dls, pickle.loads(pickle.dumps(dls))):
        [ids] = loaders.test_dl(["fine a it", "jazz"]).one_batch()
        assert [vocab[i] for i in ids[1]] == ["xxbos", unknown, pad, pad]
    learn = classifier(dls)
    together = learn.get_preds(dl=dls.test_dl(["fine fine a fine", "jazz"]))[0][1]
    assert torch.allclose(together, learn.predict("jazz")[2], atol=1e-6)


def test_a_vocabulary_that_cannot_be_padded_is_refused():
    for vocab, lacking in ((["xxunk", "film"], "pad token"), (["a", "xxpad"], "unknown words")):
        with pytest.raises(FastTokError, match=lacking):
            from_df(text_vocab=vocab)
    steps = [v2.Tokenizer(our_tokenizer()), v2.Numericalize(["xxpad", "xxunk"])]
    with pytest.raises(FastTokError, match=r"Pad_Chunk\(pad_idx=0\)"):
        v2.SortedDL(stock.Datasets(list(FRAME.text), [steps]), before_batch=stock.pad_input)


def exported(learn):
    learn.export("export.pkl")
    return (learn.path / "export.pkl").read_bytes()


@pytest.mark.parametrize("module", [v2, stock])
@pytest.mark.parametrize("dl_type", [v2.SortedDL, stock.TfmdDL])
def test_an_export_holds_no_rare_or_predicted_word(module, dl_type):
    frame = FRAME.assign(text=[SECRET, *FRAME.text[1:]])
    learn = classifier(from_block(frame, "label", stock.CategoryBlock, module, dl_type=dl_type))
    learn.dls.tokenizer.rules = [str.strip, *learn.dls.tokenizer.rules]
    learn.predict("a zebra")
    assert learn.dls.numericalize.o2i["okapi"] == 0
    export = exported(learn)
    assert b"idiot" in export
    assert not any(word in export for word in (b"jsmith", b"zebra", b"okapi"))
    assert learn.dls.counter["jsmith"] == 1


def test_an_export_holds_no_path_of_the_training_texts(tmp_path):
    samples.write_folders(tmp_path / "private")
    text = v2.TextBlock.from_folder(tmp_path / "private", tok=our_tokenizer())
    getters = {"get_items": stock.get_text_files, "get_y": stock.parent_label}
    dls = v2.DataBlock((text, stock.CategoryBlock), **getters).dataloaders(tmp_path / "private")
    for loaders in (dls, from_corpus(FRAME)):
        assert tmp_path.name.encode() not in exported(classifier(loaders))


def test_an_export_names_no_private_class():
    pytest.importorskip("fasttransform", reason="fastai 2.7 pickles the types that it has seen")
    names = released.names_in(pickle.dumps(exported(classifier(from_df())), 4))
    assert not {name for name in names if "._pickles." in name and name.split(".")[-1].istitle()}


@pytest.mark.parametrize("is_lm", [False, True])
@pytest.mark.parametrize("rules", [None, [str.strip, stock.lowercase]])
def test_an_edited_training_file_is_tokenized_again(is_lm, rules, tmp_path):
    for row, (text, label) in enumerate(FRAME[["text", "label"]].values):
        (tmp_path / label / f"{row}.txt").mk_write(text)
    options = {"is_lm": is_lm, "rules": rules, "tok": our_tokenizer(), "bs": 1, "num_workers": 0}
    dls = v2.TextDataLoaders.from_folder(tmp_path, valid_pct=0.2, **options)
    file = dls.train_ds.items[0]
    file.write_text("you fine fine idiot a film")
    wanted = dls.test_dl([file.read_text()])
    assert batches(dls.test_dl([file])) == batches(wanted)
    assert dls.test_dl([file]).dataset[0][0].tolist() == wanted.dataset[0][0].tolist()


@pytest.fixture(scope="module")
def gpt2():
    return v2.FastTokenizer.from_hf("openai-community/gpt2")


def test_a_language_models_documents_are_separated(gpt2, tmp_path):
    for row, text in enumerate(FRAME.text):
        (tmp_path / f"{row}.txt").write_text(text)
    options, end = {"is_lm": True, "tok": gpt2, **LOADING}, gpt2.eos_token_id
    block = v2.DataBlock(v2.TextBlock(gpt2, is_lm=True))
    for dls in (
        from_df(**options),
        v2.TextDataLoaders.from_folder(tmp_path, valid_pct=0.2, **options),
        block.dataloaders(list(FRAME.text), **LOADING),
    ):
        assert {ids.tolist().index(end) - len(ids) for (ids,) in dls.train_ds} == {-1}
        assert end in dls.one_batch()[0]
        assert end not in dls.test_dl(["a prompt"]).items[0]
    for dls in (from_df(**options, include_eos=False), from_df(tok=gpt2)):
        assert end not in dls.train_ds[0][0]


def test_a_corpus_whose_documents_would_run_together_is_refused(gpt2):
    with pytest.raises(FastTokError, match="include_eos=True"):
        v2.TextDataLoaders.from_corpus(gpt2.encode(FRAME.text), is_lm=True, **LOADING)
    ended = gpt2.encode(FRAME.text + "<|endoftext|>")
    dls = v2.TextDataLoaders.from_corpus(ended, is_lm=True, **LOADING)
    assert gpt2.eos_token_id in dls.one_batch()[0]


def test_a_list_is_a_row_or_tokens_by_the_text_columns_alone():
    def tokens(dls, item):
        return [dls.vocab[0][i] for i in dls.test_dl([item]).one_batch()[0][0]]

    one, two = from_df(), from_df(text_col=["label", "text"], label_col="toxic")
    assert tokens(one, ["a", "film"]) == tokens(two, stock.L(["a", "film"])) == ["a", "film"]
    assert tokens(two, ["xxbos", "film"]) == ["xxbos", "xxfld", "1", "xxbos", "xxfld", "2", "film"]
    with pytest.raises(FastTokError, match="a row has 1 text"):
        from_df(tok=released.small_model()).test_dl([["do", "it"]])


def test_a_classifier_of_pairs_refuses_single_texts(gpt2):
    frame, columns = FRAME.assign(title="a", body=FRAME.text), ["title", "body"]
    dls = from_df(frame.drop(columns="text"), text_col=columns, tok=gpt2)
    assert batches(dls.test_dl([["a", "a fine film"]])) == batches(dls.test_dl(frame[columns][:1]))
    for items in (["a fine film"], [("a", "b"), "c"], FRAME.text):
        with pytest.raises(FastTokError, match=r"is one text.*\['title', 'body'\]"):
            dls.test_dl(items)
    with pytest.raises(FastTokError, match="no text column 'title'"):
        dls.test_dl(FRAME[["text"]])
    prompted = from_df(frame.drop(columns="text"), text_col=columns, tok=gpt2, is_lm=True)
    assert prompted.test_dl(["a fine film"]).dataset[0][0].tolist() == [64, 3734, 2646]
