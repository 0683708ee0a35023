"""What is stored holds the chosen rows, and nothing else."""

import copy
import multiprocessing
import pickle
import shutil

import joblib
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokenizer, TokenizedCorpus

TEXTS = ["SECRET_a has flu", "a film has flu", "SECRET_b", "flu or a film"]
NOTES = ["SECRET_c", "one", "SECRET_d", "two"]
CHOICES = {"rows": [1, 3], "mask": [False, True, False, True], "slice": slice(1, 2)}
TYPES = {
    "string": lambda: pa.array(NOTES),
    "categorical": lambda: pa.array(NOTES).dictionary_encode(),
    "view": lambda: pa.array([note * 9 for note in NOTES], pa.string_view()),
    "list": lambda: pa.array([[note] for note in NOTES]),
    "list of views": lambda: pa.array([[note * 9] for note in NOTES], pa.list_(pa.string_view())),
    "nested categorical": lambda: pa.StructArray.from_arrays([TYPES["categorical"]()], ["x"]),
}


@pytest.fixture(scope="module")
def tokenizer():
    return FastTokenizer(pre_rules=[], post_rules=[])


def saved(corpus, folder):
    corpus.save(folder)
    return b"".join(file.read_bytes() for file in folder.iterdir()), TokenizedCorpus.load(folder)


def pickled(corpus, folder):
    return (data := pickle.dumps(corpus)), pickle.loads(data)


@pytest.mark.parametrize("store", [saved, pickled])
@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_chosen_rows_are_stored_as_if_there_were_no_others(
    tokenizer, tmp_path, store, is_loaded, kind, choice
):
    if "view" in kind and int(pa.__version__.split(".")[0]) < 18:
        pytest.skip("this pyarrow can't convert string views")
    corpus = tokenizer.encode(TEXTS)
    corpus.columns = pa.table({"note": TYPES[kind]()})
    if is_loaded:
        corpus = saved(corpus, tmp_path / "all")[1]
    chosen = corpus[choice]
    data, again = store(chosen, tmp_path / "chosen")
    assert b"SECRET" not in data
    assert str(tmp_path).encode() not in data
    alone = tokenizer.encode([" ".join(row) for row in chosen.to_lists()])
    assert (again.itos, again.ids.tolist()) == (alone.itos, alone.ids.tolist())
    assert again.counts().tolist() == alone.counts().tolist()
    assert again.columns.schema == corpus.columns.schema
    assert again.columns.to_pylist() == corpus.columns.to_pylist()[1::2][: len(chosen)]


@pytest.mark.parametrize("store", [saved, pickled])
def test_the_ids_of_a_given_vocabulary_stay(tokenizer, tmp_path, store):
    vocab = ["film", "flu", "unused", "xxunk"]
    whole = store(tokenizer.encode(TEXTS, vocab=vocab), tmp_path / "all")[1]
    again = store(whole[3:], tmp_path / "chosen")[1]
    assert (again.itos, again.ids.tolist()) == (vocab, [1, 3, 3, 0])


def test_the_categories_that_remain_keep_their_order(tokenizer, tmp_path):
    corpus = tokenizer.encode(TEXTS)
    sizes = pa.DictionaryArray.from_arrays([1, 2, None, 0], ["S", "M", "L"], ordered=True)
    corpus.columns = pa.table({"size": sizes})
    [column] = saved(corpus[1:], tmp_path)[1].columns["size"].chunks
    assert (column.dictionary.to_pylist(), column.to_pylist()) == (["S", "L"], ["L", None, "S"])


def test_a_pickle_of_a_loaded_corpus_outlives_its_folder(tokenizer, tmp_path):
    data = pickle.dumps(saved(tokenizer.encode(TEXTS), tmp_path / "all")[1])
    shutil.rmtree(tmp_path / "all")
    assert pickle.loads(data).to_lists() == [text.split() for text in TEXTS]


def through_a_pipe(corpus):
    reader, writer = multiprocessing.Pipe()
    writer.send(corpus)
    return reader.recv()


def through_joblib(corpus):
    return joblib.Parallel(2)([joblib.delayed(copy.copy)(corpus)])[0]


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("send", [copy.copy, copy.deepcopy, through_a_pipe, through_joblib])
def test_copies_and_workers_get_the_same_ids(tokenizer, tmp_path, is_loaded, send):
    corpus = tokenizer.encode(TEXTS)
    corpus = saved(corpus, tmp_path / "all")[1] if is_loaded else corpus
    corpus.recipe = None
    twin = send(corpus[3:])
    assert (twin.itos, twin.ids.tolist()) == (corpus.itos, corpus[3].tolist())
    assert b"SECRET" not in pickle.dumps(twin)
