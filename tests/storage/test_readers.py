"""Files as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.files import readers
from fastai_fasttok.files.readers.common import InputOptions
from fastai_fasttok.storage import encode_files
from tests.storage.helpers import as_csv
from tests.storage.reading import read, save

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
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
JSONL = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in OBJECTS)


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def saved(tmp_path):
    return lambda name, content: save(tmp_path / name, content)


FORMS = {
    "clean.csv": CSV,
    "UPPER.CSV": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16be.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "excel.csv": as_csv(TABLE, lineterminator="\r\n"),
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
    "bom.json": JSONL.encode("utf-8-sig"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "crlf.ndjson": JSONL.replace("\n", "\r\n"),
    "blank-lines.jsonl": "\n" + JSONL.replace("\n", "\n \n").rstrip(),
    "case.jsonl": JSONL.replace('"text"', '"Text"'),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "packed.csv.xz": lzma.compress(CSV.encode()),
    "packed.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "packed-unsaid.csv": gzip.compress(CSV.encode()),
    "packed.csv.zip": zipped({"a.csv": CSV}),
    "from-a-mac.ZIP": zipped({"d/": "", "d/a.jsonl": JSONL, "__MACOSX/d/._a.jsonl": "x"}),
    "array.json": json.dumps(OBJECTS),
    "indented.json": (json.dumps(OBJECTS, indent=2, ensure_ascii=False) + "\n").encode("utf-16"),
    "mixed-case.jsonl": JSONL.replace('"text"', '"Text"', 3),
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
def test_what_is_guessed_or_skipped_gets_a_warning(saved, name):
    content, warning = NOTED_FORMS[name]
    for size in (7, 1000):
        with pytest.warns(FastTokWarning, match=f"{name}.*{warning}"):
            assert read(saved(name, content), block_bytes=size) == ROWS


def test_a_cr_in_a_text_is_kept(saved):
    rows = [("a\rb", "x"), ("c\r\nd", "y"), ("e\nf", "z")]
    frame = pd.DataFrame(rows, columns=["text", "label"])
    for ending in ("\n", "\r\n"):
        assert read(saved("a.csv", frame.to_csv(lineterminator=ending))) == rows


def test_crlf_inside_quotes_is_never_rewritten(saved):
    assert read(saved("a.csv", 'text,label\r\n"a\r\nb",c\r\n')) == [("a\r\nb", "c")]


def test_many_rows_are_counted_and_cut_whole(saved):
    path = saved("a.csv", CSV + BODY * 199)
    parts = readers.find_parts([path], InputOptions(block_bytes=8000))
    assert len(parts) > 2
    assert sum(part.rows for part in parts) == 1400
    assert read(path, block_bytes=8000) == ROWS * 200
    [whole] = readers.find_parts([path], InputOptions(block_bytes=8000, random_access=False))
    assert whole.rows == 1400
    assert [len(block.texts[0]) for block in whole.read()] == [part.rows for part in parts]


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
    assert "skipping 1 other file(s), such as README.md" in str(caught[0].message)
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
    "open.csv": (GOOD + '"b,c\nd,e\n', "line 5: the file ends inside this row.*--no-quotes"),
    "swallowing.csv": (GOOD + '"b,c\n"d",e\n', "line 5: a quoted field is left open"),
    "absent.csv": ("id,body\n1,a\n", "no column 'text'. Its columns are: 'id', 'body'"),
    "titled.csv": ("Title\nid;body\n1;a\n", "Its columns are: 'id', 'body'"),
    "data-like-header.csv": ("type,body\ntext,label\n", "'type', 'body'. If line 2 is the header"),
    "twice.csv": ("text,text,label\na,b,c\n", "has 2 columns 'text'"),
    "empty.csv": ("\n", "is empty"),
    "mixed.csv": ((GOOD + "é,a\n").encode() + b"\xe9,b\n", "line 6: the byte 0xe9 is not valid"),
    "no_bom.csv": (CSV.encode("utf-16-le"), "UTF-16 with no BOM"),
    "half.csv": (GOOD.encode("utf-16") + b"\0\xd8a\0", "line 5: the byte 0x00 is not valid UTF-16"),
    "cyrillic.txt": ("Привет, мир\n".encode("utf-16-le"), "UTF-16 with no BOM"),
    "chinese.txt": ("我们都喜欢这部电影\n".encode("utf-16-be"), "UTF-16 with no BOM"),
    "marked.csv": (b"\xef\xbb\xbftext,label\n" + b"\xe9," * 9, "line 2: the byte 0xe9"),
    "comma.csv": ("text,label\na,b,\n", "line 2.*end the header with one too"),
    "two.zip": (zipped({"a.csv": CSV, "b.csv": CSV}), "holds 2 files"),
    "cut.zip": (zipped({"a.csv": CSV})[:-30], "damaged or cut short"),
    "cut.csv.bz2": (bz2.compress(CSV.encode())[:-12], "damaged or cut short"),
    "cut.csv.zst": (pa.compress(CSV.encode(), "zstd", asbytes=True)[:-9], "damaged or cut short"),
    "renamed-book.csv": (zipped({"xl/workbook.xml": ""}), "is not text"),
    "spellings.jsonl": (JSONL + '{"Text": "a", "TEXT": "b"}', "has 2 columns 'text'"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "damaged or cut short"),
    "cut.jsonl": (JSONL + '\n{"text": "a', "line 9: it is not valid JSON"),
    "list.jsonl": (JSONL + "[1]\n", "line 8: it is not an object"),
    "null.jsonl": (JSONL + "null\n", "line 8: it is not an object"),
    "unclosed.json": (json.dumps(OBJECTS, indent=0)[:-1], "line 26: the file ends inside this row"),
    "cut.json": (json.dumps(OBJECTS)[:-1] + ", ", "invalid or cut short"),
    "numbers.json": (json.dumps([*OBJECTS, 1], indent=0), "line 30: it is not an object"),
    "nested.jsonl": ('{"text": ["a"], "label": 1}', "line 1"),
    "absent.jsonl": ('{"id": 1}\n{"body": "a"}', "Its columns are: 'id', 'body'"),
    "long.jsonl": (json.dumps({"body": "a" * (1 << 20)}), "Its columns are: 'body'"),
    "cut.parquet": (b"PAR1 and no more", "can't be read as Parquet"),
    "book.xlsx": (b"PK", "is a spreadsheet. Save its sheet as CSV"),
    "a.tar": (b"", "doesn't tell its format"),
}


@pytest.mark.filterwarnings("ignore:.*read as one text")
@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_file_is_refused_with_its_name_line_and_cause(saved, name):
    content, message = MALFORMED[name]
    for size in (7, 1000):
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


@pytest.mark.parametrize("later", [CSV + BODY, ""], ids=["longer", "emptied"])
@pytest.mark.parametrize("size", [50, 1000])
def test_a_file_that_changes_midway_is_refused(saved, size, later):
    part = readers.find_parts([saved("a.csv", CSV)], InputOptions(block_bytes=size))[0]
    saved("a.csv", later)
    with pytest.raises(FastTokError, match="changed while"):
        list(part.read())


@pytest.mark.parametrize(
    ("name", "content", "texts", "warned"),
    [
        ("a.tsv", "pos\tGood, fun, short\n", ["Good, fun, short"], False),
        ("a.tsv", "pos\t1,2,3\nneg\t4,5,6\n", ["1,2,3", "4,5,6"], False),
        ("a.csv", "pos,Good; fun; short\nneg,Bad\n", ["Good; fun; short", "Bad"], False),
        ("a.csv", "pos,a|b|c\n", ["a|b|c"], True),
        ("a.csv", "pos;Good, fun, short\nneg;Bad\n", ["Good, fun, short", "Bad"], True),
        ("a.csv", "1;2,5;x\n", ["2,5"], True),
        ("a.tsv", "pos,Good\n", ["Good"], True),
        ("a.csv", "2,    return x\n3,y\n", ["    return x", "y"], False),
        ("a.csv", '"pos", "a, b"\n', ["a, b"], False),
        ("a.csv", "pos,a\rb\nneg,c\n", ["a\rb", "c"], False),
        ("a.csv", 'pos,a\rneg,"b\nc"\r', ["a", "b\nc"], False),
    ],
)
def test_with_no_header_the_name_gives_the_delimiter(saved, recwarn, name, content, texts, warned):
    rows = read(saved(name, content), (), text=("1",), header_line=0)
    assert [text for (text,) in rows] == texts
    assert ["--delimiter" in str(each.message) for each in recwarn] == [True] * warned


def test_a_comma_in_a_quoted_name_strips_no_spaces(saved):
    path = saved("a.csv", '"Rating, 1-5",text\n2,    return x\n')
    assert read(path, ("Rating, 1-5",)) == [("    return x", "2")]


@pytest.mark.parametrize(
    ("content", "rows", "warning"),
    [
        ('label\ttext\na\tb\nc\t"Open\nd\te\nf\tshut"\n', 2, "line 3: quotes join 3 lines"),
        ('text\tlabel\n\n"Open\ta\r\nshut"\tb\r\n', 1, "line 3: quotes join 2.*--no-quotes"),
        ("text\tlabel\na\tb\ntext\tlabel\nc\td\n", 3, "line 3 repeats the header"),
        ("\ufefftext,label\r\na,b\r\n" * 2, 3, "line 3 repeats the header"),
    ],
)
def test_rows_that_are_probably_not_meant_get_a_warning(saved, content, rows, warning):
    for size in (1, 1000):
        with pytest.warns(FastTokWarning, match=warning):
            assert len(read(saved("a.tsv", content), block_bytes=size)) == rows


def test_a_nul_far_into_a_file(saved):
    # pyarrow 14 to 21 would miss a delimiter that closely follows one, if the fields are long.
    texts = (f"some longer words of row {n} " * 2 for n in range(46000))
    rows = [(t + "\0" * (n % 100 == 0 < n) + "x" * (n % 7), "a") for n, t in enumerate(texts)]
    path = saved("a.csv", "text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    assert read(path) == rows


MEGABYTE = [("x" * 1000, "a")] * 1100


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["Ünï ©®™", "\x01\x02é", "charset=cp1252 é", "Ã©", "a b c d e\0 f"]
)
def test_valid_utf8_is_always_utf8(saved, text):
    assert read(saved("a.txt", text), (), format="text") == [(text,)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_character_may_lie_across_the_end_of_the_sample(saved, encoding):
    for shift in range(4):
        text = "x" * shift + "😀" * 300_000
        assert read(saved("a.txt", text.encode(encoding)), (), format="text") == [(text,)]


def test_one_encoding_for_the_whole_file(saved):
    # The last row happens to be valid UTF-8.
    rows = [*MEGABYTE, ("é è à ù ç", "b"), ("CAFÉ’S", "c")]
    content = as_csv([TABLE[0], *rows]).encode("cp1252")
    for size in (1, 1 << 25):
        with pytest.warns(FastTokWarning, match="Windows-1252"):
            assert read(saved("a.csv", content), block_bytes=size) == rows
    joined = content + as_csv([*MEGABYTE * 2, ("é", "d")]).encode()
    with pytest.raises(FastTokError, match="UTF-8 follows"):
        read(saved("a.csv", joined))


def test_a_bom_outranks_the_stated_encoding(saved):
    for content in (CSV.encode("utf-16"), CSV.encode("utf-8-sig")):
        assert read(saved("a.csv", content), encoding="cp1251") == ROWS
    assert read(saved("a.csv", CSV.encode("utf-16-le")), encoding="utf-16") == ROWS


def test_a_json_key_first_seen_late(saved):
    path = saved("a.jsonl", f'{{"text": "{"x" * 1000}"}}\n' * 1100 + '{"text": "y", "Label": 1}')
    for size in (100_000, 1 << 25):
        assert [label for _, label in read(path, block_bytes=size)] == [None] * 1100 + [1]


def test_an_empty_array(saved):
    with pytest.warns(FastTokWarning, match="is empty"):
        assert read(saved("a.json", "[ ]\n")) == []


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", CSV + "short\n1,2,3\n" + BODY), ("a.jsonl", JSONL + "\n\n\n{\nnull\n" + JSONL)],
)
def test_bad_rows_can_be_skipped(saved, name, content):
    with pytest.raises(FastTokError, match=r"line 11.*--skip-bad-rows"):
        read(saved(name, content))
    for size in (1, 1000):
        with pytest.warns(FastTokWarning, match=r"Skipped 2 bad row\(s\).*line 11"):
            assert read(saved(name, content), skip_bad_rows=True, block_bytes=size) == ROWS * 2


def test_a_text_on_each_line(saved, tmp_path):
    path = saved("pos/a.txt", 'Café, "x\r\n\r\nb\u2028c\rd')
    with pytest.warns(FastTokWarning, match="--format lines"):
        assert len(read(path)) == 1
    rows = [(text, "pos") for text in ('Café, "x', "", "b\u2028c", "d")]
    for size in range(1, 22):
        assert read(path, format="lines", block_bytes=size) == rows
    saved("pos/b.txt.gz", gzip.compress(b"e\n"))
    assert read(tmp_path, format="lines") == [*rows, ("e", "pos")]


def test_other_files_beside_a_folders_tables_are_skipped(saved, tmp_path):
    for name in ("a.parquet", "_temporary/0/a.parquet"):
        pyarrow.parquet.write_table(pa.Table.from_pylist(OBJECTS), saved(f"spark/{name}", ""))
    saved("spark/_delta_log/0.json", '{"add": 1}')
    saved("unpacked/_a.csv", CSV)
    saved("unpacked/_a.csv.zip", zipped({"_a.csv": CSV}))
    saved("unpacked/_temporary/b.csv", CSV)
    for folder in ("spark", "unpacked"):
        with pytest.warns(FastTokWarning, match="skipping 2 other"):
            assert read(tmp_path / folder) == ROWS


def test_compressed_texts_are_cut_by_their_real_size(saved, tmp_path):
    for number in range(12):
        saved(f"{number}.txt.gz", gzip.compress(b"a " * 50_000))
    parts = readers.find_parts([tmp_path], InputOptions(block_bytes=200_000))
    assert [len(block.texts[0]) for part in parts for block in part.read()] == [2] * 6


def test_an_open_quote_is_reported_in_linear_time(saved):
    # Looking again for the row's end after each block would scan four terabytes.
    path = saved("a.csv", 'text,label\n"open,a\n' + "some words,b\n" * 700_000)
    with pytest.raises(FastTokError, match="line 2: the file ends inside this row"):
        read(path, block_bytes=10)


def test_a_text_that_starts_as_bzip2_does(tmp_path):
    (tmp_path / "a.csv").write_text("BZh9,text\n1,fine\n")
    assert encode_files(tmp_path / "a.csv", tmp_path / "out").tokens(0) == ["xxbos", "fine"]


def test_lines_that_end_in_cr_are_counted(saved):
    with pytest.raises(FastTokError, match="line 6: this row has 1 field"):
        read(saved("a.csv", 'text,label\r\r"a\nb",c\rd,e\rf\r'))


def test_an_array_whose_items_hold_others_like_them(saved):
    inner = [{"text": "no", "label": "no"}] * 2
    objects = [{**each, "replies": inner if row % 2 else []} for row, each in enumerate(OBJECTS)]
    path = saved("a.json", json.dumps(objects))
    for size in range(1, 700, 13):
        assert read(path, block_bytes=size) == ROWS


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cell_of_many_blocks(saved, quote):
    text = "some é words " * 200_000
    path = saved("a.csv", f"text,label\n{quote}{text}{quote},a\nb,c")
    assert read(path, block_bytes=1000) == [(text, "a"), ("b", "c")]
