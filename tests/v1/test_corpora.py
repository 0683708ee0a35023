"""`databunch_from_corpus` on chosen rows of a corpus, against stock's `from_df` on those rows."""

import pickle
import warnings

import numpy as np
import pytest

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.errors import InputError
from fastai_fasttok.storage import encode_files
from fastai_fasttok.v1 import FastTokenizer, databunch_from_corpus
from tests import samples
from tests.v1.common import epoch

from fastai.text import TextClasDataBunch, TextLMDataBunch, Tokenizer

TABLE = samples.table()[:60]
LOADING = {"bs": 8, "num_workers": 0}


def contents(make, *arguments, **options):
    np.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", FastTokWarning)
        data = make(".", *arguments, **options, **LOADING)
    loaders = [data.train_dl, data.valid_dl, data.test_dl]
    return {
        "itos": data.vocab.itos,
        "batches": list(map(epoch, loaders)),
        "new text": data.one_item("The file")[0].tolist(),
    }


def from_stock(bunch, *rows, **options):
    tables = (TABLE.iloc[each] for each in rows)
    return contents(bunch.from_df, *tables, tokenizer=Tokenizer(n_cpus=1), **options)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    TABLE.to_csv(folder / "all.csv", index=False)
    return encode_files(folder / "all.csv", folder / "tokens", keep="label")


@pytest.mark.parametrize(
    ("bunch", "options"),
    [
        (TextLMDataBunch, {}),
        (TextClasDataBunch, {"max_vocab": 90, "min_freq": 1}),
        (TextClasDataBunch, {"classes": ["logging", "tarfile"]}),  # which drops training rows
    ],
)
@pytest.mark.filterwarnings("ignore:You are labelling")
def test_a_fold_has_the_vocabulary_and_batches_of_from_df(stored, bunch, options):
    rows = np.split(np.random.default_rng(0).permutation(len(TABLE)), [36, 48])
    train, valid, test = (stored[each] for each in rows)
    labels = "label" if bunch is TextClasDataBunch else None
    got = contents(databunch_from_corpus, train, valid, labels, test=test, **options)
    assert got == from_stock(bunch, *rows, **options)


def test_rows_without_xxbos_are_warned_of_and_the_remedy_gives_from_dfs_data(tmp_path):
    def saved(texts):
        FastTokenizer().encode(texts).save(tmp_path / "tokens", TABLE[["label"]])
        return TokenizedCorpus.load(tmp_path / "tokens")

    rows = slice(20, 60), slice(10, 20), slice(0, 10)
    corpus = saved(TABLE.text)
    with pytest.warns(FastTokWarning, match='lack xxbos.*encode."xxbos " . df') as caught:
        databunch_from_corpus(".", corpus[20:], corpus[:20], "label", **LOADING)
    assert sum(each.category is FastTokWarning for each in caught) == 1
    train, valid, test = map(saved("xxbos " + TABLE.text).__getitem__, rows)
    got = contents(databunch_from_corpus, train, valid, "label", test=test)
    assert got == from_stock(TextClasDataBunch, *rows)


@pytest.mark.parametrize("by_rule", [False, True])
def test_new_texts_get_one_xxbos_however_the_corpus_got_its_own(by_rule):
    tokenizer = FastTokenizer(pre_rules=[lambda text: "xxbos " * by_rule + text])
    corpus = tokenizer.encode("xxbos " * (not by_rule) + TABLE.text)
    data = databunch_from_corpus(".", corpus, corpus, tokenizer=tokenizer, **LOADING)
    for text in ["the"] if by_rule else ["the", "xxbos the"]:
        assert data.vocab.textify(data.one_item(text)[0][0]) == "xxbos the"


@pytest.mark.parametrize(
    ("tokenizer", "prefix", "message"),
    [
        (FastTokenizer, "", "test corpus's rows lack xxbos"),
        (lambda: FastTokenizer(post_rules=[]), "xxbos ", "test corpus was made with another"),
    ],
)
def test_a_test_corpus_unlike_the_training_rows_is_refused(stored, tokenizer, prefix, message):
    test = tokenizer().encode(prefix + TABLE.text)
    with pytest.raises(FastTokError, match=message):
        databunch_from_corpus(".", stored, stored, "label", test=test, **LOADING)


def test_texts_in_place_of_a_corpus_are_refused(stored):
    with pytest.raises(FastTokError, match="test= takes a TokenizedCorpus, not DataFrame"):
        databunch_from_corpus(".", stored, stored, "label", test=TABLE)


def test_text_columns_in_another_order_are_refused(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("title,text,body,label\n" + "A,b,c,0\nD,e,f,1\n" * 4)
    train, swapped, renamed = (
        encode_files(file, tmp_path / "".join(names), text=names, keep="label")
        for names in (["title", "text"], ["text", "title"], ["title", "body"])
    )
    with pytest.raises(InputError, match=r"test corpus has the text columns \['text', 'title'\]"):
        databunch_from_corpus(tmp_path, train, train, "label", test=swapped)
    with pytest.raises(InputError, match="in that order"):
        databunch_from_corpus(tmp_path, train, train, "label", text_cols=["text", "title"])
    assert len(databunch_from_corpus(tmp_path, train, renamed, "label", bs=2).valid_ds) == 8


def test_the_items_of_a_corpus_refuse_an_edit_and_convert_to_an_array(stored):
    items = databunch_from_corpus(".", stored[:40], stored[40:], "label", bs=8).train_ds.x.items
    with pytest.raises(ValueError, match="read-only"):
        items[3][1] = 7
    rows = [row.tolist() for row in items]
    for converted in (np.asarray(items), pickle.loads(pickle.dumps(items))):
        assert [row.tolist() for row in converted[:40]] == rows
