"""`from_csv` gives stock's result, or a message that names the cause."""

import gzip

import pandas as pd
import pytest

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.files.csv_frames import PANDAS_GUESSES
from fastai_fasttok.v1 import FastTokenizer
from tests import csv_cases

from fastai import text as fastai

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")
needs_guess = pytest.mark.skipif(not PANDAS_GUESSES, reason="this pandas takes None for a comma")


def classified(path, **options):
    options = {"text_cols": "text", "label_cols": "label", **options}
    data = fastai.TextClasDataBunch.from_csv(
        path, "a.csv", tokenizer=FastTokenizer(), bs=2, **options
    )
    return {(x.text, str(y)) for x, y in data.train_ds}


@pytest.mark.parametrize(("line", "first", "others", "is_cut"), csv_cases.LONE_COLUMNS)
def test_a_lone_column_with_no_header_is_whole(tmp_path, line, first, others, is_cut):
    (tmp_path / "a.csv").write_text("\n".join([line, *others]))
    with csv_cases.warns_of_delimiter(is_cut):
        texts = fastai.TextList.from_csv(tmp_path, "a.csv", header=None)
    assert list(texts.items) == [first, *others]


@needs_guess
def test_the_columns_asked_for_keep_a_delimiter_that_looks_like_punctuation(tmp_path):
    (tmp_path / "a.csv").write_text("good; pos\nbad; neg\n" * 10)
    rows = classified(tmp_path, header=None, text_cols=0, label_cols=1)
    assert rows == {("xxbos good", " pos"), ("xxbos bad", " neg")}


@needs_guess
@pytest.mark.parametrize(
    ("content", "header", "warning"),
    [
        ("a;b\nc;d\n", None, None),
        ("text;label\na, b;c\n", "infer", None),
        ("text;label\na;b\nc\n", "infer", "row 3 has 1"),
        ("a;b\n" * 9 + "c\n", None, "row 10 has 1"),
        ("Good, yes\nbad\n", None, "row 2 has 1"),
        ("text,label\nrow1,a,b\nrow2,c,d\n", "infer", "uses the first field as an index"),
        (f"text;label\n{'a' * 99_999};b\n" + '"c\nd";e\n', "infer", None),
    ],
    ids=range(7),
)
@pytest.mark.filterwarnings("ignore:Falling back")
def test_stocks_table_stays(tmp_path, content, header, warning):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode()))
    with (
        pytest.warns(FastTokWarning, match=warning)
        if warning
        else csv_cases.warns_of_delimiter(False)
    ):
        ours = fastai.TextList.from_csv(tmp_path, "a.csv.gz", header=header).inner_df
    assert ours.equals(pd.read_csv(tmp_path / "a.csv.gz", delimiter=None, header=header))


@needs_guess
def test_the_delimiter_is_found_on_the_headers_line(tmp_path):
    (tmp_path / "a.csv").write_text("My reviews\n\nlabel;text\n" + "pos;good\n" * 20)
    assert classified(tmp_path, header=1) == {("xxbos good", "pos")}


@pytest.mark.parametrize("name", csv_cases.REFUSED)
def test_an_error_names_the_cause(tmp_path, name):
    content, message = csv_cases.REFUSED[name]
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(FastTokError, match=message):
        classified(tmp_path)


def test_a_missing_column_is_still_a_key_error(tmp_path):
    (tmp_path / "a.csv").write_text("text,Label\na,b\nc,d\n")
    with pytest.raises(KeyError, match=r"^There is no column 'label'"):
        fastai.TextList.from_csv(tmp_path, "a.csv").split_none().label_from_df("label")


@pytest.mark.parametrize("delimiter", [None, ","])
def test_rows_that_end_in_a_comma(tmp_path, delimiter):
    (tmp_path / "a.csv").write_text(csv_cases.ENDING_IN_COMMAS)
    with pytest.warns(FastTokWarning, match="end in ',', but its header doesn't"):
        rows = classified(tmp_path, delimiter=delimiter)
    assert rows == {("xxbos good", "pos"), ("xxbos bad", "neg")}
