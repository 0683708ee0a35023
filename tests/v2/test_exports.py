"""`speed_up`, against what stock answers in a process that never imported this package."""

import pickle
import subprocess
import sys
import warnings

import pytest
import torch

from fastai_fasttok import FastTokError, FastTokWarning, v2
from tests.insides import done_by
from tests.shared import ROOT
from tests.v2.stock_exports import LOADERS, LOADING, TABLE, TEXTS, answers, from_df, learner

from fastai.text import all as stock

pytestmark = pytest.mark.filterwarnings("ignore:load_learner")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    program = "import sys; from tests.v2.stock_exports import write; write(sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, folder], check=True, cwd=ROOT)
    return folder


def quietly_sped_up(learn):
    with warnings.catch_warnings():
        warnings.simplefilter("error", FastTokWarning)
        assert v2.speed_up(learn) is learn
    return learn


def ids(learn, texts=TEXTS[-9:]):
    return [batch[0].tolist() for batch in learn.dls.test_dl(texts)]


@pytest.mark.parametrize("name", LOADERS)
def test_every_route_gives_stocks_answers(name, folder):
    wanted = pickle.loads((folder / "answers.pkl").read_bytes())[name]
    assert {"list", "array", "series", "files", "predict"} <= wanted.keys()
    learn = quietly_sped_up(stock.load_learner(folder / f"{name}.pkl"))
    assert type(learn.dls.tok) is type(stock.load_learner(folder / f"{name}.pkl").dls.tok)
    with done_by(rows=2 * len(TEXTS)):
        got = answers(learn, folder, wanted)
    for route in wanted:
        assert got[route] == wanted[route], route
    assert "fast path cuts" in learn.dls.test_dl(TEXTS).explain()


@pytest.mark.parametrize("name", ["own settings", "language model"])
def test_it_can_be_sped_up_twice_and_exported_again(name, folder, tmp_path):
    learn = stock.load_learner(folder / f"{name}.pkl")
    wanted = ids(learn)
    quietly_sped_up(quietly_sped_up(learn)).export(tmp_path / "again.pkl")
    again = stock.load_learner(tmp_path / "again.pkl")
    with done_by(rows=9):
        assert ids(again) == wanted


def test_later_changes_to_rules_and_to_spacy_are_followed(folder):
    def changed(learn):
        ids(learn)
        learn.dls.tokenizer.rules = [str.swapcase, *learn.dls.tokenizer.rules]
        learn.dls.tok.pipe.__self__.tokenizer.add_special_case(
            "z.b.", [{"ORTH": "z.b"}, {"ORTH": "."}]
        )
        return ids(learn)

    ours, theirs = (stock.load_learner(folder / "two columns.pkl") for _ in range(2))
    assert ids(theirs) != changed(theirs) == changed(quietly_sped_up(ours))


@pytest.mark.parametrize("is_lm", [False, True])
def test_a_learner_that_still_has_its_data_keeps_its_batches(is_lm):
    def epoch(change):
        stock.set_seed(0)
        learn = change(learner(from_df(None, is_lm=is_lm, tok=stock.SpacyTokenizer("xx"))))
        return [[part.tolist() for part in batch] for dl in learn.dls.loaders for batch in dl]

    assert epoch(quietly_sped_up) == epoch(stock.noop)


class Shouting(stock.SpacyTokenizer):
    def __call__(self, items):
        return super().__call__(map(str.upper, items))


def with_a_component():
    tok = stock.SpacyTokenizer("xx")
    nlp = tok.pipe.__self__
    nlp.add_pipe("sentencizer" if hasattr(nlp, "component") else nlp.create_pipe("sentencizer"))
    return tok


@pytest.mark.parametrize(
    ("tok", "reason"),
    [
        (stock.BaseTokenizer, "BaseTokenizer is not just spaCy's"),
        (lambda: Shouting("xx"), "Shouting is not just"),
        (with_a_component, "SpacyTokenizer is not just"),
    ],
)
def test_another_tokenizer_is_left_working(tok, reason):
    learn = learner(from_df(None, tok=tok()))
    wanted = ids(learn)
    with pytest.warns(FastTokWarning, match=reason):
        assert ids(v2.speed_up(learn)) == wanted


def test_your_own_loader_is_left_working():
    dls = from_df(None, tok=stock.SpacyTokenizer("xx"))
    dls.loaders = [loader.new(cls=stock.TfmdDL) for loader in dls.loaders]
    learn = learner(dls)
    wanted = ids(learn)
    with pytest.warns(FastTokWarning, match="its loader is a TfmdDL"):
        v2.speed_up(learn)
    assert ids(learn) == wanted


def test_a_corpus_as_test_items_is_refused_with_the_remedy(folder):
    learn = quietly_sped_up(stock.load_learner(folder / "own settings.pkl"))
    with pytest.raises(FastTokError, match="Pass test_dl the texts"):
        learn.dls.test_dl(v2.FastTokenizer(lang="xx", fastai=2).encode(["A fine film."]))


def test_our_own_learner_stays_as_it_is():
    learn = learner(
        v2.TextDataLoaders.from_df(TABLE, text_col="text", label_col="label", **LOADING)
    )
    tok = learn.dls.tok
    assert quietly_sped_up(learn).dls.tok is tok


def test_what_is_no_text_learner_is_refused():
    with pytest.raises(FastTokError, match=r"takes a Learner, not str.*load_learner"):
        v2.speed_up("export.pkl")
    dls = stock.DataLoaders.from_dsets([(torch.ones(1), 0)] * 4, [(torch.ones(1), 0)], bs=2)
    with pytest.raises(FastTokError, match="text classifier or a language model"):
        v2.speed_up(stock.Learner(dls, torch.nn.Linear(1, 1), loss_func=stock.mse))
