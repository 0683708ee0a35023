"""Keeps modules importable under the paths that earlier releases wrote into pickles."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each old module, and the one that has its classes now. Both are within this package.
MOVED = {
    "adapters": "fastai_data",
    "adapters.corpora": "fastai_data.corpora",
    "adapters.models": "hf_model",
    "cli.columns": "cli.inputs",  # the example scripts, which users copy, imported these two
    "cli.flags": "cli.inputs",
    "numbered": "fastai_data.corpora",
    "v2.arguments": "v2.tok_and_rules",
    "v2.items": "v2.new_texts",
    "v2.models": "v2.vocabulary",
    "v2.optimizers": "v2.learners",
    "v2.pending": "v2.lazy_lists",
    "v2.pretrained_vocab": "v2.vocabulary",
    "v2.transforms": "v2",
}
_PREFIX = f"{__package__}."


class _OldPathImporter:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_ours = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MOVED
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = importlib.import_module(_PREFIX + MOVED[module.__name__.removeprefix(_PREFIX)])
        vars(module).update({k: v for k, v in vars(new).items() if not k.startswith("__")})


def install() -> None:
    sys.meta_path.append(_OldPathImporter())
