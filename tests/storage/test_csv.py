"""CSV files through `encode_files`. tests/v1 and tests/v2 take the other routes."""

import csv
import io
import warnings

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokError, TokenizedCorpus
from fastai_fasttok.cli import main
from tests import csv_cases
from tests.csv_cases import BODY, CSV, ROWS, TABLE
from tests.insides import without_compiled_modules
from tests.storage.helpers import as_csv
from tests.storage.reading import read, save

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")
FORMS = csv_cases.ORDINARY | csv_cases.CLEAR_BY_NAME


@pytest.fixture
def saved(tmp_path):
    return lambda name, content: save(tmp_path / name, content)


@pytest.mark.parametrize("name", FORMS)
def test_an_ordinary_file_gives_the_clean_rows(saved, monkeypatch, name):
    path = saved(name, FORMS[name])
    assert read(path) == read(path, block_bytes=100) == ROWS
    without_compiled_modules(monkeypatch)
    assert read(path, block_bytes=300) == ROWS


@pytest.mark.parametrize("name", csv_cases.REFUSED)
def test_an_error_names_the_line_and_the_option(saved, monkeypatch, name):
    path = saved(name, csv_cases.REFUSED[name][0])
    with pytest.raises(FastTokError, match=csv_cases.error_of(name)):
        read(path)
    without_compiled_modules(monkeypatch)
    with pytest.raises(FastTokError, match=csv_cases.error_of(name)):
        read(path, block_bytes=50)


@pytest.mark.parametrize(
    "above",
    [
        "Reviews\n\n",
        "Reviews\n,\n",
        'Reviews\n""\n',
        "sep=,\n",
        "Details,,Values\n",
        '"Best" reviews\n',
    ],
)
def test_one_name_finds_the_header(saved, above):
    header, row = (
        ("text", "a") if above.startswith(("Reviews", "sep")) else ("id,text,stars", "1,a,5")
    )
    assert read(saved("a.csv", f"{above}{header}\n{row}\n"), ()) == [("a",)]


@pytest.mark.parametrize(
    "content",
    [
        "contact\nmail\nphone\nText\npost\n",
        "contact\nmail\n\nText\npost\n",
        "contact\ntext\npost\n",
        ",contact\n0,Text\n1,post\n",
        "contact,note\ntext,\npost,\n",
        'body\n"one\nText\ntwo"\n',
    ],
)
def test_a_row_that_reads_text_is_no_header(saved, content):
    with pytest.raises(FastTokError, match=r"the header may be line 1, .*--header-line"):
        read(saved("a.csv", content), ())


def test_one_column(saved):
    rows = read(saved("a.csv", 'text\na; b\n""\n\n5" disk\ntext\n\'so\'\n'), ())
    assert rows == [("a; b",), ("",), ('5" disk',), ("text",), ("'so'",)]


def test_a_cr_in_a_text_is_kept(saved):
    rows = [("a\rb", "x"), ("c\r\nd", "y"), ("e\nf", "z")]
    frame = pd.DataFrame(rows, columns=["text", "label"])
    for ending in ("\n", "\r\n"):
        assert read(saved("a.csv", frame.to_csv(lineterminator=ending))) == rows


def test_options_for_what_has_two_readings(saved):
    raw = saved("a.tsv", 'label\ttext\na\t"Open\nb\tshut"\n')
    assert read(raw, quotes=False) == [('"Open', "a"), ('shut"', "b")]
    assert read(raw, quotes=True) == [("Open\nb\tshut", "a")]
    russian = saved("b.csv", "text,label\nДа,a\n".encode("cp1251"))
    assert read(russian, encoding="cp1251") == [("Да", "a")]
    assert read(saved("c.csv", BODY), ("1",), text=("0",), header_line=0) == ROWS
    assert read(saved("d.csv", "Made,today\nBy,me\n" + CSV), header_line=3) == ROWS
    assert read(saved("e.txt", as_csv(TABLE, delimiter="^")), format="csv", delimiter="^") == ROWS


def test_a_tsv_that_needs_its_quotes_has_one_reading(saved):
    rows = [("like\na\trow", "a"), ("two\nlines", "b")]
    content = as_csv([("label", "text"), *(row[::-1] for row in rows)], delimiter="\t")
    assert read(saved("a.tsv", content)) == read(saved("a.tsv", content), block_bytes=1) == rows


def test_a_bom_outranks_the_stated_encoding(saved):
    for content in (CSV.encode("utf-16"), CSV.encode("utf-8-sig")):
        assert read(saved("a.csv", content), encoding="cp1251") == ROWS
    with pytest.raises(FastTokError, match="utf-16-le"):
        read(saved("a.csv", CSV.encode("utf-16-le")), encoding="utf-16")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.tsv", "pos\tGood, fun, short\n", ["Good, fun, short"]),
        ("a.tsv", "pos\t1,2,3\nneg\t4,5,6\n", ["1,2,3", "4,5,6"]),
        ("a.csv", "pos,Good; fun; short\nneg,Bad\n", ["Good; fun; short", "Bad"]),
        ("a.csv", "pos;Good, fun, short\nneg;Bad\n", ["Good, fun, short", "Bad"]),
        ("a.tsv", "pos,Good\n", ["Good"]),
        ("a.csv", "2,    return x\n3,y\n", ["    return x", "y"]),
        ("a.csv", '"pos", "a, b"\n', ["a, b"]),
        ("a.csv", "pos,a\rb\nneg,c\n", ["a\rb", "c"]),
        ("a.csv", 'pos,a\rneg,"b\nc"\r', ["a", "b\nc"]),
    ],
)
def test_with_no_header(saved, name, content, texts):
    assert read(saved(name, content), (), text=("1",), header_line=0) == [(t,) for t in texts]


@pytest.mark.parametrize("content", ["1;2,5;x\n", "pos,a|b\nneg,c|d\n"])
def test_with_no_header_two_delimiters_may_fit(saved, content):
    with pytest.raises(FastTokError, match=r"can be split at ',' or at .*--delimiter"):
        read(saved("a.csv", content), (), text=("1",), header_line=0)


def test_a_comma_in_a_quoted_name_strips_no_spaces(saved):
    path = saved("a.csv", '"Rating, 1-5",text\n2,    return x\n')
    assert read(path, ("Rating, 1-5",)) == [("    return x", 2)]


def test_lines_that_end_in_cr_are_counted(saved):
    with pytest.raises(FastTokError, match="line 5: this row has 1 field"):
        read(saved("a.csv", 'text,label\r\r"a",c\rd,e\rf\r'))


def test_an_open_quote_is_reported_in_linear_time(saved):
    # Looking again for the row's end after each block would scan four terabytes.
    path = saved("a.csv", 'text,label\n"open,a\n' + "some words,b\n" * 700_000)
    with pytest.raises(FastTokError, match="line 2: the file ends inside this row"):
        read(path, block_bytes=10)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cell_of_many_blocks(saved, quote):
    text = "some é words " * 200_000
    path = saved("a.csv", f"text,label\n{quote}{text}{quote},a\nb,c")
    assert read(path, block_bytes=1000) == [(text, "a"), ("b", "c")]


cells = st.text("aé ,;'\"|\\^\n\t", max_size=6)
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


@settings(max_examples=60)
@given(dialects, cells, st.lists(st.tuples(cells, cells), max_size=5), st.sampled_from([80, 9000]))
def test_rows_are_those_of_the_csv_module(tmp_path_factory, dialect, name, rows, size):
    table = [("text", f"x{name}"), *((a, f"{b}.") for a, b in [*rows, ("end", "")])]
    content = as_csv(table, **dialect)
    header, *expected = csv.reader(io.StringIO(content, newline=""), **dialect)
    path = save(tmp_path_factory.getbasetemp() / "quoting.csv", content)
    options = {"quote_char": dialect["quotechar"], "escape_char": dialect["escapechar"]}
    assert read(path, (header[1],), block_bytes=size, **options) == list(map(tuple, expected))


pieces = st.sampled_from([*'a,,"" \\\0', '""', "\n", "\n", "\r", "\r\n", ",x\n"])


@settings(max_examples=80)
@given(
    st.sampled_from(["text,label\n", "text, label\r\n", "text,label\r"]),
    st.lists(pieces, max_size=14).map("".join),
    st.sampled_from([{}, {"quotes": False}, {"escape_char": "\\"}]),
)
def test_compiled_or_not_any_bytes_are_read_alike(tmp_path_factory, header, body, options):
    def result():
        try:
            with warnings.catch_warnings(record=True) as skipped:
                warnings.simplefilter("always")
                rows = read(path, skip_bad_rows=True, **options)
            return rows, [str(each.message) for each in skipped]
        except FastTokError as error:
            assert "quote" in str(error)
            return str(error)

    path = save(tmp_path_factory.getbasetemp() / "any.csv", f"{header}first,x\n{body}")
    compiled = result()
    with pytest.MonkeyPatch.context() as patch:
        without_compiled_modules(patch)
        assert result() == compiled


def test_an_escaped_cr_before_a_line_feed_is_text(saved):
    path = saved("a.csv", "label,text\nx,a\\\r\ny,b\\\\\r\n")
    assert read(path, escape_char="\\") == [("a\r", "x"), ("b\\", "y")]


def test_escapes_with_no_header_or_no_quotes(saved):
    options = {"text": ("0",), "header_line": 0, "escape_char": "\\"}
    path = saved("a.csv", "'a, b',x\n'it\\'s',y\n")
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
def test_a_file_that_needs_other_quoting_names_the_option(saved, content, option):
    with pytest.raises(FastTokError, match=option):
        read(saved("a.csv", content))


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"encoding": "hex"},
        {"format": "xls"},
        {"header_line": -1},
        {"text": ()},
        {"quote_char": ""},
        {"quote_char": "«"},
        {"quote_char": "'", "quotes": False},
        {"escape_char": '"'},
        {"escape_char": ";", "delimiter": ";"},
    ],
)
def test_options_that_cannot_work_are_refused(saved, options):
    with pytest.raises(FastTokError, match=next(iter(options))):
        read(saved("a.csv", CSV), **options)


def test_the_command_takes_the_quoting(saved, tmp_path):
    path = saved("a.csv", "'text','label'\n'so, \\'no\\'','it''s'\n")
    flags = ["--quote-char", "'", "--escape-char", "\\", "--keep", "label", "--quotes"]
    assert main(["encode", str(path), "-o", str(tmp_path / "out"), *flags]) == 0
    corpus = TokenizedCorpus.load(tmp_path / "out")
    assert corpus.tokens(0) == ["xxbos", "so", ",", "'", "no", "'"]
    assert corpus.columns["label"].to_pylist() == ["it's"]


def test_an_unquoted_comma_is_not_hidden_by_one_that_ends_the_header(saved):
    with pytest.raises(FastTokError, match=r"line 2: this row has 3 field\(s\) instead of 2"):
        read(saved("a.csv", "text,label,\nwell, fine,a\nbad,b\ngood,a\n"))
    notes = saved("b.csv", "text,label,\nfine,a,a note\nbad,b,\ngood,a,\n")
    assert read(notes) == [("fine", "a"), ("bad", "b"), ("good", "a")]
