import pytest

from tests import released
from tests.core.pinned import CASES


@pytest.mark.parametrize("file", released.stored_pickles("core"), ids=released.label)
def test_a_released_pickle_gives_the_same_answers(file, monkeypatch):
    released.check(file, CASES, monkeypatch)


def test_pickles_name_only_public_modules_and_one_private_module(monkeypatch):
    monkeypatch.chdir(released.TESTS)
    assert released.private_names(CASES) == set()
