"""Reads a tokenizer.json and the configuration beside it, without transformers."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.errors import InputError, warn

JsonObject = dict[str, Any]

_PADDED_ON_THE_LEFT = ("codellama", "cohere", "gemma", "llama", "xlnet")
_Unparsed = dict[str, msgspec.Raw]
# As tuples, which unlike lists don't keep the garbage collector busy.
_LONG_FIELDS = {
    "vocab": dict[str, int] | list[tuple[str, float]],
    "merges": list[str | tuple[str, str]],
}


def read_file(file: Path) -> tuple[str, JsonObject]:
    """The file's text, and the options that its neighbours give."""
    text = _read_text(file)
    outline = parse_tokenizer(text, str(file), with_tokens=False)
    # Under another name, it may not be the tokenizer that its neighbours describe.
    options = _options_in(file.parent) if file.name == "tokenizer.json" else {}
    if options and (found := list(_contradictions(outline, options))):
        warn(
            f"{file} is read as it stands, but the configuration beside it differs: "
            f"{'; '.join(found)}. For transformers' ids, install transformers and pass the "
            "model's name or folder."
        )
    return text, options


def _options_in(folder: Path) -> JsonObject:
    def read(name: str) -> JsonObject:
        file = folder / name
        return _parse_options(_read_text(file), str(file)) if file.is_file() else {}

    options = read("tokenizer_config.json")
    if "added_tokens_decoder" not in options:  # the older layout, where these have the last word
        options |= read("special_tokens_map.json")
        if added := read("added_tokens.json"):
            options["added_tokens_decoder"] = {i: {"content": token} for token, i in added.items()}
    # transformers keeps the rest in its classes, not in any file.
    family = str(options.get("tokenizer_class") or read("config.json").get("model_type")).lower()
    if family.startswith("distilberttokenizer"):  # BERT's token types, which this class drops
        options.setdefault("model_input_names", ["input_ids", "attention_mask"])
    if family.startswith(_PADDED_ON_THE_LEFT):
        options.setdefault("padding_side", "left")
    return options


def _contradictions(config: JsonObject, options: JsonObject) -> Iterator[str]:
    stages = Stages(config)
    in_file = {"do_lower_case": stages.lowercases}
    for stage in (*stages.normalizers, *stages.splitters):
        if stage["type"] == "BertNormalizer":
            in_file["strip_accents"] = stages.strips_accents
            in_file["tokenize_chinese_chars"] = stage.get("handle_chinese_chars", True)
        elif stage["type"] in ("ByteLevel", "Metaspace"):
            never = stage.get("prepend_scheme") == "never"
            in_file["add_prefix_space"] = stage.get("add_prefix_space", not never)
    for name, value in in_file.items():
        if options.get(name) not in (None, value):
            yield f"it has {name}={options[name]}"
    named = [value for name, value in options.items() if name.endswith("_token")]
    for name in ("added_tokens_decoder", "additional_special_tokens", "extra_special_tokens"):
        tokens = options.get(name) or ()
        named += tokens.values() if isinstance(tokens, dict) else tokens
    wanted = {content_of(token) for token in named if isinstance(token, str | dict)}
    if absent := sorted(wanted - {token["content"] for token in stages.added_tokens}):
        yield f"it adds {len(absent)} token(s), such as {absent[0]!r}"


def content_of(token: Any) -> str:
    """A token is written as a string, or as an object with flags."""
    return str(token.get("content") if isinstance(token, dict) else token)


def _read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        return data.decode(json.detect_encoding(data))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"Can't read {file} ({error}). Pass a tokenizer.json in UTF-8, or its folder."
        ) from error


def parse_tokenizer(text: str, name: str, with_tokens: bool = True) -> JsonObject:
    """The model's tokens and merges are nearly all of the work, so they can be left out."""
    sections = _parse(text, name, _Unparsed)
    if "model" not in sections:
        raise InputError(f'{name} has no "model" section. Pass a tokenizer.json, or its folder.')
    model = {
        key: _parse(value, name, _LONG_FIELDS.get(key, Any))
        for key, value in _parse(sections.pop("model"), name, _Unparsed).items()
        if with_tokens or key not in _LONG_FIELDS
    }
    return {"model": model, **{key: _parse(value, name, Any) for key, value in sections.items()}}


def _parse(text: str | msgspec.Raw, name: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        fault = (
            "of another form" if isinstance(error, msgspec.ValidationError) else "not valid JSON"
        )
        raise InputError(f"{name} is {fault} ({error}). Save or fetch it again.") from error


def _parse_options(text: str, name: str) -> JsonObject:
    try:
        value = json.loads(text)  # transformers may write Infinity, which is not strict JSON
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({error}). Save or fetch it again.") from error
    if not isinstance(value, dict):
        raise InputError(f"{name} doesn't hold a JSON object. Save or fetch it again.")
    return value
