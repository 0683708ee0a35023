"""CSV files for both versions' `from_csv`."""

import contextlib

import pytest

from fastai_fasttok import FastTokWarning
from fastai_fasttok.files.csv_frames import PANDAS_GUESSES

OTHERS = ["plain", "dull; too long", "good film", "bad"] * 5
# With no header: the first line, its text, the other texts, and whether pandas would cut them.
LONE_COLUMNS = [
    ('"Good, yes; but long"', "Good, yes; but long", OTHERS, False),
    ("fine; really good", "fine; really good", OTHERS, True),
    ("fine; really good", "fine; really good", ["dull; too long"] * 20, True),
    ("fine;good", "fine;good", OTHERS, True),
    ("good film", "good film", ["bad film"] * 20, True),
    ("good film", "good film", OTHERS, False),
]
TABLE = "label,text\n" + "pos,café\nneg,bad\n" * 10
REFUSED = {
    "capital": (TABLE.replace("text", "Text").encode(), r"column 'text'.*'label', 'Text'"),
    "space": (TABLE.replace("text", " text").encode(), r"column 'text'.*'label', ' text'"),
    "label": (TABLE.replace("label", "Label").encode(), r"column 'label'.*'Label', 'text'"),
    "windows": (TABLE.encode("cp1252"), r"a\.csv is not UTF-8.*0xe9.*Windows-1252"),
    "late": (("label,text\n" + "a,b\n" * 40_000 + "a,é").encode("cp1252"), "not UTF-8.*0xe9"),
    "utf-16": (TABLE.encode("utf-16"), r"a\.csv is not UTF-8: it is UTF-16"),
    "unmarked": ("label,text\na,b\n".encode("utf-16-le"), "encoding='utf-16-le'"),
    "header": (b"label,text\n", r"a\.csv has a header but no rows"),
}
ENDING_IN_COMMAS = "label,text\n" + "pos,good,\nneg,bad,\n" * 10


def warns_of_delimiter(is_expected):
    if is_expected and PANDAS_GUESSES:
        return pytest.warns(FastTokWarning, match="delimiter=")
    return contextlib.nullcontext()
