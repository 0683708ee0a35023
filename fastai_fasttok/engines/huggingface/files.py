"""Reads a tokenizer.json and the configuration beside it, without transformers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.errors import InputError

JsonObject = dict[str, Any]

_PADDED_ON_THE_LEFT = ("codellama", "cohere", "gemma", "llama", "xlnet")
# These classes drop the token types that their files may give.
_WITHOUT_TOKEN_TYPES = ("distilberttokenizer", "gpt2", "gptneox", "llama", "gemma", "qwen2")
_Unparsed = dict[str, msgspec.Raw]
# As tuples, which unlike lists don't keep the garbage collector busy.
_LONG_FIELDS = {
    "vocab": dict[str, int] | list[tuple[str, float]],
    "merges": list[str | tuple[str, str]],
}


def read_file(file: Path) -> tuple[str, JsonObject]:
    """The file's text, and the options in the configuration files beside it."""
    try:
        text = _read_text(file)
        config = parse_tokenizer(text, str(file), with_tokens=False)
    except InputError:
        if description := describe_other_format(file):
            raise InputError(description) from None
        raise
    # A file with another name may not be the tokenizer that the configuration describes.
    options = _options_in(file.parent) if file.name == "tokenizer.json" else {}
    if options and (found := list(_contradictions(config, options))):
        raise InputError(
            f"The configuration beside {file} contradicts it: {'; '.join(found)}. For the ids that "
            "transformers gives, install it and pass the model's name or folder. For the file's "
            "own ids, pass tokenizers.Tokenizer.from_file(path)."
        )
    return text, options


def vocabulary_in(folder: Path) -> list[str] | None:
    """The tokens of the tokenizer that is saved in a folder, in id order and without added ones."""
    if (file := folder / "tokenizer.json").is_file():
        vocab = parse_tokenizer(_read_text(file), str(file))["model"].get("vocab") or {}
    elif (file := folder / "vocab.txt").is_file():
        return _read_text(file).replace("\r\n", "\n").removesuffix("\n").split("\n")
    else:
        return None
    return (
        sorted(vocab, key=vocab.__getitem__) if isinstance(vocab, dict) else [t for t, _ in vocab]
    )


def describe_other_format(file: Path) -> str | None:
    """What a tokenizer's file is and how to use it, if its name or first bytes tell."""
    try:
        with file.open("rb") as stream:
            start = stream.read(256)
    except OSError:
        return None
    # The quotes are escaped where the result of Keras's `to_json` was saved with `json.dump`.
    if re.search(rb'"class_name\\?":\s*\\?"Tokenizer', start):
        return (
            f"{file} was saved by Keras's Tokenizer, and is not a Hugging Face tokenizer.json. "
            "Load it with Keras's tokenizer_from_json, or pass a Hugging Face model's tokenizer."
        )
    # A SentencePiece model is a protocol buffer that opens with its first piece.
    if start[:1] == start[2:3] == b"\n" and b"\x15" in start:
        kind = "a SentencePiece model, which doesn't say what special tokens a row gets"
    elif file.name in ("vocab.txt", "vocab.json", "merges.txt"):
        kind = "only a vocabulary, which doesn't say how texts are cased and split"
    else:
        return None
    return (
        f"{file} is {kind}. Pass a folder that also has the model's config.json and "
        "tokenizer_config.json, or load the file with the model's tokenizer class in transformers "
        "and pass that object."
    )


def _options_in(folder: Path) -> JsonObject:
    def read(name: str) -> JsonObject:
        file = folder / name
        return _parse_options(_read_text(file), str(file)) if file.is_file() else {}

    options = read("tokenizer_config.json")
    if "added_tokens_decoder" not in options:  # the older layout, where these files take priority
        options |= read("special_tokens_map.json")
        if added := read("added_tokens.json"):
            options["added_tokens_decoder"] = {i: {"content": token} for token, i in added.items()}
    # transformers keeps the rest in its classes, not in any file.
    family = str(options.get("tokenizer_class") or read("config.json").get("model_type")).lower()
    if family.startswith(_WITHOUT_TOKEN_TYPES):
        options.setdefault("model_input_names", ["input_ids", "attention_mask"])
    if family.startswith(_PADDED_ON_THE_LEFT):
        options.setdefault("padding_side", "left")
    return options


def _contradictions(config: JsonObject, options: JsonObject) -> Iterator[str]:
    stages = Stages(config)
    in_file = {"do_lower_case": stages.lowercases}
    for stage in (*stages.normalizers, *stages.pre_tokenizers):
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
    """Parse a tokenizer.json. Leaving out the tokens and merges saves nearly all of the time."""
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
        is_json = isinstance(error, msgspec.ValidationError)
        fault = "not laid out as a tokenizer.json" if is_json else "not valid JSON"
        raise InputError(f"{name} is {fault} ({error}). Save or fetch it again.") from error


def _parse_options(text: str, name: str) -> JsonObject:
    try:
        value = json.loads(text)  # transformers may write Infinity, which is not strict JSON
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({error}). Save or fetch it again.") from error
    if not isinstance(value, dict):
        raise InputError(f"{name} doesn't hold a JSON object. Save or fetch it again.")
    return value
