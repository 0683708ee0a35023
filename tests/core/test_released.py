import gzip
import pickle
import sys

import cloudpickle
import pytest

from fastai_fasttok import FastTokenizer, storage
from tests import released
from tests.core.pinned import CASES


@pytest.mark.parametrize("file", released.stored_pickles("core"), ids=released.label)
def test_a_released_pickle_gives_the_same_answers(file, monkeypatch):
    released.check(file, CASES, monkeypatch)


def test_pickles_name_only_public_modules_and_one_private_module(monkeypatch):
    monkeypatch.chdir(released.TESTS)
    assert released.private_names(CASES) == set()


def test_a_bound_method_is_named_by_its_public_module():
    pickled = cloudpickle.dumps(FastTokenizer(str.split).process_text)
    assert "fastai_fasttok.FastTokenizer.process_text" in released.names_in(pickled)
    assert b"fastai_fasttok.core" not in pickled
    assert pickle.loads(pickled)("a b") == ["a", "b"]


def test_a_function_or_a_corpus_method_is_named_by_its_public_module():
    functions = [getattr(storage, name) for name in storage.__all__]
    pickled = cloudpickle.dumps([*functions, FastTokenizer(str.split).encode(["a"]).tokens])
    modules = {
        name.removeprefix("fastai_fasttok.").split(".")[0] for name in released.names_in(pickled)
    }
    assert modules == {"storage", "TokenizedCorpus", "_pickles"}


@released.needs_numpy_2
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="cloudpickle stores bytecode")
def test_a_notebooks_released_subclass_with_a_class_attribute_opens():
    """The subclass has `n_cpus = 1`, and its `process_text` keeps three tokens."""
    stored = released.TESTS / "core/stored/notebook-subclass.pkl.gz"
    tokenizer, corpus, functions = pickle.loads(gzip.decompress(stored.read_bytes()))
    assert tokenizer.process_all(["a b c d"]) == corpus.to_lists() == [["a", "b", "c"]]
    assert type(tokenizer).n_cpus == 1
    tokenizer.n_cpus = 2
    assert "n_cpus: 2" in repr(tokenizer)
    assert functions == {name: getattr(storage, name) for name in storage.__all__}
