"""The user's patches to fastai, and subclasses of its classes and of ours, take effect."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from fastai_fasttok.v1 import FastProcessor, FastTokenizer, HFModel, databunch_from_corpus
from tests import released
from tests.v1.common import plain
from tests.v1.test_edits import ITOS, MarksStart, SameAsStock

from fastai import text as fastai

pytestmark = pytest.mark.filterwarnings("ignore:You are labelling")


def test_a_vocabulary_that_adds_to_each_row():
    vocab = MarksStart(["xxunk", "xxpad", "xxbos", "[CLS]", "good", "bad", "film"])
    frame = pd.DataFrame({"label": [0, 1], "text": ["good film", "bad film"]})
    data = fastai.TextClasDataBunch.from_df(
        ".", frame, frame, tokenizer=FastTokenizer(), vocab=vocab, bs=2
    )
    assert plain(data.train_ds.x.items) == [[3, 2, 4, 6], [3, 2, 5, 6]]
    assert plain(data.one_item("bad film")[0]) == [[3, 2, 5, 6]]
    corpus = FastTokenizer().encode(frame.text)
    stored = databunch_from_corpus(".", corpus, corpus, vocab=vocab, bs=2)
    assert plain(stored.train_ds.x.items) == [[3, 4, 6], [3, 5, 6]]


def label_by_length(texts, cols, classes, **options):
    return texts.label_from_func(lambda text: len(text) % 2, **options)


def join_in_capitals(texts, *_):
    return np.array([f"xxbos {text.upper()}" for text in texts], object)


def keep_three_tokens(processor, tokens):
    return np.array(processor.vocab.numericalize(tokens[:3]))


class InOrder(fastai.SortishSampler):
    def __iter__(self):
        return iter(range(len(self)))


class ShortestFirst(fastai.SortSampler):
    def __init__(self, data_source, key):
        super().__init__(data_source, lambda row: -key(row))


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (fastai.data, "_join_texts", join_in_capitals),
        (fastai.data, "SortishSampler", InOrder),
        (fastai.data, "SortSampler", ShortestFirst),
        (fastai.SortishSampler, "__iter__", InOrder.__iter__),
        (fastai.NumericalizeProcessor, "process_one", keep_three_tokens),
        (fastai.TokenizeProcessor, "process_one", lambda processor, text: text.split()),
        (fastai.data, "BOS", "start"),
        (fastai.Vocab, "create", classmethod(lambda cls, rows, *_: cls(ITOS[:2] + rows[1]))),
        (fastai.ItemList, "label_from_df", label_by_length),
        (fastai.Vocab, "numericalize", lambda vocab, tokens: [len(tokens) % 5, 2]),
    ],
)
def test_a_patch_to_fastai_is_followed(owner, name, value, monkeypatch):
    monkeypatch.setattr(owner, name, value)
    machine = SameAsStock()
    machine.make("from_df", "one", "counted", "text", {})
    machine.all_is_the_same()
    assert not machine.stocks_error


def test_a_patch_to_how_files_are_opened_is_followed(tmp_path, monkeypatch):
    monkeypatch.setattr(fastai.OpenFileProcessor, "process_one", lambda _, file: file.stem)
    (tmp_path / "title.txt").write_text("text")
    steps = [fastai.OpenFileProcessor(), FastProcessor(min_freq=1)]
    assert str(fastai.TextList.from_folder(tmp_path, processor=steps).process()[0]) == "xxbos title"


class OwnProcessor(FastProcessor):
    __slots__ = ("slot",)


class OwnModel(HFModel):
    __slots__ = ("slot",)


@pytest.mark.parametrize(
    "copier", [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))]
)
def test_a_subclass_keeps_its_attributes(copier):
    pytest.importorskip("tokenizers")
    processor = OwnProcessor(tokenizer=released.small_model())
    for value in (processor, processor.vocab, OwnModel(torch.nn.Identity(), processor.tokenizer)):
        value.version, value.slot = "mine", [1]
        twin = copier(value)
        assert (type(twin), twin.version, twin.slot) == (type(value), "mine", [1])
        assert (twin.slot is value.slot) == (copier is copy.copy)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (fastai.ItemList, "get", lambda items, i: np.ravel(items.items[i])[:2].squeeze()[()]),
        (fastai.CategoryProcessor, "process_one", lambda _, label: np.random.randint(2)),
    ],
)
def test_a_patch_that_fastai_calls_for_each_row_is_called_for_each_row(
    owner, name, value, monkeypatch
):
    def first_batch(kind):
        np.random.seed(0)
        options = {"tokenizer": kind(n_cpus=1), "bs": 20, "num_workers": 0}
        data = fastai.TextClasDataBunch.from_df(".", frame, frame, **options)
        return [part.tolist() for part in next(iter(data.valid_dl))]

    frame = pd.DataFrame({"label": ["a", "b"] * 10, "text": ["a fine film", "so bad"] * 10})
    unpatched = first_batch(FastTokenizer)
    monkeypatch.setattr(owner, name, value)
    assert first_batch(FastTokenizer) == first_batch(fastai.Tokenizer) != unpatched
