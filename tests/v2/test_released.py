import pkgutil

import pytest

from tests import released
from tests.v2.pinned import CASES


@pytest.mark.parametrize("file", released.stored_pickles("v2"), ids=released.label)
def test_a_released_pickle_gives_the_same_answers(file, monkeypatch):
    released.check(file, CASES, monkeypatch)


@pytest.mark.parametrize("name", sorted(released.pinned_names("v2")))
def test_every_stored_name_is_importable_even_if_its_pickle_needs_another_fastai(name):
    assert callable(pkgutil.resolve_name(name))


def test_pickles_name_only_public_modules_and_one_private_module(monkeypatch):
    monkeypatch.chdir(released.TESTS)
    assert released.private_names(CASES) == set()
