import pickle

import cloudpickle
import pytest

from fastai_fasttok import FastTokenizer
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
