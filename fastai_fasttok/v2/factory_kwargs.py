"""Routes the `kwargs` of `TextDataLoaders`, and warns of those that fastai would drop silently."""

import inspect
from collections.abc import Iterable
from typing import Any

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import warn

from fastai.data.core import DataLoaders, FilteredBase
from fastai.text.data import LMDataLoader, SortedDL

_FOR_EVERY_BLOCK = ("tok", "rules", "n_workers", "include_eos", "min_freq", "max_vocab")
# Keywords that users often write, mostly from fastai 1, and fastai 2's name for each.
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


def take_block_kwargs(
    kwargs: dict[str, Any], tok_tfm: Any, is_lm: bool, *names: str
) -> dict[str, Any]:
    """Pop and return the `TextBlock`'s keywords from `kwargs`, and warn of unused keywords."""
    taken = {name: kwargs.pop(name) for name in (*_FOR_EVERY_BLOCK, *names) if name in kwargs}
    unused = ["tok_tfm"] if tok_tfm is not None and taken.get("tok") is not None else []
    if taken.get("tok") is None:
        taken["tok"] = tok_tfm
    lang = kwargs.pop("lang", None)
    if lang is not None and taken["tok"] is None:
        taken["tok"] = FastTokenizer(lang=lang, fastai=2)
    elif lang not in (None, getattr(taken["tok"], "lang", None)):
        warn("lang= has no effect with tok=. Give that tokenizer its language instead.")
    warn_of_unused([*unused, *unknown_kwargs(kwargs, is_lm)])
    return taken


def unknown_kwargs(kwargs: dict[str, Any], is_lm: bool) -> list[str]:
    loader = kwargs.get("dl_type") or (LMDataLoader if is_lm else SortedDL)
    kind = getattr(loader, "func", loader)  # it may be a `partial`
    if not isinstance(kind, type):
        return []  # a function may hand its keywords to any loader
    known = {"seq_len", *getattr(kind, "_methods", ())}
    constructors = [
        vars(base)["__init__"] for base in kind.__mro__[:-1] if "__init__" in vars(base)
    ]
    # Read the code, since fastai adds the keywords of the first loader used to the signature.
    known.update(inspect.getargs(FilteredBase.dataloaders.__code__).args)
    for taker in (DataLoaders.from_dblock, *constructors):
        known.update(inspect.signature(taker).parameters)
    for constructor in constructors:
        # A constructor may read `kwargs["name"]`, so every string in its code counts as known.
        code = getattr(inspect.unwrap(constructor), "__code__", None)
        known.update(each for each in getattr(code, "co_consts", ()) if isinstance(each, str))
    return [name for name in kwargs if known.isdisjoint([name, name.removeprefix("val_")])]


def warn_of_unused(names: Iterable[str]) -> None:
    for name in names:
        remedy = f"Write {_MEANT[name]}=." if name in _MEANT else "Leave it out."
        warn(f"{name}= has no effect here. {remedy}")
