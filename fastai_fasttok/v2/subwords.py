"""Adds `process_text` and `decode` to fastai's `SubwordTokenizer`, which `dls.tok` gives back."""

import functools
from typing import Any
from weakref import WeakKeyDictionary

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import InputError

from fastai.text import core

# Keyed by the library's processor. Decoding depends on no rule, so the tokenizer can be kept.
_decoder = functools.lru_cache(maxsize=2)(functools.partial(FastTokenizer, fastai=2))
_rules: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def install() -> None:
    core.SentencePieceTokenizer.process_text = process_text
    core.SentencePieceTokenizer.decode = decode


def record_rules(tok: Any, rules: Any) -> None:
    if isinstance(tok, core.SentencePieceTokenizer):
        _rules[tok] = rules


def process_text(self: Any, t: str) -> list[str]:
    """The pieces of one text, after the rules of the last loaders that got this tokenizer."""
    _trained(self)
    return list(core.tokenize1(t, self, rules=_rules.get(self)))


def decode(self: Any, tokens: Any, skip_special_tokens: bool = False) -> Any:
    """Turn pieces back into text, as `FastTokenizer.decode` does."""
    return _decoder(_trained(self)).decode(tokens, skip_special_tokens)


def _trained(subwords: Any) -> Any:
    if subwords.tok is None:
        raise InputError("This SubwordTokenizer has no model yet. Call its setup(texts) first.")
    return subwords.tok
