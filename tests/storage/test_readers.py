"""JSON, Parquet and text files as people save them."""

import bz2
import gzip
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.storage import encode_files
from tests.csv_cases import BODY, CSV, ROWS, as_pzstd, zipped
from tests.storage.helpers import splitter
from tests.storage.reading import read, save

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
JSONL = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in OBJECTS)
FORMS = {
    "clean.jsonl": JSONL,
    "bom.json": JSONL.encode("utf-8-sig"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "crlf.ndjson": JSONL.replace("\n", "\r\n"),
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n \n").rstrip(),
    "case.jsonl": JSONL.replace('"text"', '"Text"'),
    "mixed-case.jsonl": JSONL.replace('"text"', '"Text"', 3),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "packed.jsonl.zst": as_pzstd(JSONL.encode()),
    "from-a-mac.ZIP": zipped({"d/": "", "d/a.jsonl": JSONL, "__MACOSX/d/._a.jsonl": "x"}),
    "array.json": json.dumps(OBJECTS),
    "indented.json": (json.dumps(OBJECTS, indent=2, ensure_ascii=False) + "\n").encode("utf-16"),
}
MALFORMED = {
    "windows.jsonl": (JSONL.encode("cp1252"), "line 1: the byte 0xe9.*--encoding.*cp1252"),
    "windows.txt": ("a\nCafé".encode("cp1252"), "line 2: the byte 0xe9.*--encoding.*cp1252"),
    "half.csv": ("text\na\n".encode("utf-16") + b"\0\xd8a\0", "line 3: .* not valid UTF-16"),
    "cyrillic.txt": ("Привет, мир\n".encode("utf-16-le"), "UTF-16 with no BOM"),
    "chinese.txt": ("我们都喜欢这部电影\n".encode("utf-16-be"), "--encoding"),
    "two.zip": (zipped({"a.csv": CSV, "b.csv": CSV}), "holds 2 files"),
    "cut.csv.zip": (zipped({"a.csv": CSV})[:-30], "damaged, cut short"),
    "cut.csv.bz2": (bz2.compress(CSV.encode())[:-12], "damaged, cut short"),
    "cut.csv.zst": (as_pzstd(CSV.encode())[:-9], "damaged, cut short"),
    "unpacked.csv.gz": (CSV, "not compressed as its name says"),
    "renamed-book.csv": (zipped({"xl/workbook.xml": ""}), "Save the file as UTF-8"),
    "spellings.jsonl": (JSONL + '{"Text": "a", "TEXT": "b"}', "has 2 columns 'text'"),
    "cut.jsonl": (JSONL + '\n{"text": "a', "line 10: it is not valid JSON"),
    "list.jsonl": (JSONL + "[1]\n", "line 9: it is not an object"),
    "null.jsonl": (JSONL + "null\n", "line 9: it is not an object"),
    "unclosed.json": (json.dumps(OBJECTS, indent=0)[:-1], "line 30: the file ends inside this row"),
    "cut.json": (json.dumps(OBJECTS)[:-1] + ", ", "invalid or cut short"),
    "numbers.json": (json.dumps([*OBJECTS, 1], indent=0), "line 34: it is not an object"),
    "nested.jsonl": ('{"text": ["a"], "label": 1}', "line 1"),
    "absent.jsonl": ('{"id": 1}\n{"body": "a"}', "Its columns are: 'id', 'body'"),
    "long.jsonl": (json.dumps({"body": "a" * (1 << 20)}), "Its columns are: 'body'"),
    "cut.parquet": (b"PAR1 and no more", "can't be read as Parquet"),
    "a.tar": (b"", "doesn't tell its format"),
}


@pytest.fixture
def saved(tmp_path):
    return lambda name, content: save(tmp_path / name, content)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(saved, name):
    path = saved(name, FORMS[name])
    assert read(path) == read(path, block_bytes=100) == ROWS


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_file_is_refused_with_its_name_line_and_cause(saved, name):
    content, message = MALFORMED[name]
    for size in (200, 1 << 20):
        with pytest.raises(FastTokError, match=f"{name}.*{message}"):
            read(saved(name, content), block_bytes=size, format="text" if ".txt" in name else None)


def test_json_values_that_arrow_refuses(saved):
    lines = [
        r'{"text": "half \ud83d", "label": 1}',
        '{"text": 1.50, "label": "a", "other": NaN}',
        '{"text": null, "label": true}',
        "{}",
    ]
    expected = [("half \ud83d", "1"), ("1.50", "a"), ("", "true"), ("", None)]
    assert read(saved("a.jsonl", "\n".join(lines))) == expected


def kept(tmp_path, values, block_bytes):
    lines = "\n".join(json.dumps({"text": "a", "x": value}) for value in values)
    path, output = save(tmp_path / "a.jsonl", lines), tmp_path / "out"
    return encode_files(path, output, splitter(), keep="x", block_bytes=block_bytes).columns["x"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, 0.5], [1.0, None, 0.5]),
        ([None, "a"], [None, "a"]),
        ([1, "a", True, 0.5], ["1", "a", "true", "0.5"]),
        ([True, 1], ["true", "1"]),
        ([[], [1], None, [0.5]], [[], [1.0], None, [0.5]]),
        (
            [{"b": 1}, {}, {"a": [], "b": 2}],
            [{"b": b, "a": a} for b, a in [(1, None), (None, None), (2, [])]],
        ),
    ],
)
def test_a_kept_json_column_has_one_type_wherever_the_blocks_fall(tmp_path, values, expected):
    whole, cut = kept(tmp_path, values, 1 << 20), kept(tmp_path, values, 1)
    assert whole.type == cut.type
    assert repr(whole.to_pylist()) == repr(cut.to_pylist()) == repr(expected)


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1], 1], "several types"),
        ([[True], [0.5]], "several types"),
        ([{"a": 1}, {"a": "b"}], "several types"),
        ([[2**70]], "Arrow refuses"),
        ([{f"{row} {key}": 1 for key in range(30)} for row in range(4)], "over 100 different keys"),
        ([{row: dict.fromkeys(map(str, range(60)), 1)} for row in "ab"], "over 100 different keys"),
        ([json.loads("[" * 33 + "]" * 33)], "nested over 32 levels"),
        ([json.loads("[" * 500 + "]" * 500)], "nested over 32 levels"),
    ],
)
def test_kept_json_values_that_no_column_holds(tmp_path, values, message, block_bytes):
    with pytest.raises(FastTokError, match=f"Column 'x' .*{message}.*'x.id'") as caught:
        kept(tmp_path, values, block_bytes)
    assert "a.jsonl, line" in str(caught.value)


def test_a_json_key_first_seen_late(saved):
    path = saved("a.jsonl", f'{{"text": "{"x" * 1000}"}}\n' * 1100 + '{"text": "y", "Label": 1}')
    assert [label for _, label in read(path)] == [None] * 1100 + [1]


def test_an_array_whose_items_hold_others_like_them(saved):
    inner = [{"text": "no", "label": "no"}] * 2
    objects = [{**each, "replies": inner if row % 2 else []} for row, each in enumerate(OBJECTS)]
    path = saved("a.json", json.dumps(objects))
    for size in range(8, 5600, 200):
        assert read(path, block_bytes=size) == ROWS


def test_parquet(saved, tmp_path):
    texts, labels = zip(*ROWS * 200, strict=True)
    table = pa.table({"Text": texts, "label": pa.array(labels).dictionary_encode()})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=600)
    packed = saved("a.parquet.gz", gzip.compress((tmp_path / "a.parquet").read_bytes()))
    for path in (tmp_path / "a.parquet", packed):
        assert read(path) == read(path, block_bytes=9000) == ROWS * 200
    with pytest.raises(FastTokError, match=r"no column 'body'\. Its columns are: 'Text', 'label'"):
        read(packed, text=("body",))


@pytest.mark.parametrize("later", [CSV + BODY, ""], ids=["longer", "emptied"])
def test_a_file_that_changes_midway_is_refused(saved, tmp_path, later):
    def change(text):
        if "Café" in text:
            saved("a.csv", later)
        return text

    tokenizer = splitter(pre_rules=[change], n_cpus=1)
    with pytest.raises(FastTokError, match=r"a\.csv changed while"):
        encode_files(saved("a.csv", CSV), tmp_path / "out", tokenizer, block_bytes=50)


@pytest.mark.parametrize("text", ["Ünï ©®™", "\x01\x02é", "Ã©", "a\nb c d e\0 f"])
def test_valid_utf8_is_always_utf8(saved, text):
    assert read(saved("a.txt", text), (), format="text") == [(text,)]


def test_a_nul_in_the_first_line_needs_the_encoding_stated(saved):
    assert read(saved("a.txt", "a\0"), (), format="text", encoding="utf8") == [("a\0",)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_character_may_lie_across_two_reads(saved, encoding):
    text = "x" + "😀" * 300_000
    assert read(saved("a.txt", text.encode(encoding)), (), format="text") == [(text,)]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", CSV + "short\n1,2,3\n" + BODY), ("a.jsonl", JSONL + "\n\n\n{\nnull\n" + JSONL)],
)
def test_bad_rows_can_be_skipped(saved, name, content):
    with pytest.raises(FastTokError, match=r"line 12.*--skip-bad-rows"):
        read(saved(name, content))
    for size in (1, 9000):
        with pytest.warns(FastTokWarning, match=r"Skipped 2 bad row\(s\).*line 12"):
            assert read(saved(name, content), skip_bad_rows=True, block_bytes=size) == ROWS * 2


def test_a_text_on_each_line(saved, tmp_path):
    path = saved("pos/a.txt", 'Café, "x\r\n\r\nb\u2028c\rd')
    with pytest.warns(FastTokWarning, match="--format lines"):
        assert len(read(path)) == 1
    rows = [(text, "pos") for text in ('Café, "x', "", "b\u2028c", "d")]
    for size in range(8, 176, 8):
        assert read(path, format="lines", block_bytes=size) == rows
    saved("pos/b.txt.gz", gzip.compress(b"e\n"))
    assert read(tmp_path, format="lines") == [*rows, ("e", "pos")]
