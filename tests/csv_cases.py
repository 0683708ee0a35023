"""CSV files that every route must read alike: `encode_files`, `from_csv` and `tokenize_csv`."""

import bz2
import csv
import gzip
import io
import lzma
import re
import struct
import zipfile

import pyarrow as pa

from tests.storage.helpers import as_csv

ROWS = [
    ("Café – 5 €, please", "a"),
    ('He said "no"; then\n\nleft.', "b"),
    ("N/A", "a"),
    ("None", "b"),
    ("007", "a"),
    ("Text", "b"),
    ("tab\there", "a"),
    ("last", "b"),
]
TABLE = [("text", "label"), *ROWS]
CSV, BODY = as_csv(TABLE), as_csv(ROWS)
QUOTED = as_csv(TABLE, quoting=csv.QUOTE_ALL)


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def as_pzstd(data):
    """pzstd starts each frame with a skippable frame that holds its size."""
    frame = pa.compress(data, "zstd", asbytes=True)
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


# These give ROWS, whether the columns are given by name or by position.
ORDINARY = {
    "clean.csv": CSV,
    "UPPER.CSV": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16be.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "excel.csv": as_csv(TABLE, lineterminator="\r\n"),
    "doubled-cr.csv": "".join(as_csv([row])[:-1] + "\r\r\n" for row in TABLE),
    "mac.csv": as_csv(TABLE, lineterminator="\r", quoting=csv.QUOTE_ALL),
    "semicolons.csv": as_csv(TABLE, delimiter=";"),
    "quoted-semicolons.csv": as_csv(TABLE, delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs.csv": as_csv(TABLE, delimiter="\t"),
    "bars.csv": as_csv(TABLE, delimiter="|"),
    "tabs.tsv": as_csv(TABLE, delimiter="\t"),
    "spaced.csv": QUOTED.replace('","', '", "'),
    "unended.csv": CSV[:-1],
    "blank-lines.csv": "\n\n" + "\n \n".join(as_csv([row]) for row in TABLE) + "\n\n",
    "empty-rows.csv": as_csv([*TABLE[:3], ("", ""), *TABLE[3:]]) + ',\n"",""\n,,,\n',
    "case.csv": " TEXT,Label \n" + BODY,
    "ended-rows.csv": "text,label\n" + as_csv([(*row, "") for row in ROWS]),
    "ended-lines.csv": as_csv([(*row, "", "") for row in TABLE]),
    "ended-header.csv": "text,label,\n" + BODY,
    "title.csv": 'Reviews of 12" records\n' + CSV,
    "padded-title.csv": '"Reviews, 2024",\n,\n' + CSV,
    "details.csv": "# Exported today\n# By me\n" + CSV,
    "sep.csv": "sep=;\n" + as_csv(TABLE, delimiter=";"),
    "packed.csv.gz": gzip.compress(CSV[:30].encode()) + gzip.compress(CSV[30:].encode()),
    "packed.tsv.gz": gzip.compress(as_csv(TABLE, delimiter="\t").encode("utf-16")),
    "packed.csv.bz2": bz2.compress(CSV.encode()),
    "packed.csv.xz": lzma.compress(CSV.encode()),
    "packed.csv.zst": as_pzstd(CSV.encode()),
    "packed-unsaid.csv": gzip.compress(CSV.encode()),
    "packed.csv.zip": zipped({"a.csv": CSV}),
}
# These give ROWS by name. By position, the header can't be told from the other lines.
CLEAR_BY_NAME = {
    "wide-title.csv": "Reviews, 2024\n" + CSV,
    "joined.csv": as_csv(TABLE[:4]) + "\ufeff" + as_csv([TABLE[0], *TABLE[4:]]),
}

GOOD = 'text,label\n"two\nlines",a\n\n'
# Each file, the start of its error, and a word of the remedy.
REFUSED = {
    "comma.csv": ("text,label\nwell, fine,a\n" + BODY, "line 2: this row has 3 field", "quotes"),
    "commas.csv": ("text,label\n" + "well, fine,a\n" * 9, "line 2: this row has 3", "quotes"),
    "unlabelled.csv": (CSV + "well, fine,\n", "line 12: this row has 3 field", "quotes"),
    "short.csv": (GOOD + " \ne,f\nb\n", "line 7: this row has 1 field", "delimiter="),
    "open.csv": (GOOD + '"b,c\nd,e\n', "line 5: the file ends inside this row", "quot(es|ing)="),
    "stray.csv": (GOOD + '"b,c\n"d",e\n', "line 5: a quoted field is left open", "quot(es|ing)="),
    "raw.tsv": (
        'label\ttext\na\tfine\na\t"Great\nb\tdull\nb\tof 12"\n',
        "line 3: quotes join lines",
        "quot(es|ing)=",
    ),
    "absent.csv": ("Title\nid;body\n1;a\n", "has no column 'text'", "are: 'id', 'body'"),
    "data.csv": ("by,label\nmail,a\nphone,b\nText,Label\n", "line 1, .* or line 4", "header"),
    "twice.csv": ("text,text,label\na,b,c\n", "has 2 columns 'text'", "Rename"),
    "empty.csv": ("\n", "is empty", ""),
    "windows.csv": (CSV.encode("cp1252"), "line 2: the byte 0xe9", "encoding=.*cp1252"),
    "russian.csv": ("text,label\nхороший,a\n".encode("cp1251"), "line 2", "encoding=.*cp1252"),
    "late.csv": ((GOOD + "é,b\n" * 20_000).encode() + b"\xe9,a", "line 20005: ", "encoding="),
    "no-bom.csv": (GOOD.encode("utf-16-le"), "UTF-16 with no BOM", "encoding="),
    "utf32.csv": (CSV.encode("utf-32"), "not text", "Save the file as UTF-8"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "damaged, cut short", ""),
    "book.xlsx": (b"PK", "is a spreadsheet", "Save its sheet as CSV"),
}
# Files that give ROWS once `from_csv` or `tokenize_csv` has these options.
WITH_OPTIONS = {
    "windows.csv": (CSV.encode("cp1252"), {"encoding": "cp1252"}),
    "no-bom.csv": (CSV.encode("utf-16-le"), {"encoding": "utf-16-le"}),
    "carets.csv": (as_csv(TABLE, delimiter="^"), {"delimiter": "^"}),
    "details.csv": ("Made,today\n\nBy,me\n" + CSV, {"header": 2}),
    "first.csv": (CSV, {"header": 0, "quoting": csv.QUOTE_ALL}),
}


def error_of(name):
    _, start, remedy = REFUSED[name]
    return f"{re.escape(name)}.*{start}.*{remedy}"


def names_only_options_of_from_csv(error):
    return set(re.findall(r"(\w+)=", str(error))) <= {"header", "delimiter", "quoting", "encoding"}


# Clean files, with the options for `pandas.read_csv` and the text column.
TYPED = (
    "id,text,label,score,note,when,ok\n"
    + '7,good,pos,0.1,NA,2020-01-01,True\n007,"a, b",neg,,x,,False\n' * 9
)
CLEAN = {
    "types": (TYPED, {}, "text"),
    "index": (",text,a,a\n" + "0,good,1,2\n1,bad,3,4\n" * 9, {}, 1),
    "notes in a column with no name": ("a,text,\n" + "1,good,\n" * 40 + "2,bad,odd\n", {}, 1),
    "no header": ("pos,good\nneg,bad\n" * 9, {"header": None}, 1),
    "no header, semicolons": ("good;pos\nbad;neg\n" * 9, {"header": None, "delimiter": ";"}, 0),
    "one column": ("text\n" + 'dull; too long\n"a, b"\nplain\n' * 9, {}, 0),
    "one column of semicolons": ("text\n" + "dull; too long\n" * 20, {}, 0),
    "one column, no header": ("fine; really good\n" * 20, {"header": None}, 0),
    "no quoting": (
        '"open\tpos\nshut"\tneg\n' * 9,
        {"header": None, "delimiter": "\t", "quoting": 3},
        0,
    ),
}
