"""The `tokenize_` functions return and write the same as stock's, with stock run live."""

import inspect
import os
import shutil
from collections import Counter
from functools import partial
from operator import itemgetter
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokError, FastTokWarning, v2
from tests import samples
from tests.helpers import route_id
from tests.insides import done_by

from fastai.text import all as stock

AWKWARD = ["Wait... it's SO good!!!!<br /><br />The end", "a\r\nb\n  c", ' "Café", naïve ', "7"]
TABLE = samples.table()[:48].assign(text=lambda table: [*AWKWARD, *table.text[4:]])
TEXTS = list(TABLE.text)
RULES = [stock.fix_html, str.title, stock.replace_maj, partial(stock.lowercase, add_eos=True)]
ENGLISH, GERMAN = stock.WordTokenizer(), stock.SpacyTokenizer("de")
OWN = {"rules": RULES, "tok": GERMAN}
FUNCTIONS = [name for name in v2.__all__ if "tokenize" in name]


def contents(folder):
    def read(file):
        if file.suffix != ".pkl":
            return file.read_bytes()
        return type(counts := stock.load_pickle(file)), list(counts.items())

    return {file: read(file) for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for i, text in enumerate(["", *TEXTS]):
        file = tmp_path / "texts" / "ab"[i % 2] / f"{i}.txt"
        file.mk_write(text, encoding="utf-8")
        file.with_suffix(".md").write_text(text[::-1], "utf-16")
    TABLE.to_csv("table.csv", index=False)
    return tmp_path


def assert_writes_as_stock(folder, name, *arguments, **options):
    before, results = set(folder.iterdir()), []
    for module in (v2, stock):
        given = {"n_workers": 0, "tok": ENGLISH} if module is stock else {}
        with done_by(rows=20 if module is v2 else 0):
            returned = getattr(module, name)(*arguments, **given | options)
        results.append((returned, contents(folder)))
        written = set(folder.iterdir()) - before
        assert written
        for path in written:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert results[0] == results[1]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_stocks_arguments_are_taken_in_stocks_order(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (v2, stock))
    named = [each for each in theirs.values() if each.kind != each.VAR_KEYWORD]
    assert {each.name for each in named} <= set(ours)
    positional = [each.name for each in named if each.kind == each.POSITIONAL_OR_KEYWORD]
    assert list(ours)[: len(positional)] == positional
    for each in named:
        assert each.name == "n_workers" or ours[each.name].default == each.default


@pytest.mark.parametrize("options", [{}, OWN, {"rules": []}, {"rules": str.upper}], ids=route_id)
def test_texts(options):
    wanted = stock.tokenize_texts(TEXTS, 0, **{"tok": ENGLISH, **options})
    column = TABLE.text.set_axis(range(48, 0, -1))
    for texts in (stock.L(TEXTS), column, iter(TEXTS), pa.array(TEXTS)):
        with done_by():
            got = v2.tokenize_texts(texts, **options)
        assert got == wanted
        assert {type(got), *map(type, got)} == {stock.L}
    assert v2.tokenize_texts([], **options) == []


@pytest.mark.parametrize(
    "options",
    [{}, OWN, {"post_rules": [stock.replace_space, str.upper]}, {"post_rules": []}],
    ids=route_id,
)
def test_parallel_tokenize(options):
    with done_by():
        got = list(v2.parallel_tokenize(TEXTS, n_workers=2, progress=True, **options))
    wanted = dict(stock.parallel_tokenize(TEXTS, n_workers=2, **{"tok": ENGLISH, **options}))
    assert got == sorted(wanted.items())


def test_first_rules_may_make_texts_of_other_items(here):
    records = [{"body": text.encode()} for text in TEXTS]
    files = stock.get_text_files(here)
    for items, first in (records, [itemgetter("body"), bytes.decode]), (files, [Path.read_text]):
        rules = [*first, *stock.defaults.text_proc_rules]
        wanted = stock.tokenize_texts(items, 0, rules, ENGLISH)
        with done_by(rows=96):
            assert v2.tokenize_texts(items, rules=rules) == wanted
            assert list(v2.parallel_tokenize(items, rules=rules)) == list(enumerate(wanted))


@pytest.mark.parametrize("name", ["tokenize_texts", "parallel_tokenize"])
def test_sentencepiece_learns_from_what_it_does_in_stock(name, tmp_path):
    def tokens(module):
        tok = stock.SubwordTokenizer(vocab_sz=150, cache_dir=tmp_path / module.__name__)
        return list(getattr(module, name)(TEXTS, tok=tok, n_workers=0))

    with done_by():
        assert tokens(v2) == tokens(stock)


@pytest.mark.parametrize(
    "options",
    [{}, {"extensions": [".md"], "folders": ["a"], "encoding": "utf-16", **OWN}],
    ids=route_id,
)
def test_folder(options, here):
    assert_writes_as_stock(here, "tokenize_folder", "texts", **options)


@pytest.mark.parametrize("kind", ["absolute", "named"])
def test_files(kind, here):
    files = stock.get_text_files(here)
    names = [f"new/{i}.tok" for i in range(len(files))] if kind == "named" else None
    assert_writes_as_stock(here, "tokenize_files", files, here / "texts", here / "out", names)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ("text", {}),
        (["title", "text"], {"chunksize": 20, "outname": "out.csv"}),
        ("title", {"mark_fields": True, **OWN}),
        ([2, 1], {"header": None, "mark_fields": False, "chunksize": 7}),
    ],
)
def test_csv(columns, options, here):
    assert_writes_as_stock(here, "tokenize_csv", Path("table.csv"), columns, **options)


def test_stock_reads_what_was_written(here):
    TABLE[["label", "text"]].to_csv("two.csv", index=False)
    v2.tokenize_csv("two.csv", "text", chunksize=20)
    table, counts = stock.load_tokenized_csv("two_tok.csv")
    wanted, wanted_counts = stock.tokenize_df(TABLE, "text", 0, tok=ENGLISH)
    assert (list(table.text), counts) == (list(wanted.text), wanted_counts)
    # With a tokenizer that would give other tokens, had stock not taken the folder as its own.
    v2.tokenize_folder("texts")
    transform = stock.Tokenizer.from_folder(here / "texts", tok=stock.BaseTokenizer("e"))
    assert transform(here / "texts/b/1.txt") == wanted.text[0]


def test_tables_and_files_get_sentencepieces_pieces_from_the_compiled_engine(here):
    options = {"tok": stock.SubwordTokenizer(vocab_sz=150, cache_dir=here / "model")}
    wanted = stock.tokenize_df(TABLE, "title", 0, **options)[1]
    with done_by(rows=48 + 48 + 49):
        assert v2.tokenize_df(TABLE, "title", **options)[1] == wanted
        v2.tokenize_csv("table.csv", "title", chunksize=20, **options)
        out = v2.tokenize_folder("texts", **options)
    assert stock.load_pickle("table_tok.pkl") == wanted
    pieces = stock.tokenize_texts(TEXTS[:1], 0, **options)[0]
    assert (out / "b/1.txt").read_text("utf-8") == " ".join(pieces)


def test_files_go_straight_into_a_relative_folder(here):
    out = v2.tokenize_files([Path("texts/a/0.txt")], "texts", "out")
    assert list(out.rglob("*.txt")) == [Path("out/a/0.txt")]


@pytest.mark.parametrize("output", [None, "deep/out", "texts/out"])
def test_a_folders_tokens_follow_its_texts_and_the_tokenizer(here, output):
    out = v2.tokenize_folder("texts", output_dir=output)
    os.utime(out / "a/2.txt", (1, 1))
    (out / "notes.txt").write_text("mine")
    Path("texts/a/0.txt").write_text("New")
    Path("texts/b/1.txt").rename("texts/b/moved.txt")
    assert v2.tokenize_folder("texts", output_dir=output) == out
    assert (out / "a/2.txt").stat().st_mtime == 1
    (out / "notes.txt").unlink()
    assert (out / "a/0.txt").read_text() == "xxbos xxmaj new"
    assert [(out / "b" / name).exists() for name in ("1.txt", "moved.txt")] == [False, True]
    assert len(list(out.rglob("*.txt"))) == len(stock.load_pickle(out / "lengths.pkl")) == 49
    v2.tokenize_folder("texts", output_dir=output, rules=[str.upper])
    assert (out / "a/0.txt").read_text() == "NEW"
    assert stock.load_pickle(out / "counter.pkl")["xxbos"] == 0


@pytest.mark.parametrize("damaged", ["counter.pkl", "lengths.pkl", "b/1.txt"])
def test_a_folder_that_a_full_disk_cut_short_is_mended(here, damaged):
    expected = contents(out := v2.tokenize_folder("texts"))
    (out / damaged).write_bytes((out / damaged).read_bytes()[:30])
    assert contents(v2.tokenize_folder("texts")) == expected


def test_a_failed_folder_does_not_look_complete_to_stock(here):
    out = v2.tokenize_folder("texts")
    with pytest.raises(FastTokError, match="can't be written"):
        v2.tokenize_folder("texts", encoding="latin-1")
    assert not (out / "counter.pkl").exists()


@pytest.mark.parametrize("mine", [{"my": "features"}, Counter(labels=2), None])
def test_tokenize_csv_replaces_only_its_own_counts(here, mine):
    stock.save_pickle("train.pkl", mine)
    with pytest.raises(FastTokError, match=r"overwrite .*train\.pkl.*outname="):
        v2.tokenize_csv("table.csv", "text", "train.csv")
    assert stock.load_pickle("train.pkl") == mine and not Path("train.csv").exists()
    Path("train.pkl").unlink()
    for column in ("text", "title"):
        v2.tokenize_csv("table.csv", column, "train.csv")
    assert stock.load_pickle("train.pkl") == v2.tokenize_df(TABLE, "title")[1]


def test_a_bad_row_leaves_the_earlier_output(here):
    v2.tokenize_csv("table.csv", "text", chunksize=5)
    Path("table.csv").write_bytes(Path("table.csv").read_bytes() + b"short\n")
    before = contents(here)
    with pytest.raises(FastTokError, match="this row has 1 field"):
        v2.tokenize_csv("table.csv", "title", chunksize=5)
    assert contents(here) == before


@pytest.mark.parametrize("library", ["pyarrow", "polars", "datasets"])
def test_tokenize_df_takes_other_tables(library):
    module, frame = pytest.importorskip(library), TABLE[["label", "title", "text"]]
    table = {"pyarrow": "table", "polars": "from_pandas"}.get(library)
    given = getattr(module, table)(frame) if table else module.Dataset.from_pandas(frame)
    wanted, wanted_counts = stock.tokenize_df(frame, ["title", "text"], 0, tok=ENGLISH)
    got, counts = v2.tokenize_df(given, ["title", "text"])
    assert (got.to_dict("list"), counts) == (wanted.to_dict("list"), wanted_counts)


def test_a_call_that_is_refused_writes_nothing(here):
    before = contents(here)
    with pytest.raises(FastTokError, match="would overwrite the text"):
        v2.tokenize_folder("texts", output_dir=here / "texts")
    with pytest.raises(FastTokError, match="would mix tokens with the texts"):
        v2.tokenize_folder("texts", output_dir="texts/a")
    files = [Path("texts/a/0.txt"), Path("texts/a/2.txt")]
    for output, names in ("new/../texts", None), ("out", [here / files[1], "2.txt"]):
        with pytest.raises(FastTokError, match="would overwrite the text"):
            v2.tokenize_files(files, "texts", output, names)
    with pytest.raises(FastTokError, match="no files to tokenize"):
        v2.tokenize_folder("texts", [".rst"])
    with pytest.raises(FastTokError, match=r"would overwrite table\.csv"):
        v2.tokenize_csv("table.csv", "text", here / "new/../table.csv")
    with pytest.raises(FastTokError, match="1 different names for 49 files"):
        v2.tokenize_files(stock.get_text_files(here), here, "out", ["one.txt"])
    with pytest.raises(FastTokError, match="no folder text"):
        v2.tokenize_folder("text")
    assert contents(here) == before


def test_a_file_in_the_wrong_encoding_is_named(here):
    with pytest.raises(FastTokError, match=r"\.md isn't utf8 text.*encoding="):
        v2.tokenize_folder("texts", [".md"])
    with pytest.raises(FastTokError, match=r"\.txt can't be written as latin-1"):
        v2.tokenize_folder("texts", encoding="latin-1")


def test_a_missing_text_is_named_by_its_row_in_the_file(here):
    TABLE.assign(text=TABLE.text.mask(TABLE.index == 33)).to_csv("table.csv", index=False)
    with pytest.warns(FastTokWarning, match=r"row 33 of table\.csv"):
        v2.tokenize_csv("table.csv", "text", chunksize=20)
    assert pd.read_csv("table_tok.csv").text[33] == "xxbos"


def test_two_folders_may_share_an_output_folder(tmp_path):
    for name in "ab":
        (tmp_path / name / f"{name}.txt").mk_write("A film.")
        v2.tokenize_folder(tmp_path / name, output_dir=tmp_path / "tokens")
    assert sorted(file.name for file in tmp_path.glob("tokens/*.txt")) == ["a.txt", "b.txt"]


def test_the_default_output_folder_keeps_no_tokens_of_a_moved_text(tmp_path):
    (file := tmp_path / "texts/a.txt").mk_write("A film.")
    v2.tokenize_folder(file.parent)
    file.rename(file.with_name("b.txt"))
    assert [each.name for each in v2.tokenize_folder(file.parent).glob("*.txt")] == ["b.txt"]
