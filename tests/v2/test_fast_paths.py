"""The user's getters and fastai's other ways of padding keep the fast path, with stock's result."""

import os
import random
from functools import partial
from operator import attrgetter, itemgetter

import numpy as np
import pandas as pd
import pytest

from fastai_fasttok import FastTokError, v2
from tests.insides import done_by
from tests.v2 import edits
from tests.v2.helpers import batches, epochs, never_calling, our_tokenizer
from tests.v2.test_batches import FRAME

from fastai.text import all as stock

ROWS = FRAME[:40]
SHORT_NAMES = {label: label[:3] for label in FRAME.label}


def text_block(module, **options):
    tok = our_tokenizer() if module is v2 else edits.SPACY
    return module.TextBlock.from_df("text", tok=tok, n_workers=0, seq_len=7, **options)


def load(module, is_lm=False, num_workers=0, timeout=0, **getters):
    stock.set_seed(0)
    blocks = [text_block(module, is_lm=is_lm), stock.CategoryBlock(add_na=True)][: 2 - is_lm]
    labels = None if is_lm else stock.ColReader("label")
    getters = {"get_x": stock.ColReader("text"), "get_y": labels, **getters}
    options = {"bs": 6, "num_workers": num_workers, "timeout": timeout}
    return module.DataBlock(blocks, **getters).dataloaders(ROWS, **options)


def assert_flat_and_same(make):
    with done_by():
        ours = make(v2)
    with never_calling():
        got = epochs(ours), random.random()
    assert got == (epochs(make(stock)), random.random())
    return ours


CUTS = [lambda tokens: tokens[: random.randint(1, 9)]]
GETTERS = {
    "attribute": {"get_x": lambda row: row.text, "get_y": lambda row: row.label},
    "key": {"get_x": lambda row: row["text"], "get_y": lambda row: row["label"]},
    "operator": {"get_x": attrgetter("text"), "get_y": itemgetter("label")},
    "fastai's": {"get_x": stock.AttrGetter("text"), "get_y": stock.ItemGetter("label")},
    "computed": {"get_x": lambda row: row.text[:9], "get_y": lambda row: SHORT_NAMES[row.label]},
    "slices": {"get_x": lambda row: row.text[-9:-1] if row.long else row.text[2:][:7]},
    "the index": {"get_y": lambda row: row.name % 3},
    "random, from a list": {"get_x": lambda row: CUTS[0](row.text)},
    "random": {
        "get_x": lambda row: row.text[: random.randint(1, 9)],
        "get_y": lambda row: random.choice([row.label, "other"]),
    },
    "in place": {"get_x": lambda row: row.text.reverse() or row.text},
}


@pytest.mark.parametrize("getters", GETTERS.values(), ids=GETTERS)
def test_getters(getters):
    assert_flat_and_same(partial(load, **getters))


def masked_at_random(row):
    return [token if random.random() < 0.7 else "xxunk" for token in row.text]


def with_an_unset_variable(limit=None):
    if limit:
        size = int(limit)
    return lambda row: row.text[:size] if limit else row.text


@pytest.mark.parametrize(
    "getter",
    [lambda row: row.text, lambda row: row.text[::-1], masked_at_random, with_an_unset_variable()],
)
def test_a_language_models_getter(getter):
    assert_flat_and_same(partial(load, is_lm=True, get_x=getter))


def test_a_language_models_getter_that_changes_the_lengths():
    with pytest.raises(FastTokError, match="must keep each length"):
        list(load(v2, is_lm=True, get_x=lambda row: row.text[:20]).train)


def with_a_token_moved(row):
    row.text[0], row.text[1] = row.text[1], row.text[0]
    return row.text


@pytest.mark.parametrize("getter", [GETTERS["in place"]["get_x"], with_a_token_moved])
def test_a_language_model_calls_a_getter_that_edits_as_often_as_stock(getter):
    ours, theirs = (load(module, is_lm=True, get_x=getter) for module in (v2, stock))
    for dls in (ours, theirs):  # the set-ups have called the getter on different first rows
        dls.valid_ds.items = dls.valid_ds.items.assign(
            text=[stock.L(map(str, range(size))) for size in dls.valid_ds.items.text_length]
        )
        dls.numericalize.o2i.update({str(number): number for number in range(9)})
        dls.valid = dls.valid.new(dls.valid_ds)
    assert batches(ours.valid) == batches(theirs.valid)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="stock can't send a lambda to a spawned worker")
@pytest.mark.parametrize(
    ("options", "has_workers"),
    [
        (GETTERS["operator"], False),
        ({"is_lm": True}, False),
        (GETTERS["attribute"], True),
        (GETTERS["random"], True),
        ({"is_lm": True, "get_x": masked_at_random}, True),
    ],
)
def test_the_users_code_gets_the_workers_and_so_stocks_seeds(options, has_workers):
    dls = assert_flat_and_same(partial(load, num_workers=2, timeout=60, **options))
    assert ("Workers make the batches" in dls.explain()) == has_workers
    with never_calling(["create_batches" if has_workers else "_try_get_data"]):
        next(iter(dls.valid))


@pytest.mark.parametrize(
    "padding",
    [stock.pad_input, stock.pad_input_chunk, partial(stock.pad_input_chunk, pad_first=False)],
)
def test_the_mid_level_api(padding):
    def make(module):
        stock.set_seed(0)
        texts = [attrgetter("text"), *text_block(module).type_tfms]
        steps = [texts, [attrgetter("label"), stock.Categorize()]]
        rows = stock.Datasets(ROWS, steps, splits=stock.RandomSplitter()(ROWS))
        return rows.dataloaders(6, dl_type=module.SortedDL, before_batch=padding, num_workers=0)

    assert_flat_and_same(make)


@pytest.mark.parametrize("is_lm", [False, True])
def test_texts_that_were_tokenized_beforehand(is_lm):
    def make(module):
        stock.set_seed(0)
        frame = module.tokenize_df(ROWS, "text", 0, tok=edits.SPACY)[0]
        steps = [[attrgetter("text"), module.Numericalize()]]
        rows = stock.Datasets(frame, steps, splits=stock.RandomSplitter()(frame))
        if is_lm:
            return rows.dataloaders(6, dl_type=module.LMDataLoader)
        return rows.dataloaders(6, dl_type=module.SortedDL, before_batch=stock.pad_input)

    assert_flat_and_same(make)


def test_two_texts_in_an_item():
    def make(module):
        stock.set_seed(0)
        titles = module.TextBlock.from_df("title", tok=edits.SPACY, n_workers=0, seq_len=7)
        blocks = text_block(module), titles, stock.CategoryBlock
        getters = [stock.ColReader(name) for name in ("text", "text", "label")]
        return module.DataBlock(blocks, getters=getters).dataloaders(ROWS, bs=6, num_workers=0)

    assert_flat_and_same(make)


def test_explain_says_whether_a_loader_takes_the_fast_path():
    classifier, lm = load(v2), load(v2, is_lm=True)
    assert (
        classifier.explain() == lm.explain() == "The fast path cuts the batches from flat arrays."
    )
    for dls in (classifier, lm):
        dls.train_ds.tls[0].fs.insert(2, stock.Transform(edits.reversed_tokens))
        assert dls.explain().endswith("for each item: Tokenizer, reversed_tokens.")
    classifier.train.create_batch = edits.collated_backwards
    assert classifier.explain().endswith("because SortedDL.create_batch has been overridden.")


@pytest.mark.parametrize(
    "frame",
    [
        FRAME[:5].assign(day=pd.date_range("2020-01-02", periods=5), size=range(5)),
        FRAME[:5].assign(nullable=pd.array([1, None, 3, 4, 5]), title=["a", None, "c", "d", "e"]),
    ],
)
def test_a_getters_row_is_what_pandas_gives(frame):
    def seen_by_a_getter(module):
        def note(row):
            seen.append([isinstance(row, pd.Series), *(repr(row[name]) for name in frame)])
            seen.append([repr(getattr(row, name)) for name in frame])
            # With fastai's setting, pandas 2 refuses this for its own rows too.
            with pd.option_context("mode.chained_assignment", None):
                row["long"] = 7
            seen.append([row["long"], len(row), row.name, row.to_json()])
            return "a"

        seen, blocks = [], (text_block(module), stock.CategoryBlock)
        getters = [stock.ColReader("text"), note]
        block = module.DataBlock(blocks, getters=getters, splitter=stock.EndSplitter(0.4))
        dls = block.dataloaders(frame, bs=2, num_workers=0)
        seen.clear()
        epochs(dls)
        return seen

    assert seen_by_a_getter(v2) == seen_by_a_getter(stock) != []


def test_files_are_tokenized_together_and_read_again_when_they_change(tmp_path):
    files = [tmp_path / f"{i}.txt" for i in range(len(edits.TEXTS))]
    for file, text in zip(files, edits.TEXTS, strict=True):
        file.write_text(text)
    theirs, dls = load(stock).test_dl(files), load(v2)
    with done_by(rows=len(files)):
        ours = dls.test_dl(files)
    for text in ("the name", "the file of the name"):
        files[0].write_text(text)
        with never_calling(["do_item", "to_lists"]):
            got = batches(ours)
        assert got == batches(theirs)


def test_rules_run_at_every_access_to_a_new_text():
    def new_batches(module, make_rule):
        words, dls = ["bad"], load(module)
        dls.tokenizer.rules = [make_rule(words)]
        loader = dls.test_dl(edits.TEXTS)
        first = batches(loader)
        words[:] = ["the", "a", "of"]
        return first, batches(loader)

    def plain(words):
        return lambda text: text.replace("good", words[0])

    def at_random(words):
        return lambda text: text.replace("good", random.choice(words))

    assert new_batches(v2, at_random) == new_batches(stock, at_random)
    first, second = new_batches(v2, plain)
    assert first != second
    assert (first, second) == new_batches(stock, plain)


def test_line_ends_in_files_are_pythons(tmp_path):
    (file := tmp_path / "a.txt").write_bytes(b"a\r\nb\rc\n" + b"long " * 20_000)
    tokenizer = v2.Tokenizer(our_tokenizer())
    assert tokenizer(file) == tokenizer(file.read_text())


def orders(loader):
    """Two epochs' orders, and the next random numbers."""
    stock.set_seed(3)
    seen = []
    for _ in range(2):
        seen.append([int(index) for index in loader.get_idxs()])
        seen.append(list(loader.items.idxs) if isinstance(loader, stock.LMDataLoader) else None)
    return seen, random.random(), np.random.random()


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 8, 9, 200, 201, 1025, 70_000])
@pytest.mark.parametrize("shuffle", [True, False])
def test_shuffles_are_stocks(size, shuffle):
    draw = np.random.default_rng(size)
    rows = [()] * size
    for lengths in (draw.integers(1, 9, size), draw.integers(1, 10**6, size).tolist()):
        ours, theirs = (m.SortedDL(rows, None, lengths, bs=4, shuffle=shuffle) for m in (v2, stock))
        assert orders(ours) == orders(theirs)
    ours, theirs = (m.LMDataLoader(rows, [9] * size, bs=4, shuffle=shuffle) for m in (v2, stock))
    assert orders(ours) == orders(theirs)
    sizes = attrgetter("bl", "n_batches", "last_len", "n")
    assert sizes(ours) == sizes(theirs)


def test_a_language_model_is_shuffled_as_an_array_into_fastais_order():
    ours, theirs = (m.LMDataLoader([()] * 99, [9] * 99, shuffle=True) for m in (v2, stock))
    with never_calling(["_randbelow_with_getrandbits"]):
        got = orders(ours)
    assert got == orders(theirs)


def test_a_language_model_of_short_texts_never_makes_its_items():
    frame = pd.DataFrame({"text": ["so short a text " * 3] * 200})
    dls = v2.TextDataLoaders.from_df(frame, is_lm=True, bs=2, seed=0)
    assert len(list(dls.train)) == len(dls.train) > 1
    assert "items" not in vars(dls.train_ds.tls[0])
    assert len(dls.train_ds.items) == 160
    assert "items" in vars(dls.train_ds.tls[0])
