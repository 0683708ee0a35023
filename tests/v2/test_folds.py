"""Folds and test sets from a corpus that is tokenized once, against the same rows as texts."""

import pickle
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus, v2
from fastai_fasttok.storage import encode_files
from tests import released, samples
from tests.insides import from_recipe
from tests.v2.helpers import batches

from fastai.text import all as stock

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

TABLE = samples.table()[:90].assign(fold=np.arange(90) % 5)
KEPT = ["long", "label", "tags", "fold"]
LOADING = {"bs": 8, "num_workers": 0}
SHUFFLED = np.random.default_rng(0).permutation(90)
from_corpus = v2.TextDataLoaders.from_corpus


@cache
def tokenizer():
    return v2.FastTokenizer(fastai=2)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A stored corpus. Rows that are chosen from it by number are in memory."""
    path = tmp_path_factory.mktemp("corpus") / "tokens"
    tokenizer().encode(TABLE.text).save(path, TABLE[KEPT])
    return TokenizedCorpus.load(path)


def from_df(table=TABLE, **options):
    options = {"text_col": "text", "label_col": "label", **LOADING, **options}
    return v2.TextDataLoaders.from_df(table, **options)


def seen(make):
    stock.set_seed(0)
    dls = make()
    return dls.numericalize.vocab, list(dls.counter.items()), batches(dls.train, *dls)


@pytest.mark.parametrize("is_lm", [False, True])
def test_every_way_to_name_a_fold(corpus, is_lm):
    is_valid = TABLE.fold == 3
    table = TABLE.assign(is_valid=is_valid)
    wanted = seen(lambda: from_df(table, valid_col="is_valid", is_lm=is_lm))
    for splitter in (
        stock.ColSplitter("fold", on=3),
        stock.MaskSplitter(is_valid),
        stock.IndexSplitter(np.flatnonzero(is_valid)),
        lambda _: (np.flatnonzero(~is_valid), np.flatnonzero(is_valid)),
        lambda frame: (frame.fold != 3, frame.fold == 3),
    ):
        options = {"splitter": splitter, "is_lm": is_lm, **LOADING}
        assert seen(lambda options=options: from_corpus(corpus, **options)) == wanted


@pytest.mark.parametrize("rows", [SHUFFLED[:60], np.arange(90) % 3 > 0, slice(30, None)])
def test_chosen_rows_give_stocks_vocabulary_and_batches(corpus, rows):
    def with_stock():
        blocks = stock.TextBlock.from_df("text", n_workers=0), stock.CategoryBlock
        readers = {"get_x": stock.ColReader("text"), "get_y": stock.ColReader("label")}
        return stock.DataBlock(blocks, **readers).dataloaders(TABLE.iloc[rows], **LOADING)

    got = seen(lambda: from_corpus(corpus[rows], **LOADING))
    assert got == seen(with_stock)
    # Otherwise the order of the whole corpus would do, and this test would show nothing.
    counted = [token for token, _ in got[1]]
    assert counted != sorted(counted, key=corpus.itos.index)


def test_a_splitter_that_is_misused(corpus):
    with pytest.raises(FastTokError, match=r"takes a function.*IndexSplitter"):
        from_corpus(corpus, splitter=([0, 1], [2]))
    with pytest.raises(FastTokError, match="splitter= replaces"):
        from_corpus(corpus, splitter=stock.EndSplitter(), valid_pct=0.5, **LOADING)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"label_col": 0},
        {"is_lm": True},
        {"backwards": True, "label_col": "tags", "label_delim": ";"}
        | {"y_block": stock.MultiCategoryBlock},
    ],
)
def test_a_test_corpus_gives_the_batches_of_its_texts(corpus, options):
    dls = from_df(**options)
    for rows, with_labels in product([slice(None), SHUFFLED[:20]], [False, True]):
        got = dls.test_dl(corpus[rows], with_labels=with_labels)
        assert batches(got) == batches(dls.test_dl(TABLE.iloc[rows], with_labels=with_labels))
        assert "fast path cuts" in got.explain()


def test_a_test_loaders_items_are_a_table_as_usual(corpus):
    loader = from_df().test_dl(corpus, with_labels=True, bs=5)
    wanted = batches(loader)
    assert batches(pickle.loads(pickle.dumps(loader)), loader.new()) == wanted * 2
    assert list(loader.items.text) == corpus.to_lists()
    assert loader.dataset.decode(loader.dataset[3])[1] == TABLE.label[3]
    assert batches(loader) == wanted


def test_an_export_predicts_for_a_corpus_in_its_order(corpus, tmp_path):
    dls = from_corpus(corpus[:60], tmp_path, **LOADING)
    config = stock.awd_lstm_clas_config | samples.TINY_LSTM
    stock.text_classifier_learner(dls, stock.AWD_LSTM, config=config, pretrained=False).export()
    learn = stock.load_learner(tmp_path / "export.pkl")
    got, wanted = (
        learn.get_preds(dl=learn.dls.test_dl(rows, with_labels=True))
        for rows in (corpus[60:], TABLE[60:])
    )
    assert got[0].tolist() == wanted[0].tolist()
    assert [dls.vocab[1][i] for i in got[1]] == list(TABLE.label[60:])


def test_loaders_of_files_and_fastais_own_data_block(corpus, tmp_path):
    samples.write_folders(tmp_path)
    of_files = v2.TextDataLoaders.from_folder(tmp_path, **LOADING)
    block = stock.DataBlock(v2.TextBlock.from_df("text"), get_x=lambda row: row.text[:9])
    of_block = v2.TextDataLoaders(*block.dataloaders(TABLE, **LOADING).loaders)
    assert batches(of_files.test_dl(corpus)) == batches(of_files.test_dl(list(TABLE.text)))
    tokenized, _ = v2.tokenize_df(TABLE, "text")
    assert batches(of_block.test_dl(corpus)) == batches(of_block.test_dl(tokenized))
    with pytest.raises(FastTokError, match="can't take labels"):
        of_files.test_dl(corpus, with_labels=True)


def test_a_models_ids():
    tok = released.small_model()
    dls = from_df(tok=tok)
    assert batches(dls.test_dl(tok.encode(TABLE.text))) == batches(dls.test_dl(TABLE))
    with pytest.raises(FastTokError, match="another tokenizer"):
        dls.test_dl(tokenizer().encode(TABLE.text))


def test_labels_that_cannot_be_found():
    bare, by_position = tokenizer().encode(TABLE.text), from_df(label_col=0)
    for dls in (from_df(), by_position):
        with pytest.raises(FastTokError, match="no column 'label'"):
            dls.test_dl(bare, with_labels=True)
    with pytest.raises(FastTokError, match="by a column's position"):
        by_position.new_empty().test_dl(bare, with_labels=True)
    with pytest.raises(FastTokError, match="no rows"):
        by_position.test_dl(bare[:0])


def with_rule(rule):
    return v2.FastTokenizer(fastai=2, pre_rules=[rule, *stock.defaults.text_proc_rules])


def test_a_corpus_that_was_made_otherwise_is_refused(tmp_path):
    shouting, whispering = (
        with_rule(lambda text: text.upper()),
        with_rule(lambda text: text.lower()),
    )
    shouting.encode(TABLE.text).save(tmp_path / "tokens")
    stored, plain = TokenizedCorpus.load(tmp_path / "tokens"), tokenizer().encode(TABLE.text)
    usual, own = from_df(), pickle.loads(pickle.dumps(from_df(tok=shouting).new_empty()))
    for dls, corpus in (
        (usual, v2.FastTokenizer(fastai=2, lang="de").encode(TABLE.text)),
        (usual, shouting.encode(TABLE.text)),
        (usual, stored),
        (own, plain),
        (own, whispering.encode(TABLE.text)),
        (from_df(include_eos=True), plain),
        (from_df(text_col=["title", "text"]), plain),
    ):
        with pytest.raises(FastTokError, match="Make both with the same"):
            dls.test_dl(corpus)
    for corpus in (shouting.encode(TABLE.text), stored):
        assert batches(own.test_dl(corpus)) == batches(own.test_dl(TABLE))


def test_the_same_settings_given_otherwise_are_taken(corpus, tmp_path):
    for options in ({"tok": stock.WordTokenizer()}, {"rules": stock.defaults.text_proc_rules}):
        dls = from_df(**options)
        assert batches(dls.test_dl(corpus)) == batches(dls.test_dl(TABLE))
    TABLE.to_csv(tmp_path / "a.csv")
    columns = ["title", "text"]
    corpus = encode_files(tmp_path / "a.csv", tmp_path / "tokens", text=columns, fastai=2)
    dls = from_df(text_col=columns)
    assert batches(dls.test_dl(corpus)) == batches(dls.test_dl(TABLE))


def test_rows_without_xxbos():
    corpus = v2.FastTokenizer(fastai=2, pre_rules=[stock.fix_html]).encode(TABLE.text)
    with pytest.warns(FastTokWarning, match="lack xxbos, so new texts get none"):
        dls = from_corpus(corpus, is_lm=True, **LOADING)
    assert dls.tokenizer(TABLE.text[0]) == corpus.tokens(0)


def test_an_xxbos_that_was_written_into_the_corpus_reaches_new_texts():
    corpus = v2.FastTokenizer(fastai=2, pre_rules=[stock.fix_html]).encode("xxbos " + TABLE.text)
    corpus.columns = pa.table({"label": TABLE.label})
    dls = from_corpus(corpus, **LOADING)
    wanted = batches(dls.test_dl(corpus))
    for texts in (TABLE.text, "xxbos " + TABLE.text):
        assert batches(dls.test_dl(texts)) == batches(dls.test_dl(texts.to_frame())) == wanted


@pytest.mark.parametrize("mark_fields", [True, False])
def test_loaders_from_a_corpus_read_its_text_columns(mark_fields, tmp_path):
    columns, options = ["title", "text"], {"keep": "label", "mark_fields": mark_fields}
    TABLE.to_csv(tmp_path / "all.csv", index=False)
    corpus = encode_files(tmp_path / "all.csv", tmp_path / "out", text=columns, fastai=2, **options)
    dls, rows = from_corpus(corpus, **LOADING), TABLE[columns][:3]
    wanted = batches(dls.test_dl(corpus[:3]))
    for items in (rows, rows.values.tolist(), list(map(stock.L, corpus[:3].to_lists()))):
        assert batches(dls.test_dl(items)) == wanted
    with pytest.raises(FastTokError, match="no text column 'title'"):
        dls.test_dl(rows[["text"]])
    with pytest.raises(FastTokError, match=r"a row has 2 text.*write L\(tokens\)"):
        dls.test_dl(corpus[:3].to_lists())


def test_a_corpus_that_does_not_record_its_text_columns():
    corpus = TokenizedCorpus.load(released.TESTS / "storage/stored/corpus-1")
    options = {"is_lm": True, "tokenizer": from_recipe(corpus.recipe), "bs": 1}
    new = pd.DataFrame({"title": ["do"], "text": ["it"]})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FastTokWarning)  # its rows lack xxbos
        unknown, named = (from_corpus(corpus, text_col=c, **options) for c in (None, "title"))
    for items in (new, [["do", "it"]]):
        with pytest.raises(FastTokError, match="text_col="):
            unknown.test_dl(items)
    assert named.test_dl(new).items[0].tolist() == unknown.test_dl(["do"]).items[0].tolist()


def test_pickled_loaders_outlast_their_stored_corpus(tmp_path):
    tokenizer().encode([*TABLE.text, "a hidden zebra"]).save(tmp_path / "tokens")
    dls = from_corpus(TokenizedCorpus.load(tmp_path / "tokens")[:90], is_lm=True, **LOADING)
    pickled, wanted = pickle.dumps(dls), batches(dls.valid)
    assert b"zebra" not in pickled
    assert tmp_path.name.encode() not in pickled
    assert batches(pickle.loads(pickled).valid) == wanted


def test_long_integer_labels_stay_distinct_beside_missing_ones(tmp_path):
    labels = [10**17 + 1, 10**17 + 2]
    columns = pd.DataFrame({"label": pd.array([*labels * 4, None], "Int64")})
    v2.FastTokenizer(fastai=2).encode(["a film"] * 9).save(tmp_path / "corpus", columns=columns)
    corpus = TokenizedCorpus.load(tmp_path / "corpus")
    loaders = from_corpus(corpus, splitter=lambda _: ([0, 1, 2, 3, 4, 5], [6, 7]), bs=2)
    assert list(loaders.vocab[1]) == labels
    assert [int(label) for _, label in loaders.valid_ds] == [0, 1]
