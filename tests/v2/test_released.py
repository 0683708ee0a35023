import pytest

from tests import released
from tests.v2.pinned import CASES


@pytest.mark.parametrize("file", released.stored_pickles("v2"), ids=released.label)
def test_a_released_pickle_gives_the_same_answers(file, monkeypatch):
    released.check(file, CASES, monkeypatch)
