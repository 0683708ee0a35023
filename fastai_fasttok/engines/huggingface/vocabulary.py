"""A tokenizer's tokens in id order, and those that stand for padding and for the unknown."""

from collections.abc import Iterable
from typing import Any

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.sources import ModelOptions

# For a tokenizer.json that comes alone: transformers keeps these names in its classes.
_USUAL_PADS = ("[PAD]", "<pad>", "<|pad|>", "<|padding|>", "<PAD>")
_USUAL_ENDS = ("<|endoftext|>", "</s>", "<|end_of_text|>", "<eos>")


def read_vocabulary(
    config: dict[str, Any], options: ModelOptions, backend: Backend
) -> ModelVocabulary:
    def first_id(tokens: Iterable[str | None]) -> int | None:
        ids = (backend.tokenizer.token_to_id(token) for token in tokens if token is not None)
        return next((number for number in ids if number is not None), None)

    model = config["model"]
    unk_id = first_id([model.get("unk_token"), options.get("unk_token")])
    if model.get("unk_id") is not None:
        unk_id = model["unk_id"]
    pad_id = first_id(
        [options.get("pad_token"), *_USUAL_PADS, options.get("eos_token"), *_USUAL_ENDS]
    )
    return ModelVocabulary(
        _tokens_by_id(model["vocab"], backend),
        (unk_id or 0) if pad_id is None else pad_id,
        options.get("padding_side") == "left",
        unk_id,
    )


def _tokens_by_id(vocab: dict[str, int] | list[Any], backend: Backend) -> list[str]:
    # The library numbers added tokens itself, whatever ids the file gives them.
    added = {i: token.content for i, token in backend.added_tokens().items()}
    if isinstance(vocab, dict):
        tokens = dict(zip(vocab.values(), vocab, strict=True)) | added
    else:
        tokens = dict(enumerate([piece for piece, _ in vocab])) | added
    ids = range(max(tokens, default=-1) + 1)
    if len(tokens) < len(ids):
        tokens = {i: f"<unused id {i}>" for i in ids} | tokens
    return list(map(tokens.__getitem__, ids))
