"""fastai 1's `from_csv` reads the rows that `encode_files` reads, into stock's DataFrame."""

import pandas as pd
import pytest

from fastai_fasttok import FastTokError
from fastai_fasttok.v1 import FastTokenizer
from tests import csv_cases, samples
from tests.csv_cases import ROWS
from tests.storage.reading import save
from tests.v1.common import snapshot

from fastai import text as fastai

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")
BY_NAME, BY_POSITION = ("text", "label"), (0, 1)


def classified(path, columns=BY_NAME, **options):
    """The texts and labels of both sets, which `from_csv` has shuffled."""
    options |= {"text_cols": columns[0], "label_cols": columns[1], "tokenizer": FastTokenizer()}
    data = fastai.TextClasDataBunch.from_csv(path.parent, path.name, valid_pct=0, bs=2, **options)
    frames = pd.concat([data.train_ds.x.inner_df, data.valid_ds.x.inner_df]).sort_index()
    return list(frames.itertuples(index=False, name=None))


@pytest.mark.parametrize("name", csv_cases.ORDINARY)
def test_an_ordinary_file_gives_the_clean_rows(tmp_path, name):
    path = save(tmp_path / name, csv_cases.ORDINARY[name])
    assert classified(path) == classified(path, BY_POSITION) == ROWS


@pytest.mark.parametrize("name", csv_cases.REFUSED)
def test_an_error_names_the_line_and_an_option_of_from_csv(tmp_path, name):
    with pytest.raises(FastTokError, match=csv_cases.error_of(name)) as caught:
        classified(save(tmp_path / name, csv_cases.REFUSED[name][0]))
    assert csv_cases.names_only_options_of_from_csv(caught.value)


@pytest.mark.parametrize("name", csv_cases.WITH_OPTIONS)
def test_options(tmp_path, name):
    content, options = csv_cases.WITH_OPTIONS[name]
    assert classified(save(tmp_path / name, content), **options) == ROWS
    texts = fastai.TextList.from_csv(tmp_path, name, "text", **options)
    assert list(texts.items) == [text for text, _ in ROWS]


@pytest.mark.parametrize("name", csv_cases.CLEAN)
def test_a_clean_file_gives_stocks_frame(tmp_path, name):
    content, options, column = csv_cases.CLEAN[name]
    stock = pd.read_csv(save(tmp_path / "a.csv", content), **{"delimiter": ",", **options})
    ours = fastai.TextList.from_csv(tmp_path, "a.csv", column, **options)
    pd.testing.assert_frame_equal(ours.inner_df, stock, check_column_type=False)


@pytest.mark.parametrize("bunch", [fastai.TextLMDataBunch, fastai.TextClasDataBunch])
@pytest.mark.parametrize("options", [{}, {"valid_pct": 0.4, "text_cols": ["title", "text"]}])
def test_a_clean_file_gives_the_data_of_fastais_own_method(bunch, options, tmp_path):
    samples.table()[:60].to_csv(tmp_path / "a.csv", index=False)
    options = {"test": "a.csv", "delimiter": ",", **options, "bs": 2, "num_workers": 0}
    stock, tokenizer = bunch.from_csv.__wrapped__, fastai.Tokenizer(n_cpus=1)
    wanted = snapshot(lambda: stock(bunch, tmp_path, "a.csv", tokenizer=tokenizer, **options))
    assert (
        snapshot(lambda: bunch.from_csv(tmp_path, "a.csv", tokenizer=FastTokenizer(), **options))
        == wanted
    )


def test_the_test_file_is_read_with_the_same_options(tmp_path):
    save(tmp_path / "a.csv", csv_cases.CSV.encode("cp1252"))
    save(tmp_path / "b.csv", "Text\ncafé\n".encode("cp1252"))
    options = {"text_cols": "text", "label_cols": "label", "tokenizer": FastTokenizer(), "bs": 2}
    data = fastai.TextClasDataBunch.from_csv(
        tmp_path, "a.csv", 0, "b.csv", min_freq=1, encoding="cp1252", **options
    )
    assert [x.text for x in data.test_ds.x] == ["xxbos café"]


def test_a_missing_column_is_still_a_key_error(tmp_path):
    (tmp_path / "a.csv").write_text("text,stars\na,b\nc,d\n")
    with pytest.raises(KeyError, match=r"no column 'label'"):
        fastai.TextList.from_csv(tmp_path, "a.csv").split_none().label_from_df("label")
