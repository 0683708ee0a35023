"""A classifier's batches are stock's, in stock's order, and take the fast path."""

import os

import pytest

from fastai_fasttok import v2
from tests import samples
from tests.insides import done_by
from tests.v2.helpers import batches, epochs, never_calling
from tests.v2.test_routes import LOADING, TABLE

from fastai.text import all as stock

FRAME = TABLE.assign(
    score=TABLE.text.str.len() / 7,
    lists=TABLE.tags.str.split(";"),
    kind=TABLE.label.astype("category"),
    gaps=(TABLE.text.str.len() % 3).where(TABLE.index % 30 != 29),
)
TARGETS = {
    "category": (stock.CategoryBlock, stock.ColReader("label")),
    "by place": (stock.CategoryBlock, stock.ColReader(3)),
    "categorical": (stock.CategoryBlock, stock.ColReader("kind")),
    "truths": (stock.CategoryBlock, stock.ColReader("held_out")),
    "missing": (stock.CategoryBlock(add_na=True), stock.ColReader("gaps")),
    "unlisted": (stock.CategoryBlock(vocab=["logging"], add_na=True), stock.ColReader("label")),
    "decorated": (stock.CategoryBlock, stock.ColReader("long", pref="is ")),
    "delimited": (stock.MultiCategoryBlock, stock.ColReader("tags", label_delim=";")),
    "lists": (stock.MultiCategoryBlock, stock.ColReader("lists")),
    "one-hot": (
        stock.MultiCategoryBlock(encoded=True, vocab=["long", "short"]),
        stock.ColReader(["long", "short"]),
    ),
    "regression": (stock.RegressionBlock, stock.ColReader("score")),
}


def load(module, target="category", text=None, block=None, **options):
    stock.set_seed(0)
    y_block, get_y = TARGETS[target]
    blocks = module.TextBlock.from_df("text", n_workers=0, seq_len=7, **text or {}), y_block
    readers = {"get_x": stock.ColReader("text"), "get_y": get_y, "splitter": stock.EndSplitter(0.1)}
    return stock.DataBlock(blocks, **readers | (block or {})).dataloaders(
        FRAME, **LOADING | options
    )


@pytest.fixture(autouse=True)
def our_engine_does_the_work():
    with done_by():
        yield


@pytest.mark.parametrize("target", TARGETS)
def test_labels(target):
    dls = load(v2, target)
    with never_calling():
        got = epochs(dls)
    assert got == epochs(load(stock, target))


@pytest.mark.parametrize(
    "options",
    [
        {"text": {"backwards": True}},
        {"num_workers": 2, "drop_last": False, "val_bs": 3},
        {"before_batch": stock.Pad_Chunk(pad_idx=0, pad_first=False, seq_len=5)},
        {"shuffle": False},
    ],
    ids=lambda options: ",".join(options),
)
def test_options(options):
    dls = load(v2, **options)
    with never_calling():
        got = epochs(dls)
    assert got == epochs(load(stock, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"block": {"item_tfms": lambda part: part * 2}},
        {"block": {"get_y": lambda row: row.label[:2]}},
        {"block": {"get_x": lambda row: row.text[:5]}},
        {"before_batch": stock.pad_input},
        {"create_batch": lambda samples: stock.fa_collate(samples[::-1])},
    ],
    ids=["items", "labels", "texts", "padding", "collating"],
)
def test_the_users_own_steps_take_part(options):
    assert epochs(load(v2, **options)) == epochs(load(stock, **options))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="stock can't send a lambda to a spawned worker")
@pytest.mark.parametrize("target", ["category", "delimited", "regression"])
def test_workers_send_stocks_tensors(target):
    options = {"block": {"get_x": lambda row: row.text[:5]}, "num_workers": 2}
    ours = load(v2, target, **options).train
    assert "Workers make the batches" in ours.explain()
    assert batches(ours) == batches(load(stock, target, **options).train)


def test_a_changed_cell_is_seen():
    def changed(module):
        dls = load(module)
        dls.train_ds.items.text.iloc[0][1] = "the"
        return epochs(dls)

    assert changed(v2) == changed(stock)


def test_test_loaders():
    # Without line breaks, after which stock's inference gives other tokens than its training did.
    new = FRAME.assign(text=FRAME.text.str.split().str.join(" "))

    def loaders(dls):
        sources = new, list(new.text), new.text.to_numpy(object), new.text[::-1]
        return [*map(dls.test_dl, sources), dls.test_dl(new, with_labels=True)]

    ours = loaders(load(v2))
    assert ours[1].dataset.items == list(new.text)
    with never_calling():
        got = batches(*ours)
    assert got == batches(*loaders(load(stock)))


def test_folders(tmp_path):
    def from_folder(module):
        stock.set_seed(0)
        return module.TextDataLoaders.from_folder(tmp_path / "texts", **LOADING)

    samples.write_folders(tmp_path / "texts")
    stock.tokenize_folder(tmp_path / "texts", n_workers=0)
    dls = from_folder(v2)
    with never_calling():
        got = epochs(dls)
    assert got == epochs(from_folder(stock))


def test_an_unknown_label_is_stocks_error():
    loader = load(v2).test_dl(FRAME.assign(label=["logging"] * 79 + ["new"]), with_labels=True)
    with pytest.raises(KeyError, match="'new' was not included"):
        list(loader)


def test_plain_classes_take_no_step_for_each_label():
    dls, expected = load(v2), epochs(load(stock))
    with never_calling(["encodes"]):
        assert epochs(dls) == expected


def test_labels_that_differ_only_after_a_nul_are_different_classes(monkeypatch):
    labels = FRAME.label.astype(object).map(lambda label: f"class\0{label}").astype(object)
    monkeypatch.setitem(globals(), "FRAME", FRAME.assign(label=labels))
    assert epochs(load(v2)) == epochs(load(stock))
