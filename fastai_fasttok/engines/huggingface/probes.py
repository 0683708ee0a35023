"""Tokenizers with tiny models, which show what the other stages of a tokenizer do.

tokenizers 1.x can't run a normalizer or a pre-tokenizer alone.
"""

from typing import Any

import msgspec

from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.stages import Stage, Stages
from fastai_fasttok.engines.model_rows import SPECIAL, Template

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
# A model whose ids are the bytes of the text that it is given.
BYTES_AS_IDS = {
    "type": "BPE",
    "vocab": {token: byte for byte, token in enumerate(BYTE_TOKENS)},
    "merges": [],
    "byte_fallback": True,
}
# A model that gives one id for each piece from the pre-tokenizer.
COUNTS_PIECES = {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}
# The character that stands for each byte in a byte-level token. A printable byte stands for
# itself, and the others get the characters from U+0100 on.
_UNPRINTABLE = [*range(33), *range(127, 161), 173]
BYTE_CHARACTERS = "".join(
    chr(256 + _UNPRINTABLE.index(byte) if byte in _UNPRINTABLE else byte) for byte in range(256)
)
# The sections of a tokenizer.json that decide a text's ids, apart from the model.
_BEFORE_THE_MODEL = ("added_tokens", "normalizer", "piece_normalizer", "pre_tokenizer")


def of_parts(
    stages: Stages, split_special_tokens: bool = False, exact_scores: bool = False, **parts: Any
) -> Backend:
    """A tokenizer of these sections alone, in the same format as `stages`."""
    config = {"version": stages.version, "added_tokens": [], **parts}
    return Backend(
        msgspec.json.encode(config).decode(), split_special_tokens, exact_scores=exact_scores
    )


def with_model(stages: Stages, model: Stage, **changes: Any) -> Backend:
    """The tokenizer of `stages` with another model."""
    kept = {name: stages.config[name] for name in _BEFORE_THE_MODEL if name in stages.config}
    return of_parts(stages, model=model, **kept | changes)


def read_templates(config: dict[str, Any]) -> dict[int, Template]:
    """Where the post-processor puts special tokens, around one text and around a pair."""
    probe = {
        "version": config.get("version", "1.0"),
        "added_tokens": [],
        "post_processor": config.get("post_processor"),
        "model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"},
    }
    backend = Backend(msgspec.json.encode(probe).decode(), post_processes=True)
    return {
        1: _template(*backend.encode(["a", "b"])),
        2: _template(*backend.encode([("a", "a"), ("b", "a"), ("a", "b")])),
    }


def _template(plain: Any, *varied: Any) -> Template:
    """A position belongs to a text column if its id changes when that column's text does."""
    columns = [
        next((i for i, other in enumerate(varied) if other.ids[index] != number), SPECIAL)
        for index, number in enumerate(plain.ids)
    ]
    return Template(columns, plain.ids, plain.type_ids)
