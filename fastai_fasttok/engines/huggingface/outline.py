"""A tokenizer's tokens, read without loading its whole model into the library.

That takes longer than all our own work on a few megabytes, and most texts never need it.
"""

import contextlib
import json
from operator import itemgetter
from typing import Any, NamedTuple

from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.errors import InputError


class Tokens(NamedTuple):
    itos: list[str]
    # The library's own objects, by id.
    added: dict[int, Any]


def read_tokens(config: dict[str, Any], backend: Backend) -> Tokens:
    """Also has the library check the file. Only an unusual one makes `backend` load."""
    vocab = config["model"].get("vocab") or {}
    added = None
    if isinstance(vocab, list):
        tokens = list(map(itemgetter(0), vocab))
    else:
        tokens = list(vocab) if list(vocab.values()) == list(range(len(vocab))) else []
    # Whatever is wrong with the outline, the library is the one to say it of the whole file.
    with contextlib.suppress(InputError, LookupError, TypeError):
        added = _added_in_outline(config, tokens) if tokens else None
    if added is None:
        added = backend.added_tokens()
    placed = {} if tokens else dict(zip(vocab.values(), vocab, strict=True))
    placed |= {i: token.content for i, token in added.items()}
    tokens += (f"<unused id {i}>" for i in range(len(tokens), max(placed, default=-1) + 1))
    for i, token in placed.items():
        tokens[i] = token
    return Tokens(tokens, added)


def _added_in_outline(config: dict[str, Any], tokens: list[str]) -> dict[int, Any] | None:
    """None unless the file's ids are the library's, which numbers added tokens itself."""
    listed = {token["content"]: token["id"] for token in config["added_tokens"]}
    added = Backend(json.dumps({**config, "model": _shrunk(config["model"])})).added_tokens()
    later = [i for content, i in listed.items() if tokens[i : i + 1] != [content]]
    if (
        len(added) == len(listed) == len(config["added_tokens"])
        and later == list(range(len(tokens), len(tokens) + len(later)))
        and sum(map(listed.__contains__, tokens)) == len(listed) - len(later)
    ):
        return {listed[token.content]: token for token in added.values()}
    return None


def _shrunk(model: dict[str, Any]) -> dict[str, Any]:
    """The model with only the tokens that the library insists on."""
    vocab = model["vocab"]
    if isinstance(vocab, list):
        return {**model, "vocab": vocab[: 1 + (model.get("unk_id") or 0)]}
    kept = [model["unk_token"]] if model.get("unk_token") in vocab else []
    if "merges" in model:
        kept += (byte for byte in map(chr, range(0x144)) if byte in vocab)
        model = {**model, "merges": []}
    return {**model, "vocab": {token: i for i, token in enumerate(dict.fromkeys(kept))}}
