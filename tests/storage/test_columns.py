"""Kept columns of the types that pandas and polars make, and values assigned to a corpus."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokError, TokenizedCorpus
from fastai_fasttok.storage import encode_files
from tests import released
from tests.storage.helpers import splitter

TEXTS = ["a film", "no film", "so so"]
WORDS, LISTS = ["x", "y", "x"], [["x"], ["x", "y"], []]
POLARS_COLUMNS = {
    "string": lambda pl: pl.Series(WORDS),
    "categorical": lambda pl: pl.Series(WORDS, dtype=pl.Categorical),
    "enum": lambda pl: pl.Series(WORDS, dtype=pl.Enum(["y", "x"])),
    "list": lambda pl: pl.Series(LISTS),
    "list of categories": lambda pl: pl.Series(LISTS, dtype=pl.List(pl.Categorical)),
    "array": lambda pl: pl.Series([[word] * 2 for word in WORDS], dtype=pl.Array(pl.String, 2)),
    "struct": lambda pl: pl.Series([{"name": word} for word in WORDS]),
}


def thawed(value):
    return pickle.loads(pickle.dumps(value))


def stored(corpus, folder):
    corpus.save(folder)
    return TokenizedCorpus.load(folder)


@pytest.mark.parametrize("kind", POLARS_COLUMNS)
def test_a_polars_column_can_be_assigned_chosen_stored_and_read_from_a_file(kind, tmp_path):
    polars = pytest.importorskip("polars")
    pytest.importorskip("pyarrow", minversion="18")
    frame = polars.DataFrame({"text": TEXTS, "label": POLARS_COLUMNS[kind](polars)})
    frame.write_ipc(tmp_path / "in.arrow")
    labels = frame["label"].to_list()
    converted, as_it_is = splitter().encode(TEXTS), splitter().encode(TEXTS)
    converted.columns, as_it_is.columns = frame, pa.table(frame)
    read = encode_files(tmp_path / "in.arrow", tmp_path / "read", splitter(), keep="label")
    for corpus in (converted, as_it_is, read):
        for part, wanted in ((corpus, labels), (corpus[[1, 0]], labels[1::-1])):
            for each in (part, thawed(part), stored(part, tmp_path / "saved")):
                assert each.columns["label"].to_pylist() == wanted


def test_a_whole_corpus_keeps_its_unused_categories(tmp_path):
    corpus = splitter().encode(TEXTS)
    corpus.columns = {"label": pd.Categorical(["low", "high", "high"], ["low", "mid", "high"])}
    for each in (thawed(corpus), stored(corpus, tmp_path / "whole")):
        assert each.columns["label"].combine_chunks().indices.to_pylist() == [0, 2, 2]
    assert len(stored(corpus[1:], tmp_path / "part").columns["label"].chunk(0).dictionary) == 1


def test_no_rows_of_a_categorical_column_of_dates_can_be_pickled():
    corpus = splitter().encode(TEXTS)
    corpus.columns = {"day": pd.Categorical(pd.to_datetime(["2020-01-02"] * 3))}
    assert thawed(corpus[:0]).columns.to_pydict() == {"day": []}


def test_assigned_ids_may_have_any_type_of_integer():
    corpus = splitter().encode(TEXTS)
    corpus.ids = np.array([3, 2, 1, 0], np.int64)[corpus.ids]
    assert corpus.to_lists() == [["so", "no"], ["film", "no"], ["a", "a"]]


def test_columns_to_keep_may_be_a_position_or_an_index(tmp_path):
    (file := tmp_path / "in.csv").write_text("a,b,text\npos,1,a film\n")
    by_position = encode_files(file, tmp_path / "out", splitter(), text=2, keep=0, header_line=0)
    assert by_position.columns.to_pydict() == {"0": ["a", "pos"]}
    names = pd.Index(["a", "b"])
    by_index = encode_files(file, tmp_path / "out", splitter(), keep=names, block_bytes=1e6)
    assert by_index.columns.to_pydict() == {"a": ["pos"], "b": [1]}


def test_the_error_for_a_missing_column_pickles_without_an_internal_module(tmp_path):
    (file := tmp_path / "in.csv").write_text("review\na film\n")
    with pytest.raises(KeyError) as caught:
        encode_files(file, tmp_path / "out", splitter())
    assert released.names_in(pickle.dumps(caught.value)) == {
        "fastai_fasttok._pickles.MissingColumn"
    }
    assert str(thawed(caught.value)) == str(caught.value)


def test_intervals_are_refused_with_the_remedy(tmp_path):
    with pytest.raises(FastTokError, match=r"'bin'.*astype"):
        splitter().encode(TEXTS).save(tmp_path / "out", columns={"bin": pd.cut([0, 9, 9], 3)})
