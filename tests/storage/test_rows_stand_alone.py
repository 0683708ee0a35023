"""A row's text depends on that row and the file's format, not on other rows or on the blocks."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.helpers import as_csv
from tests.storage.reading import read

pytestmark = pytest.mark.filterwarnings("ignore::fastai_fasttok.FastTokWarning")

cells = st.lists(
    st.sampled_from([*'a,;|"\n\r \t\0é\ufeff]}', "\r\n", ", "]), min_size=1, max_size=5
)
cells = cells.map("".join)
tables = st.lists(st.tuples(cells, cells), min_size=1, max_size=6)
sizes = st.integers(1, 500)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("rows")


@settings(max_examples=50)
@given(
    tables,
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["label", "Rating, 1; 5", "two\nlines"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    sizes,
)
def test_what_csv_writes_is_read_back(folder, rows, delimiter, quoting, end, name, encoding, size):
    # Unquoted, a CR at the end of a row can't be told from CRLF. Python 3.10 writes no NUL.
    rows = [("first", "x")] + [(text, label + "x" * label.endswith("\r")) for text, label in rows]
    table = [[cell.replace("\0", "0") for cell in row] for row in [("text", name), *rows]]
    written = as_csv(table, delimiter=delimiter, quoting=quoting, lineterminator=end)
    (folder / "a.csv").write_bytes(written.replace("0", "\0").encode(encoding))
    assert read(folder / "a.csv", (name,), block_bytes=size, quotes=True) == rows


@settings(max_examples=50)
@given(st.lists(cells, min_size=1, max_size=6), st.sampled_from(["csv", "tsv"]), sizes)
def test_with_no_header_csv_reads_the_same(folder, texts, kind, size):
    path, delimiter = folder / f"b.{kind}", {"csv": ",", "tsv": "\t"}[kind]
    rows = [("a", text.replace("\0", "0")) for text in texts]
    path.write_bytes(as_csv(rows, delimiter=delimiter, lineterminator="\r\n").encode())
    with open(path, encoding="utf-8", newline="") as file:
        expected = [(text, label) for label, text in csv.reader(file, delimiter=delimiter)]
    options = {"header_line": 0, "delimiter": delimiter, "quotes": True, "block_bytes": size}
    found = read(path, ("0",), text=("1",), **options)
    assert found == expected


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from(["text", "Text"]), cells | st.integers()), min_size=1),
    st.sampled_from(["lines", None, 1]),
    st.booleans(),
    sizes,
)
def test_what_json_writes_is_read_back(folder, rows, indent, escaped, size):
    objects = [{"other": [{"text": "no"}], key: text} for key, text in rows]
    if indent == "lines":
        written = "\n".join(json.dumps(each, ensure_ascii=escaped) for each in objects)
    else:
        written = json.dumps(objects, ensure_ascii=escaped, indent=indent)
    (folder / "c.json").write_bytes(written.encode())
    assert read(folder / "c.json", (), block_bytes=size) == [(str(text),) for _, text in rows]
