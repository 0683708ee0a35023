"""Sorts the keywords of `TextDataLoaders`, of which fastai drops any that it doesn't know."""

import inspect
from collections.abc import Iterable
from typing import Any

from fastai_fasttok.errors import warn
from fastai_fasttok.tokenizer import FastTokenizer

from fastai.data.core import DataLoader, DataLoaders, FilteredBase, TfmdDL
from fastai.text.data import LMDataLoader, SortedDL

_FOR_EVERY_BLOCK = ("tok", "rules", "n_workers", "include_eos", "min_freq", "max_vocab")
_LOADERS = (DataLoader, TfmdDL, SortedDL, LMDataLoader)
_FOR_LOADERS = {
    name
    for taker in (
        DataLoaders.from_dblock,
        FilteredBase.dataloaders,
        *(c.__init__ for c in _LOADERS),
    )
    for name in inspect.signature(taker).parameters
}
# What people write, often from fastai 1, and what fastai 2 calls it.
_MEANT = {
    "vocab": "text_vocab",
    "tokenizer": "tok",
    "tok_func": "tok",
    "pre_rules": "rules",
    "n_cpus": "n_workers",
    "text_cols": "text_col",
    "label_cols": "label_col",
    "bptt": "seq_len",
}


def take_block_arguments(kwargs: dict[str, Any], tok_tfm: Any, *names: str) -> dict[str, Any]:
    """Remove from `kwargs` what is the `TextBlock`'s, and warn of what nothing will read."""
    taken = {name: kwargs.pop(name) for name in (*_FOR_EVERY_BLOCK, *names) if name in kwargs}
    unused = ["tok_tfm"] if tok_tfm is not None and taken.get("tok") is not None else []
    if taken.get("tok") is None:
        taken["tok"] = tok_tfm
    lang = kwargs.pop("lang", None)
    if lang is not None and taken["tok"] is None:
        taken["tok"] = FastTokenizer(lang=lang, fastai=2)
    elif lang not in (None, getattr(taken["tok"], "lang", None)):
        warn("lang= has no effect beside tok=. Give that tokenizer its language instead.")
    warn_of_unused([*unused, *unknown_to_loaders(kwargs)])
    return taken


def unknown_to_loaders(kwargs: dict[str, Any]) -> list[str]:
    return [name for name in kwargs if name.removeprefix("val_") not in _FOR_LOADERS]


def warn_of_unused(names: Iterable[str]) -> None:
    for name in names:
        remedy = f"Write {_MEANT[name]}=." if name in _MEANT else "Leave it out."
        warn(f"{name}= has no effect here. {remedy}")
