"""`corpus[rows]`, in memory and stored."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import TokenizedCorpus
from fastai_fasttok.errors import InputTypeError
from tests.insides import use_small_shards, without_compiled_modules
from tests.storage.helpers import splitter

TEXTS = ["", "a b a", "", "c a d e f b", "g", "", "a g", "h h h h", ""]
MASK = [row in (1, 3, 8) for row in range(len(TEXTS))]


@pytest.fixture(scope="module", params=["in memory", "stored", "a stored slice"])
def corpus(request, tmp_path_factory):
    before = ["not chosen"] * 3 if request.param == "a stored slice" else []
    corpus = splitter().encode(before + TEXTS)
    corpus.columns = pa.table({"text": before + TEXTS})
    corpus.markers = corpus.markers._replace(bos=True)
    if request.param == "in memory":
        return corpus
    path = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        use_small_shards(patch, 3)
        corpus.save(path)
    return TokenizedCorpus.load(path)[len(before) :]


def assert_holds(corpus, rows):
    texts = [TEXTS[row] for row in rows]
    assert corpus.to_lists() == [text.split() for text in texts]
    assert corpus.columns["text"].to_pylist() == texts
    counts = dict(zip(corpus.itos, corpus.counts().tolist(), strict=True))
    assert +Counter(counts) == Counter(" ".join(texts).split())


@settings(max_examples=40)
@given(st.lists(st.integers(-len(TEXTS), len(TEXTS) - 1)), st.booleans())
def test_any_row_numbers(corpus, rows, is_compiled):
    with pytest.MonkeyPatch.context() as patch:
        if not is_compiled:
            without_compiled_modules(patch)
        assert_holds(corpus[rows], rows)


def test_every_container_of_numbers_or_flags(corpus):
    torch = pytest.importorskip("torch")
    for values in ([1, 3, 8], MASK):
        array, series = np.array(values), pd.Series(values, index=range(50, 50 + len(values)))
        others = [series.convert_dtypes(), series.astype(object), pd.Index(values)]
        for rows in (values, array, series, *others, torch.tensor(values), pa.array(values)):
            assert_holds(corpus[rows], [1, 3, 8])
    assert_holds(corpus[np.where(MASK)], [1, 3, 8])
    assert_holds(corpus[np.array([8, 1], np.uint8)], [8, 1])
    assert_holds(corpus[range(7, 0, -3)], [7, 4, 1])
    assert_holds(corpus[pc.equal(corpus.columns["text"], "g")], [4])
    assert_holds(corpus[torch.tensor([3])], [3])
    for row in (torch.tensor(3), np.array(3), np.int8(3)):
        assert corpus[row].tolist() == corpus[3].tolist()


def test_the_result_is_a_whole_corpus(corpus, tmp_path):
    chosen = corpus[[7, 1, 1, -6]]
    assert (chosen.itos, chosen.recipe) == (corpus.itos, corpus.recipe)
    chosen.save(tmp_path / "chosen")
    for each in (pickle.loads(pickle.dumps(chosen)), TokenizedCorpus.load(tmp_path / "chosen")):
        assert_holds(each, [7, 1, 1, 3])
        assert_holds(each[[3, 0]], [3, 7])
        assert each.markers == (True, False, False)
    assert len(corpus[:0][[]]) == 0


def test_bad_rows(corpus):
    for rows in ([0, 9], [-10], np.array([2**63], np.uint64)):
        with pytest.raises(IndexError, match="out of range for a corpus of 9 rows"):
            corpus[rows]
    with pytest.raises(IndexError, match="mask has 2 values"):
        corpus[[True, False]]
    missing = pd.Series([True, None] + [False] * 7, dtype="boolean")
    for rows in ([0.0], 1.0, "text", ["a"], [[0, 1]], [[0], [1, 2]], (0, 1), {0}, None, missing):
        with pytest.raises(InputTypeError, match="row number"):
            corpus[rows]
