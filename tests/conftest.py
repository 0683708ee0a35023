import os
import signal

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=5000
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture
def default_integers_of_32_bits(monkeypatch):
    """Makes `np.arange` give what it gives on Windows with numpy 1."""
    arange = np.arange

    def narrow(*arguments, **options):
        numbers = arange(*arguments, **options)
        is_default = len(arguments) < 4 and "dtype" not in options and numbers.dtype == np.int64
        return numbers.astype(np.int32) if is_default else numbers

    monkeypatch.setattr(np, "arange", narrow)
