"""Other libraries' tables, and rows with weights."""

from functools import partial

import numpy as np
import polars
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokError, v2
from tests.v2.helpers import batches, epochs, never_calling, our_tokenizer
from tests.v2.test_routes import LOADING, TABLE

from fastai.text import all as stock

COLUMNS = TABLE.to_dict("list")
WEIGHTS = np.arange(len(TABLE)) % 3


def block(module=v2):
    blocks = module.TextBlock.from_df("text", n_workers=0), stock.CategoryBlock
    getters = [stock.ColReader("text"), stock.ColReader("label")]
    return module.DataBlock(blocks, getters=getters, splitter=stock.ColSplitter("held_out"))


def as_dataset(columns):
    return pytest.importorskip("datasets").Dataset.from_dict(columns)


@pytest.mark.parametrize("kind", [pa.table, polars.DataFrame, as_dataset])
def test_a_table_gives_the_results_of_the_same_pandas_frame(kind):
    def seen(table):
        stock.set_seed(0)
        options = {"text_col": ["title", "text"], "label_col": "label", "tok": our_tokenizer()}
        dls = v2.TextDataLoaders.from_df(table, **options, **LOADING)
        of_block = block().dataloaders(table, **LOADING)
        new = batches(dls.test_dl(table), dls.test_dl(table, with_labels=True))
        return dls.vocab[0], epochs(dls), epochs(of_block), new

    assert seen(kind(COLUMNS)) == seen(TABLE)


def as_splits(columns):
    return pytest.importorskip("datasets").DatasetDict(train=as_dataset(columns))


@pytest.mark.parametrize("kind", [dict, polars.LazyFrame, as_splits])
def test_what_is_not_yet_a_table_is_refused_with_the_remedy(kind):
    dls = block().dataloaders(TABLE, **LOADING)
    for call in (v2.TextDataLoaders.from_df, partial(v2.tokenize_df, text_cols=0), dls.test_dl):
        with pytest.raises(FastTokError, match=r"Expected a table.*collect.*one split"):
            call(kind(COLUMNS))


def weighted_by_a_factory():
    options = {"text_col": "text", "label_col": "label", "valid_col": "held_out", **LOADING}
    return v2.TextDataLoaders.from_df(TABLE, dl_type=stock.WeightedDL, wgts=WEIGHTS, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: block().weighted_dataloaders(TABLE, WEIGHTS, **LOADING),
        lambda: block().datasets(TABLE).weighted_dataloaders(WEIGHTS[:70], **LOADING),
        lambda: block().dataloaders(TABLE, dl_type=stock.WeightedDL, wgts=WEIGHTS[:70], **LOADING),
        lambda: block().dataloaders(TABLE, dl_type=partial(stock.WeightedDL, wgts=WEIGHTS), bs=8),
        weighted_by_a_factory,
    ],
)
def test_weighted_batches_have_the_rows_that_stock_draws_when_it_is_told_to_pad(make):
    def rows(loader):
        return [sorted(zip(x[2], y[2], strict=True)) for _, x, y in batches(loader)]

    dls = make()
    with never_calling():
        got = rows(dls.train)
    padding = stock.Pad_Chunk()
    theirs = block(stock).weighted_dataloaders(TABLE, WEIGHTS, before_batch=padding, **LOADING)
    assert isinstance(dls.train, stock.WeightedDL)
    assert got == rows(theirs.train) == rows(dls.train.new())
    for ids, _ in dls.train:  # fastai's LSTM classifier skips rows unless the longest come first
        lengths = (ids != 1).sum(1).tolist()
        assert lengths == sorted(lengths, reverse=True)
    unweighted = block().dataloaders(TABLE, **LOADING)
    assert batches(dls.valid, dls.test_dl(TABLE)) == batches(
        *unweighted[1:], unweighted.test_dl(TABLE)
    )


@pytest.mark.parametrize("weights", [WEIGHTS[:9], np.where(WEIGHTS, 1, np.nan)])
def test_weights_that_do_not_fit_the_rows(weights):
    with pytest.raises(FastTokError, match="each of the 80 rows"):
        block().dataloaders(TABLE, dl_type=stock.WeightedDL, wgts=weights)
    with pytest.raises(FastTokError, match="each of the 80 rows"):
        block().datasets(TABLE).weighted_dataloaders(weights)


def test_only_the_training_loader_has_the_weights():
    valid = weighted_by_a_factory().valid
    assert len(valid.new(shuffle=True).one_batch()[0])  # as `show_results` does


def test_a_column_of_weights_follows_its_rows_whatever_the_index():
    table = TABLE.assign(weight=WEIGHTS).set_axis(TABLE.index[::-1])
    by_column = block().weighted_dataloaders(table, table.weight, **LOADING)
    by_array = block().weighted_dataloaders(table, WEIGHTS, **LOADING)
    assert batches(by_column.train) == batches(by_array.train)


def test_a_datasets_transform_is_not_skipped():
    with pytest.raises(FastTokError, match="map"):
        block().dataloaders(as_dataset(COLUMNS).with_transform(dict))


def test_a_corpus_takes_its_labels_from_polars_lists():
    pytest.importorskip("pyarrow", minversion="18")
    corpus = our_tokenizer().encode(["A film."] * 10)
    corpus.columns = pa.table(polars.DataFrame({"label": [["a"], ["a", "b"]] * 5}))
    options = {"y_block": stock.MultiCategoryBlock, "splitter": stock.IndexSplitter([0, 1])}
    dls = v2.TextDataLoaders.from_corpus(corpus, **options, **LOADING)
    assert dls.valid.one_batch()[1].tolist() == [[1, 0], [1, 1]]
    corpus.columns = pa.table({"label": range(12)})
    with pytest.raises(FastTokError, match="12 rows, but the corpus has 10"):
        v2.TextDataLoaders.from_corpus(corpus)
    with pytest.raises(FastTokError, match=r"TokenizedCorpus\.load"):
        v2.TextDataLoaders.from_corpus("tokens")
