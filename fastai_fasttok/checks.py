"""Checks of arguments that every kind of tokenizer takes."""

import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any

from fastai_fasttok.errors import InputError, InputTypeError

# What stands in for the tokens that a vocabulary lacks, in fastai and in most models.
UNKNOWN_SPELLINGS = frozenset({"xxunk", "[UNK]", "<unk>"})


def as_list(argument: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputTypeError(f"{argument} takes a list. Pass {argument}=[{values!r}].")
    return list(values)


def whole_number(argument: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputTypeError(f"{argument} takes a whole number, not {value!r}.")
    if int(value) < least:
        raise InputError(f"{argument} must be at least {least}, not {value}.")
    return int(value)


def row_of_ids(ids: Any, count: int) -> list[int]:
    """One id or a row of them, for a vocabulary of `count` tokens."""
    row = ids.tolist() if hasattr(ids, "tolist") else ids
    row = list(row) if isinstance(row, Iterable) else [row]
    for place, number in enumerate(row):
        if not isinstance(number, numbers.Integral):
            raise InputTypeError(
                f"Expected one row of ids, but item {place} is a {type(number).__name__}. "
                "Pass whole numbers, and a batch row by row."
            )
        if not 0 <= int(number) < count:
            raise InputError(
                f"Item {place} is {number}, which is not an id of this vocabulary of {count:,}. "
                "Leave it out."
            )
    return list(map(int, row))


def tokens_of(vocab: Any) -> list[str]:
    """A vocabulary's tokens in id order, from a list or from what either fastai holds."""
    tokens = getattr(vocab, "itos", None) or getattr(vocab, "vocab", vocab)
    if isinstance(tokens, Iterable) and not isinstance(tokens, str | Mapping | Set):
        tokens = list(tokens)
        # A fastai 2 classifier's `dls.vocab` has the tokens first, and then the classes.
        tokens = tokens[0] if tokens and isinstance(tokens[0], list) else tokens
        if all(isinstance(token, str) for token in tokens):
            return list(map(str, tokens))
    raise InputTypeError(
        f"vocab takes a list of strings in id order, or fastai's data.vocab, not {vocab!r:.60}."
    )
