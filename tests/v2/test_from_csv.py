"""`from_csv` gives stock's result, or a message that names the cause."""

import csv

import pytest

from fastai_fasttok import FastTokError, FastTokWarning, v2
from fastai_fasttok.files.csv_frames import PANDAS_GUESSES
from tests import csv_cases

from fastai.data.block import RegressionBlock

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")


def items(path, **options):
    loaders = v2.TextDataLoaders.from_csv(path, "a.csv", valid_pct=0, bs=2, seq_len=2, **options)
    return loaders.train_ds.items.sort_index()


@pytest.mark.parametrize(("line", "first", "others", "is_cut"), csv_cases.LONE_COLUMNS)
def test_a_lone_column_with_no_header_is_whole(tmp_path, line, first, others, is_cut):
    (tmp_path / "a.csv").write_text("\n".join([line, *others]))
    with csv_cases.warns_of_delimiter(is_cut):
        found = items(tmp_path, header=None, is_lm=True)
    assert (
        list(map(list, found.text))
        == v2.FastTokenizer(fastai=2).encode([first, *others]).to_lists()
    )


@pytest.mark.skipif(not PANDAS_GUESSES, reason="this pandas takes None for a comma")
def test_the_rows_are_probed_with_the_users_quoting(tmp_path):
    (tmp_path / "a.csv").write_text('"open\tpos\nshut\tneg\n' * 10)
    assert list(items(tmp_path, header=None, quoting=csv.QUOTE_NONE)[1]) == ["pos", "neg"] * 10


@pytest.mark.parametrize("name", csv_cases.REFUSED)
def test_an_error_names_the_cause(tmp_path, name):
    content, message = csv_cases.REFUSED[name]
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(FastTokError, match=message):
        items(tmp_path, text_col="text", label_col="label")


def test_rows_that_end_in_a_comma(tmp_path):
    (tmp_path / "a.csv").write_text(csv_cases.ENDING_IN_COMMAS)
    with pytest.warns(FastTokWarning, match="end in ',', but its header doesn't"):
        found = items(tmp_path, text_col="text", label_col="label")
    assert (list(found.text[0]), found.label[0]) == (["xxbos", "good"], "pos")


@pytest.mark.parametrize("label_col", ["label", 1])
def test_rows_of_only_commas_get_a_warning_about_their_labels(tmp_path, label_col):
    (tmp_path / "a.csv").write_text("text,label\n" + "good,1\nbad,0\n,\n" * 2)
    with pytest.warns(FastTokWarning) as caught:
        found = items(tmp_path, label_col=label_col, y_block=RegressionBlock())
    messages = " ".join(str(warning.message) for warning in caught)
    assert "2 row(s) have no label in the column 'label'; the first is row 2." in messages
    assert "empty text" in messages
    assert list(found.label.isna()) == [False, False, True] * 2
