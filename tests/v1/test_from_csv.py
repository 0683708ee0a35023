"""Both of fastai 1's `from_csv` methods use the package's reader, with all of its options."""

import csv

import pandas as pd
import pytest

from fastai_fasttok import FastTokError
from fastai_fasttok.v1 import FastProcessor, FastTokenizer
from tests import samples
from tests.v1.common import snapshot

from fastai import text as fastai

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")
LOADING = {"bs": 2, "num_workers": 0}


def from_bunch(path, **options):
    options |= {"text_cols": "text", "label_cols": "label", "tokenizer": FastTokenizer()}
    data = fastai.TextClasDataBunch.from_csv(path, "a.csv", test="a.csv", **options, **LOADING)
    assert {x.text for x in data.test_ds.x} == {x.text for x in data.train_ds.x}
    return {(x.text, str(y)) for x, y in data.train_ds}


def from_list(path, **options):
    texts = fastai.TextList.from_csv(path, "a.csv", "text", processor=FastProcessor(), **options)
    return {(x.text, str(y)) for x, y in texts.split_none().label_from_df("label").train}


@pytest.mark.parametrize("route", [from_bunch, from_list])
@pytest.mark.parametrize(
    ("header", "row", "options", "text"),
    [
        ("label,text", "pos,café", {"encoding": "cp1252"}, "café"),
        ("label;text", "pos;a, b", {"delimiter": ";"}, "a , b"),
        ("label,text", 'pos,"a', {"quoting": csv.QUOTE_NONE}, '" a'),
        ("My reviews\nlabel,text", "pos,a", {"header": 1}, "a"),
    ],
)
def test_each_option_reaches_the_reader(route, header, row, options, text, tmp_path):
    (tmp_path / "a.csv").write_bytes("\n".join([header, *[row] * 20]).encode("cp1252"))
    assert route(tmp_path, **options) == {(f"xxbos {text}", "pos")}


@pytest.mark.parametrize("route", [from_bunch, from_list])
def test_an_error_names_the_cause(route, tmp_path):
    (tmp_path / "a.csv").write_bytes(("label,text\n" + "pos,café\n" * 20).encode("cp1252"))
    with pytest.raises(FastTokError, match=r"a\.csv.*UTF-8"):
        route(tmp_path)
    (tmp_path / "a.csv").write_text("text,mood\na,b\nc,d\n")
    with pytest.raises(FastTokError, match="no column 'label'"):
        route(tmp_path)


@pytest.mark.parametrize("bunch", [fastai.TextLMDataBunch, fastai.TextClasDataBunch])
@pytest.mark.parametrize("options", [{}, {"valid_pct": 0.4, "text_cols": ["title", "text"]}])
def test_a_clean_file_gives_the_data_of_fastais_own_method(bunch, options, tmp_path):
    samples.table()[:60].to_csv(tmp_path / "a.csv", index=False)
    options = {"test": "a.csv", "delimiter": ",", **options, **LOADING}
    stock, tokenizer = bunch.from_csv.__wrapped__, fastai.Tokenizer(n_cpus=1)
    wanted = snapshot(lambda: stock(bunch, tmp_path, "a.csv", tokenizer=tokenizer, **options))
    assert (
        snapshot(lambda: bunch.from_csv(tmp_path, "a.csv", tokenizer=FastTokenizer(), **options))
        == wanted
    )
    assert fastai.TextList.from_csv(tmp_path, "a.csv").inner_df.equals(
        pd.read_csv(tmp_path / "a.csv")
    )
