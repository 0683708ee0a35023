"""The names that pickles hold, and the migrations of what earlier releases stored.

A pickle names a class or function by its module. So that code can move, each public module
claims its names with `publish`, and everything else that is pickled is `named` here. Modules are
imported only when a pickle asks for one of their names, so any module may import this one.
"""

import importlib
import inspect
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from itertools import product
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from fastai_fasttok.errors import require_version

T = TypeVar("T")
State = dict[str, Any]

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
    "files.readers.common": "MissingColumn",
    "inspection.coverage": "Coverage Unknown",
    "inspection.explanation": "Explanation Step Token Word",
    "recipe": "Recipe",
    "storage": "encode_files load_arrays load_corpus save_arrays save_corpus",
    "store.rows": "StoredRows reopen_store",
    "texts": "Markers",
    "training.hf_model": "HFModel",
    "training.learners": "default_groups",
    "v1.processor": "FastProcessor",
    "v1.rows": "CorpusRows unpickle_rows",
    "v1.sampling": "RowLength",
    "v1.vocab": "ModelVocab",
    "v2.blocks": "TextBlock",
    "v2.factories": "DataBlock TextDataLoaders text_loaders",
    "v2.frame_views": "LazyRow",
    "v2.lazy_lists": "LazyLists",
    "v2.learners": "AdaptLearner NoActivations RepaddingEncoder",
    "v2.lm_loader": "Chunks LMDataLoader",
    "v2.loaders": "SortedDL",
    "v2.model_tokens": "ModelTokens",
    "v2.new_texts": "NewItems",
    "v2.numericalizing": "Numericalize",
    "v2.rows": "TokenRow",
    "v2.tok_and_rules": "BatchSplitter",
    "v2.tokenizing": "Tokenizer",
    "v2.weights": "WeightedDL",
}
# The names in the pickles of release 0.1.0, by module. `old=new` marks one that has been renamed.
RELEASED = {
    "adapters.corpora": "NumberedRows",
    "adapters.models": "HFModel",
    "corpus": "TokenizedCorpus _unpickle=corpus_2",
    "engines.rules": "EachToken",
    "engines.stock_rules": _STOCK_RULES,
    "engines.words.splitters": "Splitter",
    "fastai_data.corpora": "NumberedRows",
    "hf_model": "HFModel default_groups",
    "ingest.streaming": "encode_files",
    "numbered": "NumberedRows",
    "recipe": "Recipe",
    "reports.coverage": "Coverage Unknown",
    "reports.explanation": "Explanation Step Token Word",
    "storage.arrays": "load_arrays save_arrays",
    "storage.stored": "StoredCorpus=TokenizedCorpus _reopen=stored_corpus_2 "
    "load_corpus save_corpus",
    "texts": "Markers",
    "tokenizer": "FastTokenizer",
    "tokenizer.editing": "SettingAttribute",
    "v1.frames": "FrameRows",
    "v1.processor": "FastProcessor",
    "v1.rows": "_unpickle=unpickle_rows",
    "v1.sampling": "RowLength SortishSampler",
    "v1.saving": "_unpack=unpack_rows",
    "v1.steps": "StockInputTokenizer=FastTokenizer",
    "v1.vocab": "ModelVocab",
    "v2.arguments": "BatchSplitter EachToken",
    "v2.blocks": "TextBlock TextDataLoaders",
    "v2.compiled_spacy": "CompiledSpacy",
    "v2.corpora": "DataLoaders=TextDataLoaders",
    "v2.datablock": "DataBlock",
    "v2.frame_views": "LazyRow",
    "v2.items": "NewItems",
    "v2.lazy_lists": "LazyLists",
    "v2.learners": "AdaptLearner CheckHFModel=AdaptLearner NoActivations make_optimizer",
    "v2.loaders": "LMDataLoader SortedDL _Stream",
    "v2.models": "ModelTokens",
    "v2.new_texts": "NewItems",
    "v2.numericalizing": "Numericalize",
    "v2.pending": "PendingLists=LazyLists",
    "v2.rows": "TokenRow",
    "v2.streams": "FlatChunks=Chunks",
    "v2.tok_and_rules": "BatchSplitter EachToken",
    "v2.tokenizing": "Tokenizer",
    "v2.transforms": "Numericalize Tokenizer",
    "v2.vocabulary": "ModelTokens TokenIds",
}
# What the `encodes` and `setups` of 0.1.0 refer to. See `_renew_inherited_code`.
for _module, _names in {
    "adapters.vocabularies": "most_common with_protected",
    "v2.arguments": "whole_tokenizer",
    "v2.frame_views": "FrameView",
    "v2.frames": "",
    "v2.lazy_lists": "is_lazy",
    "v2.overrides": "is_known",
    "v2.pending": "is_pending",
    "v2.rows": "counter_of",
    "v2.text_io": "column_names column_texts read_text",
    "v2.tok_and_rules": "build_tokenizer encode_counted",
    "v2.vocabulary": "vocabulary_ids",
    "vocab": "most_common with_protected",
    "vocabularies": "most_common with_protected",
}.items():
    RELEASED[_module] = RELEASED.get(_module, "") + "".join(f" {n}=unused" for n in _names.split())
_PREFIX = f"{__package__}."
_HOME_OF = {name: module for module, names in HOMES.items() for name in names.split()}
_RELEASED_MODULES = {_PREFIX + m for path in RELEASED for m in (path, path.rpartition(".")[0]) if m}


def named(definition: T) -> T:
    """Make pickles name an internal class or function by this module. List it in `HOMES` too."""
    definition.__module__ = __name__
    return definition


def publish(namespace: Mapping[str, Any]) -> None:
    """Make pickles name a public module's classes, methods and functions by that module."""
    for definition in filter(None, map(namespace.get, namespace["__all__"])):
        if definition.__module__.count(".") > 1:  # no other public module has claimed it
            members = (getattr(each, "__func__", each) for each in vars(definition).values())
            for each in (definition, *filter(inspect.isfunction, members)):
                each.__module__ = namespace["__name__"]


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


def current_settings(recipe: State) -> Any:
    settings = recipe["settings"]
    if recipe["kind"] == "huggingface" and settings.get("version") == 1:
        return {**settings, "version": 2, "source": "tokenizer.json, as it stands"}
    return (
        {"version": 2, "max_length": None, **settings} if recipe["kind"] == "cubert" else settings
    )


def current_attributes(state: State) -> State:
    """Version 1 of each class with attributes had them beside "version"."""
    beside = {name: value for name, value in state.items() if name != "version"}
    return beside if state["version"] == 1 else state["attributes"]


def current_tokenizer(state: Mapping[str, Any]) -> State:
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


class SettingAttribute:
    """What held a class attribute of a notebook's subclass, such as `lang = "de"`."""

    defaults: tuple[Any]

    def __get__(self, tokenizer: Any, kind: type | None = None) -> Any:
        return self.defaults[0]


def current_manifest(manifest: State) -> State:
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


# HFModel and its optimizers.


def current_model(state: State, newest: int) -> State:
    """The attributes of a pickled `HFModel`."""
    version = state.get("version")
    require_version("This saved HFModel", version, newest)
    found = dict(state["attributes"] if version != 1 else state)
    if version == 1:
        del found["version"]
    if version in (1, 2):
        found["_buffers"] = {**found["_buffers"], "class_order": None}
        # A module that holds no transformers model was trained on batches as they were padded.
        modules = found["_modules"]["model"].modules()
        found["_moves_padding"] = any(hasattr(type(each), "base_model_prefix") for each in modules)
        found = {"_format": None, "_frozen_by_user": None, "_passed_trial": None, **found}
        found["_half_weights"] = []
    return found


def current_weights(state: State, prefix: str, metadata: Any, class_order: Any) -> None:
    """In version 1 of an `HFModel`'s state dict, the head's outputs are in the data's order."""
    if metadata.get("version") == 1 and class_order is not None:
        state[f"{prefix}class_order"] = class_order.sort().values


def make_optimizer(opt_func: Any, model: Any, groups: Any, /, **options: Any) -> Any:
    """A fastai 2 optimizer that also loads a state with one group, as an `HFModel` once had."""
    optimizer = opt_func(groups, **options)
    optimizer.load_state_dict = partial(_load_ungrouped, optimizer, model)
    return optimizer


def _load_ungrouped(optimizer: Any, model: Any, state: State) -> None:
    groups = [list(group) for group in optimizer.param_lists]
    held = {parameter for group in groups for parameter in group}
    in_one_group = [parameter for parameter in model.parameters() if parameter in held]
    if "param_groups" in state:
        load_regrouped(optimizer.opt, [in_one_group], state)
        return

    def regroup(values: Any) -> list[list[Any]]:
        by_parameter = dict(zip(in_one_group, values, strict=True))
        return [[by_parameter[parameter] for parameter in group] for group in groups]

    if len(hypers := state["hypers"]) == 1 < len(groups):
        state = {
            **state,
            "hypers": type(hypers)([dict(hypers[0]) for _ in groups]),
            "state": [each for group in regroup(state["state"]) for each in group],
        }
        if state.get("slow_weights") is not None:  # Lookahead's
            state["slow_weights"] = regroup(state["slow_weights"][0])
    type(optimizer).load_state_dict(optimizer, state)


def load_regrouped(optimizer: Any, saved: Sequence[Sequence[Any]], state: State) -> None:
    """Load a torch optimizer's state, which may have the `saved` groups instead of its own."""
    groups, wanted = state["param_groups"], [group["params"] for group in optimizer.param_groups]
    if [len(group["params"]) for group in groups] == [*map(len, saved)]:
        numbers = (number for group in groups for number in group["params"])
        keys = dict(zip((each for group in saved for each in group), numbers, strict=True))
        if all(parameter in keys for group in wanted for parameter in group):
            regrouped = [
                {**groups[index % len(groups)], "params": [keys[each] for each in group]}
                for index, group in enumerate(wanted)
            ]
            state = {**state, "param_groups": regrouped}
    optimizer.load_state_dict(state)


# fastai 1.

FrameRows = np.ndarray  # row numbers that nothing reads


class NumberedRows:
    """Rows of a corpus that were pickled by reference."""

    def __setstate__(self, state: State) -> None:
        require_version("This saved data", state["version"], 1)
        self.__class__ = find("CorpusRows")
        vars(self).update({name: state[name] for name in ("corpus", "lookup", "rows")})


class SortishSampler:
    """A subclass of fastai's sampler that gave the same order."""

    def __new__(cls) -> Any:
        return object.__new__(importlib.import_module("fastai.text.data").SortishSampler)


def unpack_rows(version: int, ids: Any, lengths: Any) -> Any:
    return find("unpickle_rows")(version, ids, lengths, False)


def add_processor_defaults(processor: Any) -> None:
    """The attributes that versions 1 and 2 of a pickled `FastProcessor` may lack."""
    vars(processor).update(chunksize=10000, made_pairs=True, takes_written_bos=False, n_fields=None)


# fastai 2.

_INHERITED = {
    "Numericalize.encodes": lambda self, o: self._numericalize(o),
    "Numericalize.setups": lambda self, dsets: self._set_up_vocab(dsets),
    "Tokenizer.encodes": lambda self, o: self._tokenize_file(o),
    "Tokenizer.setups": lambda self, dsets: self._set_up_frame(dsets),
}

TokenIds = defaultdict


class _Stream:
    """A language model's copy of its ids, which is discarded."""


class CompiledSpacy:
    """What `speed_up` put in place of the `SpacyTokenizer` that is now its attribute `stock`."""

    stock: Any

    def __call__(self, items: Any) -> Any:
        return self.stock(items)

    def __getattr__(self, name: str) -> Any:
        return getattr(None if name.startswith("_") else self.stock, name)


def unused() -> None:
    """Stands for a function that only replaced code calls."""


def _renew_inherited_code(transform: Any) -> None:
    """cloudpickle stored a notebook's subclass with the code that it inherited from our class."""
    for kind, name in product(type(transform).__mro__, ("encodes", "setups")):
        for method in getattr(vars(kind).get(name), "methods", ()):
            function = method.implementation
            # `__spec__` is in every real module. Code without names returns its argument.
            names = getattr(function, "__globals__", {})
            is_copy = names.get("__package__") == "fastai_fasttok.v2" and "__spec__" not in names
            if is_copy and function.__code__.co_names:
                function.__code__ = _INHERITED[function.__qualname__].__code__


def current_tok(tok: Any) -> Any:
    return tok.stock if type(tok) is CompiledSpacy else tok


def current_lm_loader(state: State) -> State:
    if state.pop("_stream", None) is not None:
        state.pop("chunks", None)
    return state


def current_items(state: State) -> State:
    return {name: value for name, value in state.items() if name != "_copy"}


def _with_attributes_apart(state: State) -> State:
    del state["version"]
    if "attribute version" in state:  # a subclass's
        state["version"] = state.pop("attribute version")
    return {"attributes": state}


def current_numericalize(transform: Any, state: State) -> State:
    if state["version"] >= 3:
        return state
    _renew_inherited_code(transform)
    return _with_attributes_apart(state)


def current_transform(transform: Any, state: State) -> State:
    if state["version"] >= 4:
        return state
    _renew_inherited_code(transform)
    tok = state["tok"]
    # Only a transform with one of its own methods as a rule stored `rules` beside `tok`.
    whole = None if "rules" in state else tok
    state |= {"_post_rules": tok.pipeline.outer_rules("post_rules"), "_is_set_up": True}
    state["include_eos"] = bool(state["markers"][1])
    if state["mode"] == "df" and state.get("text_cols") is None and not state["markers"][2]:
        state["text_cols"] = None if tok.pipeline.vocabulary else ["text"]
    return {**_with_attributes_apart(state), "whole": whole}
