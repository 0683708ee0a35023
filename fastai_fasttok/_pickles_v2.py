"""fastai 2's part of `_pickles`."""

from collections import defaultdict
from typing import Any

HOMES = {
    "_pickles_v2": "CompiledSpacy TokenIds _Stream",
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


def current_numericalize(state: State) -> State:
    return state if state["version"] >= 3 else _with_attributes_apart(state)


def current_tokenizer(state: State) -> State:
    if state["version"] >= 4:
        return state
    tok = state["tok"]
    # Only a transform with one of its own methods as a rule stored `rules` beside `tok`.
    whole = None if "rules" in state else tok
    state |= {"_post_rules": tok.pipeline.outer_rules("post_rules"), "_is_set_up": True}
    state["include_eos"] = bool(state["markers"][1])
    if state["mode"] == "df" and state.get("text_cols") is None and not state["markers"][2]:
        state["text_cols"] = None if tok.pipeline.vocabulary else ["text"]
    return {**_with_attributes_apart(state), "whole": whole}
