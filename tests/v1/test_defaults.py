"""With default settings, the result is right, or an error names the remedy."""

import io
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pandas as pd
import pytest

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.storage import encode_files
from fastai_fasttok.v1 import FastProcessor, FastTokenizer, databunch_from_corpus, speed_up
from tests.v1.common import epoch, plain, reloaded, saved
from tests.v1.test_workflow import classifier

from fastai import text as fastai

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

FRAME = pd.DataFrame({"label": ["good", "bad"] * 8, "text": ["a fine film", "zzz"] * 8})
FRAME = FRAME.assign(title="look", toxic=[0, 1] * 8, rude=0, odd=[1, 1, 0, 0] * 4)
LOADING = {"bs": 2, "num_workers": 0}
WORDS = ["xxbos", "a", "fine", "film"]


def from_df(frame=FRAME, bunch=fastai.TextClasDataBunch, **options):
    return bunch.from_df(".", frame, frame, **{"tokenizer": FastTokenizer(), **LOADING, **options})


def split(processor=None, **options):
    processor = processor or FastProcessor()
    texts = fastai.TextList.from_df(FRAME, cols="text", processor=processor, **options)
    return texts.split_by_idx([0, 1])


def stored(folder, frame=FRAME, **options):
    frame.to_parquet(folder / "all.parquet")
    keep = [name for name in ("label", "toxic", "rude", "odd") if name in frame]
    options = {"text": "text", "keep": keep, **options}
    return encode_files(folder / "all.parquet", folder / "tokens", **options)


@pytest.mark.parametrize("bunch", [fastai.TextClasDataBunch, fastai.TextLMDataBunch])
@pytest.mark.parametrize("rows", [slice(0, 12), list(range(12))], ids=["slice", "list"])
def test_saved_data_holds_the_chosen_rows_of_a_corpus_and_nothing_else(bunch, rows, tmp_path):
    frame = FRAME[["label", "text"]].copy()
    frame.loc[12:, ["label", "text"]] = "hiddenlabel", "hiddenword hiddenword"
    corpus = stored(tmp_path, frame.astype({"label": "category"}))
    labels = "label" if bunch is fastai.TextClasDataBunch else None
    data = databunch_from_corpus(".", corpus[rows], corpus[:4], labels, test=corpus[4:6], **LOADING)
    file, pickled = saved(data), pickle.dumps(data.label_list)
    for secret in ("hiddenlabel", "hiddenword", tmp_path.name, "site-packages"):
        assert secret.encode() not in file + pickled
    wanted = [epoch(loader) for loader in (data.fix_dl, data.test_dl)]
    del corpus, data  # Windows can't replace files that are open
    stored(tmp_path, frame[12:])
    loaded = fastai.load_data(".", io.BytesIO(file), no_check=True, **LOADING)
    assert [epoch(loader) for loader in (loaded.fix_dl, loaded.test_dl)] == wanted


def test_a_loaders_workers_open_a_stored_corpus_themselves(tmp_path):
    corpus = stored(tmp_path)
    dataset = databunch_from_corpus(".", corpus, corpus, "label", **LOADING).train_ds
    sent = bytes(ForkingPickler.dumps(dataset))
    assert tmp_path.name.encode() in sent
    assert plain(list(pickle.loads(sent))) == plain(list(dataset))


@pytest.mark.parametrize(
    "tokenizer", [FastTokenizer, lambda: fastai.Tokenizer(lang="xx", n_cpus=1)]
)
def test_an_export_holds_no_rare_or_predicted_words(tokenizer):
    frame = FRAME.copy()
    frame.loc[0, "text"] = "rareword"
    learn = speed_up(classifier(from_df(frame, tokenizer=tokenizer())))
    learn.predict("patient jsmith")
    learn.data.add_test(["patient mjones"])
    learn.export(file := io.BytesIO())
    assert b"film" in file.getvalue()
    assert not any(word in file.getvalue() for word in (b"rareword", b"jsmith", b"mjones"))


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
@pytest.mark.parametrize("route", ["stock", "speed_up", "FastProcessor"])
def test_a_missing_field_is_empty_text(route, missing):
    stock = fastai.Tokenizer(lang="xx", n_cpus=1)
    tokenizer = FastTokenizer() if route == "FastProcessor" else stock
    learn = classifier(from_df(text_cols=["title", "text"], tokenizer=tokenizer))
    data = (speed_up(learn) if route == "speed_up" else learn).data
    with pytest.warns(FastTokWarning, match="1 missing .* row 1"):
        data.add_test(np.array([["look", "zzz"], ["a film", missing]], object))
    assert [text.text for text in data.test_ds.x] == ["xxbos look zzz", "xxbos a film"]
    with pytest.warns(FastTokWarning, match="1 missing"):
        assert plain(data.one_item(["a film", missing])[0]) == [plain(data.test_ds.x[1])]


@pytest.mark.parametrize("column", ["label", "toxic", ["toxic", "rude"]])
def test_a_missing_label_is_an_error(column, tmp_path):
    frame = FRAME.assign(
        **{name: FRAME[name].mask(FRAME.index == 5) for name in ("label", "toxic")}
    )
    with pytest.raises(FastTokError, match=r"1 row.* missing label.* index 5\. Drop"):
        from_df(frame, label_cols=column)
    corpus = stored(tmp_path, frame)
    with pytest.raises(FastTokError, match=r"missing label.* index 5"):
        databunch_from_corpus(".", corpus, corpus, column)


@pytest.mark.parametrize(("good", "missing"), [(0.5, np.nan), ("good", None)])
def test_a_missing_label_from_a_function_or_a_list_is_an_error(good, missing):
    with pytest.raises(FastTokError, match=r"7 row.* missing label.* index 1"):
        split().label_from_func(lambda text: missing if text == "zzz" else good)
    with pytest.raises(FastTokError, match="missing label"):
        split().label_from_lists([good] * 14, [good, missing])


def test_a_filtered_list_takes_no_labels_from_its_whole_frame():
    texts = fastai.TextList.from_df(FRAME, cols="text", processor=FastProcessor())
    with pytest.raises(FastTokError, match="Filter the DataFrame"):
        texts.filter_by_func(lambda text: text == "zzz").split_none().label_from_df("label")


def test_several_label_columns_are_one_target_each(tmp_path):
    names, corpus = ["toxic", "rude", "odd"], stored(tmp_path)
    for data in (
        from_df(label_cols=names),
        databunch_from_corpus(".", corpus, corpus, names, bs=2),
    ):
        assert data.classes == names
        assert [plain(label) for label in data.valid_ds.y] == FRAME[names].values.tolist()
    assert from_df(label_cols=names, classes=list("abc")).classes == list("abc")
    for classes in (names[::-1], ["no", "yes"]):
        with pytest.raises(FastTokError, match="classes= can only rename them"):
            from_df(label_cols=names, classes=classes)


@pytest.mark.parametrize("first", [["xxpad", "xxunk"], ["xxunk", "zzz"], ["[PAD]", "[UNK]"]])
def test_a_vocabulary_that_would_confuse_padding_and_words_is_refused(first, tmp_path):
    vocab, corpus = fastai.Vocab([*first, *WORDS]), stored(tmp_path)
    steps = [fastai.TokenizeProcessor(tokenizer=FastTokenizer())]
    steps.append(fastai.NumericalizeProcessor(vocab=vocab))
    for make in (
        lambda: from_df(vocab=vocab),
        lambda: split(steps).label_from_df("label").databunch(**LOADING),
        lambda: databunch_from_corpus(".", corpus, corpus, "label", vocab=vocab, **LOADING),
    ):
        with pytest.raises(FastTokError, match="xxunk first and xxpad second"):
            make()


def test_a_pad_id_or_a_collate_function_of_the_users_is_used():
    def pad_last(samples):
        return fastai.pad_collate(samples, pad_idx=0, pad_first=False)

    vocab = fastai.Vocab(["[PAD]", "zzz", *WORDS])
    for options in ({"pad_idx": 0, "pad_first": False}, {"collate_fn": pad_last}):
        data = from_df(FRAME[:2], vocab=vocab, **options)
        assert plain(data.one_batch(fastai.DatasetType.Valid)[0]) == [[2, 3, 4, 5], [2, 1, 0, 0]]
        assert reloaded(data).vocab.itos == vocab.itos  # saved data always opens


def test_a_lists_vocabulary_is_used_or_refused():
    vocab, other = (fastai.Vocab(["xxunk", "xxpad", *words]) for words in (WORDS, WORDS[::-1]))
    assert split(vocab=vocab).label_for_lm().vocab is vocab
    steps = [fastai.TokenizeProcessor(tokenizer=FastTokenizer()), fastai.NumericalizeProcessor()]
    for processor in (FastProcessor(vocab=other), steps):
        with pytest.raises(FastTokError, match="Pass vocab= to the processor"):
            split(processor, vocab=vocab).label_for_lm()


def test_arguments_that_would_have_no_effect_are_refused(tmp_path):
    corpus = stored(tmp_path)
    for options in ({"classes": ["bad", "good"]}, {"label_delim": ";"}):
        with pytest.raises(FastTokError, match="label_cols="):
            databunch_from_corpus(".", corpus, corpus, **options)
    with pytest.raises(TypeError, match="label_col"):
        databunch_from_corpus(".", corpus, corpus, label_col="label")
    with pytest.raises(TypeError, match="text_vocab"):
        from_df(text_vocab=WORDS)


def test_new_rows_need_as_many_texts_as_the_corpus_had(tmp_path):
    corpus = stored(tmp_path, text=["title", "text"])
    data = databunch_from_corpus(".", corpus, corpus, "label", **LOADING)
    data = reloaded(data, **LOADING)
    assert plain(data.one_item(["look", "a fine film"])[0]) == [plain(data.train_ds.x[0])]
    for predict in (data.one_item, lambda text: data.add_test([text])):
        with pytest.raises(FastTokError, match=r"has 2 text.* these rows have 1"):
            predict("a fine film")
    with pytest.raises(FastTokError, match="text_cols= names 1"):
        databunch_from_corpus(".", corpus, corpus, "label", text_cols="text")
    prompted = databunch_from_corpus(".", corpus, corpus, **LOADING)
    assert prompted.vocab.textify(prompted.one_item("look")[0][0]) == "xxbos look"


@pytest.fixture(scope="module")
def gpt2():
    pytest.importorskip("tokenizers")
    return FastTokenizer.from_hf("openai-community/gpt2")


def test_a_language_models_documents_are_separated_by_every_route(gpt2, tmp_path):
    def are_ended(data):
        (is_ended,) = {row[-1] == gpt2.eos_token_id for row in data.train_ds.x.items}
        return is_ended

    FRAME.to_csv(tmp_path / "a.csv", index=False)
    for name in ("train", "valid"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("the end")
    bunch, options = fastai.TextLMDataBunch, {"tokenizer": gpt2, **LOADING}
    assert are_ended(from_df(bunch=bunch, tokenizer=gpt2))
    assert are_ended(bunch.from_csv(tmp_path, "a.csv", **options))
    assert are_ended(bunch.from_folder(tmp_path, **options))
    shared = FastProcessor(tokenizer=gpt2)
    classified = split(shared).label_from_df("label").databunch(**LOADING)
    assert are_ended(split(shared).label_for_lm().databunch(**LOADING))
    assert plain(classified.one_item("a fine film")[0]) == [plain(classified.train_ds.x[0])]
    assert not are_ended(from_df(bunch=bunch, tokenizer=gpt2, include_eos=False))
    assert not are_ended(from_df(tokenizer=gpt2))


def test_a_language_model_refuses_a_corpus_without_end_tokens(gpt2, tmp_path):
    def first_row(corpus):
        return plain(databunch_from_corpus(".", corpus, corpus, **LOADING).train_ds.x[0])

    with pytest.raises(FastTokError, match="include_eos=True"):
        first_row(gpt2.encode(FRAME.text))
    stored(tmp_path, tokenizer=gpt2, include_eos=True)
    row = first_row(TokenizedCorpus.load(tmp_path / "tokens"))
    assert row[-1] == gpt2.eos_token_id
    assert first_row(gpt2.encode(FRAME.text + "<|endoftext|>")) == row
