"""The means of changing what fastai sees, without changing it for anyone else."""

import importlib
import types
from typing import Any


class Amended(types.ModuleType):
    """A library as one of fastai's modules sees it: itself, but for a few names."""

    def __init__(self, library: types.ModuleType, **changes: Any) -> None:
        super().__init__(library.__name__)
        vars(self).update(changes, _library=library)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)


def fastai_module(module: str) -> Any:
    return importlib.import_module(f"fastai.{module}")
