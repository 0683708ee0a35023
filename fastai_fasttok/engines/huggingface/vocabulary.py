"""A tokenizer's tokens in id order, and the ids of its special tokens."""

from operator import itemgetter
from typing import Any

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.sources import ModelSettings
from fastai_fasttok.engines.models.layout import BOUNDARY, Template

# For a tokenizer.json that comes alone: transformers keeps these names in its classes.
_USUAL = {
    "pad": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>", "<PAD>"),
    "eos": ("<|endoftext|>", "</s>", "<|end_of_text|>", "<eos>"),
    "bos": ("<s>", "<|begin_of_text|>", "<bos>", "<|endoftext|>"),
    "unk": ("[UNK]", "<unk>", "<|endoftext|>"),
    "mask": ("[MASK]", "<mask>"),
}


def read_vocabulary(
    config: dict[str, Any], options: ModelSettings, backend: Backend, template: Template
) -> ModelVocabulary:
    def first_id(*tokens: Any) -> int | None:
        ids = (backend.tokenizer.token_to_id(token) for token in tokens if token is not None)
        return next((number for number in ids if number is not None), None)

    def special_id(role: str) -> int | None:
        added = backend.added_tokens().values()
        usual = [t for t in _USUAL[role] if any(a.special and a.content == t for a in added)]
        return first_id(options.get(f"{role}_token"), *(usual if guesses else ()))

    guesses = not options.get("source", "").startswith("transformers")
    model = config["model"]
    unk_id = model.get("unk_id", first_id(model.get("unk_token")))
    pad_id = first_id(
        options.get("pad_token"), *_USUAL["pad"], options.get("eos_token"), *_USUAL["eos"]
    )
    if pad_id is None:
        pad_id = (first_id(options.get("unk_token")) if unk_id is None else unk_id) or 0
    cls_id, sep_id = first_id(options.get("cls_token")), first_id(options.get("sep_token"))
    if guesses and (cls_id, sep_id, template.columns) == (None, None, [BOUNDARY, 0, BOUNDARY]):
        cls_id, _, sep_id = template.ids
    return ModelVocabulary(
        _tokens_by_id(model["vocab"], backend),
        pad_id,
        options.get("padding_side") == "left",
        special_id("unk") if unk_id is None else unk_id,
        bos_id=special_id("bos"),
        eos_id=special_id("eos"),
        cls_id=cls_id,
        sep_id=sep_id,
        mask_id=special_id("mask"),
        max_length=options.get("model_max_length"),
    )


def _tokens_by_id(vocab: dict[str, int] | list[Any], backend: Backend) -> list[str]:
    # The library numbers added tokens itself, whatever ids the file gives them.
    added = {i: token.content for i, token in backend.added_tokens().items()}
    if isinstance(vocab, list):
        tokens = list(map(itemgetter(0), vocab))
    elif list(vocab.values()) == list(range(len(vocab))):
        tokens = list(vocab)
    else:
        tokens, added = [], dict(zip(vocab.values(), vocab, strict=True)) | added
    tokens += (f"<unused id {i}>" for i in range(len(tokens), max(added, default=-1) + 1))
    for i, token in added.items():
        tokens[i] = token
    return tokens
