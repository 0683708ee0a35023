"""`encode_files` gives what `encode` gives, however the input is cut."""

import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet
import pytest

from fastai_fasttok import FastTokenizer, FastTokWarning
from fastai_fasttok.errors import InputError, RuleError
from fastai_fasttok.storage import encode_files
from tests import shared
from tests.storage.helpers import (
    as_csv,
    assert_same,
    sentences,
    splitter,
    write_table,
)

TEXTS = sentences(300)


def with_bos(tokenizer, texts):
    return tokenizer.encode([f"xxbos {text}" for text in texts])


def test_files_of_several_formats_in_many_shards(tmp_path):
    more = [*sentences(100, seed=1), "half \ud83d"]
    lines = "".join(json.dumps({"text": text, "label": 7}) + "\n" for text in more)
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    inputs = [write_table(tmp_path / "a.csv", TEXTS), tmp_path / "b.jsonl.gz", tmp_path / "a.csv"]
    tokenizer = FastTokenizer()
    corpus = encode_files(inputs, tmp_path / "out", tokenizer, keep="label", block_bytes=3000)
    assert len(list(corpus.parts())) > 8
    assert_same(corpus, with_bos(tokenizer, TEXTS + more + TEXTS))
    assert corpus.columns["label"].to_pylist() == [0, 1, 2] * 100 + [7] * 101 + [0, 1, 2] * 100
    assert tuple(corpus.markers) == (True, False, False)
    assert not (tmp_path / "out" / ".fasttok-unfinished").exists()


def test_real_text_as_pandas_saves_it(tmp_path):
    import pandas as pd

    texts = shared.texts("comments", 8000)
    pd.DataFrame({"text": texts, "label": 0}).to_csv(tmp_path / "a.csv")
    tokenizer = FastTokenizer()
    corpus = encode_files(tmp_path / "a.csv", tmp_path / "out", tokenizer, block_bytes=2 << 20)
    assert_same(corpus, with_bos(tokenizer, texts))


def test_the_text_columns_are_recorded(tmp_path):
    (tmp_path / "a.csv").write_text("Title,body\na,b\n")
    for options, names in [
        ({"text": ["title", "body"]}, ["title", "body"]),
        ({"text": ["0", "1"], "header_line": 0}, [None, None]),
        ({"format": "lines"}, [None]),
    ]:
        encode_files(tmp_path / "a.csv", tmp_path / "out", splitter(), **options)
        manifest = (tmp_path / "out" / "manifest.json").read_text()
        assert json.loads(manifest)["origin"]["text_columns"] == names
        assert tmp_path.name not in manifest


def test_markers(tmp_path):
    (tmp_path / "a.csv").write_text("title,body\na,b\n")
    markers = {"include_bos": False, "include_eos": True, "mark_fields": True}
    corpus = encode_files(
        tmp_path / "a.csv", tmp_path / "out", splitter(), text=["body", "title"], **markers
    )
    assert corpus.tokens(0) == ["xxfld", "1", "b", "xxfld", "2", "a", "xxeos"]
    assert tuple(corpus.markers) == (False, True, True)


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["", "1", "-20"], [None, 1, -20]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 1e-05]),
        (["5E+00", "1e+02"], [5.0, 100.0]),
        (["True", "", "FALSE"], [True, None, False]),
        (["1", "007"], ["1", "007"]),
        (["1", "2.50", "NA"], ["1", "2.50", "NA"]),
        (["1", "True"], ["1", "True"]),
        (["1", "", "123456789012345678"], [1, None, 123456789012345678]),
        ([str(-(2**63)), str(2**63 - 1)], [-(2**63), 2**63 - 1]),
        (["1", str(2**63), "9" * 400], ["1", str(2**63), "9" * 400]),
        (["1", "12345678901234567890"], ["1", "12345678901234567890"]),
        (["0.5", "123456789012345678"], ["0.5", "123456789012345678"]),
        (["", ""], [None, None]),
        (["1.10", "2.5", "1.1"], ["1.10", "2.5", "1.1"]),
        (["1.10", "2.50", "1.10", "1", "1.0"], [1.1, 2.5, 1.1, 1.0, 1.0]),
        (["0.5", "9007199254740993"], ["0.5", "9007199254740993"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(1.10 and 1.1 would be equal|would be rounded)")
def test_a_kept_column_has_one_type_in_all_shards(tmp_path, spelled, values):
    (tmp_path / "a.csv").write_text(as_csv([("text", "x"), *(("a", cell) for cell in spelled)]))
    for size in (1, 1000):
        out = tmp_path / str(size)
        corpus = encode_files(tmp_path / "a.csv", out, splitter(), keep="x", block_bytes=size)
        assert repr(corpus.columns["x"].to_pylist()) == repr(values)


@pytest.mark.filterwarnings("ignore:.*would be rounded")
@pytest.mark.parametrize("last", [2**53 + 1, 2**70 + 1, True])
def test_json_labels_after_floats_are_exact(tmp_path, last):
    values = [0.5, 123456789012345] * 40 + [last]
    lines = (json.dumps({"text": "a" * 1000, "x": value}) for value in values)
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    for size in (1100, 9000, 1 << 20):
        out = tmp_path / str(size)
        corpus = encode_files(tmp_path / "a.jsonl", out, splitter(), keep="x", block_bytes=size)
        assert corpus.columns["x"].to_pylist() == list(map(json.dumps, values))


def test_labels_that_no_type_holds(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a", "x": [1]}\n')
    (tmp_path / "b.jsonl").write_text('{"text": "a", "x": 1}\n')
    with pytest.raises(InputError, match=r"several types: list.*a\.jsonl.*int64.*b\.jsonl"):
        encode_files(tmp_path, tmp_path / "out", splitter(), keep="x")


def test_text_files_keep_their_folder_and_path(tmp_path):
    for name in ("pos/a.txt", "neg/b.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
    expected = {"label": ["neg", "pos"], "path": ["neg/b.txt", "pos/a.txt"]}
    # The second time, the output is among the input.
    for inputs in (tmp_path, tmp_path, sorted(tmp_path.glob("*/*.txt"))):
        corpus = encode_files(inputs, tmp_path / "out", splitter())
        assert corpus.to_lists() == [["xxbos", "neg/b.txt"], ["xxbos", "pos/a.txt"]]
        assert corpus.columns.to_pydict() == expected
    with pytest.warns(FastTokWarning, match="read as one text"):
        assert len(encode_files(tmp_path / "pos/a.txt", tmp_path / "out", splitter())) == 1


def test_one_warning_for_all_missing_texts_and_one_for_all_faults(tmp_path):
    source = write_table(tmp_path / "a.csv", ["x = 1", "", "f("] * 4)
    with pytest.warns(FastTokWarning) as caught:
        corpus = encode_files(source, tmp_path / "out", FastTokenizer.from_cubert(), block_bytes=30)
    missing, faults = (str(warning.message) for warning in caught)
    assert missing.startswith("4 missing value(s)")
    assert f"row 1 of the rows that start at {source}, line 2" in missing
    assert faults.startswith("4 row(s) can't be lexed")
    assert len(corpus) == 12


def test_a_rule_that_fails_is_located_in_the_file(tmp_path):
    source = write_table(tmp_path / "a.csv", ["1", "x"])
    tokenizer = splitter(pre_rules=[lambda text: str(int(text))])
    with pytest.raises(RuleError, match=r"row 1 .*Row 0 is at .*a\.csv, line 2") as caught:
        encode_files(source, tmp_path / "out", tokenizer, include_bos=False)
    assert isinstance(caught.value.__cause__, ValueError)


def test_bad_arguments_leave_nothing_behind(tmp_path):
    source = write_table(tmp_path / "a.csv", TEXTS)
    for inputs, output, settings, message in [
        ([], "out", {}, "no input files"),
        (tmp_path / "b.csv", "out", {}, "b.csv does not exist"),
        (source, "out", {"keep": "stars"}, "no column 'stars'"),
        (source, "out", {"keep": ["label", "label"]}, "two columns 'label'"),
        (source, "", {}, "left alone"),
    ]:
        with pytest.raises(InputError, match=message):
            encode_files(inputs, tmp_path / output, splitter(), **settings)
    assert list(tmp_path.iterdir()) == [source]


def test_small_files_share_shards(tmp_path):
    (tmp_path / "in").mkdir()
    labels = []
    for number in range(30):
        texts, stem = TEXTS[10 * number : 10 * number + 10], tmp_path / "in" / f"{number:02}"
        objects = [{"text": text, "label": row / 2} for row, text in enumerate(texts)]
        if number % 7 == 3:
            lines = "\n".join(map(json.dumps, objects))
            stem.with_suffix(".jsonl.gz").write_bytes(gzip.compress(lines.encode()))
        elif number % 7 == 4:
            pyarrow.parquet.write_table(pa.Table.from_pylist(objects), stem.with_suffix(".pq"))
        else:
            write_table(stem.with_suffix(".csv"), texts)
        labels += [row / 2 if number % 7 in (3, 4) else row % 3 for row in range(10)]
    for size, shards in ((1 << 20, [1]), (5000, range(3, 9)), (400, range(25, 70))):
        out = tmp_path / str(size)
        corpus = encode_files(
            tmp_path / "in" / "*", out, splitter(), keep="label", block_bytes=size
        )
        assert len(list(corpus.parts())) in shards
        assert_same(corpus, with_bos(splitter(), TEXTS))
        assert corpus.columns["label"].to_pylist() == labels


def test_messages_name_the_file_within_a_shared_shard(tmp_path):
    for name, texts in (("a", ["1", "2", "3"]), ("b", ["4", "f(", ""]), ("c", ["", "g("])):
        write_table(tmp_path / f"{name}.csv", texts)
    with pytest.warns(FastTokWarning) as caught:
        encode_files(tmp_path, tmp_path / "out", FastTokenizer.from_cubert())
    missing, faults = (str(warning.message) for warning in caught)
    assert re.match(r"2 missing.* row 2 of the rows that start at .*b\.csv, line 2", missing)
    assert re.match(r"2 row.* row 1\b.*Row 0 is at .*b\.csv, line 2", faults)
    tokenizer = splitter(pre_rules=[lambda text: str(int(text))])
    with pytest.raises(RuleError, match=r"row 1 .*Row 0 is at .*b\.csv, line 2"):
        encode_files(tmp_path, tmp_path / "out", tokenizer, include_bos=False)


def test_many_kept_columns_each_get_their_own_type(tmp_path):
    kinds = [("1", 1), ("0.5", 0.5), ("", None), ("true", True), ("007", "007")] * 40
    names = [f"c{number}" for number in range(len(kinds))]
    rows = [["text", *names], ["a", *(cell for cell, _ in kinds)], ["b", *[""] * len(kinds)]]
    (tmp_path / "a.csv").write_text(as_csv(rows))
    keep = [*names[::-1], "text"]
    corpus = encode_files(tmp_path / "a.csv", tmp_path / "out", splitter(), keep=keep)
    expected = [[value, None] for _, value in kinds[::-1]] + [["a", "b"]]
    assert repr(corpus.columns.to_pydict()) == repr(dict(zip(keep, expected, strict=True)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": FastTokenizer(str.split), "fastai": 2}, r"FastTokenizer\(..., fastai=2\)"),
        ({"tokenizer": FastTokenizer(str.split, fastai=2), "fastai": 1}, "Leave fastai= out"),
        ({"fastai": 2, "include_bos": False}, "always add xxbos"),
        ({"tokenizer": FastTokenizer(fastai=2), "include_bos": False}, "always add xxbos"),
        ({"fastai": 3}, "fastai takes 1 or 2"),
    ],
)
def test_arguments_at_odds_with_the_fastai_version(options, message, tmp_path):
    (tmp_path / "a.csv").write_text("text\nfine\n")
    with pytest.raises(InputError, match=message):
        encode_files(tmp_path / "a.csv", tmp_path / "out", **options)
