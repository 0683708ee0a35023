"""Checks a model, its tokenizer and a learner's data against each other."""

import contextlib
import operator
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.huggingface import hub
from fastai_fasttok.engines.huggingface.files import vocabulary_in
from fastai_fasttok.engines.model_rows import SPECIAL, Counts
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError
from fastai_fasttok.recipe import name_of
from fastai_fasttok.training import architectures
from fastai_fasttok.training.batch_formats import Layout, Pad, marker_ids

# A loader's rows, in chunks: the ids end to end, and the rows' lengths.
Rows = Iterable[tuple[Counts, Counts]]
# How far the sizes may differ: embeddings are often rounded up, and tokenizers gain tokens.
_SPARE_TOKENS = 1024
_REMEDY = "Give the data and HFModel the model's own tokenizer: FastTokenizer.from_hf(name)."


def check_tokenizer(transformer: Any, tokens: Sequence[str]) -> None:
    """Compare a Hugging Face tokenizer with the one that was saved with the model."""
    size, name = architectures.vocabulary_size(transformer), transformer.config.name_or_path
    if size is None:
        return
    if len(tokens) > size + _SPARE_TOKENS:
        _check_largest_id(len(tokens) - 1, size)
    saved = None
    with contextlib.suppress(InputError):  # a file that can't be read proves nothing
        if name and (folder := Path(name) if Path(name).is_dir() else hub.cached_folder(name)):
            saved = vocabulary_in(folder)
    differs = bool(name) and size > len(tokens) + _SPARE_TOKENS
    if saved:
        is_resized_for_it = 0 <= size - len(tokens) < min(_SPARE_TOKENS, abs(size - len(saved)))
        shared = sum(map(operator.eq, saved, tokens))
        # Users rename a few tokens, such as BERT's unused ones.
        differs = shared < 0.9 * min(len(saved), len(tokens)) and not is_resized_for_it
    if differs:
        raise InputError(
            f"This tokenizer's vocabulary is not that of {name!r}, so its ids would mean nothing "
            f"to the model. {_REMEDY} If the model was made for this tokenizer, set "
            "model.config.name_or_path = ''."
        )


def _check_largest_id(largest: int, size: int | None) -> None:
    if size and largest >= size:
        raise InputError(
            f"The tokenizer gives ids up to {largest:,}, but the model has embeddings for {size:,} "
            f"tokens. {_REMEDY} If you added tokens, call model.resize_token_embeddings() first."
        )


def check_source(
    engine: ModelEngine, tokenizer: Any, tokens: Sequence[str] | None, keyword: str
) -> None:
    """Refuse data that another tokenizer made. `tokenizer` and `tokens` are the data's, or None."""
    if isinstance(tokenizer, FastTokenizer):
        data_engine = tokenizer.pipeline.engine
        differs = not isinstance(data_engine, ModelEngine) or (
            data_engine.special_tokens(1) != engine.special_tokens(1)
        )
        if model := data_engine.vocabulary:
            # The data's vocabulary may be that of an earlier tokenizer, without the added tokens.
            differs |= tokens is not None and len(tokens) < len(model.itos)
            tokens = model.itos
    else:
        differs = name_of(tokenizer) == "SpacyTokenizer"
    own = engine.vocabulary.itos
    if differs or (tokens is not None and tokens is not own and any(map(operator.ne, tokens, own))):
        raise InputError(
            "The data was not made by the tokenizer that HFModel was given, so its ids would mean "
            "nothing to the model. Make one with FastTokenizer.from_hf(name), and pass it both to "
            f"HFModel and as {keyword}"
        )


def check_streams(model: Any, width: int, rows: Rows) -> None:
    if (transformer := architectures.transformer_in(model)) is None:
        return
    if width > (limit := architectures.longest_row(transformer) or width):
        raise InputError(
            f"The batches are {width:,} ids wide, but the model takes {limit:,}. Make the data "
            f"with seq_len={limit} in fastai 2, or bptt={limit} in fastai 1."
        )
    for ids, _ in rows:
        _check_largest_id(int(ids.max(initial=0)), architectures.vocabulary_size(transformer))


def check_rows(model: Any, engine: ModelEngine, layout: Layout, pad: Pad, rows: Rows) -> None:
    """Refuse rows that the model can't take, or whose mask or token types the ids wouldn't tell."""
    transformer = architectures.transformer_in(model)
    limit = None if transformer is None else architectures.longest_row(transformer)
    columns, known = engine.special_tokens(1).columns, engine.vocabulary
    if columns[-1] != SPECIAL and _skips_last_pads(model, layout.pad_id):
        layout = layout._replace(right=None)
    is_beside_text = [(layout.left, columns[0]), (layout.right, columns[-1])]
    if layout.pad_id not in (known.pad_id, *marker_ids(engine)) and any(
        own is not None and column != SPECIAL for own, column in is_beside_text
    ):
        raise InputError(
            f"The batches are padded with id {layout.pad_id}, which HFModel can't tell from text. "
            f"Use the data's default padding, or pass pad_idx={known.pad_id}."
        )
    first_row = 0
    for ids, lengths in rows:
        _check_largest_id(int(ids.max(initial=0)), architectures.vocabulary_size(transformer))
        ends, longest = np.cumsum(lengths), int(lengths.argmax())
        # The user's own transform or collate function may cut the rows.
        row = ids[ends[longest] - lengths[longest] : ends[longest]].astype(np.int64)
        if limit and len(row) > limit and len(pad([row])[0]) > limit:
            raise InputError(
                f"Row {first_row + longest} has {len(row):,} ids, but the model takes {limit:,}. "
                f"To cut such rows, pass max_length={limit} to from_hf()."
            )
        _check_edges(layout, known.itos, ids, lengths, first_row)
        _check_pairs(layout, known.itos, ids, lengths, first_row)
        first_row += len(lengths)


def _skips_last_pads(model: Any, pad_id: int) -> bool:
    """A decoder's classification head skips pad ids at the end of a text too."""
    transformer = architectures.transformer_in(model)
    is_classifier = name_of(transformer).endswith("ForSequenceClassification")
    is_stock = is_classifier and architectures.has_stock_forward(model)
    return is_stock and architectures.pad_id_of(transformer) == pad_id


def _check_edges(layout: Layout, itos: list[str], ids: Counts, lengths: Counts, first: int) -> None:
    ends = np.cumsum(lengths)
    for side, own in (("left", layout.left), ("right", layout.right)):
        if own is not None:
            rows = np.flatnonzero(lengths > max(own, 1))
            edges = ends - lengths + own if side == "left" else ends - 1 - own
            for row in rows[ids[edges[rows]] == layout.pad_id][:1]:
                raise InputError(
                    f"Row {first + row} has {itos[layout.pad_id]!r} on its {side}, where that "
                    "token also pads, so HFModel would take it for padding. Remove it from the "
                    "text, or load the tokenizer with another padding_side or pad token."
                )


def _check_pairs(layout: Layout, itos: list[str], ids: Counts, lengths: Counts, first: int) -> None:
    if layout.pair is None or layout.separator is None:
        return
    own = [*zip(layout.pair.columns, layout.pair.ids, strict=True)]
    rows = np.searchsorted(np.cumsum(lengths), np.flatnonzero(ids == layout.separator), "right")
    for row in np.flatnonzero(np.bincount(rows) > own.count((SPECIAL, layout.separator)))[:1]:
        raise InputError(
            f"A text in row {first + row} contains {itos[layout.separator]!r}, so the ids don't "
            "tell where the pair's second text starts. Remove that token from the texts, or load "
            "the tokenizer with split_special_tokens=True."
        )


def check_outputs(outputs: int, count: int) -> None:
    if outputs != count:
        raise InputError(
            f"The model has {outputs} outputs, but the data has {count} classes or targets. Load "
            f"the model with num_labels={count}, or give the learner your own loss_func=."
        )


def check_targets(model: Any, ids: Any, targets: Any) -> None:
    """Check a training batch, once the user's callbacks have had their chance to mask it."""
    transformer = architectures.transformer_in(model)
    if transformer is None or not torch.is_tensor(targets) or targets.shape != ids.shape:
        return
    ids, targets = ids.as_subclass(torch.Tensor), targets.as_subclass(torch.Tensor)[:, :-1]
    is_shifted = torch.equal(targets, ids[:, 1:]) and not torch.equal(targets, ids[:, :-1])
    if is_shifted and architectures.is_masked_language_model(transformer):
        raise InputError(
            f"{name_of(transformer)} sees the whole row, but each target is the next token, so the "
            "model would learn to copy. Mask the inputs and make the masked tokens the "
            "targets in a callback, or load a causal model with AutoModelForCausalLM (an encoder "
            "such as BERT also needs is_decoder=True)."
        )
