"""`DataBlock` gives stock's datasets, though it makes their items only when they are needed."""

import copy
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fastai_fasttok import v2
from tests import released
from tests.insides import done_by
from tests.v2.helpers import epochs
from tests.v2.test_batches import FRAME, TARGETS
from tests.v2.test_routes import LOADING

from fastai.text import all as stock

SPLITTERS = {
    "random": None,
    "column": stock.ColSplitter("held_out"),
    "indices": stock.IndexSplitter([3, 50, 7]),
    "masks": lambda frame: (~frame.held_out.to_numpy(), frame.held_out.to_numpy()),
    "arrays": lambda frame: (np.arange(70)[::-1], np.arange(70, 80)),
    "repeats": lambda frame: ([*range(60), *range(10)], [-1, -2]),
    "three": lambda frame: (range(50), range(50, 70), range(70, 80)),
    "no validation": lambda frame: (list(range(80)), []),
}


def load(module, target="category", frame=FRAME, is_lm=False, **options):
    stock.set_seed(0)
    y_block, get_y = TARGETS[target]
    text = module.TextBlock.from_df("text", n_workers=0, seq_len=7, is_lm=is_lm)
    readers = {"get_x": stock.ColReader("text"), "get_y": None if is_lm else get_y}
    block = module.DataBlock([text] if is_lm else [text, y_block], **readers | options)
    return block.dataloaders(frame, **LOADING)


def contents(dls):
    sets = [dls.dataset, *(loader.dataset for loader in dls.loaders)]
    return {
        "vocab": str(dls.vocab),
        "splits": list(map(list, dls.splits)),
        "rows": [[str(row) for row in each] for each in sets],
        "types": [
            [stock.L if t.__name__ == "TokenRow" else t for t in each.types if isinstance(t, type)]
            for each in dls.train_ds.tls
        ],
        "items": [lists.items.to_csv() for each in sets for lists in each.tls],
    }


@pytest.fixture(autouse=True)
def our_engine_does_the_work():
    with done_by():
        yield


@pytest.mark.parametrize("target", TARGETS)
def test_labels(target):
    ours, theirs = load(v2, target), load(stock, target)
    assert epochs(ours) == epochs(theirs)
    assert not any("items" in vars(lists) for dl in ours.loaders for lists in dl.dataset.tls)
    assert contents(ours) == contents(theirs)
    assert epochs(ours) == epochs(theirs)


def test_lists_of_labels_in_an_arrow_column():
    frame = FRAME.astype({"lists": pd.ArrowDtype(pa.list_(pa.string()))})
    assert epochs(load(v2, "lists", frame)) == epochs(load(stock, "lists", frame))


def test_columns_in_chunks_are_not_joined_again_and_again(monkeypatch):
    """Arrow joins all of a column's chunks to take any row from it."""
    strings = dict.fromkeys(["text", "label"], "string[pyarrow]")
    frame = pd.concat(
        [FRAME[start : start + 9].astype(strings) for start in range(0, len(FRAME), 9)]
    )
    theirs, joined = load(stock, frame=frame), []
    kind = type(frame.text.array)
    take = kind.take

    def noting_joins(column, *arguments, **options):
        # The columns' names are an Arrow array too.
        if column.__arrow_array__().num_chunks > 1 and len(column) == len(FRAME):
            joined.append("label" if column[0] == FRAME.label[0] else "text")
        return take(column, *arguments, **options)

    expected = epochs(theirs)
    monkeypatch.setattr(kind, "take", noting_joins)
    assert epochs(load(v2, frame=frame)) == expected
    assert joined == []


@pytest.mark.parametrize("is_lm", [False, True])
@pytest.mark.parametrize("splitter", SPLITTERS.values(), ids=SPLITTERS)
def test_splits_of_a_frame_with_an_odd_index(splitter, is_lm):
    frame = FRAME.set_axis([f"row {i % 9}" for i in range(80)])
    ours, theirs = (load(m, frame=frame, is_lm=is_lm, splitter=splitter) for m in (v2, stock))
    assert epochs(ours) == epochs(theirs)
    assert contents(ours) == contents(theirs)


@pytest.mark.parametrize(
    "labels",
    [
        FRAME.long * 7,
        FRAME.long > 0,
        FRAME.long / 4,
        FRAME.label.astype(object),
        FRAME.label.astype("category"),
        FRAME.long.astype("Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_kinds_of_label(labels):
    ours, theirs = (load(module, frame=FRAME.assign(label=labels)) for module in (v2, stock))
    assert epochs(ours) == epochs(theirs)
    assert contents(ours) == contents(theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"get_y": lambda row: f"{row.label[:2]} {len(row.title) % 2}"},
        {"get_x": lambda row: row.text[:5]},
        {"get_items": lambda frame: frame[::-1]},
        {"item_tfms": lambda part: part * 2},
    ],
    ids=",".join,
)
def test_the_users_own_steps_take_part(options):
    ours, theirs = load(v2, **options), load(stock, **options)
    assert epochs(ours) == epochs(theirs)
    assert contents(ours) == contents(theirs)


def test_changes_to_the_frame_come_too_late_and_changes_to_items_are_seen():
    def changed(module):
        frame = FRAME.copy()
        dls = load(module, frame=frame)
        frame.loc[:, "label"] = "logging"
        dls.train_ds.items.text.iloc[0][1] = "the"
        return epochs(dls)

    assert changed(v2) == changed(stock)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda dls: pickle.loads(pickle.dumps(dls))])
def test_copies(clone):
    assert contents(clone(load(v2))) == contents(load(stock))


def test_a_pickle_names_no_class_that_is_only_for_speed():
    assert not released.names_in(pickle.dumps(load(v2), 4)) & {
        f"fastai_fasttok._pickles.{name}" for name in ("TokenRow", "LazyRow", "NewItems")
    }


def test_other_data_is_left_to_fastai():
    load(v2)
    frame = pd.DataFrame({"x": range(20), "y": list("ab") * 10})
    options = {"get_x": stock.ColReader("x"), "get_y": stock.ColReader("y")}
    blocks = stock.RegressionBlock, stock.CategoryBlock
    datasets = v2.DataBlock(blocks, splitter=stock.EndSplitter(), **options).datasets(frame)
    assert [type(lists) for lists in datasets.tls] == [stock.TfmdLists] * 2
    assert [(float(x), int(y)) for x, y in datasets.valid] == [(16, 0), (17, 1), (18, 0), (19, 1)]
