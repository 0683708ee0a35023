"""A model's inputs as rectangular arrays, with transformers' arguments, keys and values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.checks import whole_number
from fastai_fasttok.engines.base import COMPILED_CHUNK_SIZE, RunEngine
from fastai_fasttok.engines.huggingface import backend
from fastai_fasttok.engines.models.layout import Counts, Spans, Truncation
from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.texts import Texts

if TYPE_CHECKING:
    from fastai_fasttok.engines.huggingface.engine import HuggingFaceEngine as ModelEngine

_PADDINGS = {True: "longest", False: "do_not_pad"}
_STRATEGIES = {True: "longest_first", False: "do_not_truncate"}


def encode_padded(
    engine: ModelEngine,
    texts: Texts,
    run: RunEngine,
    *,
    return_overflowing_tokens: bool = False,
    return_offsets_mapping: bool = False,
    **lengths: Any,
) -> dict[str, NDArray[np.int64]]:
    if return_offsets_mapping and not backend.has_offsets():
        raise InputError(
            f"Offsets need tokenizers 0.2x; version {backend.version()} doesn't compute them. "
            "Run: pip install 'tokenizers<1'"
        )
    if return_offsets_mapping and engine.is_random:
        raise InputError("Offsets can't be had with BPE dropout. Turn the tokenizer's dropout off.")
    width, cutting = _read_arguments(engine, **lengths)
    inputs = engine.columns_of(texts)
    template = engine.templates[len(inputs)]
    if cutting and cutting.strategy == "only_second" and len(inputs) == 1:
        raise InputError("truncation='only_second' needs a second text. Pass pairs=.")
    columns = [Spans.of(*run(engine.encoder, column)) for column in inputs]
    rows = np.arange(len(texts))
    if cutting and return_overflowing_tokens:
        columns, rows = cutting.windows(columns, template)
    elif cutting:
        columns = cutting.cut(columns, template)
    ids, offsets = template.fill(columns)
    mask = _mask(np.diff(offsets), rows, width, engine.vocabulary.pad_first)
    arrays = {"input_ids": _spread(ids, mask, engine.vocabulary.pad_id)}
    if "token_type_ids" in engine.input_names:
        arrays["token_type_ids"] = _spread(template.types_of([c.lengths for c in columns]), mask)
    if "attention_mask" in engine.input_names:
        arrays["attention_mask"] = mask.astype(np.int64)
    if return_offsets_mapping:
        spans = _offsets(engine, inputs, cutting, windows=len(rows) > len(texts))
        arrays["offset_mapping"] = _spread(spans, mask)
    if return_overflowing_tokens:
        arrays["overflow_to_sample_mapping"] = rows
    return arrays


def _read_arguments(
    engine: ModelEngine,
    max_length: Any = None,
    padding: Any = True,
    truncation: Any = None,
    stride: Any = 0,
) -> tuple[int | str, Truncation | None]:
    """The width to pad to, or else the name of the padding strategy, and the truncation."""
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
    cutting = Truncation(max_length, strategy, engine.truncation_side, stride)
    return max_length if padding == "max_length" else padding, cutting if truncates else None


def _choose(argument: str, value: Any, flags: dict[bool, str], others: list[str]) -> str:
    if isinstance(value, bool | np.bool_):
        return flags[bool(value)]
    choices = [*flags.values(), *others]
    if value not in choices:
        raise InputError(f"{argument} takes True, False or one of {choices}, not {value!r}.")
    # Not `value` itself, which may be a member of one of transformers' enums.
    return choices[choices.index(value)]


def _offsets(
    engine: ModelEngine, inputs: list[Texts], cutting: Truncation | None, windows: bool
) -> Counts:
    parts = []
    # In chunks, because the library's encodings take about a hundred bytes a token.
    for chunk in Texts([column.strings() for column in inputs]).chunks(COMPILED_CHUNK_SIZE):
        columns = list(map(backend.without_surrogates, chunk.columns))
        rows = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        parts.append(engine.backend.offsets(rows, cutting, windows))
    return np.concatenate(parts)


def _mask(lengths: Counts, rows: Counts, width: int | str, pad_first: bool) -> NDArray[np.bool_]:
    """True where a row has a token, False where it is padded."""
    longest = int(lengths.max(initial=0))
    if width == "do_not_pad" and (lengths != longest).any():
        raise InputError("Rows of different lengths don't make an array. Pass padding=True.")
    if isinstance(width, str):
        width = longest
    if longest > width:
        place = np.argmax(lengths > width)
        raise InputError(
            f"Row {rows[place]} has {lengths[place]} tokens, more than max_length={width}. "
            "Pass truncation=True."
        )
    places = np.arange(width)
    return (places[::-1] if pad_first else places) < lengths[:, None]


def _spread(values: NDArray[Any], mask: NDArray[np.bool_], padding: int = 0) -> NDArray[np.int64]:
    array = np.full(mask.shape + values.shape[1:], padding, np.int64)
    array[mask] = values
    return array
