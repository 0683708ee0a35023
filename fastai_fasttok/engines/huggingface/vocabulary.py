"""A tokenizer's tokens, the ids of its special tokens, and its padding side.

They are read without loading the whole model into `tokenizers`. Loading it takes longer than
encoding a few megabytes, and most texts never need it.
"""

import contextlib
import json
from operator import itemgetter
from typing import Any, NamedTuple

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.sources import ModelSettings
from fastai_fasttok.engines.model_rows import SPECIAL, Template
from fastai_fasttok.errors import InputError

# Guesses for a tokenizer.json without configuration. transformers has these names in its classes.
_USUAL = {
    "pad": ("[PAD]", "<pad>", "<|pad|>", "<|padding|>", "<PAD>"),
    "eos": ("<|endoftext|>", "</s>", "<|end_of_text|>", "<eos>"),
    "bos": ("<s>", "<|begin_of_text|>", "<bos>", "<|endoftext|>"),
    "unk": ("[UNK]", "<unk>", "<|endoftext|>"),
    "cls": ("[CLS]", "<cls>"),
    "sep": ("[SEP]", "<sep>"),
    "mask": ("[MASK]", "<mask>"),
}


class Tokens(NamedTuple):
    itos: list[str]
    # The `AddedToken` objects of `tokenizers`, by id.
    added: dict[int, Any]


def read_tokens(config: dict[str, Any], backend: Backend) -> Tokens:
    """The tokens, once `tokenizers` has checked the file. Only an unusual file loads `backend`."""
    vocab = config["model"].get("vocab") or {}
    added = None
    tokens = list(map(itemgetter(0), vocab)) if isinstance(vocab, list) else _in_id_order(vocab)
    # If the shrunk model fails to load, `tokenizers` loads the whole file and reports any error.
    with contextlib.suppress(InputError, LookupError, TypeError):
        added = _added_tokens_of_shrunk_model(config, tokens) if tokens else None
    if added is None:
        added = backend.added_tokens()
    placed = {} if tokens else dict(zip(vocab.values(), vocab, strict=True))
    placed |= {i: token.content for i, token in added.items()}
    tokens.extend(f"<unused id {i}>" for i in range(len(tokens), max(placed, default=-1) + 1))
    for i, token in placed.items():
        tokens[i] = token
    return Tokens(tokens, added)


def _in_id_order(vocab: dict[str, int]) -> list[str]:
    """Empty unless the ids count from 0 without a gap. tokenizers 1.x saves them in any order."""
    ids, counted = list(vocab.values()), list(range(len(vocab)))
    if ids == counted:
        return list(vocab)
    return sorted(vocab, key=vocab.__getitem__) if sorted(ids) == counted else []


def _added_tokens_of_shrunk_model(
    config: dict[str, Any], tokens: list[str]
) -> dict[int, Any] | None:
    """`tokenizers` numbers added tokens itself, so this is None unless it agrees with the file."""
    listed = {token["content"]: token["id"] for token in config["added_tokens"]}
    added = Backend(json.dumps({**config, "model": _shrunk(config["model"])})).added_tokens()
    later = [i for content, i in listed.items() if tokens[i : i + 1] != [content]]
    vocab = config["model"]["vocab"]
    in_vocab = (
        listed.keys() & vocab.keys()
        if isinstance(vocab, dict)
        else filter(listed.__contains__, tokens)
    )
    if (
        len(added) == len(listed) == len(config["added_tokens"])
        and later == list(range(len(tokens), len(tokens) + len(later)))
        and len(list(in_vocab)) == len(listed) - len(later)
    ):
        return {listed[token.content]: token for token in added.values()}
    return None


def _shrunk(model: dict[str, Any]) -> dict[str, Any]:
    """The model with only the tokens that `tokenizers` needs in order to load it."""
    vocab = model["vocab"]
    if isinstance(vocab, list):
        return {**model, "vocab": vocab[: 1 + (model.get("unk_id") or 0)]}
    kept = [model["unk_token"]] if model.get("unk_token") in vocab else []
    if "merges" in model:
        kept += (byte for byte in map(chr, range(0x144)) if byte in vocab)
        model = {**model, "merges": []}
    return {**model, "vocab": {token: i for i, token in enumerate(dict.fromkeys(kept))}}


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

    guesses = not options["source"].startswith("transformers")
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
    if guesses and (cls_id, sep_id, template.columns) == (None, None, [SPECIAL, 0, SPECIAL]):
        cls_id, _, sep_id = template.ids
    return ModelVocabulary(
        tokens.itos,
        pad_id,
        options.get("padding_side") == "left",
        special_id("unk") if unk_id is None else unk_id,
        bos_id=special_id("bos"),
        eos_id=special_id("eos"),
        cls_id=special_id("cls") if cls_id is None else cls_id,
        sep_id=special_id("sep") if sep_id is None else sep_id,
        mask_id=special_id("mask"),
        max_length=options.get("model_max_length"),
    )
