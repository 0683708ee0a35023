"""Checks which fastai is installed, without importing it."""

import importlib.util
from pathlib import Path


def require_fastai(generation: int) -> None:
    spec = importlib.util.find_spec("fastai")
    found = None
    if spec is not None and spec.origin is not None:
        found = 1 if Path(spec.origin).with_name("basic_train.py").exists() else 2
    if found != generation:
        wanted = "fastai==1.0.61" if generation == 1 else "fastai>=2.7.19"
        other = f"Import fastai_fasttok.v{found} instead, or run" if found else "Run"
        installed = f"fastai {found}" if found else "none"
        raise ImportError(
            f"fastai_fasttok.v{generation} needs fastai {generation}, but {installed} is "
            f"installed. {other}: pip install '{wanted}'"
        )
