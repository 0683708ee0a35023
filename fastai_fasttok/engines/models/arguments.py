"""Reads the arguments of `encode_padded` that decide the rows' lengths, as transformers does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastai_fasttok.checks import whole_number
from fastai_fasttok.engines.models.layout import Truncation
from fastai_fasttok.errors import InputError, warn

if TYPE_CHECKING:
    from fastai_fasttok.engines.models.engine import ModelEngine

_PADDINGS = {True: "longest", False: "do_not_pad"}
_STRATEGIES = {True: "longest_first", False: "do_not_truncate"}


class Padding(NamedTuple):
    strategy: str
    max_length: int
    multiple: int


def read_lengths(
    engine: ModelEngine,
    max_length: Any = None,
    padding: Any = True,
    truncation: Any = None,
    stride: Any = 0,
    pad_to_multiple_of: Any = None,
) -> tuple[Padding, Truncation | None]:
    padding = _choose("padding", padding, _PADDINGS, ["max_length"])
    own_length = engine.max_length
    if truncation is None:
        truncation = own_length is not None or (max_length is not None and padding == "do_not_pad")
    strategy = _choose("truncation", truncation, _STRATEGIES, ["only_first", "only_second"])
    stride = whole_number("stride", stride, 0)
    truncates = strategy != "do_not_truncate"
    if max_length is None:
        max_length = own_length or engine.vocabulary.max_length
    else:
        max_length = whole_number("max_length", max_length, 1)
        if padding == "longest" and not truncates:
            warn("max_length has no effect without truncation=True or padding='max_length'.")
    if max_length is None and (truncates or padding == "max_length"):
        raise InputError("This tokenizer doesn't know its model's length. Pass max_length=.")
    multiple = 1
    if pad_to_multiple_of is not None:
        multiple = whole_number("pad_to_multiple_of", pad_to_multiple_of, 1)
        if padding == "do_not_pad":
            raise InputError("pad_to_multiple_of needs padding. Pass padding=True.")
        if truncates and max_length % multiple:
            raise InputError(
                f"Rows cut to max_length={max_length} would be padded beyond it, to a multiple of "
                f"{multiple}. Make max_length a multiple of pad_to_multiple_of."
            )
    cutting = Truncation(max_length, strategy, engine.truncation_side, stride)
    return Padding(padding, max_length, multiple), cutting if truncates else None


def _choose(argument: str, value: Any, flags: dict[bool, str], others: list[str]) -> str:
    if isinstance(value, bool | np.bool_):
        return flags[bool(value)]
    choices = [*flags.values(), *others]
    if value not in choices:
        raise InputError(f"{argument} takes True, False or one of {choices}, not {value!r}.")
    # Not `value` itself, which may be a member of one of transformers' enums.
    return choices[choices.index(value)]
