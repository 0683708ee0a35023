import pytest

import fastai_fasttok.v1  # noqa: F401  (fastai 1 imports only after this)
from tests import samples


@pytest.fixture
def frames():
    table = samples.table()
    return table[40:], table[:40]
