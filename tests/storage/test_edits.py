"""A corpus answers from its attributes as they are now, and so do its copies."""

import copy
import pickle
import threading

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, TokenizedCorpus
from tests import released
from tests.insides import use_small_shards
from tests.storage import pinned
from tests.storage.helpers import splitter

TEXTS = ["a b a", "", "c a d e f b", "g", "a g"]
COPIERS = [copy.copy, copy.deepcopy, lambda corpus: pickle.loads(pickle.dumps(corpus))]


@pytest.fixture(scope="module")
def tokenizer():
    return FastTokenizer()


@pytest.fixture(scope="module")
def path(tmp_path_factory, tokenizer):
    path = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        use_small_shards(patch, 3)
        tokenizer.encode(TEXTS).save(path, {"label": range(5)})
    return path


class Plain:
    """What a corpus should hold, in lists."""

    def __init__(self, recipe):
        self.itos = list("abcdefg")
        self.rows = [list(map(self.itos.index, text.split())) for text in TEXTS]
        self.labels, self.markers, self.recipe, self.note = (
            list(range(5)),
            (False,) * 3,
            recipe,
            None,
        )
        self.is_part = False

    def store(self):
        """Rows that were chosen from others keep only their own tokens."""
        if self.is_part:
            kept = list(dict.fromkeys(i for row in self.rows for i in row))
            self.rows = [list(map(kept.index, row)) for row in self.rows]
            self.itos, self.is_part = [self.itos[i] for i in kept], False

    def check(self, corpus):
        ids = [i for row in self.rows for i in row]
        tokens = [[self.itos[i] for i in row] for row in self.rows]
        assert corpus.counts().tolist() == [ids.count(i) for i in range(len(self.itos))]
        assert [corpus.tokens(row) for row in range(len(corpus))] == corpus.to_lists() == tokens
        assert [row.tolist() for row in corpus] == self.rows
        assert corpus.take(np.arange(len(ids))).tolist() == corpus.ids.tolist() == ids
        assert corpus.lengths.tolist() == list(map(len, self.rows))
        assert (corpus.columns["label"].to_pylist() if corpus.columns else []) == self.labels
        assert (corpus.markers, corpus.recipe) == (self.markers, self.recipe)
        assert getattr(corpus, "note", None) == self.note


def edited(corpus, plain, edit):
    if callable(edit):
        if edit is COPIERS[-1]:
            plain.store()
        return edit(corpus)
    if edit == "rename a token" and plain.itos:
        corpus.itos[0] = plain.itos[0] = plain.itos[0] + "!"
    elif edit == "add a token":
        corpus.itos.append("new")
        plain.itos.append("new")
    elif edit == "replace itos":
        corpus.itos, plain.itos = plain.itos[::-1], plain.itos[::-1]
    elif edit == "replace ids":
        corpus.ids, plain.rows = corpus.ids // 2, [[i // 2 for i in row] for row in plain.rows]
    elif edit == "join the rows":
        plain.rows, plain.labels = [[i for row in plain.rows for i in row]], []
        corpus.offsets, corpus.columns = np.array([0, len(plain.rows[0])], np.int64), None
    elif edit == "replace columns":
        plain.labels = [-row for row in range(len(plain.rows))]
        corpus.columns = pa.table({"label": pa.array(plain.labels, pa.int64())})
    elif edit == "replace settings":
        corpus.markers = plain.markers = corpus.markers._replace(eos=True)
        corpus.recipe = plain.recipe = None
    elif edit == "add an attribute":
        corpus.note = plain.note = "mine"
    elif edit == "slice":
        plain.is_part |= bool(plain.rows)
        plain.rows, plain.labels, plain.note = plain.rows[1:], plain.labels[1:], None
        return corpus[1:]
    return corpus


EDITS = ["rename a token", "add a token", "replace itos", "replace ids", "join the rows", "slice"]
EDITS += ["replace columns", "replace settings", "add an attribute", *COPIERS]


@settings(max_examples=60)
@given(st.booleans(), st.lists(st.tuples(st.sampled_from(EDITS), st.booleans()), max_size=6))
def test_every_answer_follows_every_edit(tokenizer, path, tmp_path_factory, is_stored, edits):
    corpus, plain = TokenizedCorpus.load(path), Plain(tokenizer.encode([]).recipe)
    if not is_stored:
        columns, corpus = corpus.columns, tokenizer.encode(TEXTS)
        corpus.columns = columns
    for edit, look in edits:
        corpus = edited(corpus, plain, edit)
        if look:
            plain.check(corpus)
    corpus.save(saved := tmp_path_factory.mktemp("saved"))
    plain.check(corpus)
    plain.note = None
    plain.store()
    plain.check(TokenizedCorpus.load(saved))


def test_a_stored_corpus_refuses_changes_in_place_and_shares_its_itos(path):
    corpus = TokenizedCorpus.load(path)
    part = corpus[3:]
    for array in (corpus.ids, corpus.offsets, part.ids, part.offsets, corpus[0]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    corpus.itos[0] = "changed"
    assert part.lazy_itos[0] == "changed"
    assert pickle.loads(pickle.dumps(part)).to_lists() == [["g"], ["changed", "g"]]


def test_ids_that_are_in_no_row_are_not_counted(tokenizer, tmp_path):
    corpus = tokenizer.encode(TEXTS)
    corpus.offsets = corpus.offsets[2:4]
    corpus.save(tmp_path)
    for each in (corpus, TokenizedCorpus.load(tmp_path)):
        assert each.to_lists() == [TEXTS[2].split()]
        assert each.counts().tolist() == [1, 1, 1, 1, 1, 1, 0]


class Named(TokenizedCorpus):
    __slots__ = ("name",)

    def __init__(self, corpus, name):
        super().__init__(corpus.ids, corpus.offsets, corpus.lazy_itos, corpus.recipe)
        self.name, self.history = name, [self]


class Locked(Named):
    def __getstate__(self):
        return {**vars(self), "lock": None}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


@pytest.mark.parametrize("copier", COPIERS)
def test_a_subclass_keeps_its_type_and_attributes(tokenizer, copier):
    corpus = Named(tokenizer.encode(TEXTS), "mine")
    twin = copier(corpus)
    assert (type(twin), twin.name) == (Named, "mine")
    assert twin.history[0] is (corpus if copier is copy.copy else twin)
    assert twin.to_lists() == [text.split() for text in TEXTS]


@pytest.mark.parametrize("copier", COPIERS)
def test_a_subclass_may_choose_its_own_state(tokenizer, copier):
    corpus = Locked(tokenizer.encode(TEXTS), "mine")
    corpus.lock = threading.Lock()
    twin = copier(corpus)
    assert twin.lock not in (None, corpus.lock)
    assert twin.tokens(0) == ["a", "b", "a"]


def test_a_recipe_with_code_that_is_assigned_is_pickled(path):
    corpus = TokenizedCorpus.load(path)
    corpus.recipe = splitter(pre_rules=[lambda text: text + "!"]).encode([]).recipe
    assert "a!" in [code("a") for code in pickle.loads(pickle.dumps(corpus)).recipe.code]


@pytest.mark.parametrize("file", released.stored_pickles("storage"), ids=released.label)
def test_pickles_of_version_2(file, monkeypatch):
    released.check(file, pinned.CASES, monkeypatch)


@pytest.mark.parametrize("cached", [False, True])
def test_editing_a_corpus_leaves_the_models_tokens_as_they_are(cached, tmp_path):
    pytest.importorskip("tokenizers")
    model = released.small_model()
    model.cache_dir = tmp_path if cached else None
    wanted, corpus = model.process_all(TEXTS), model.encode(TEXTS)
    first_row = corpus[:1]
    corpus.itos[corpus[0][0]] = "edited"
    assert corpus.tokens(0)[0] == first_row.tokens(0)[0] == "edited"
    assert model.process_all(TEXTS) == model.encode(TEXTS).to_lists() == wanted
