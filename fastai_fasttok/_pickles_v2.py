"""fastai 2's part of `_pickles`."""

from collections import defaultdict
from itertools import product
from typing import Any

HOMES = {
    "_pickles_v2": "CompiledSpacy TokenIds _Stream unused",
    "v2.blocks": "TextBlock",
    "v2.factories": "DataBlock TextDataLoaders text_loaders",
    "v2.frame_views": "LazyRow",
    "v2.lazy_lists": "LazyLists",
    "v2.lm_loader": "Chunks LMDataLoader",
    "v2.loaders": "SortedDL WeightedDL",
    "v2.new_texts": "NewItems",
    "v2.numericalizing": "ModelTokens Numericalize",
    "v2.rows": "TokenRow",
    "v2.tok_and_rules": "BatchSplitter",
    "v2.tokenizing": "Tokenizer",
}
RELEASED = {
    "v2.arguments": "BatchSplitter EachToken",
    "v2.blocks": "TextBlock TextDataLoaders",
    "v2.compiled_spacy": "CompiledSpacy",
    "v2.corpora": "DataLoaders=TextDataLoaders",
    "v2.datablock": "DataBlock",
    "v2.frame_views": "LazyRow",
    "v2.items": "NewItems",
    "v2.lazy_lists": "LazyLists",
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
# What the releases' `encodes` and `setups` refer to. See `_renew_inherited_code`.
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
_INHERITED = {
    "Numericalize.encodes": lambda self, o: self._numericalize(o),
    "Numericalize.setups": lambda self, dsets: self._set_up_vocab(dsets),
    "Tokenizer.encodes": lambda self, o: self._tokenize_file(o),
    "Tokenizer.setups": lambda self, dsets: self._set_up_frame(dsets),
}

State = dict[str, Any]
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


def current_tokenizer(transform: Any, state: State) -> State:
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
