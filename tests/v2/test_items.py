"""`dls.items` and its cells behave as stock's frames and lists do."""

import contextlib
import copy
import io
import pickle

import pandas as pd
import pytest
import torch

from fastai_fasttok import v2
from tests.insides import done_by
from tests.v2.test_routes import LOADING, TABLE
from tests.v2.test_workflow import classifier

from fastai.text import all as stock


def load(module, **options):
    options = {"text_col": "text", "label_col": "label", "seed": 0, **LOADING, **options}
    with done_by() if module is v2 else contextlib.nullcontext():
        return module.TextDataLoaders.from_df(TABLE, **options)


@pytest.fixture(scope="module")
def pair():
    return load(v2), load(stock)


def changed(cell):
    cell = copy.deepcopy(cell)
    cell[0] = "a"
    return cell


USES = {
    "add": lambda items: [items.text.iloc[0] + ["x"], ["x"] + items.text.iloc[0]],
    "index": lambda items: [items.text.iloc[0][i] for i in (1, -1, slice(2, 5), [0, 2])],
    "slices": lambda items: [
        (len(part), list(part), part[1:], repr(part), pickle.loads(pickle.dumps(part)))
        for start in (None, 2, -4, 999, 10**30)
        for part in (items.text.iloc[7][start:stop] for stop in (None, 0, 5, -2, -999))
    ],
    "methods": lambda items: [
        (c.map(len), c.filter(str.isalpha), c.unique(), c.count("the"), c.sorted(), c * 2, c.copy())
        for c in items.text[:3]
    ],
    "is an L": lambda items: [isinstance(cell, stock.L) for cell in items.text],
    "repr": lambda items: [repr(items.text.iloc[0]), repr(items), items.to_html()],
    "a row's JSON": lambda items: items.iloc[0].to_json(),
    "the frame's JSON": lambda items: items[:3].to_json(),
    "CSV": lambda items: items.to_csv(),
    "str": lambda items: [*items.text.str.join(" "), *items.text.str.len(), *items.text.str[1]],
    "explode": lambda items: items.explode("text").to_dict("list"),
    "a row's pickle": lambda items: pickle.loads(pickle.dumps(items.iloc[0])).to_dict(),
    "copy": lambda items: [changed(items.text.iloc[0]), items.text.iloc[0]],
    "dtypes": lambda items: items.dtypes.to_dict(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_items(use, pair):
    got, wanted = (use(dls.train_ds.items) for dls in pair)
    assert got == wanted


def test_a_rows_pickle_holds_that_row_alone():
    got, wanted = (pickle.dumps(load(module).train_ds.items.iloc[0]) for module in (v2, stock))
    assert len(got) <= len(wanted)
    assert b"fastai_fasttok" not in got


def test_a_changed_cell_is_what_the_model_gets():
    def rows(module):
        datasets = load(module, is_lm=True).train_ds
        datasets.items.text.iloc[0][1] = "the"
        datasets.items.text.iloc[1].reverse()
        return [ids.tolist() for ids, _ in module.LMDataLoader(datasets, bs=2)]

    assert rows(v2) == rows(stock)


def test_a_transform_of_the_users_own_between_the_two():
    def rows(module):
        steps = [module.Tokenizer.from_df("text", n_workers=0), lambda cell: cell[:4] + ["the"]]  # noqa: RUF005
        steps = [stock.ColReader("text"), *steps, module.Numericalize()]
        return [ids.tolist() for ids in stock.TfmdLists(TABLE, steps)]

    with done_by():
        assert rows(v2) == rows(stock)


@pytest.mark.parametrize("is_lm", [False, True])
@pytest.mark.parametrize("with_labels", [False, True])
def test_a_test_loader_keeps_the_raw_text(is_lm, with_labels):
    # Without line breaks, after which stock's inference gives other tokens than its training did.
    new = TABLE[:30].assign(text=TABLE.text[:30].str.split().str.join(" ")).set_axis([7] * 30)
    ours, theirs = (load(module, is_lm=is_lm) for module in (v2, stock))
    with done_by(rows=30):
        got = ours.test_dl(new, with_labels=with_labels)
    wanted = theirs.test_dl(new, with_labels=with_labels)
    pd.testing.assert_frame_equal(got.dataset.items, new)
    for loader in (got, got.new(), pickle.loads(pickle.dumps(got))):
        assert [[p.tolist() for p in b] for b in loader] == [
            [p.tolist() for p in b] for b in wanted
        ]


@pytest.mark.parametrize("is_lm", [False, True])
def test_reloaded_loaders_keep_their_counts(is_lm):
    dls, file = load(v2, is_lm=is_lm), io.BytesIO()
    torch.save(dls, file)
    again = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert again.counter == load(stock).counter
    assert list(again.lengths) == list(dls.lengths)
    assert again.rules == stock.defaults.text_proc_rules
    assert [b[0].tolist() for b in again.valid] == [b[0].tolist() for b in dls.valid]


@pytest.mark.filterwarnings("ignore:load_learner")
def test_an_export_leaves_the_counts_out(tmp_path):
    learn = classifier(load(v2, path=tmp_path))
    learn.export()
    rare = [token for token, count in learn.dls.counter.items() if count == 1 and len(token) > 12]
    assert rare
    assert not any(token.encode() in (tmp_path / "export.pkl").read_bytes() for token in rare)
    assert stock.load_learner(tmp_path / "export.pkl").dls.tokenizer.counter is None


def test_show_results(pair, monkeypatch):
    pages = []
    monkeypatch.setattr("IPython.display.display", lambda page: pages.append(page.data))
    learn = classifier(pair[0])
    learn.show_results(max_n=3, trunc_at=4, shuffle=False)
    text, label = pair[0].valid.decode_batch(pair[0].valid.one_batch())[0]
    cells = pages.pop().split("<td>")[1:]
    assert len(cells) == 9
    assert cells[0].startswith(" ".join(text.split(" ")[:4]) + "</td>")
    assert cells[1].startswith(label)
    assert cells[2].partition("<")[0] in learn.dls.vocab[1]
