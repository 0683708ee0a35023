"""The options of `encode_padded`, which are read as transformers reads them."""

from typing import Any, NamedTuple

import numpy as np

from fastai_fasttok.checks import whole_number
from fastai_fasttok.engines.model_rows import Counts, Truncation
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError, warn

_PADDINGS = {True: "longest", False: "do_not_pad"}
_STRATEGIES = {True: "longest_first", False: "do_not_truncate"}
_ONLY_FOR_MODELS = (
    *("add_special_tokens", "is_split_into_words", "return_offsets_mapping"),
    *("return_special_tokens_mask", "return_word_ids", "return_sequence_ids"),
)


class Options(NamedTuple):
    """The arguments of `FastTokenizer.encode_padded` after the texts, as the user gave them."""

    max_length: Any = None
    padding: Any = True
    truncation: Any = None
    stride: Any = 0
    return_overflowing_tokens: bool = False
    return_offsets_mapping: bool = False
    add_special_tokens: bool = True
    is_split_into_words: bool = False
    pad_to_multiple_of: Any = None
    padding_side: Any = None
    return_special_tokens_mask: bool = False
    return_word_ids: bool = False
    return_sequence_ids: bool = False
    return_tensors: Any = None
    vocab: Any = None

    def check_without_model(self, columns: int) -> None:
        """Refuse what a tokenizer without a model's vocabulary can't do."""
        if self.vocab is None:
            raise InputError(
                "This tokenizer has no ids of its own. Pass vocab=, such as "
                "tokenizer.encode(training_texts).vocab(), or use a model's tokenizer: "
                "FastTokenizer.from_hf(), or from_cubert() with a vocabulary."
            )
        defaults = self._field_defaults
        changed = [name for name in _ONLY_FOR_MODELS if bool(getattr(self, name)) != defaults[name]]
        for name in ["pairs"] if columns > 1 else changed:
            raise InputError(
                f"{name}= works only with a model's tokenizer, not with vocab=. Leave it out."
            )


class PaddingRule(NamedTuple):
    strategy: str
    max_length: int
    multiple: int
    is_first: bool

    def widths(self, lengths: Counts, rows: Counts) -> Counts | int:
        """The length of each padded row, or one number if all are equal. `rows` is for errors."""
        longest = int(lengths.max(initial=0))
        if self.strategy == "do_not_pad":
            return lengths if (lengths != longest).any() else longest
        width = self.max_length if self.strategy == "max_length" else longest
        width += -width % self.multiple
        if longest > width:
            index = np.argmax(lengths > width)
            raise InputError(
                f"Row {rows[index]} has {lengths[index]} tokens, more than "
                f"max_length={self.max_length}. Pass truncation=True."
            )
        return width


def read_lengths(
    options: Options, model: ModelEngine | None
) -> tuple[PaddingRule, Truncation | None]:
    """Decide how rows are padded and truncated. `model` supplies the defaults."""
    max_length, truncation = options.max_length, options.truncation
    padding = _choose("padding", options.padding, _PADDINGS, ["max_length"])
    own_length = model.max_length if model else None
    if truncation is None:
        truncation = own_length is not None or (max_length is not None and padding == "do_not_pad")
    strategy = _choose("truncation", truncation, _STRATEGIES, ["only_first", "only_second"])
    stride = whole_number("stride", options.stride, 0)
    truncates = strategy != "do_not_truncate"
    if max_length is None:
        max_length = own_length or (model.vocabulary.max_length if model else None)
    else:
        max_length = whole_number("max_length", max_length, 1)
        if padding == "longest" and not truncates:
            warn("max_length has no effect without truncation=True or padding='max_length'.")
    if max_length is None and (truncates or padding == "max_length"):
        raise InputError("This tokenizer doesn't know its model's length. Pass max_length=.")
    multiple = 1
    if options.pad_to_multiple_of is not None:
        multiple = whole_number("pad_to_multiple_of", options.pad_to_multiple_of, 1)
        if padding == "do_not_pad":
            raise InputError("pad_to_multiple_of needs padding. Pass padding=True.")
        if truncates and max_length % multiple:
            raise InputError(
                f"Rows truncated to max_length={max_length} would be padded beyond it, to a "
                f"multiple of {multiple}. Make max_length a multiple of pad_to_multiple_of."
            )
    side = options.padding_side
    if side not in (None, "left", "right"):
        raise InputError(f"padding_side takes 'left' or 'right', not {side!r}.")
    is_first = side == "left" if side else bool(model and model.vocabulary.pad_first)
    rule = Truncation(max_length, strategy, model.truncation_side if model else "right", stride)
    return PaddingRule(padding, max_length, multiple, is_first), rule if truncates else None


def _choose(argument: str, value: Any, flags: dict[bool, str], others: list[str]) -> str:
    if isinstance(value, bool | np.bool_):
        return flags[bool(value)]
    choices = [*flags.values(), *others]
    if value not in choices:
        raise InputError(f"{argument} takes True, False or one of {choices}, not {value!r}.")
    # Return a plain string, not `value`, which may be a member of one of transformers' enums.
    return choices[choices.index(value)]
