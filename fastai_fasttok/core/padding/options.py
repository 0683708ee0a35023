"""The options of `encode_padded`, which are read as transformers reads them."""

from typing import Any, NamedTuple

import numpy as np

from fastai_fasttok.engines.model_rows import NO_LIMIT, Counts, Truncation, read_length
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError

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
    return_attention_mask: bool | None = None
    return_token_type_ids: bool | None = None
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
    # No row may be longer.
    max_length: int
    multiple: int
    is_first: bool

    @property
    def pads(self) -> bool:
        return self.strategy != "do_not_pad"

    def width(self, lengths: Counts, rows: Counts) -> int:
        """The width of an array for rows of these lengths. `rows` is for errors."""
        longest = int(lengths.max(initial=0))
        limit = self.max_length + -self.max_length % self.multiple
        if longest > limit:
            index = np.argmax(lengths > limit)
            raise InputError(
                f"Row {rows[index]} has {lengths[index]} tokens, more than "
                f"max_length={self.max_length}. Pass truncation=True."
            )
        return limit if self.strategy == "max_length" else longest + -longest % self.multiple

    def is_final(self, width: int) -> bool:
        """Whether no further row can change the layout."""
        return self.pads and width >= self.max_length


def read_lengths(
    options: Options, model: ModelEngine | None, columns: int
) -> tuple[PaddingRule, Truncation | None]:
    """Decide how rows are padded and truncated. `model` supplies the defaults."""
    padding = _choose("padding", options.padding, _PADDINGS, ["max_length"])
    own_length = model.max_length if model else None
    truncation = options.truncation
    if truncation is None:
        # Given only max_length, transformers truncates. Here padding=True is the default.
        is_implied = options.max_length is not None and padding != "max_length"
        truncation = is_implied or own_length is not None
    strategy = _choose("truncation", truncation, _STRATEGIES, ["only_first", "only_second"])
    truncates = strategy != "do_not_truncate"
    if strategy == "only_second" and columns == 1:
        raise InputError("truncation='only_second' needs a second text. Pass pairs=.")

    if options.max_length is not None:
        max_length = read_length("max_length", options.max_length, 1)
    elif not truncates and padding != "max_length":
        max_length = NO_LIMIT
    elif model:
        max_length = own_length or model.vocabulary.max_length or NO_LIMIT
    else:
        raise InputError("This tokenizer has no length of its own. Pass max_length=.")
    if max_length == NO_LIMIT and padding == "max_length":
        raise InputError("There is no length to pad to. Pass max_length= with the model's limit.")

    multiple = 1
    if options.pad_to_multiple_of is not None:
        multiple = read_length("pad_to_multiple_of", options.pad_to_multiple_of, 1)
        if multiple == NO_LIMIT:
            raise InputError("No row can be as long as pad_to_multiple_of. Lower it.")
        if padding == "do_not_pad":
            raise InputError("pad_to_multiple_of needs padding. Pass padding=True.")
        if truncates and max_length < NO_LIMIT and max_length % multiple:
            raise InputError(
                f"Rows truncated to max_length={max_length} would be padded beyond it, to a "
                f"multiple of {multiple}. Make max_length a multiple of pad_to_multiple_of."
            )
    stride = read_length("stride", options.stride, 0)
    if stride and not options.return_overflowing_tokens:
        raise InputError("stride is the overlap of windows. Pass return_overflowing_tokens=True.")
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
