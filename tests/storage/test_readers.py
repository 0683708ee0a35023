"""Files as people save them."""

import csv
import gzip
import json
import warnings

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.ingest import drafts, readers
from fastai_fasttok.ingest.readers.common import InputOptions
from fastai_fasttok.texts import NO_MARKERS
from tests.storage.helpers import as_csv

ROWS = [
    ("Café – 5 €, please", "a"),
    ('He said "no"; then\n\nleft.', "b"),
    ("NA", "NA"),
    ("null", "c"),
    ("007", "d"),
    ("2020-01-01", "2020-01-01"),
    (" tab\there ", "e"),
]
TABLE = [("text", "label"), *ROWS]
CSV = as_csv(TABLE)
BODY = as_csv(ROWS)
JSONL = "".join(json.dumps({"text": t, "label": x}, ensure_ascii=False) + "\n" for t, x in ROWS)


def read(path, keep=("label",), **options):
    rows = []
    for part in readers.find_parts([path], InputOptions(keep=keep, **options)):
        for block in part.read():
            for notice in block.notices:
                warnings.warn(notice, FastTokWarning, stacklevel=1)
            texts = drafts.checked_texts(block, NO_MARKERS, []).strings()
            rows += zip(texts, *(labels.to_pylist() for labels in block.labels), strict=True)
    return rows


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


FORMS = {
    "clean.csv": CSV,
    "UPPER.CSV": CSV,
    "mark.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16be.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "excel.csv": as_csv(TABLE, lineterminator="\r\n"),
    "converted.csv": CSV.replace("\n", "\r\n"),
    "mac.csv": as_csv(TABLE, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "semicolons.csv": as_csv(TABLE, delimiter=";"),
    "tabs.csv": as_csv(TABLE, delimiter="\t"),
    "bars.csv": as_csv(TABLE, delimiter="|"),
    "tabs.tsv": as_csv(TABLE, delimiter="\t"),
    "spaced.csv": as_csv(TABLE, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "unended.csv": CSV[:-1],
    "blank-lines.csv": "\n\n" + "\n \n".join(as_csv([row]) for row in TABLE) + "\n\n",
    "case.csv": " TEXT,Label \n" + BODY,
    "wider.csv": as_csv([("", "label", "long\nname", "text"), *((1, x, "", t) for t, x in ROWS)]),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "members.csv.gz": gzip.compress(CSV[:30].encode()) + gzip.compress(CSV[30:].encode()),
    "packed-utf16.tsv.gz": gzip.compress(as_csv(TABLE, delimiter="\t").encode("utf-16")),
    "unpacked-by-browser.csv.gz": CSV,
    "clean.jsonl": JSONL,
    "mark.json": JSONL.encode("utf-8-sig"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "crlf.ndjson": JSONL.replace("\n", "\r\n"),
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n \n").rstrip(),
    "case.jsonl": JSONL.replace('"text"', '"Text"'),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
}
NOTED_FORMS = {
    "windows.csv": (CSV.encode("cp1252"), "read as Windows-1252"),
    "windows.jsonl": (JSONL.encode("cp1252"), "read as Windows-1252"),
    "title.csv": ('Reviews of 12" records\n' + CSV, "header is on line 2"),
    "wide-title.csv": ("Reviews,\nMade,today\n,\n" + CSV, "header is on line 4"),
    "sep.csv": ("sep=;\n" + as_csv(TABLE, delimiter=";"), "header is on line 2"),
    "empty-rows.csv": (CSV + ",\n,\n", "rows with no value at all"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(saved, name):
    for size in (7, 1000):
        assert read(saved(name, FORMS[name]), block_bytes=size) == ROWS


@pytest.mark.parametrize("name", NOTED_FORMS)
def test_what_is_guessed_or_skipped_is_told(saved, name):
    content, notice = NOTED_FORMS[name]
    for size in (7, 1000):
        with pytest.warns(FastTokWarning, match=f"{name}.*{notice}"):
            assert read(saved(name, content), block_bytes=size) == ROWS


cells = st.text('a,;"\n\r \t\0é\ufeff', min_size=1, max_size=5)


@given(
    st.lists(st.tuples(cells, cells), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(1, 60),
)
def test_what_python_writes_is_read_back(tmp_path_factory, rows, delimiter, quoting, size):
    # Unquoted, a return at the end of a row can't be told from CRLF. Python 3.10 writes no NUL.
    rows = [(text, label.replace("\r", "\rx")) for text, label in rows]
    table = [[cell.replace("\0", "0") for cell in row] for row in [("text", "label"), *rows]]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    written = as_csv(table, delimiter=delimiter, quoting=quoting)
    path.write_bytes(written.replace("0", "\0").encode())
    assert read(path, block_bytes=size) == rows


def test_returns_in_texts_are_kept(saved):
    rows = [("a\rb", "x"), ("c\r\nd", "y"), ("e\nf", "z")]
    frame = pd.DataFrame(rows, columns=["text", "label"])
    for ending in ("\n", "\r\n"):
        assert read(saved("a.csv", frame.to_csv(lineterminator=ending))) == rows


def test_crlf_in_a_text_is_kept_when_the_evidence_comes_late(saved):
    rows = [("x" * 1000, "a")] * 1100 + [("b\r\nc\nd", "e")]
    assert read(saved("a.csv", as_csv([TABLE[0], *rows], lineterminator="\r\n")))[-1] == rows[-1]


def test_many_rows_are_counted_and_cut_whole(saved):
    path = saved("a.csv", CSV + BODY * 199)
    parts = readers.find_parts([path], InputOptions(block_bytes=8000))
    assert len(parts) > 2
    assert sum(part.rows for part in parts) == 1400
    assert read(path, block_bytes=8000) == ROWS * 200


def test_one_column(saved):
    assert read(saved("a.csv", 'text\na; b\n""\n\n5" disk\n'), ()) == [
        ("a; b",),
        ("",),
        ('5" disk',),
    ]


def test_options_for_what_cannot_be_guessed(saved):
    raw = saved("a.tsv", 'text\tlabel\n"Hi" he said\ta\n"Open\tb\n')
    assert read(raw, quotes=False) == [('"Hi" he said', "a"), ('"Open', "b")]
    russian = saved("b.csv", "text,label\nДа,a\n".encode("cp1251"))
    assert read(russian, encoding="cp1251") == [("Да", "a")]
    assert read(saved("c.csv", BODY), ("1",), text=("0",), header_line=0) == ROWS
    assert read(saved("d.csv", "Made,today\n" + CSV), header_line=2) == ROWS
    assert read(saved("e.txt", as_csv(TABLE, delimiter="^")), format="csv", delimiter="^") == ROWS


def test_json_values_that_arrow_refuses(saved):
    lines = [
        r'{"text": "half \ud83d", "label": 1}',
        '{"text": 1.50, "label": "a", "other": NaN}',
        '{"text": null, "label": [2]}',
        "{}",
    ]
    expected = [("half \ud83d", "1"), ("1.50", "a"), ("", "[2]"), ("", None)]
    assert read(saved("a.jsonl", "\n".join(lines))) == expected


def test_json_labels_that_change_after_the_first_rows(saved):
    usual = json.dumps({"text": "x" * 1000, "label": 1, "about": {"a": 1}, "late": None}) + "\n"
    last = json.dumps({"text": "y", "label": 0.5, "about": {"b": 2}, "late": "z"})
    path = saved("a.jsonl", usual * 100 + last)
    for name, value in (("label", 0.5), ("about", {"a": None, "b": 2}), ("late", "z")):
        assert read(path, (name,))[-1] == ("y", value)


def test_parquet(saved, tmp_path):
    texts, labels = zip(*ROWS * 200, strict=True)
    table = pa.table({"Text": texts, "label": pa.array(labels).dictionary_encode()})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=600)
    packed = saved("a.parquet.gz", gzip.compress((tmp_path / "a.parquet").read_bytes()))
    for path in (tmp_path / "a.parquet", packed):
        assert read(path) == read(path, block_bytes=100) == ROWS * 200
    parts = readers.find_parts([tmp_path / "a.parquet"], InputOptions(block_bytes=100))
    assert [part.rows for part in parts] == [600, 600, 200]
    with pytest.raises(FastTokError, match=r"no column 'body'\. Its columns are: 'Text', 'label'"):
        read(packed, text=("body",))


def test_a_folder_of_text_files(saved, tmp_path):
    saved("pos/2.txt", "Café\r\nbar".encode("utf-16"))
    saved("pos/1.txt.gz", gzip.compress(b"packed"))
    saved("neg/1.TXT", "Café".encode("cp1252"))
    saved("neg/2.txt", "")
    saved(".ipynb_checkpoints/1.txt", "hidden")
    saved("README.md", "about")
    (tmp_path / "pos" / "loop").symlink_to(tmp_path)
    with pytest.warns(FastTokWarning) as caught:
        rows = read(tmp_path, ("label", "path"), block_bytes=3000)
    assert rows == [
        ("Café", "neg", "neg/1.TXT"),
        ("", "neg", "neg/2.txt"),
        ("packed", "pos", "pos/1.txt.gz"),
        ("Café\nbar", "pos", "pos/2.txt"),
    ]
    assert "not 1 more, such as README.md" in str(caught[0].message)
    assert "1.TXT, are not UTF-8" in str(caught[1].message)


def test_a_folder_of_tables(saved, tmp_path):
    saved("b.jsonl", JSONL)
    saved("a/1.csv", as_csv(TABLE[:2]))
    assert read(tmp_path) == ROWS[:1] + ROWS
    saved("a/README.txt", "about")
    with pytest.warns(FastTokWarning, match=r"the tables in .* such as README\.txt"):
        assert read(tmp_path / "a", format="csv") == ROWS[:1]


GOOD = 'text,label\n"two\nlines",a\n\n'
MALFORMED = {
    "long.csv": (GOOD + "b,c,d\n", r"line 5: this row has 3 field\(s\) instead of 2: 'b,c,d'"),
    "short.csv": (GOOD + " \ne,f\nb\n", "line 7: this row has 1 field"),
    "open.csv": (GOOD + '"b,c\nd,e\n', "line 5: this row never ends.*--no-quotes"),
    "swallowing.csv": (GOOD + '"b,c\n"d",e\n', "line 5: a quoted field is left open"),
    "absent.csv": ("id,body\n1,a\n", "no column 'text'. Its columns are: 'id', 'body'"),
    "titled.csv": ("Title\nid;body\n1;a\n", "Its columns are: 'id', 'body'"),
    "data-like-header.csv": ("type,body\ntext,label\n", "'type', 'body'. If line 2 is the header"),
    "twice.csv": ("text,text,label\na,b,c\n", "has 2 columns 'text'"),
    "empty.csv": ("\n", "is empty"),
    "mixed.csv": ((GOOD + "é,a\n").encode() + b"\xe9,b\n", "line 6: the byte 0xe9 is not valid"),
    "unmarked.csv": (CSV.encode("utf-16-le"), "UTF-16 with no byte-order mark"),
    "half.csv": (GOOD.encode("utf-16") + b"\0\xd8a\0", "line 5: the byte 0x00 is not valid UTF-16"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "damaged or cut short"),
    "cut.jsonl": (JSONL + '\n{"text": "a', "line 9: it is not valid JSON"),
    "list.jsonl": (JSONL + "[1]\n", "line 8: it is not an object"),
    "null.jsonl": (JSONL + "null\n", "line 8: it is not an object"),
    "array.json": ('[{"text": "a"}]', "line 1: this is a JSON array"),
    "nested.jsonl": ('{"text": ["a"], "label": 1}', "line 1"),
    "absent.jsonl": ('{"id": 1}\n{"body": "a"}', "Its columns are: 'id', 'body'"),
    "long.jsonl": (json.dumps({"body": "a" * (1 << 20)}), "Its columns are: 'body'"),
    "cut.parquet": (b"PAR1 and no more", "can't be read as Parquet"),
    "book.xlsx": (b"PK", "doesn't tell its format"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_file_is_refused_with_its_name_line_and_cause(saved, name):
    content, message = MALFORMED[name]
    # A lone byte of Windows-1252 can be told from damaged UTF-8 only by the rest of its block.
    for size in (1 << 20,) if name in ("mixed.csv", "long.jsonl") else (7, 1000):
        with pytest.raises(FastTokError, match=f"{name}.*{message}"):
            read(saved(name, content), block_bytes=size)


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"encoding": "hex"},
        {"format": "xls"},
        {"header_line": -1},
        {"text": ()},
    ],
)
def test_bad_options_are_refused(saved, options):
    with pytest.raises(FastTokError, match=next(iter(options))):
        read(saved("a.csv", CSV), **options)


def test_a_file_that_changes_midway_is_refused(saved):
    [part] = readers.find_parts([saved("a.csv", CSV)], InputOptions())
    saved("a.csv", CSV + BODY)
    with pytest.raises(FastTokError, match="changed while"):
        list(part.read())
