"""`encode_files` gives what `encode` gives, however the input is cut."""

import gzip
import json

import pyarrow as pa
import pytest

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.errors import InputError, RuleError
from fastai_fasttok.ingest import streaming
from fastai_fasttok.storage import encode_files
from fastai_fasttok.texts import Markers, Texts
from tests import shared
from tests.storage.helpers import (
    as_csv,
    assert_same,
    contents,
    flip_byte,
    sentences,
    splitter,
    write_table,
)

TEXTS = sentences(300)


def with_bos(tokenizer, texts):
    return tokenizer.pipeline.encode(Texts([texts], Markers(bos=True)))


@pytest.mark.parametrize("group_tokens", [1, 10**6])
def test_files_of_several_formats_in_many_shards(tmp_path, monkeypatch, group_tokens):
    monkeypatch.setattr(streaming, "_GROUP_TOKENS", group_tokens)
    more = [*sentences(100, seed=1), "half \ud83d"]
    lines = "".join(json.dumps({"text": text, "label": 7}) + "\n" for text in more)
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    inputs = [write_table(tmp_path / "a.csv", TEXTS), tmp_path / "b.jsonl.gz", tmp_path / "a.csv"]
    tokenizer = FastTokenizer()
    corpus = encode_files(inputs, tmp_path / "out", tokenizer, keep="label", block_bytes=3000)
    assert len(list(corpus.parts())) > 8
    assert_same(corpus, with_bos(tokenizer, TEXTS + more + TEXTS))
    assert corpus.columns["label"].to_pylist() == [0, 1, 2] * 100 + [7] * 101 + [0, 1, 2] * 100
    assert (corpus.markers, corpus.recipe) == (Markers(bos=True), tokenizer.pipeline.recipe)
    assert not (tmp_path / "out" / ".fasttok-unfinished").exists()


def test_real_text_as_pandas_saves_it(tmp_path):
    import pandas as pd

    texts = shared.texts("comments", 8000)
    pd.DataFrame({"text": texts, "label": 0}).to_csv(tmp_path / "a.csv")
    tokenizer = FastTokenizer()
    corpus = encode_files(tmp_path / "a.csv", tmp_path / "out", tokenizer, block_bytes=2 << 20)
    assert_same(corpus, with_bos(tokenizer, texts))


def test_markers(tmp_path):
    (tmp_path / "a.csv").write_text("title,body\na,b\n")
    markers = {"include_bos": False, "include_eos": True, "mark_fields": True}
    corpus = encode_files(
        tmp_path / "a.csv", tmp_path / "out", splitter(), text=["body", "title"], **markers
    )
    assert corpus.tokens(0) == ["xxfld", "1", "b", "xxfld", "2", "a", "xxeos"]
    assert corpus.markers == Markers(eos=True, fields=True)


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["", "1", "-20"], [None, 1, -20]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 1e-05]),
        (["True", "", "FALSE"], [True, None, False]),
        (["1", "007"], ["1", "007"]),
        (["1", "2.50", "NA"], ["1", "2.50", "NA"]),
        (["1", "True"], ["1", "True"]),
        (["1", "12345678901234567890"], ["1", "12345678901234567890"]),
        (["0.5", "123456789012345678"], ["0.5", "123456789012345678"]),
        (["", ""], [None, None]),
        (["1.10", "2.5", "1.1"], ["1.10", "2.5", "1.1"]),
        (["1.10", "2.50", "1.10", "1", "1.0"], [1.1, 2.5, 1.1, 1.0, 1.0]),
        (["0.5", "9007199254740993"], ["0.5", "9007199254740993"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*1.10 and 1.1 would be equal")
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


def test_no_rows(tmp_path):
    corpus = encode_files(
        write_table(tmp_path / "a.csv", []), tmp_path / "o", splitter(), keep="label"
    )
    assert (len(corpus), corpus.itos) == (0, [])
    assert corpus.columns.schema == pa.schema({"label": pa.null()})


def test_one_warning_for_all_missing_texts_and_one_for_all_faults(tmp_path):
    source = write_table(tmp_path / "a.csv", ["x = 1", "", "f("] * 4)
    with pytest.warns(FastTokWarning) as caught:
        corpus = encode_files(source, tmp_path / "out", FastTokenizer.from_cubert(), block_bytes=30)
    missing, faults = (str(warning.message) for warning in caught)
    assert missing.startswith("4 missing value(s)")
    assert f"row 1 of the rows that start at {source}, line 2" in missing
    assert faults.startswith("4 row(s) can't be lexed")
    assert len(corpus) == 12


def test_a_rule_that_fails_is_placed_in_the_file(tmp_path):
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
        (source, "out", {"keep": ["label", "label"]}, "has a column 'label' already"),
        (source, "", {}, "left alone"),
    ]:
        with pytest.raises(InputError, match=message):
            encode_files(inputs, tmp_path / output, splitter(), **settings)
    assert list(tmp_path.iterdir()) == [source]


class Stalled:
    """A run that ended at a malformed last row. `resume` tells which rows get tokenized."""

    def __init__(self, folder):
        self.source, self.output = folder / "a.csv.gz", folder / "out"
        self.rows = [["text", "label"], *([text, 0] for text in TEXTS)]
        with pytest.raises(FastTokError, match="line 302"):
            self.resume(extra_row=[1, 2, 3])

    def resume(self, extra_row=("last", 0), **settings):
        self.source.write_bytes(gzip.compress(as_csv([*self.rows, extra_row]).encode()))
        tokenizer = splitter(**settings)
        engine, rows = tokenizer.pipeline.engine, []
        encode = engine.encode
        engine.encode = lambda texts: rows.extend(texts.strings()) or encode(texts)
        for output in (self.output, self.output.with_name("fresh")):
            tokenized = len(rows)
            encode_files(self.source, output, tokenizer, keep="label", block_bytes=2000)
        assert contents(self.output) == contents(output)
        return rows[:tokenized]


def test_a_rerun_resumes_after_the_input_is_mended(tmp_path):
    stalled = Stalled(tmp_path)
    with pytest.raises(InputError, match="not finished"):
        TokenizedCorpus.load(stalled.output)
    redone = stalled.resume()
    assert redone[-1] == "last"
    assert len(redone) < 60


@pytest.mark.parametrize("column", [0, 1])
def test_a_rerun_redoes_the_block_of_an_edited_text_or_label(tmp_path, column):
    stalled = Stalled(tmp_path)
    stalled.rows[1][column] = TEXTS[0].lower() if column == 0 else 1
    redone = stalled.resume()
    assert redone[:5] == [row[0] for row in stalled.rows[1:6]]
    assert len(redone) < 130


def test_a_rerun_with_another_tokenizer_starts_again(tmp_path):
    assert len(Stalled(tmp_path).resume(pre_rules=[str.lower])) == 301


def test_a_rerun_that_cannot_trust_the_rules_says_so(tmp_path):
    stalled = Stalled(tmp_path)
    with pytest.warns(FastTokWarning, match="Starting again.*the module json"):
        assert len(stalled.resume(pre_rules=[lambda text: json.dumps(text)])) == 301


@pytest.mark.parametrize("pattern", ["shard-*", "vocabulary-*", "*.json"])
def test_a_rerun_redoes_damaged_work(tmp_path, pattern):
    stalled = Stalled(tmp_path)
    for path in stalled.output.glob(f".fasttok-unfinished/drafts/{pattern}"):
        flip_byte(path, 100)
    assert len(stalled.resume()) == 301


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": FastTokenizer(str.split), "fastai": 2}, r"FastTokenizer\(..., fastai=2\)"),
        ({"tokenizer": FastTokenizer(str.split, fastai=2), "fastai": 1}, "Leave fastai= out"),
        ({"fastai": 2, "include_bos": False}, "always add xxbos"),
        ({"fastai": 3}, "fastai takes 1 or 2"),
    ],
)
def test_arguments_at_odds_with_the_generation(options, message, tmp_path):
    (tmp_path / "a.csv").write_text("text\nfine\n")
    with pytest.raises(InputError, match=message):
        encode_files(tmp_path / "a.csv", tmp_path / "out", **options)
