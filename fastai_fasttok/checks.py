"""Checks of arguments that every kind of tokenizer takes."""

import numbers
from collections.abc import Iterable
from typing import Any

from fastai_fasttok.errors import InputError, InputTypeError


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
