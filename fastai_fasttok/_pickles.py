"""The names that pickles hold, and the migrations of what earlier releases stored.

A pickle names a class or function by its module. So that code can move, a public class gives its
public module as its `__module__`, and everything else that is pickled is `named` here. Modules are
imported only when a pickle asks for one of their names, so any module may import this one.
"""

import importlib
import sys
from collections.abc import Mapping
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeVar

from fastai_fasttok import _pickles_model, _pickles_v1, _pickles_v2

T = TypeVar("T")

_STOCK_RULES = (
    "deal_caps fix_html replace_all_caps replace_rep replace_wrep rm_useless_spaces "
    "spec_add_spaces v2_fix_html v2_lowercase v2_replace_all_caps v2_replace_maj v2_replace_rep "
    "v2_replace_space v2_replace_wrep v2_spec_add_spaces"
)
# Where each name is defined today. Update this when you move one.
HOMES = {
    "core.corpus": "TokenizedCorpus unpickle_corpus",
    "core.tokenizer": "FastTokenizer",
    "engines.rules": "EachToken",
    "engines.stock_rules": f"{_STOCK_RULES} PRE_RULES POST_RULES",
    "engines.words.splitters": "Splitter",
    "inspection.coverage": "Coverage Unknown",
    "inspection.display": "Table Verbatim",
    "inspection.explanation": "Explanation Step Token Word",
    "recipe": "Recipe",
    "store.rows": "StoredRows reopen_store",
    "texts": "Markers",
    **_pickles_model.HOMES,
    **_pickles_v1.HOMES,
    **_pickles_v2.HOMES,
}
# The names in the pickles of release 0.1.0, by module. `old=new` marks one that has been renamed.
RELEASED = {
    "adapters.corpora": "NumberedRows",
    "corpus": "TokenizedCorpus _unpickle=corpus_2",
    "engines.rules": "EachToken",
    "engines.stock_rules": _STOCK_RULES,
    "engines.words.splitters": "Splitter",
    "fastai_data.corpora": "NumberedRows",
    "numbered": "NumberedRows",
    "recipe": "Recipe",
    "reports.coverage": "Coverage Unknown",
    "reports.display": "Table Verbatim",
    "reports.explanation": "Explanation Step Token Word",
    "storage.stored": "StoredCorpus=TokenizedCorpus _reopen=stored_corpus_2",
    "texts": "Markers",
    "tokenizer": "FastTokenizer",
    **_pickles_model.RELEASED,
    **_pickles_v1.RELEASED,
    **_pickles_v2.RELEASED,
}
_PREFIX = f"{__package__}."
_HOME_OF = {name: module for module, names in HOMES.items() for name in names.split()}
_RELEASED_MODULES = {_PREFIX + m for path in RELEASED for m in (path, path.rpartition(".")[0]) if m}


def named(definition: T) -> T:
    """Make pickles name an internal class or function by this module. List it in `HOMES` too."""
    definition.__module__ = __name__
    return definition


def find(name: str) -> Any:
    """The class or function that has this name today."""
    if name in globals():
        return globals()[name]
    if name not in _HOME_OF:
        raise AttributeError(f"This release of fastai_fasttok has no {name!r}. Upgrade it.")
    return getattr(importlib.import_module(_PREFIX + _HOME_OF[name]), name)


__getattr__ = find


def _find_released(module: str, name: str) -> Any:
    for entry in RELEASED.get(module.removeprefix(_PREFIX), "").split():
        if entry.split("=")[0] == name:
            return find(entry.split("=")[-1])
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _ReleasedModules:
    """Imports the modules in `RELEASED`, whether or not they still exist, with their old names."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _RELEASED_MODULES:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec.loader.create_module = self.create_module
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = partial(_find_released, spec.name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.insert(0, _ReleasedModules())


# The migrations. Each takes what any version stored, and gives what today's code stores.


def current_settings(recipe: dict[str, Any]) -> Any:
    settings = recipe["settings"]
    if recipe["kind"] == "huggingface" and settings.get("version") == 1:
        return {**settings, "version": 2, "source": "tokenizer.json, as it stands"}
    return (
        {"version": 2, "max_length": None, **settings} if recipe["kind"] == "cubert" else settings
    )


def current_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 of each class with attributes had them beside "version"."""
    beside = {name: value for name, value in state.items() if name != "version"}
    return beside if state["version"] == 1 else state["attributes"]


def current_tokenizer(state: Mapping[str, Any]) -> dict[str, Any]:
    state = {"attributes": {}, "attributes_in_code": (), **state}
    if state["version"] == 1:
        settings, spans = state["recipe"]["settings"], {}
        # Only fastai 2's transforms made tokenizers with its post-rule.
        fastai = 2 if "v2.replace_space" in settings.get("post_rules", ()) else 1
        for stage, known in (("pre_rules", "PRE_RULES"), ("post_rules", "POST_RULES")):
            entries = list(settings.get(stage, ()))
            stock = [name for name in find(known) if name.startswith("v2")]
            if fastai == 1 and stage in state["defaulted"]:
                spans[stage] = range(len(entries))
            for start in range(len(entries) * (fastai == 2)):
                if entries[start : start + len(stock)] == stock:
                    spans.setdefault(stage, range(start, start + len(stock)))
        state |= {"fastai": fastai, "fastai_rules": spans}
    return {"has_all_rules": state["fastai"] == 2, **state}


def current_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    return {"origin": dict.fromkeys(["text_columns", "has_vocab", "outline"]), **manifest}


def corpus_2(version: int, *values: Any) -> Any:
    ids, offsets, itos, recipe, columns, markers, *kind = values
    fields = {"rows": (ids, offsets), "itos": itos, "recipe": recipe, "columns": columns}
    kind = kind or [find("TokenizedCorpus")]
    return find("unpickle_corpus")(version, *kind, {**fields, "markers": markers})


def stored_corpus_2(
    version: int, path: str, checksum: str, start: int, stop: int, *more: Any
) -> Any:
    kind, assigned = more or (find("TokenizedCorpus"), {})
    store = find("reopen_store")(path, checksum)
    rows = find("StoredRows")(store, range(start, stop))
    fields = {name.removeprefix("_"): value for name, value in assigned.items()}
    if "ids" in fields or "offsets" in fields:
        fields["rows"] = [fields.get(name, getattr(rows, name)) for name in ("ids", "offsets")]
    fields |= {"stored": rows, "is_part": len(rows) < store.manifest["rows"]}
    return find("unpickle_corpus")(version, kind, fields)
