"""fastai 2's `from_csv` and `tokenize_csv` read the rows that `encode_files` reads."""

import csv

import pandas as pd
import pytest

from fastai_fasttok import FastTokError, v2
from tests import csv_cases
from tests.csv_cases import BODY, CSV, ROWS
from tests.storage.reading import save

from fastai.text import all as stock

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")
BY_NAME, BY_POSITION = ("text", "label"), (0, 1)


def loaders(path, columns=BY_NAME, **options):
    options |= {"text_col": columns[0], "label_col": columns[1], "valid_pct": 0, "bs": 2}
    items = v2.TextDataLoaders.from_csv(path.parent, path.name, **options).train_ds.items
    items = items.sort_index()
    assert len(items.columns) == 3
    return list(zip(map(" ".join, items.text), items.iloc[:, 0], strict=True))


def written(path, columns=BY_NAME, **options):
    v2.tokenize_csv(path, columns[0], output := path.with_name("out.csv"), chunksize=3, **options)
    with open(output, encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[1:] == ["text", "text_length"]
    return [(text, label) for label, text, _ in rows]


@pytest.fixture(scope="module")
def clean():
    tokens = stock.tokenize_texts([text for text, _ in ROWS], n_workers=0)
    return [(" ".join(each), label) for each, (_, label) in zip(tokens, ROWS, strict=True)]


@pytest.fixture(params=[loaders, written])
def route(request):
    return request.param


@pytest.mark.parametrize("name", csv_cases.ORDINARY)
def test_an_ordinary_file_gives_the_clean_rows(tmp_path, route, clean, name):
    path = save(tmp_path / name, csv_cases.ORDINARY[name])
    assert route(path) == clean
    if route is written and name in ("title.csv", "details.csv"):
        # With only column 0 wanted, the title may be the header of one column.
        with pytest.raises(FastTokError, match=r"the header may be line 1, .* Pass header="):
            route(path, BY_POSITION)
    else:
        assert route(path, BY_POSITION) == clean


@pytest.mark.parametrize("name", csv_cases.CLEAR_BY_NAME)
def test_names_tell_the_header_where_positions_cannot(tmp_path, clean, name):
    path = save(tmp_path / name, csv_cases.CLEAR_BY_NAME[name])
    assert loaders(path) == written(path) == clean
    with pytest.raises(FastTokError, match=r"line \d.*header="):
        loaders(path, BY_POSITION)


@pytest.mark.parametrize(
    "content",
    [
        "text,label\nwell, fine,a\n" + BODY,
        "text,label\n" + "row,fine,a\n" * 9,
        "Details,,Values\ntext,label,stars\n" + "fine,a,5\n" * 9,
    ],
)
def test_by_position_no_column_is_shifted_or_misnamed(tmp_path, route, content):
    with pytest.raises(FastTokError, match=r"line 2.*header="):
        route(save(tmp_path / "a.csv", content), BY_POSITION)


@pytest.mark.parametrize(
    ("content", "message", "header"),
    [(BODY, "no header.*'a'.*header=None", None), ("Reviews,2024\n" + CSV, "title.*header=", 1)],
)
def test_by_position_the_labels_show_what_is_no_header(tmp_path, clean, content, message, header):
    with pytest.raises(FastTokError, match=message):
        loaders(path := save(tmp_path / "a.csv", content), BY_POSITION)
    assert loaders(path, BY_POSITION, header=header) == clean


def test_the_first_row_may_have_the_only_rare_label(tmp_path, clean):
    path = save(tmp_path / "a.csv", "text,label\nso odd,c\n" + BODY)
    assert loaders(path, BY_POSITION) == [("xxbos so odd", "c"), *clean]


def test_the_numbers_that_pandas_writes_are_a_header(tmp_path):
    pd.DataFrame([("a", 0), ("b", 1)] * 2).to_csv(path := tmp_path / "a.csv", index=False)
    assert loaders(path, BY_POSITION) == [("xxbos a", 0), ("xxbos b", 1)] * 2


@pytest.mark.parametrize("name", csv_cases.REFUSED)
def test_an_error_names_the_line_and_an_option_of_from_csv(tmp_path, route, name):
    with pytest.raises(FastTokError, match=csv_cases.error_of(name)) as caught:
        route(save(tmp_path / name, csv_cases.REFUSED[name][0]))
    assert csv_cases.names_only_options_of_from_csv(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", csv_cases.WITH_OPTIONS)
def test_options(tmp_path, route, clean, name):
    content, options = csv_cases.WITH_OPTIONS[name]
    assert route(save(tmp_path / name, content), **options) == clean


@pytest.mark.parametrize(
    "options",
    [{"header": [0, 1]}, {"header": 99}, {"quoting": csv.QUOTE_NONNUMERIC}, {"delimiter": r"\s+"}],
    ids=str,
)
def test_options_that_only_pandas_has_are_refused(tmp_path, route, options):
    with pytest.raises(FastTokError, match=f"{next(iter(options))}="):
        route(save(tmp_path / "a.csv", CSV), **options)


def test_a_header_with_no_rows(tmp_path, route):
    with pytest.raises(FastTokError, match=r"a\.csv has a header but no rows"):
        route(save(tmp_path / "a.csv", "text,label\n,\n"))


def test_a_lone_cr_stays_in_its_row(tmp_path, route):
    frame = pd.DataFrame({"text": ["a\rb", "c"] * 4, "label": ["x", "y\rz"] * 4})
    path = save(tmp_path / "a.csv", frame.to_csv(index=False, lineterminator="\n"))
    assert route(path) == [("xxbos a \r b", "x"), ("xxbos c", "y\rz")] * 4
    if route is written:
        assert list(stock.load_tokenized_csv(tmp_path / "out.csv")[0].label) == list(frame.label)


def test_tokenize_csv_writes_the_other_columns_as_they_were(tmp_path):
    others = ["1234567890123456789,007,NA,1.50,TRUE", ",010,None,1e3,"]
    save(tmp_path / "a.csv", "id,zip,region,x,x,text\n" + "".join(f"{row},hi\n" for row in others))
    v2.tokenize_csv(tmp_path / "a.csv", "text")
    expected = ["id,zip,region,x,x,text,text_length", *(f"{row},xxbos hi,2" for row in others)]
    assert (tmp_path / "a_tok.csv").read_text().splitlines() == expected


def test_a_clean_file_gives_stocks_batches(tmp_path):
    save(tmp_path / "a.csv", csv_cases.TYPED)
    options = {"text_col": "text", "label_col": "id", "seed": 1, "bs": 2, "delimiter": ","}
    ours, theirs = (m.TextDataLoaders.from_csv(tmp_path, "a.csv", **options) for m in (v2, stock))
    assert [[each.tolist() for each in batch] for batch in ours.valid] == [
        [each.tolist() for each in batch] for batch in theirs.valid
    ]
    frames = (each.valid_ds.items.drop(columns="text") for each in (ours, theirs))
    pd.testing.assert_frame_equal(*frames)
