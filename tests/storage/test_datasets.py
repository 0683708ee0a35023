"""Datasets as pandas, pyarrow, polars and Hugging Face's datasets write them."""

import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from fastai_fasttok import FastTokError
from fastai_fasttok.storage import encode_files
from tests.storage.helpers import splitter
from tests.storage.reading import read, save

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

ROWS = [(f"text number {row} é", "ab"[row % 2]) for row in range(1200)]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"]).astype({"label": "category"})
NESTED = [
    {"translation": {"en": "one", "de": "eins"}, "about": {"by": {"id": 1}, "tags": ["a"]}},
    {"translation": {"en": "two", "de": "zwei"}, "about": {"by": {"id": 2}, "tags": []}},
]


def polars(table):
    return pytest.importorskip("polars").from_arrow(table)


def polars_with_views(table):
    pytest.importorskip("pyarrow", "18")
    return polars(table)


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=700)


def write_old_feather(table, path):
    pyarrow.feather.write_feather(table, path, version=1)


def write_compressed(table, path):
    write_stream(table, path)
    path.write_bytes(gzip.compress(path.read_bytes()))


def write_json_lines(table, path):
    save(path, "".join(json.dumps(row) + "\n" for row in table.to_pylist()))


WRITERS = {
    "pandas.feather": lambda table, path: table.to_pandas().to_feather(path),
    "stream.arrow": write_stream,
    "stream.arrows.gz": write_compressed,
    "polars.ipc": lambda table, path: polars_with_views(table).write_ipc(path),
    "polars.arrow": lambda table, path: polars_with_views(table).write_ipc_stream(
        path, compression="zstd"
    ),
    "polars.parquet": lambda table, path: polars(table).write_parquet(path),
    "pyarrow.parquet": pyarrow.parquet.write_table,
    "lines.jsonl": write_json_lines,
    "array.json": lambda table, path: save(path, json.dumps(table.to_pylist(), indent=1)),
}


def stored(source, output, text="text", **options):
    corpus = encode_files(source, output, splitter(), text=text, include_bos=False, **options)
    columns = corpus.columns.to_pydict().values()
    return list(zip(map(" ".join, corpus.to_lists()), *columns, strict=True))


@pytest.mark.filterwarnings("ignore:.*[fF]eather")
@pytest.mark.parametrize("name", [*WRITERS, "old.feather"])
def test_each_tools_file_gives_the_rows(tmp_path, name):
    WRITERS.get(name, write_old_feather)(pa.Table.from_pandas(FRAME), tmp_path / name)
    for size in (9000, 1 << 20):
        assert stored(tmp_path / name, tmp_path / "out", keep="label", block_bytes=size) == ROWS


@pytest.mark.parametrize("name", WRITERS)
def test_nested_fields(tmp_path, name):
    WRITERS[name](pa.Table.from_pylist(NESTED), path := tmp_path / name)
    rows = stored(path, tmp_path / "out", "translation.en", keep=["about.by.id", "about.tags"])
    assert rows == [("one", 1, ["a"]), ("two", 2, [])]
    with pytest.raises(FastTokError, match=r"no column 'translation\.fr'.*'translation\.de'"):
        read(path, (), text=("translation.fr",))
    with pytest.raises(FastTokError, match=r"not text\. Name one of its fields.*'translation\.\w"):
        read(path, (), text=("translation",))

    WRITERS[name](pa.Table.from_pylist([*NESTED, {}]), path := tmp_path / f"gap-{name}")
    assert read(path, ("Translation.DE",), text=("about.by.id",))[2] == ("", None)

    dotted = [{**row, "translation.en": "own"} for row in NESTED]
    WRITERS[name](pa.Table.from_pylist(dotted), path := tmp_path / f"dot-{name}")
    assert read(path, ("translation.de",), text=("translation.en",))[0] == ("own", "eins")


def test_json_rows_that_differ_in_their_nesting(tmp_path):
    lines = [
        '{"a": {"b": "x"}}',
        '{"a.b": "own", "a": {"b": "y"}}',
        '{"a": {"b": 1.50}}',
        '{"a": 1}',
    ]
    path = save(tmp_path / "a.jsonl", "\n".join(lines))
    for size in (1, 60, 1000):
        assert read(path, (), text=("a.b",), block_bytes=size) == [
            ("x",),
            ("own",),
            ("1.50",),
            ("",),
        ]


def test_a_damaged_arrow_file(tmp_path):
    FRAME.to_feather(path := tmp_path / "a.feather")
    with pytest.raises(FastTokError, match=r"cut\.feather can't be read as Arrow"):
        read(save(tmp_path / "cut.feather", path.read_bytes()[:-20]))


@pytest.mark.parametrize("tool", ["pandas", "polars"])
@pytest.mark.parametrize(
    "labels", [["a b/c=d", "é", None], [10, 2, 2**60], ["007", "7", "1.10"], [True, False, True]]
)
def test_partition_columns(tmp_path, tool, labels):
    table = pa.table(
        {"text": ["x", "y", "z"], "label": labels, "year": [1, 2, 1], "n": list("123")}
    )
    if tool == "pandas":
        table.to_pandas().to_parquet(tmp_path / "in", partition_cols=["year", "label"])
    else:
        polars(table).write_parquet(tmp_path / "in", partition_by=["year", "label"])
    expected = list(zip(*table.to_pydict().values(), strict=True))
    for source in (tmp_path / "in", tmp_path / "in/*/*/*.parquet"):
        rows = stored(source, tmp_path / "out", keep=["label", "year", "n"])
        assert repr(sorted(rows)) == repr(expected)


def test_a_files_own_column_outranks_its_folders_name(tmp_path):
    (tmp_path / "label=other").mkdir()
    FRAME.to_parquet(tmp_path / "label=other/a.parquet")
    assert read(tmp_path) == ROWS


def test_save_to_disk(tmp_path):
    datasets = pytest.importorskip("datasets")
    whole = datasets.Dataset.from_pandas(FRAME.astype(str))
    splits = datasets.DatasetDict(train=whole.select(range(900)), test=whole.select([901, 900]))
    splits.save_to_disk(folder := tmp_path / "in", num_shards={"train": 3, "test": 1})
    datasets.load_from_disk(folder).map(lambda row: {"text": "mapped"})
    assert list(folder.glob("train/cache-*.arrow"))

    assert read(folder / "train") == ROWS[:900]
    both = stored([folder / "train", folder / "test"], tmp_path / "out", keep="label")
    assert both == [*ROWS[:900], ROWS[901], ROWS[900]]
    with pytest.raises(FastTokError, match=r"the splits train, test\. Pass the folder"):
        read(folder)
    for format in (None, "arrow"):
        with pytest.raises(FastTokError, match="holds a Hugging Face dataset"):
            read(tmp_path, format=format)
    with pytest.raises(FastTokError, match="several formats"):
        read(folder / "train", format="csv")
    with pytest.raises(FastTokError, match="without any cache"):
        stored(folder / "test/*.arrow", tmp_path / "out", keep="label")

    datasets.DatasetDict(train=whole).save_to_disk(tmp_path / "one")
    assert read(tmp_path / "one") == ROWS
    save(tmp_path / "one/train/state.json", "{")
    with pytest.raises(FastTokError, match="JSON is damaged"):
        read(tmp_path / "one")
