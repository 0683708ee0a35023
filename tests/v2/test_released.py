import gzip

import pytest

from tests import released
from tests.v2.pinned import CASES


@pytest.mark.parametrize("file", released.stored_pickles("v2"), ids=released.label)
def test_a_released_pickle_gives_the_same_answers(file, monkeypatch):
    pickled = gzip.decompress(file.read_bytes())
    if b"fasttransform" in pickled:
        pytest.importorskip("fasttransform", reason="fastai 2.7 can't open 2.8's transforms")
    if b"plum." in pickled and pytest.importorskip("plum._resolver").__file__.endswith(".py"):
        pytest.skip("plum's pure Python build can't open what its compiled build pickled")
    released.check(file, CASES, monkeypatch)
