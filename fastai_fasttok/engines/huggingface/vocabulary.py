"""The ids of a tokenizer's special tokens, and its side for padding."""

from typing import Any

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.huggingface.outline import Tokens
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
    config: dict[str, Any], options: ModelSettings, tokens: Tokens, template: Template
) -> ModelVocabulary:
    def first_id(*wanted: Any) -> int | None:
        for token in wanted:
            if token in added_ids:
                return added_ids[token]
            if isinstance(vocab, dict) and token in vocab:
                return vocab[token]
            if isinstance(vocab, list) and token is not None and token in tokens.itos:
                return max(i for i, other in enumerate(tokens.itos) if other == token)
        return None

    def special_id(role: str) -> int | None:
        added = tokens.added.values()
        usual = [t for t in _USUAL[role] if any(a.special and a.content == t for a in added)]
        return first_id(options.get(f"{role}_token"), *(usual if guesses else ()))

    guesses = not options.get("source", "").startswith("transformers")
    model = config["model"]
    vocab: dict[Any, int] | list[Any] = model["vocab"]
    added_ids = {token.content: i for i, token in tokens.added.items()}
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
        tokens.itos,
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
