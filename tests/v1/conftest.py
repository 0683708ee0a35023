import os

import numpy as np
import pytest
import torch

from tests import samples

with pytest.MonkeyPatch.context() as patch:
    if os.name == "nt":
        # There each worker imports torch anew, so only the tests that ask for workers get them.
        # fastai counts these cores once, on import.
        patch.setattr(os, "sched_getaffinity", lambda _: (), raising=False)
    import fastai_fasttok.v1  # noqa: F401  (fastai 1 imports only after this)


@pytest.fixture(autouse=True)
def seeded():
    """fastai draws its splits, its order of rows and its weights from these."""
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.fixture
def frames():
    table = samples.table()
    return table[40:], table[:40]
