"""Checks a model, its tokenizer and a learner's data against each other."""

import contextlib
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch

from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.huggingface import hub
from fastai_fasttok.engines.huggingface.files import vocabulary_in
from fastai_fasttok.engines.model_rows import SPECIAL
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError, warn
from fastai_fasttok.recipe import name_of
from fastai_fasttok.training import architectures
from fastai_fasttok.training.batch_formats import BatchFormat

# How far the sizes may differ: embeddings are often rounded up, and tokenizers gain tokens.
_SPARE_TOKENS = 1024
_REMEDY = "Give the data and HFModel the model's own tokenizer: FastTokenizer.from_hf(name)."


def check_tokenizer(transformer: Any, tokens: Sequence[str]) -> None:
    """Compare a Hugging Face tokenizer with the one that was saved with the model."""
    size, name = architectures.vocabulary_size(transformer), transformer.config.name_or_path
    if size is None:
        return
    if len(tokens) > size + _SPARE_TOKENS:
        refuse_ids(len(tokens) - 1, size)
    saved = None
    with contextlib.suppress(InputError):  # a file that can't be read proves nothing
        if name and (folder := Path(name) if Path(name).is_dir() else hub.cached_folder(name)):
            saved = vocabulary_in(folder)
    if saved:
        is_resized_for_it = 0 <= size - len(tokens) < min(_SPARE_TOKENS, abs(size - len(saved)))
        shared = sum(map(operator.eq, saved, tokens))
        # Users rename a few tokens, such as BERT's unused ones.
        if shared < 0.9 * min(len(saved), len(tokens)) and not is_resized_for_it:
            raise InputError(
                f"This tokenizer's vocabulary is not that of {name!r}, so its ids would mean "
                f"nothing to the model. {_REMEDY} If you train the model from scratch, set "
                "model.config.name_or_path = ''."
            )
    elif name and size > len(tokens) + _SPARE_TOKENS:
        warn(
            f"{name!r} has embeddings for {size:,} tokens and this tokenizer has {len(tokens):,}, "
            f"so it may be another model's. {_REMEDY}"
        )


def refuse_ids(largest: int, size: int) -> NoReturn:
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
        tokens = data_engine.vocabulary.itos if data_engine.vocabulary else tokens
    else:
        differs = name_of(tokenizer) == "SpacyTokenizer"
    own = engine.vocabulary.itos
    if differs or (tokens is not None and tokens is not own and any(map(operator.ne, tokens, own))):
        raise InputError(
            "The data was not made by the tokenizer that HFModel was given, so its ids would mean "
            "nothing to the model. Make one with FastTokenizer.from_hf(name), and pass it both to "
            f"HFModel and as {keyword}"
        )


def check_padding(engine: ModelEngine, form: BatchFormat, model_pad_id: int | None) -> None:
    """Padding is recognized by its id, so refuse a pad id that a text could start or end with."""
    known, columns, pad_id = engine.vocabulary, engine.special_tokens(1).columns, form["pad_id"]
    if pad_id in (known.pad_id, known.bos_id, known.eos_id, known.cls_id, known.sep_id):
        return
    is_clear_on_left = not form["left"] or columns[0] == SPECIAL
    is_clear_on_right = not form["right"] or columns[-1] == SPECIAL or pad_id == model_pad_id
    if not (is_clear_on_left and is_clear_on_right):
        raise InputError(
            f"The batches are padded with id {pad_id}, which HFModel can't tell from text. "
            f"Use the data's default padding, or pass pad_idx={known.pad_id}."
        )


def check_training_batch(
    model: Any, ids: Any, targets: Any, logits: Any, classes: Sequence[Any] | None
) -> None:
    """Check a batch after the callbacks. `classes` is None if the user chose the loss function."""
    transformer = architectures.transformer_in(model.model)
    if transformer is None or not all(map(torch.is_tensor, (ids, targets, logits))):
        return
    ids, targets = ids.as_subclass(torch.Tensor), targets.as_subclass(torch.Tensor)
    if classes is not None and logits.ndim == 2 and targets.ndim == 1:
        _check_classes(transformer.config, logits.shape[1], [*map(str, classes)])
    is_shifted = (
        ids.ndim == 2
        and targets.shape == ids.shape
        and torch.equal(targets[:, :-1], ids[:, 1:])
        and not torch.equal(targets[:, :-1], ids[:, :-1])
    )
    if is_shifted and architectures.is_masked_language_model(transformer):
        raise InputError(
            f"{name_of(transformer)} sees the whole row, but each target is the next token, so the "
            "model would learn to copy. Mask the inputs and make the masked tokens the "
            "targets in a callback, or load a causal model with AutoModelForCausalLM (an encoder "
            "such as BERT also needs is_decoder=True)."
        )


def _check_classes(config: Any, outputs: int, classes: list[str]) -> None:
    mismatch = (
        f"The model has {outputs} outputs, but the data has {len(classes)} classes. "
        f"Load the model with num_labels={len(classes)}."
    )
    if outputs < len(classes):
        raise InputError(mismatch)
    if outputs > len(classes):
        warn(mismatch)
    in_model = [str(label).lower() for _, label in sorted((config.id2label or {}).items())]
    in_data = [label.lower() for label in classes]
    if in_model != in_data and sorted(in_model) == sorted(in_data):
        warn(
            f"The model's labels are in the order {in_model}, but the data's are {in_data}. "
            "Give the data its classes in the model's order."
        )
