"""`block_bytes` limits what is held at once, and so a shard's rows, in every format."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from fastai_fasttok.storage import encode_files
from tests.storage.helpers import splitter
from tests.storage.reading import save

WRITERS = {"a.parquet": pyarrow.parquet.write_table, "a.feather": pyarrow.feather.write_feather}
LONG = "x" * 100_000


def shard_rows(source, output, **options):
    corpus = encode_files(source, output, splitter(), block_bytes=1_000_000, **options)
    return [len(offsets) - 1 for _, offsets in corpus.parts()]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", ["distinct", "repeated", "categorical", "after short rows"])
def test_long_texts(tmp_path, name, kind):
    texts = [f"{row}{LONG}" if kind == "distinct" else LONG for row in range(60)]
    column = pa.array(["a"] * 500 * (kind == "after short rows") + texts)
    column = column.dictionary_encode() if kind == "categorical" else column
    WRITERS[name](pa.table({"text": column}), tmp_path / name)
    rows = shard_rows(tmp_path / name, tmp_path / "out")
    assert sum(rows) == len(column)
    assert len(rows) in (6, 7)


@pytest.mark.parametrize("name", WRITERS)
def test_a_kept_categorical_column_costs_only_its_rows(tmp_path, name):
    labels = pa.array([f"{row:0100}" for row in range(15_000)])
    column = pa.DictionaryArray.from_arrays(np.arange(15_000, dtype="i4"), labels)
    WRITERS[name](pa.table({"text": ["a"] * 15_000, "label": column}), tmp_path / name)
    assert len(shard_rows(tmp_path / name, tmp_path / "out", keep="label")) == 2


@pytest.mark.filterwarnings("ignore:.*missing value")
@pytest.mark.parametrize(
    ("format", "content"),
    [
        ("lines", "a\n" + "\n" * 500_000),
        ("csv", "text\n" + "a\n" * 250_000),
        ("json", '[{"text": "a"}' + ",{}" * 160_000 + "]"),
    ],
    ids=["lines", "csv", "json"],
)
def test_tiny_rows(tmp_path, format, content):
    rows = shard_rows(save(tmp_path / "a", content), tmp_path / "out", format=format)
    assert max(rows) < sum(rows) / 3


def test_compressed_texts_count_by_their_real_size(tmp_path):
    for number in range(30):
        save(tmp_path / f"in/{number}.txt.gz", gzip.compress(LONG.encode()))
    assert shard_rows(tmp_path / "in", tmp_path / "out") == [10] * 3
