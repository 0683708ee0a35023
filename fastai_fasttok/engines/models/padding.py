"""A model's inputs as rectangular arrays, with transformers' arguments, keys and values."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.base import RunEngine
from fastai_fasttok.engines.models.arguments import Padding, read_lengths
from fastai_fasttok.engines.models.columns import Wanted, encode_texts, encode_words
from fastai_fasttok.engines.models.layout import BOUNDARY, Counts, Located, Spans, Template
from fastai_fasttok.engines.models.masks import Mask
from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Texts

if TYPE_CHECKING:
    from fastai_fasttok.engines.models.engine import ModelEngine


def encode_padded(
    engine: ModelEngine,
    texts: Texts,
    run: RunEngine,
    *,
    add_special_tokens: bool = True,
    is_split_into_words: bool = False,
    return_overflowing_tokens: bool = False,
    return_offsets_mapping: bool = False,
    return_special_tokens_mask: bool = False,
    return_word_ids: bool = False,
    return_sequence_ids: bool = False,
    return_tensors: str | None = None,
    **lengths: Any,
) -> dict[str, Any]:
    if return_tensors not in (None, "np", "pt"):
        raise InputError(f"return_tensors takes 'np' or 'pt', not {return_tensors!r}.")
    padding, cutting = read_lengths(engine, **lengths)
    template = engine.boundaries(len(texts.columns))
    template = template if add_special_tokens else template.bare()
    if cutting and cutting.strategy == "only_second" and len(texts.columns) == 1:
        raise InputError("truncation='only_second' needs a second text. Pass pairs=.")
    encode = encode_words if is_split_into_words else encode_texts
    wanted = Wanted(return_offsets_mapping, return_word_ids)
    results = [encode(engine, Texts([column]), run, wanted) for column in texts.columns]
    columns, located = [result[0] for result in results], [result[1] for result in results]
    rows = np.arange(len(texts))
    if cutting and return_overflowing_tokens:
        columns, rows = cutting.windows(columns, template)
    elif cutting:
        columns = cutting.cut(columns, template)
    ids, offsets = template.fill(columns)
    sizes = [column.lengths for column in columns]
    mask = _mask(np.diff(offsets), rows, padding, engine.vocabulary.pad_first)
    arrays = {"input_ids": _spread(ids, mask, engine.vocabulary.pad_id)}
    if "token_type_ids" in engine.input_names:
        arrays["token_type_ids"] = _spread(template.repeat(template.types, sizes), mask, 0)
    if "attention_mask" in engine.input_names:
        arrays["attention_mask"] = mask.astype(np.int64)
    if return_special_tokens_mask:
        is_boundary = [column == BOUNDARY for column in template.columns]
        arrays["special_tokens_mask"] = _spread(template.repeat(is_boundary, sizes), mask, 1)
    if return_offsets_mapping:
        arrays["offset_mapping"] = _offset_mapping(template, columns, located, mask)
    if return_overflowing_tokens:
        arrays["overflow_to_sample_mapping"] = rows
    if return_word_ids:
        words = [column._replace(ids=of.words) for column, of in zip(columns, located, strict=True)]
        arrays["word_ids"] = _spread(template.fill(words, boundary=-1)[0], mask, -1)
    if return_sequence_ids:
        arrays["sequence_ids"] = _spread(template.repeat(template.columns, sizes), mask, -1)
    if return_tensors == "pt":
        torch = importlib.import_module("torch")
        return {key: torch.from_numpy(array) for key, array in arrays.items()}
    return arrays


def _offset_mapping(
    template: Template, columns: Sequence[Spans], located: Sequence[Located], mask: Mask
) -> Counts:
    # Each token's row in one table of spans, whose first is for boundary tokens and padding.
    parts: list[NDArray[Any]] = [np.zeros((1, 2), np.int64)]
    numbered = []
    for column, (spans, openings, _) in zip(columns, located, strict=True):
        first = sum(map(len, parts))
        numbers = column._replace(ids=np.arange(first, first + len(spans), dtype=np.int32)).flat()
        windows = Spans(numbers, column.lengths.cumsum() - column.lengths, column.lengths)
        numbered.append(windows)
        parts.append(spans)
        if openings is not spans:
            starts = windows.starts[windows.lengths > 0]
            parts.append(openings[numbers[starts] - first])
            numbers[starts] = first + len(spans) + np.arange(len(starts))
    table = np.concatenate(parts)
    return table.take(_spread(template.fill(numbered, boundary=0)[0], mask, 0), axis=0)


def _mask(lengths: Counts, rows: Counts, padding: Padding, pad_first: bool) -> Mask:
    """True where a row has a token, False where it is padded."""
    longest = int(lengths.max(initial=0))
    if padding.strategy == "do_not_pad" and (lengths != longest).any():
        raise InputError("Rows of different lengths don't make an array. Pass padding=True.")
    width = padding.max_length if padding.strategy == "max_length" else longest
    width += -width % padding.multiple
    if longest > width:
        place = np.argmax(lengths > width)
        raise InputError(
            f"Row {rows[place]} has {lengths[place]} tokens, more than "
            f"max_length={padding.max_length}. Pass truncation=True."
        )
    places = np.arange(width)
    return (places[::-1] if pad_first else places) < lengths[:, None]


def _spread(values: NDArray[Any], mask: Mask, padding: int) -> Counts:
    array = np.full(mask.shape, padding, np.int64)
    array[mask] = values
    return array
