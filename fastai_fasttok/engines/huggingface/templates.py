"""Learns where a tokenizer puts its boundary tokens, by asking the library."""

import json
from typing import Any

from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.models.layout import BOUNDARY, Template


def read_templates(config: dict[str, Any]) -> dict[int, Template]:
    """For one column and for two. This covers every post-processor, in both versions' formats."""
    probe = {
        "version": config.get("version", "1.0"),
        "added_tokens": [],
        "post_processor": config.get("post_processor"),
        "model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"},
    }
    backend = Backend(json.dumps(probe), post_processes=True)
    return {
        1: _template(*backend.encode(["a", "b"])),
        2: _template(*backend.encode([("a", "a"), ("b", "a"), ("a", "b")])),
    }


def _template(plain: Any, *varied: Any) -> Template:
    """A column fills the places whose ids change with its text."""
    columns = [
        next((i for i, other in enumerate(varied) if other.ids[place] != number), BOUNDARY)
        for place, number in enumerate(plain.ids)
    ]
    return Template(columns, plain.ids, plain.type_ids)
