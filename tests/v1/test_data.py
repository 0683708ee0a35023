"""DataBunches, against stock fastai run live."""

import gc
import io
import re
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.storage import encode_files
from fastai_fasttok.v1 import FastProcessor, FastTokenizer, databunch_from_corpus
from tests import samples, shared
from tests.insides import done_by
from tests.v1.common import saved, snapshot

from fastai.text import (
    BaseTokenizer,
    TextClasDataBunch,
    TextList,
    TextLMDataBunch,
    Tokenizer,
    Vocab,
    data,
    load_data,
)

BUNCHES = [TextLMDataBunch, TextClasDataBunch]


@pytest.fixture(scope="module")
def ours():
    return FastTokenizer()


def assert_same(factory, ours, *arguments, **options):
    def make(tokenizer):
        return snapshot(
            lambda: factory(*arguments, tokenizer=tokenizer, bs=8, num_workers=0, **options)
        )

    with done_by():
        got = make(ours)
    assert got == make(Tokenizer(n_cpus=1))


@pytest.mark.parametrize("bunch", BUNCHES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"text_cols": ["title", "text"], "mark_fields": True, "include_eos": True},
        {"text_cols": ["text", "long"], "include_bos": False, "backwards": True},
        {"mark_fields": True, "max_vocab": 100, "min_freq": 1},
        {"vocab": Vocab(["xxunk", "xxpad", "the", "xxbos"]), "test_df": samples.table()[:9]},
    ],
)
def test_from_df(bunch, options, frames, ours):
    assert_same(bunch.from_df, ours, ".", *frames, **options)


@pytest.mark.parametrize(
    "options", [{"label_cols": "tags", "label_delim": ";"}, {"label_cols": ["long", "short"]}]
)
def test_multi_label(options, frames, ours):
    assert_same(TextClasDataBunch.from_df, ours, ".", *frames, **options)


@pytest.mark.parametrize("kind", [object, "category", "string", int, float, bool])
def test_kinds_of_label(kind, frames, ours):
    source = "long" if kind in (int, float, bool) else "label"
    frames = [frame.assign(label=frame[source].astype(kind)) for frame in frames]
    assert_same(TextClasDataBunch.from_df, ours, ".", *frames)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([["a"], ["b", "a"], []], {}),
        (['a;"b', 'c";a', "b"], {"label_delim": ";"}),
        (["a\0b", "a\0c", "a"], {}),
        ([1, True, 2.0], {}),
    ],
)
def test_awkward_labels(labels, options, frames, ours):
    def labelled(frame):
        column = pd.Series((labels * len(frame))[: len(frame)], frame.index, object)
        return frame.assign(label=column)

    def classes(tokenizer):
        parts = map(labelled, frames)
        bunch = TextClasDataBunch.from_df(
            ".", *parts, tokenizer=tokenizer, no_check=True, **options
        )
        return bunch.classes, bunch.train_ds.y.items.tolist()

    assert classes(ours) == classes(Tokenizer(BaseTokenizer, n_cpus=1))


@pytest.mark.parametrize("kind", ["category", "string[python]", pd.ArrowDtype(pa.string())])
def test_kinds_of_text_column(kind, frames, ours):
    frames = [frame.astype({"title": kind}) for frame in frames]
    assert_same(TextLMDataBunch.from_df, ours, ".", *frames, text_cols=["title", "long"])


@pytest.mark.parametrize("library", ["pyarrow", "polars", "datasets"])
def test_other_libraries_tables_give_the_data_of_the_same_frame(library, frames, ours):
    module = pytest.importorskip(library)
    maker = {"pyarrow": "table", "polars": "DataFrame", "datasets": "Dataset"}[library]
    tables = [getattr(module, maker)(pa.table(frame.to_dict("list"))) for frame in frames]

    def from_df(train, valid):
        return TextClasDataBunch.from_df(".", train, valid, valid, tokenizer=ours, bs=8)

    def from_list(train, valid):
        texts = TextList.from_df(train, cols="text", processor=FastProcessor()).split_by_rand_pct()
        lists = texts.label_from_df("label").add_test(TextList.from_df(valid, cols="text"))
        return lists.databunch(bs=8)

    for make in (from_df, from_list):
        assert snapshot(partial(make, *tables)) == snapshot(partial(make, *frames))


@pytest.mark.parametrize(("rows", "size"), [(2, 1), (8, 8), (9, 8), (64, 8), (333, 2), (1001, 3)])
def test_a_classifiers_rows_come_in_stocks_order(rows, size, ours):
    lengths = np.random.default_rng(0).integers(0, 9, rows)
    frame = pd.DataFrame({"label": 0, "text": ["a b " * length for length in lengths]})
    bunch = TextClasDataBunch.from_df(".", frame, frame, tokenizer=ours, bs=size)
    stock = data.SortishSampler(frame, lengths.item, size)
    bunch.vocab.textify = None  # so measuring a row as fastai does would fail

    def epochs(sampler):
        np.random.seed(0)
        return list(sampler), list(sampler), np.random.random()

    assert epochs(bunch.train_dl.sampler) == epochs(stock)


def test_rows_of_an_unknown_class_are_dropped(frames, ours):
    train, valid = frames
    with pytest.warns(UserWarning, match="unknown labels"):
        assert_same(TextClasDataBunch.from_df, ours, ".", train[train.label != "logging"], valid)


def test_a_real_corpus_whatever_the_cores_chunks_and_history(ours):
    frame = pd.DataFrame(shared.records("comments", 4500))

    def build(tokenizer, **options):
        parts = frame[200:], frame[:200]
        return snapshot(
            lambda: TextLMDataBunch.from_df(
                ".", *parts, tokenizer=tokenizer, text_cols="text", **options
            )
        )

    wanted = build(Tokenizer())
    ours.process_all(frame.text[::-1])
    with done_by(rows=len(frame)):
        assert build(ours) == wanted
    assert build(FastTokenizer(n_cpus=1), chunksize=7) == wanted
    assert build(FastTokenizer(n_cpus=3), chunksize=100_000) == wanted


@pytest.mark.parametrize("bunch", BUNCHES)
def test_from_csv_and_from_folder(bunch, tmp_path, ours):
    samples.table().to_csv(tmp_path / "texts.csv", index=False)
    assert_same(bunch.from_csv, ours, tmp_path, "texts.csv", test="texts.csv")
    samples.write_folders(tmp_path)
    assert_same(bunch.from_folder, ours, tmp_path, test="test")


def test_the_data_block_api(tmp_path):
    samples.write_folders(tmp_path)

    def from_df(**options):
        texts = TextList.from_df(samples.table(), cols="text", **options).split_by_rand_pct()
        return texts.label_from_df("label").databunch(bs=8, num_workers=0)

    def from_folder(**options):
        return (
            TextList.from_folder(tmp_path, **options)
            .split_by_folder()
            .label_for_lm()
            .databunch(bs=8)
        )

    for make in (from_df, from_folder):
        with done_by():
            assert snapshot(lambda make=make: make(processor=FastProcessor())) == snapshot(make)
    (tmp_path / "train" / "logging" / "bad.txt").write_bytes(b"caf\xe9")
    with pytest.raises(FastTokError, match=r"bad\.txt isn't UTF-8"):
        from_folder(processor=FastProcessor())
    with pytest.raises(FastTokError, match=r"bad\.txt isn't UTF-8"):
        TextLMDataBunch.from_folder(tmp_path, tokenizer=FastTokenizer())


def test_other_tokenizers_keep_fastais_own_steps(frames):
    bunch = TextLMDataBunch.from_df(".", *frames, tokenizer=Tokenizer(n_cpus=1))
    kinds = [type(processor) for processor in bunch.train_ds.x.processor]
    assert kinds == [data.TokenizeProcessor, data.NumericalizeProcessor]


def test_repairs_stay_inside_fastai():
    assert not hasattr(np, "int") or np.__version__ < "1.24"
    assert torch.load.__module__ == "torch.serialization"
    assert "pkg_resources" not in sys.modules or hasattr(sys.modules["pkg_resources"], "__file__")


def test_missing_cells_are_empty_and_spare_the_other_columns(frames, ours):
    train, valid = (frame.copy() for frame in frames)
    train.loc[train.index[3], "title"] = valid.loc[0, "text"] = None
    with pytest.warns(FastTokWarning, match="2 missing .* row 3 of train_df") as caught:
        bunch = TextLMDataBunch.from_df(
            ".", train, valid, tokenizer=ours, text_cols=["title", "text"], min_freq=1
        )
    assert sum(warning.category is FastTokWarning for warning in caught) == 1
    assert bunch.train_ds.x[3].text == " ".join(ours.process_text("xxbos " + train.text.iloc[3]))
    assert train.title.isna().sum() == 1


@pytest.mark.parametrize("bunch", BUNCHES)
@pytest.mark.parametrize("text_cols", [1, "text", ["title", "text"]])
def test_one_validation_row(bunch, text_cols, frames, ours):
    train, valid = frames
    one, two = (
        bunch.from_df(".", train, valid[:n], tokenizer=ours, text_cols=text_cols) for n in (1, 2)
    )
    assert len(one.valid_ds) == 1
    assert str(one.valid_ds[0]) == str(two.valid_ds[0])


def test_one_validation_row_with_several_labels(frames, ours):
    train, valid = frames
    names = ["long", "short"]
    bunch = TextClasDataBunch.from_df(".", train, valid[:1], tokenizer=ours, label_cols=names)
    assert bunch.valid_ds.y.items.tolist() == valid[names][:1].values.tolist()


def test_lists_can_be_labelled_after_a_failed_attempt_and_without_a_validation_set():
    def make(processor):
        lists = TextList.from_df(samples.table(), cols="text", processor=processor).split_none()
        with pytest.raises(TypeError, match="one_hot"):
            lists.label_from_df("label", one_hot=True)
        dataset = lists.label_from_df("label").train
        return [str(dataset[i]) for i in range(len(dataset))], len(lists.valid.items)

    assert make(FastProcessor()) == make(None)


def test_protected_strings_are_always_in_the_vocabulary(frames):
    tokenizer = FastTokenizer(protect=["<ent>", "</ent>"])
    for max_vocab in (40, 60000):
        itos = TextLMDataBunch.from_df(
            ".", *frames, tokenizer=tokenizer, max_vocab=max_vocab
        ).vocab.itos
        assert {"<ent>", "</ent>", "xxwrep", "the"} <= set(itos)
        assert len(itos) <= max_vocab
        assert len(itos) % 8 == 0
    with pytest.warns(FastTokWarning, match="vocab= lacks the protected"):
        TextLMDataBunch.from_df(".", *frames, tokenizer=tokenizer, vocab=Vocab(["xxunk"]))


def test_one_progress_bar_covers_all_the_sets(frames, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def pause(text):
        if text == first:
            time.sleep(1.1)  # the bar shows only after a second
        return text

    first, ours = "xxbos " + frames[0].text.iloc[0], FastTokenizer(pre_rules=[pause], n_cpus=1)
    monkeypatch.setattr(sys, "stderr", Terminal())
    TextLMDataBunch.from_df(".", *frames, tokenizer=ours)
    assert set(re.findall(r"/(\d+) ", sys.stderr.getvalue())) == {str(sum(map(len, frames)))}


@pytest.mark.parametrize("bunch", BUNCHES)
def test_a_stored_corpus_and_a_cache_give_the_same_data(bunch, frames, ours, tmp_path):
    table, options = pd.concat(frames), {"bs": 8, "num_workers": 0}
    table.to_parquet(tmp_path / "all.parquet")
    corpus, cut = (
        encode_files(tmp_path / "all.parquet", tmp_path / "c", keep="label"),
        len(frames[0]),
    )
    labels = "label" if bunch is TextClasDataBunch else None

    def stored():
        return databunch_from_corpus(".", corpus[:cut], corpus[cut:], labels, **options)

    def from_df(tokenizer):
        return snapshot(lambda: bunch.from_df(".", *frames, tokenizer=tokenizer, **options))

    wanted = from_df(ours)
    assert snapshot(stored) == wanted
    assert stored().one_item("The file")[0].tolist() == [
        [wanted["itos"].index(token) for token in ("xxbos", "xxmaj", "the", "file")]
    ]
    assert [from_df(FastTokenizer(cache_dir=tmp_path / "cache")) for _ in range(2)] == [wanted] * 2
    with pytest.raises(FastTokError, match=r"no column 'mood'; it has \['label'\]"):
        databunch_from_corpus(".", corpus, corpus, "mood")


@pytest.mark.parametrize("bunch", BUNCHES)
@pytest.mark.parametrize("highest_id", [9, 70_000])
def test_saved_data_comes_back_the_same(bunch, highest_id, frames, ours, tmp_path):
    vocab = Vocab(["xxunk", "xxpad", *(f"t{i}" for i in range(highest_id)), "the"])
    made = bunch.from_df(tmp_path, *frames, frames[1][:3], tokenizer=ours, vocab=vocab)
    made.valid_ds.x.items[0] = [1, 2, 3]
    made.test_ds.x.items[0] = made.test_ds.x.items[1]
    file = io.BytesIO(saved(made))
    made.save("data.pkl")
    for loaded in (load_data(tmp_path, file), load_data(tmp_path, "data.pkl")):
        for name in ("train_ds", "valid_ds", "test_ds"):
            got, wanted = (getattr(each, name).x for each in (loaded, made))
            assert list(map(repr, got.items)) == list(map(repr, wanted.items))
            assert got.inner_df.equals(wanted.inner_df)


@pytest.mark.parametrize("bunch", BUNCHES)
@pytest.mark.parametrize("route", ["from_df", "FastProcessor", "fastai's steps"])
def test_no_object_is_made_for_each_row_until_the_items_are_read(bunch, route, ours):
    texts = pd.array(["a fine film", "dull"] * 10_000, "string[pyarrow]")
    frame = pd.DataFrame({"label": texts, "text": texts})

    def make(frame):
        if route == "from_df":
            return bunch.from_df(".", frame, frame, tokenizer=ours)
        steps = [data.TokenizeProcessor(tokenizer=ours), data.NumericalizeProcessor()]
        steps = FastProcessor() if route == "FastProcessor" else steps
        lists = TextList.from_df(frame, cols="text", processor=steps).split_by_rand_pct()
        is_lm = bunch is TextLMDataBunch
        return (lists.label_for_lm() if is_lm else lists.label_from_df("label")).databunch()

    def objects():
        gc.collect()
        return sys.getallocatedblocks()

    make(frame[:200]).one_batch()
    made, before = make(frame), objects()
    next(iter(made.train_dl))
    made.train_ds[3], len(made.train_ds), saved(made)
    unread = objects()
    assert type(made.train_ds.x.items) is np.ndarray
    assert unread - before < 5_000 < 15_000 < objects() - unread
