"""Which files are read, and what is said of those that are no tables."""

import bz2
import gzip
import json
import os
import warnings

import pandas as pd
import pytest

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.cli import main
from fastai_fasttok.storage import encode_files
from tests.storage.helpers import splitter
from tests.storage.reading import read, save

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

CSV = b"text,label\na,b\n"
SQUAD = {"version": "1.1", "data": [{"title": "A", "paragraphs": [{"context": "Some text."}]}]}


def test_a_folder_of_text_files(tmp_path):
    save(tmp_path / "pos/2.txt", "Café\r\nbar".encode("utf-16"))
    save(tmp_path / "pos/1.txt.gz", gzip.compress(b"packed"))
    save(tmp_path / "neg/1.TXT", "Café")
    save(tmp_path / "neg/2.txt", "")
    save(tmp_path / ".ipynb_checkpoints/1.txt", "hidden")
    save(tmp_path / "README.md", "about")
    (tmp_path / "pos" / "loop").symlink_to(tmp_path)
    with pytest.warns(FastTokWarning, match=r"Skipping 1 file.*README\.md"):
        rows = read(tmp_path, ("label", "path"), block_bytes=3000)
    assert rows == [
        ("Café", "neg", "neg/1.TXT"),
        ("", "neg", "neg/2.txt"),
        ("packed", "pos", "pos/1.txt.gz"),
        ("Café\nbar", "pos", "pos/2.txt"),
    ]


def test_a_folder_of_several_formats_needs_the_format(tmp_path):
    save(tmp_path / "reviews.csv", CSV)
    save(tmp_path / "README.txt", "about")
    save(tmp_path / "dataset_infos.json", '{"default": {}}')
    save(tmp_path / "data/reviews.jsonl", '{"text": "c", "label": "d"}')
    pd.DataFrame({"text": ["e"], "label": ["f"]}).to_parquet(tmp_path / "data/reviews.parquet")
    for format in (None, "tsv"):
        with pytest.raises(FastTokError, match=r"text \(README.*csv \(reviews\.csv\).*--format"):
            read(tmp_path, format=format)
    for format, text in {"csv": "a", "jsonl": "c", "parquet": "e", "text": "about"}.items():
        assert read(tmp_path, (), format=format) == [(text,)]


def test_in_a_folder_of_one_format_the_option_outranks_the_names(tmp_path):
    save(tmp_path / "a.txt", CSV)
    assert read(tmp_path, format="csv") == [("a", "b")]


def test_sparks_own_files_are_skipped(tmp_path):
    for name in ("a.parquet", "_temporary/0/a.parquet"):
        pd.DataFrame({"text": ["a"]}).to_parquet(save(tmp_path / name, ""))
    save(tmp_path / "_delta_log/0.json", '{"add": 1}')
    with pytest.warns(FastTokWarning, match="Skipping 2 file"):
        assert read(tmp_path, ()) == [("a",)]


def test_only_its_contents_make_a_compressed_file_a_copy(tmp_path):
    save(tmp_path / "a.csv", CSV)
    save(tmp_path / "a.csv.bz2", bz2.compress(CSV))
    save(tmp_path / "a.csv.gz", gzip.compress(CSV.replace(b"a,b", b"c,d")))
    assert read(tmp_path) == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", ""),
        ("a.csv", "text,label\n"),
        ("a.csv", "text,label\n,b\n"),
        ("a.jsonl", ""),
        ("a.jsonl", "<html>Not found</html>"),
        ("a.json", "[ ]\n"),
        ("a.txt", ""),
        ("a.parquet", pd.DataFrame({"text": []}).to_parquet()),
    ],
    ids=range(8),
)
def test_an_empty_input_never_replaces_a_corpus(tmp_path, capsys, name, content):
    encode_files(save(tmp_path / "good.csv", CSV), output := tmp_path / "out", splitter())
    source, skipping = save(tmp_path / name, content), ["--skip-bad-rows"] * ("json" in name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FastTokWarning)
        assert main(["encode", str(source), "-o", str(output), *skipping]) == 2
    assert name in capsys.readouterr().err
    assert TokenizedCorpus.load(output).to_lists() == [["xxbos", "a"]]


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


@pytest.mark.parametrize(
    "option", [{"header_line": 2}, {"delimiter": ";"}, {"quotes": False}, {"skip_bad_rows": True}]
)
def test_an_option_that_no_file_uses_is_refused(tmp_path, option):
    with pytest.raises(FastTokError, match=f"{next(iter(option))}=.* has no effect on text files"):
        read(save(tmp_path / "a.txt", "text;label\na;b\n"), **option)


@pytest.mark.parametrize("suffix", [".md", ".py"])
def test_a_suffix_that_no_file_has_is_refused(tmp_path, suffix):
    table = save(tmp_path / "in/a.csv", CSV)
    for source in (table, table.parent):
        with pytest.raises(FastTokError, match=f"ends in {suffix}. Leave suffix="):
            read(source, suffix=suffix)
    text = save(tmp_path / f"in/b{suffix}.gz", gzip.compress(b"c"))
    assert read([table, text], (), suffix=suffix, format="text")[1] == ("c",)
    assert main(["encode", str(table), "--cubert", "-o", str(tmp_path / "out")]) == 0
