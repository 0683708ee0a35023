"""A tokenizer's tokens, the ids of its special tokens, and its padding side.

They are read without loading the whole model into `tokenizers`. Loading it takes longer than
encoding a few megabytes, and most texts never need it.
"""

from operator import itemgetter
from types import SimpleNamespace
from typing import Any, NamedTuple

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.sources import ModelSettings
from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.engines.model_rows import SPECIAL, Template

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
_FLAGS = {"special", "single_word", "lstrip", "rstrip", "normalized"}


class Tokens(NamedTuple):
    itos: list[str]
    # By id: an object with the content and the flags of an `AddedToken` of `tokenizers`.
    added: dict[int, Any]


def read_tokens(stages: Stages, backend: Backend) -> Tokens:
    """Only an unusual file loads `backend`."""
    vocab = stages.model.get("vocab") or {}
    tokens = list(map(itemgetter(0), vocab)) if isinstance(vocab, list) else _in_id_order(vocab)
    if tokens and _lists_added_tokens_truly(stages, tokens):
        added = {token["id"]: SimpleNamespace(**token) for token in stages.added_tokens}
    else:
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


def _lists_added_tokens_truly(stages: Stages, tokens: list[str]) -> bool:
    """Whether the file has the ids and flags that `tokenizers` gives the added tokens.

    It numbers them itself: each has its id in the model, or else the next id after the model's.
    """
    added = stages.added_tokens
    listed = {token["content"]: token["id"] for token in added}
    later = [i for content, i in listed.items() if tokens[i : i + 1] != [content]]
    return (
        len(listed) == len(added)
        and all(token["content"] and token.keys() >= _FLAGS for token in added)
        and later == list(range(len(tokens), len(tokens) + len(later)))
        and len(list(filter(listed.__contains__, tokens))) == len(listed) - len(later)
    )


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
