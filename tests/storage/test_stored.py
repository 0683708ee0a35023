"""Saving and loading."""

import errno
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, TokenizedCorpus
from fastai_fasttok.errors import FormatError, InputError, InputTypeError
from fastai_fasttok.storage import encode_files
from tests.corpora import corpus_of, manifest_of
from tests.insides import (
    encode_columns,
    from_recipe,
    treat_corpora_as_large,
    use_small_shards,
    without_compiled_modules,
)
from tests.storage.helpers import assert_same, contents, flip_byte, sentences, splitter

ROWS = [["a", "b", "a"], [], ["c", "a", "d", "e", "f", "b"], ["g"], ["a", "g"]]
LABELS = ["x", "y", "x", "z", None]


@pytest.fixture
def path(tmp_path, monkeypatch):
    """ROWS and LABELS, in three shards."""
    use_small_shards(monkeypatch, 3)
    corpus_of(ROWS).save(tmp_path / "corpus", {"label": LABELS})
    return tmp_path / "corpus"


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from(["a", "", "é", "\0", "\ud800", "😀", "\n"]), max_size=4)),
    st.integers(-8, 8),
    st.integers(-8, 8),
)
def test_a_loaded_corpus_and_its_slices_are_as_in_memory(tmp_path_factory, rows, start, stop):
    path, corpus = tmp_path_factory.mktemp("corpus"), corpus_of(rows)
    corpus.columns = pa.table({"row": pa.array(range(len(rows)), pa.int64())})
    with pytest.MonkeyPatch.context() as patch:
        use_small_shards(patch, 5)
        corpus.save(path)
    loaded = TokenizedCorpus.load(path)
    assert loaded.to_lists() == rows
    for ours, expected in [(loaded, corpus), (loaded[start:stop][1:], corpus[start:stop][1:])]:
        assert_same(ours, expected)
        assert ours.columns.equals(expected.columns)
        assert [row.tolist() for row in ours] == [row.tolist() for row in expected]
        assert [ours.tokens(-1 - row) for row in range(len(ours))] == expected.to_lists()[::-1]


def test_rows_and_slices_are_views_of_the_files(path):
    corpus = TokenizedCorpus.load(path)
    parts = [ids for ids, _ in corpus.parts()]
    assert len(parts) == 3
    assert np.shares_memory(corpus[2], parts[1])
    assert np.shares_memory(corpus[3:].ids, parts[2])
    assert not corpus[2].flags.writeable
    shard = min(path.glob("shard-*"))
    with open(shard, "r+b") as file:
        file.seek(manifest_of(path)["shards"][0]["ids_at"][0])
        file.write(b"\x06")
    assert corpus.tokens(0) == ["g", "b", "a"]


def test_the_recipe_and_markers_are_stored(tmp_path):
    corpus = encode_columns(FastTokenizer(protect=["<x>"]), [["Hi <x>"]], bos=True)
    corpus.save(tmp_path)
    loaded = TokenizedCorpus.load(tmp_path)
    assert (loaded.markers, loaded.columns) == ((True, False, False), None)
    assert loaded.recipe == corpus.recipe
    assert from_recipe(loaded.recipe).process_text("A<x>") == ["a", "<x>"]


def test_code_is_neither_stored_nor_run(tmp_path):
    corpus = splitter().encode(["a b"])
    corpus.save(tmp_path)
    assert TokenizedCorpus.load(tmp_path).recipe is None
    manifest = manifest_of(tmp_path)
    del manifest["checksum"]
    manifest["recipe"] = {"version": 1, "kind": "words", "settings": {}, "code": "x"}
    manifest["checksum"] = xxhash.xxh3_64_hexdigest(json.dumps(manifest).encode())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(FormatError, match="holds code"):
        TokenizedCorpus.load(tmp_path)


def test_columns_keep_their_types_and_lose_the_index(tmp_path):
    frame = pd.DataFrame(
        {"kind": pd.Categorical(list("ababa")), "tags": [["a"], [], ["b"], [], []], 7: 0.5},
        index=range(10, 15),
    )
    corpus_of(ROWS).save(tmp_path, frame)
    columns = TokenizedCorpus.load(tmp_path).columns
    assert columns.column_names == ["kind", "tags", "7"]
    assert pa.types.is_dictionary(columns["kind"].type)
    assert columns.to_pylist()[2] == {"kind": "a", "tags": ["b"], "7": 0.5}


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        ({"label": [1, 2]}, InputError, "'label' has 2 rows, but the corpus has 5"),
        (pd.DataFrame({"label": [1]}), InputError, "has 1 rows"),
        ({"input_ids": LABELS}, InputError, "Rename"),
        ({"label": [1, "a", 2, 3, 4]}, InputTypeError, "'label' can't be stored"),
        ({"label": "abcde"}, InputTypeError, "one string"),
        (LABELS, InputTypeError, "not list"),
        (pd.Series(LABELS), InputTypeError, "not Series"),
    ],
)
def test_unfit_columns_are_refused_before_anything_is_written(tmp_path, columns, error, message):
    with pytest.raises(error, match=message):
        corpus_of(ROWS).save(tmp_path / "corpus", columns)
    assert not (tmp_path / "corpus").exists()


def test_other_libraries_read_the_shards(path, tmp_path, monkeypatch):
    import pyarrow.dataset

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    polars, datasets = pytest.importorskip("polars"), pytest.importorskip("datasets")
    shards = sorted(map(str, path.glob("shard-*.arrow")))
    expected = {"input_ids": [row.tolist() for row in corpus_of(ROWS)], "label": LABELS}
    assert pyarrow.dataset.dataset(shards, format="arrow").to_table().to_pydict() == expected
    assert polars.read_ipc(path / "shard-*.arrow").to_dict(as_series=False) == expected
    read = datasets.load_dataset("arrow", data_files=shards, cache_dir=str(tmp_path / "datasets"))
    assert read["train"].to_dict() == expected


def test_saving_again_replaces_the_corpus_but_not_for_those_who_have_it_open(path, monkeypatch):
    treat_corpora_as_large(monkeypatch)
    (path / "notes.txt").write_text("mine")
    before = TokenizedCorpus.load(path)
    TokenizedCorpus.load(path)[3:].save(path)
    assert TokenizedCorpus.load(path).to_lists() == ROWS[3:]
    assert TokenizedCorpus.load(path).columns["label"].to_pylist() == LABELS[3:]
    assert len(list(path.glob("shard-*"))) == 1
    assert before.to_lists() == ROWS
    assert (path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_that_is_no_corpus_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="left alone"):
            corpus_of(ROWS).save(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_a_copy_without_hidden_files_is_still_a_corpus(path, tmp_path):
    copy = shutil.copytree(path, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    corpus_of(ROWS[:1]).save(copy)
    assert len(TokenizedCorpus.load(copy)) == 1


def test_no_corpus_there(tmp_path):
    with pytest.raises(InputError, match="no stored corpus in"):
        TokenizedCorpus.load(tmp_path / "absent")


@pytest.mark.parametrize("pattern", ["shard-000001-*", "vocabulary-*", "manifest.json"])
def test_any_damage_is_refused_by_name(path, pattern):
    [file] = path.glob(pattern)
    whole = file.read_bytes()
    damaged = [b"", whole[:-2], whole + b"x"]
    damaged += [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 3)]
    for data in damaged:
        file.write_bytes(data)
        with pytest.raises(FormatError, match=file.name):
            TokenizedCorpus.load(path)
    file.unlink()
    with pytest.raises((FormatError, InputError), match=file.name):
        TokenizedCorpus.load(path)


def test_a_large_corpus_has_its_ids_read_and_checked_only_when_they_are_used(path, monkeypatch):
    treat_corpora_as_large(monkeypatch)
    entry = manifest_of(path)["shards"][1]
    flip_byte(path / entry["file"], entry["ids_at"][0])
    corpus = TokenizedCorpus.load(path)
    assert corpus.lengths.tolist() == list(map(len, ROWS))
    assert corpus.counts().tolist() == [4, 2, 1, 1, 1, 1, 2]
    assert corpus.columns["label"].to_pylist() == LABELS
    assert corpus.tokens(0) == ROWS[0]
    for use in (lambda: corpus[2], corpus.to_lists, lambda: corpus.ids):
        with pytest.raises(FormatError, match=entry["file"]):
            use()


def test_a_newer_format_is_refused(path):
    manifest = json.loads((path / "manifest.json").read_text())
    (path / "manifest.json").write_text(json.dumps({**manifest, "version": 99}))
    with pytest.raises(FormatError, match=r"manifest\.json has format version 99.*Upgrade"):
        TokenizedCorpus.load(path)


def test_a_stored_corpus_of_version_1():
    path = Path(__file__).parent / "stored" / "corpus-1"
    before = contents(path)
    corpus = TokenizedCorpus.load(path)
    assert len(list(corpus.parts())) == 2
    assert corpus.to_lists() == [
        ["xxbos", "xxmaj", "good", "café", "!"],
        ["xxbos", "xxup", "not", "good"],
    ]
    assert corpus.counts().tolist() == [2, 1, 2, 1, 1, 1, 1]
    assert corpus.columns.to_pydict() == {"label": [1, 0]}
    assert corpus.markers == (True, False, False)
    tokenizer = from_recipe(corpus.recipe)
    assert tokenizer.process_text("xxbos Good café!") == corpus.tokens(0)
    assert contents(path) == before


def test_a_stored_corpus_of_version_2():
    corpus = TokenizedCorpus.load(Path(__file__).parent / "stored" / "corpus-2")
    assert corpus.to_lists() == [["xxbos", "a", "<x>"], ["xxbos", "xxmaj", "b"]]
    assert corpus.recipe is None
    assert corpus.vocab(min_freq=1)[5:12] == ["xxrep", "xxwrep", "xxup", "xxmaj", "a", "<x>", "b"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
def test_without_flock_a_lock_that_is_left_over_is_named(path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", flock)
    (path / ".fasttok-lock").write_text("4242\nanother-node\n")
    with pytest.raises(InputError, match=r"corpus is locked by the file .*\.fasttok-lock"):
        corpus_of([["new"]]).save(path)
    assert TokenizedCorpus.load(path).to_lists() == ROWS
    (path / ".fasttok-lock").unlink()
    corpus_of([["new"]]).save(path)
    assert TokenizedCorpus.load(path).to_lists() == [["new"]]


def test_storing_again_keeps_the_files_that_are_right(path):
    def identities():
        return {file.name: file.stat().st_ino for file in path.glob("*.arrow")}

    mapped, before = TokenizedCorpus.load(path), identities()
    damaged = min(path.glob("shard-*"))
    flip_byte(damaged, 100)
    corpus_of(ROWS).save(path, {"label": LABELS})
    assert TokenizedCorpus.load(path).to_lists() == mapped.to_lists() == ROWS
    del before[damaged.name]
    assert before.items() < identities().items()


def test_a_disk_that_fills_at_the_manifest_is_left_with_the_listed_shards(path):
    resource = pytest.importorskip("resource")
    before, limits = contents(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    (path / "shard-000009-0123456789abcdef.arrow").write_bytes(b"of a writer that was killed")
    # Each of the many shards fits, but their list doesn't.
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"no room to store.*Free some space"):
            corpus_of([["x", "y", "z"]] * 30).save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(path) == before


def test_rows_with_no_tokens(tmp_path):
    FastTokenizer().encode(["", ""]).save(tmp_path / "saved")
    (tmp_path / "in.jsonl").write_text('{"text": ""}\n' * 2)
    encode_files(tmp_path / "in.jsonl", tmp_path / "streamed", include_bos=False)
    for name in ("saved", "streamed"):
        corpus = TokenizedCorpus.load(tmp_path / name)
        assert (corpus.to_lists(), list(corpus.itos), len(corpus.ids)) == ([[], []], [], 0)


def test_a_file_system_without_flock(tmp_path, monkeypatch):
    """As on some clusters' shared disks."""

    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    for text in ("first", "second"):
        FastTokenizer().encode([text]).save(tmp_path / "corpus")
        assert TokenizedCorpus.load(tmp_path / "corpus").to_lists() == [[text]]


@pytest.mark.parametrize("is_compiled", [True, False])
def test_take_reads_only_the_shards_that_hold_the_positions(path, monkeypatch, is_compiled):
    treat_corpora_as_large(monkeypatch)
    if not is_compiled:
        without_compiled_modules(monkeypatch)
    ids, positions = corpus_of(ROWS).ids, np.array([[11, 0, -1], [2, 9, 10]])
    assert TokenizedCorpus.load(path)[1:].take(np.arange(9)).tolist() == ids[3:].tolist()
    entry = manifest_of(path)["shards"][1]
    flip_byte(path / entry["file"], entry["ids_at"][0])
    flip_byte(path / entry["file"], 100)
    corpus = TokenizedCorpus.load(path)
    assert corpus.take(positions).tolist() == ids[positions].tolist()
    with pytest.raises(FormatError, match=entry["file"]):
        corpus.take([3])


def test_a_few_rows_are_shown_without_a_string_for_every_token(tmp_path):
    tokenizer, texts = FastTokenizer(cache_dir=tmp_path / "cache"), sentences(3000)
    computed, cached = tokenizer.encode(texts), tokenizer.encode(texts)
    computed.save(tmp_path / "saved")
    expected = tokenizer.process_all(texts)
    for corpus in (computed, cached, TokenizedCorpus.load(tmp_path / "saved")):
        assert corpus.tokens(7) == expected[7]
        assert corpus[5:9].to_lists() == expected[5:9]
        assert expected[1][1] in corpus._repr_html_()
        assert not isinstance(corpus.lazy_itos, list)
        # Once many rows have been asked for, they share their strings.
        rows = [corpus.tokens(row) for row in range(len(corpus))]
        assert rows == expected
        assert rows[-1][1] is corpus.itos[corpus[-1][1]]


def test_no_rows_never_replace_a_stored_corpus(path, tmp_path):
    corpus = TokenizedCorpus.load(path)
    nothing = corpus[corpus.lengths > 1000]
    with pytest.raises(InputError, match="has no rows"):
        nothing.save(path)
    assert TokenizedCorpus.load(path).to_lists() == ROWS
    nothing.save(tmp_path / "new")
    assert len(TokenizedCorpus.load(tmp_path / "new")) == 0


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_rows_are_chosen_from_assigned_columns(kind):
    corpus = FastTokenizer().encode(["a", "b", "c"])
    corpus.columns = kind({"label": [7, 8, 9]})
    assert corpus[1:].columns.to_pydict() == {"label": [8, 9]}
    assert corpus[[2, 0]].columns.to_pydict() == {"label": [9, 7]}
    with pytest.raises(InputError, match="has 1 rows"):
        corpus.columns = kind({"label": [7]})
