"""Other quote and escape characters, with Python's csv module as the reference."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.cli import main
from fastai_fasttok.native import compiled, fallbacks
from tests.storage.helpers import as_csv
from tests.storage.reading import read, save

cells = st.text("aé ,;'\"|\\^\n", max_size=6)
dialects = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;"),
        "quotechar": st.sampled_from("\"'|"),
        "escapechar": st.sampled_from([None, "\\", "^"]),
        "doublequote": st.booleans(),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
    }
).filter(lambda d: d["escapechar"] or (d["doublequote"] and d["quoting"] != csv.QUOTE_NONE))


@pytest.mark.filterwarnings("ignore:.*in single quotes")
@settings(max_examples=200)
@given(dialects, cells, st.lists(st.tuples(cells, cells), max_size=5), st.booleans(), st.booleans())
def test_rows_are_those_of_the_csv_module(tmp_path_factory, dialect, name, rows, cut, is_compiled):
    content = as_csv([("text", f"x{name}"), *((a, f"{b}.") for a, b in rows)], **dialect)
    header, *expected = csv.reader(io.StringIO(content, newline=""), **dialect)
    path = save(tmp_path_factory.getbasetemp() / "quoting.csv", content)
    options = {"quote_char": dialect["quotechar"], "escape_char": dialect["escapechar"]}
    with pytest.MonkeyPatch.context() as patch:
        if not is_compiled:
            patch.setattr(compiled, "arrays", fallbacks)
        found = read(path, (header[1],), block_bytes=3 if cut else 1000, **options)
    assert found == list(map(tuple, expected))


def test_an_escaped_cr_before_a_line_feed_is_text(tmp_path):
    path = save(tmp_path / "a.csv", "label,text\nx,a\\\r\ny,b\\\\\r\n")
    assert read(path, escape_char="\\") == [("a\r", "x"), ("b\\", "y")]


def test_with_no_header_or_no_quotes(tmp_path):
    path = save(tmp_path / "a.csv", "'a, b',x\n'it\\'s',y\n")
    options = {"text": ("0",), "header_line": 0, "escape_char": "\\"}
    assert read(path, ("1",), quote_char="'", **options) == [("a, b", "x"), ("it's", "y")]
    assert read(save(path, '"a\\, b,x\n'), ("1",), quotes=False, **options) == [('"a, b', "x")]


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("'text','label'\n'a','b'\n", "--quote-char"),
        ("text,label\n'a, b',c\n", "--quote-char"),
        ('text,label\n"say \\"no\\" twice",c\n', "--escape-char"),
        ("text,label\na\\, b,c\n", "--escape-char"),
    ],
)
def test_a_file_that_needs_an_option_names_it(tmp_path, content, option):
    with pytest.raises(FastTokError, match=option):
        read(save(tmp_path / "a.csv", content))


def test_single_quotes_that_split_no_field_get_a_warning(tmp_path):
    with pytest.warns(FastTokWarning, match="--quote-char"):
        assert read(save(tmp_path / "a.csv", "text,label\n" + "'a',b\n" * 3)) == [("'a'", "b")] * 3


@pytest.mark.parametrize(
    "options",
    [
        {"quote_char": ""},
        {"quote_char": "«"},
        {"quote_char": "'", "quotes": False},
        {"escape_char": "\\\\"},
        {"escape_char": '"'},
        {"escape_char": ";", "delimiter": ";"},
    ],
)
def test_characters_that_cannot_work_are_refused(tmp_path, options):
    with pytest.raises(FastTokError, match=next(iter(options))):
        read(save(tmp_path / "a.csv", "text,label\na,b\n"), **options)


def test_the_command_takes_both(tmp_path):
    path = save(tmp_path / "a.csv", "'text','label'\n'so, \\'no\\'','it''s'\n")
    flags = ["--quote-char", "'", "--escape-char", "\\", "--keep", "label"]
    assert main(["encode", str(path), "-o", str(tmp_path / "out"), *flags]) == 0
    corpus = TokenizedCorpus.load(tmp_path / "out")
    assert corpus.tokens(0) == ["xxbos", "so", ",", "'", "no", "'"]
    assert corpus.columns["label"].to_pylist() == ["it's"]
