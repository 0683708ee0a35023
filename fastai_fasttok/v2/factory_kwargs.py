"""Routes the `kwargs` of `TextDataLoaders`, and refuses those that fastai would drop silently."""

import inspect
from typing import Any

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.v2.overrides import is_fastais

from fastai.text.data import LMDataLoader, SortedDL

_FOR_EVERY_BLOCK = ("tok", "rules", "n_workers", "include_eos", "min_freq", "max_vocab")
# Those of `Datasets.dataloaders`, whose signature fastai changes. Every `TextBlock` has `seq_len`.
# fastai's `Interpretation` passes `process` to every `test_dl`.
_FOR_EVERY_LOADER = {"process", "shuffle_train", "path", "dl_type", "dl_kwargs", "seq_len"}
# Keywords that users often write, mostly from fastai 1, and fastai 2's name for each.
_MEANT = {
    "vocab": "text_vocab=, or vocab= in a TextBlock",
    "tokenizer": "tok=",
    "tok_func": "tok=",
    "tok_tfm": "only tok=",
    "lang": "tok=FastTokenizer(lang=...)",
    "pre_rules": "rules=",
    "n_cpus": "n_workers=",
    "text_cols": "text_col=",
    "label_cols": "label_col=",
    "splitter": "valid_col=, or splitter= in a DataBlock",
    "bptt": "seq_len=",
    "wgts": "dl_type=WeightedDL too",
}


def take_block_kwargs(
    kwargs: dict[str, Any], tok_tfm: Any, is_lm: bool, *names: str
) -> dict[str, Any]:
    """Pop and return the `TextBlock`'s keywords from `kwargs`, and check the others."""
    taken = {name: kwargs.pop(name) for name in (*_FOR_EVERY_BLOCK, *names) if name in kwargs}
    if taken.get("tok") is None:
        taken["tok"] = tok_tfm
    elif tok_tfm is not None:
        raise unused("tok_tfm")
    lang = kwargs.pop("lang", None)
    if lang is not None and taken["tok"] is None:
        taken["tok"] = FastTokenizer(lang=lang, fastai=2)
    elif lang not in (None, getattr(taken["tok"], "lang", None)):
        raise unused("lang")
    refuse_unknown(kwargs, LMDataLoader if is_lm else SortedDL)
    return taken


def refuse_unknown(kwargs: dict[str, Any], default_loader: Any) -> None:
    """Refuse a keyword that the loader doesn't take. A user's `**kwargs` may take any."""
    loader = kwargs.get("dl_type") or default_loader
    kind = getattr(loader, "func", loader)  # it may be a `partial`
    if not (kwargs and isinstance(kind, type)):
        return
    known, takes_any = {*_FOR_EVERY_LOADER, *getattr(kind, "_methods", ())}, False
    for constructor in filter(None, (vars(base).get("__init__") for base in kind.__mro__[:-1])):
        known.update(inspect.signature(constructor).parameters)
        takes_any |= not is_fastais(constructor)
    for name in kwargs:
        if known.isdisjoint([name, name.removeprefix("val_")]) and not takes_any:
            raise unused(name)


def unused(name: str) -> InputTypeError:
    remedy = f"Write {_MEANT[name]}." if name in _MEANT else "Leave it out."
    return InputTypeError(f"{name}= would have no effect here. {remedy}")
