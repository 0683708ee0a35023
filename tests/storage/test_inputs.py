"""Which files are read, and what is said of those that are no tables."""

import bz2
import gzip
import json
import os
from pathlib import Path

import pandas as pd
import pytest

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.cli import main
from fastai_fasttok.files import readers
from fastai_fasttok.files.readers.common import InputOptions
from fastai_fasttok.storage import encode_files
from tests.storage.helpers import splitter
from tests.storage.reading import read, save

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

CSV = b"text,label\na,b\n"
SQUAD = {"version": "1.1", "data": [{"title": "A", "paragraphs": [{"context": "Some text."}]}]}


@pytest.mark.parametrize("names", [["a.csv", "a.csv.gz"], ["a.csv.bz2", "a.csv.gz"]])
def test_a_folders_compressed_copy_is_left_out(tmp_path, names):
    for name, content in zip(names, [bz2.compress(CSV), gzip.compress(CSV)], strict=True):
        save(tmp_path / name, content)
    with pytest.warns(FastTokWarning, match=f"{names[1]} looks like a compressed copy"):
        assert read(tmp_path) == [("a", "b")]


def test_likely_copies_that_are_read_get_a_warning(tmp_path):
    files = [save(tmp_path / "a.csv", CSV), save(tmp_path / "a.csv.gz", gzip.compress(CSV))]
    with pytest.warns(FastTokWarning, match=r"both .*a\.csv and .*a\.csv\.gz"):
        assert len(encode_files(files, tmp_path / "out", splitter())) == 2
    pd.read_csv(files[0]).to_parquet(tmp_path / "a.parquet")
    files[1].unlink()
    with pytest.warns(FastTokWarning, match=r"both .*a\.csv and .*a\.parquet"):
        assert len(read(tmp_path)) == 2


@pytest.mark.parametrize(
    ("pattern", "labels"),
    [
        ("part-*.csv", ["part-1", "part-2", "part-[1]"]),
        ("part-?.csv", ["part-1", "part-2"]),
        ("part-[12].csv", ["part-1", "part-2"]),
        ("part-[1].csv", ["part-[1]"]),
        ("set[2]/*.csv", ["set[2]/a"]),
        ("**/a.csv", ["set2/a", "set[2]/a"]),
        ("set2/**", ["set2/a"]),
    ],
)
def test_wildcards_that_no_shell_expanded(tmp_path, monkeypatch, pattern, labels):
    for name in ("part-2", "part-1", "part-[1]", "set[2]/a", "set2/a"):
        save(tmp_path / f"here[0]/{name}.csv", f"text,label\na,{name}\n")
    monkeypatch.chdir(tmp_path / "here[0]")
    assert main(["encode", pattern, "--keep", "label", "-o", "../out"]) == 0
    assert TokenizedCorpus.load("../out").columns["label"].to_pylist() == labels


def test_a_wildcard_that_matches_nothing(tmp_path):
    with pytest.raises(FastTokError, match=r"\*\.csv does not exist, and no file matches it"):
        encode_files(tmp_path / "*.csv", tmp_path / "out", splitter())


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such name")
def test_a_file_named_with_a_star(tmp_path):
    save(tmp_path / "ab.csv", CSV)
    assert len(encode_files(save(tmp_path / "a*.csv", CSV), tmp_path / "out", splitter())) == 1


def test_text_files_with_no_folder_in_common(tmp_path, monkeypatch):
    # A relative and an absolute path have none, as paths on two drives have none.
    monkeypatch.chdir(tmp_path)
    files = [save(Path("pos/a.txt"), "good"), save(tmp_path / "neg/a.txt", "bad")]
    [part] = readers.find_parts(files, InputOptions(keep=("label", "path")))
    [block] = part.read()
    assert block.texts == [["good", "bad"]]
    labels, paths = (column.to_pylist() for column in block.labels)
    assert (labels, paths) == (["pos", "neg"], [file.as_posix() for file in files])


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(SQUAD, indent=2), "a JSON object written over several lines"),
        (json.dumps({"data": ["x" * 999] * 1200}, indent=0), "a JSON object written over"),
        ('{"text": "a",\n"label": 1}\n' * 2, "a JSON object written over several lines"),
        (json.dumps(["a", "b"], indent=2), "a JSON array that is not of objects"),
        (json.dumps(SQUAD), "'version', 'data'. It holds one JSON object"),
        (pd.DataFrame({"text": ["a"], "label": [1]}).to_json(), "as pandas writes them"),
    ],
    ids=["indented", "large", "several", "strings", "one line", "pandas"],
)
def test_json_that_is_no_table_is_described(tmp_path, content, message, skip):
    with pytest.raises(FastTokError, match=f"{message}.*one whole object on each line") as caught:
        read(save(tmp_path / "a.json", content), skip_bad_rows=skip)
    assert "valid" not in str(caught.value) and "--skip-bad-rows" not in str(caught.value)


@pytest.mark.parametrize("first", ["{", '{"text":', '{"text": "a', '["a",'])
def test_a_damaged_first_line_can_still_be_skipped(tmp_path, first):
    path = save(tmp_path / "a.jsonl", first + '\n{"text": "a", "label": 1}' * 5)
    with pytest.warns(FastTokWarning, match="Skipped 1 bad"):
        assert read(path, skip_bad_rows=True) == [("a", 1)] * 5


@pytest.mark.parametrize("label", ["pos", 1, 0.5, True, ["a"]])
def test_a_nan_in_json_is_a_missing_value(tmp_path, label):
    lines = [json.dumps({"text": "a", "x": value}) for value in (label, float("nan"))]
    for content, size in (("\n".join(lines), 1), (f"[{','.join(lines)}]", 1000)):
        path = save(tmp_path / "a.json", content)
        corpus = encode_files(path, tmp_path / "out", splitter(), keep="x", block_bytes=size)
        assert repr(corpus.columns["x"].to_pylist()) == repr([label, None])
