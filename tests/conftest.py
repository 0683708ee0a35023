import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

# spaCy's patterns are remembered in the user's cache folder, which the tests leave alone.
_CACHE = Path(__file__).parents[1] / "build" / "cache"
_USERS_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_USERS_CACHE / "huggingface"))
os.environ["XDG_CACHE_HOME"] = os.environ["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = str(_CACHE)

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
