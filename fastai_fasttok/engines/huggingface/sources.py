"""Makes a recipe of a hub name, a folder, a file or a live tokenizer."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypedDict, cast

from fastai_fasttok.checks import as_list, whole_number
from fastai_fasttok.engines.huggingface.hub import Repository
from fastai_fasttok.engines.rules import Rule, RuleEntry, describe_rules
from fastai_fasttok.errors import InputError, InputTypeError, require_version
from fastai_fasttok.recipe import Recipe

SETTINGS_VERSION = 1
JsonObject = dict[str, Any]


class ModelOptions(TypedDict, total=False):
    """What transformers keeps beside tokenizer.json, under its own names."""

    pad_token: str
    eos_token: str
    unk_token: str
    padding_side: str
    truncation_side: str
    model_max_length: int
    model_input_names: list[str]
    split_special_tokens: bool


class ModelSettings(ModelOptions):
    version: int
    max_length: int | None
    pre_rules: list[RuleEntry]
    tokenizer_json: str


_OPTIONS = tuple(ModelOptions.__annotations__)
# transformers writes 1e30 for a model with no known length.
_LONGEST_MODEL = 10**20
_PADDED_ON_THE_LEFT = ("codellama", "cohere", "gemma", "llama", "xlnet")
_MODEL = re.compile(r'"model"\s*:\s*\{')
_HOW_TO_CONVERT = (
    "Only fast tokenizers work: pass transformers.AutoTokenizer.from_pretrained(name), "
    "which converts most slow ones."
)


def make_recipe(
    source: Any, max_length: int | None = None, pre_rules: Iterable[Rule] = ()
) -> Recipe:
    code: list[Any] = []
    settings: JsonObject = {
        "version": SETTINGS_VERSION,
        "max_length": None if max_length is None else whole_number("max_length", max_length, 1),
        "pre_rules": describe_rules(as_list("pre_rules", pre_rules), "pre_rules", code),
    }
    read = _read_named if isinstance(source, str | os.PathLike) else _read_object
    text, options = read(source)
    settings |= {"tokenizer_json": text, **_plain_options(options)}
    return Recipe("huggingface", settings, tuple(code))


def settings_of(recipe: Recipe) -> ModelSettings:
    require_version("This Hugging Face tokenizer", recipe.settings.get("version"), SETTINGS_VERSION)
    return cast(ModelSettings, recipe.settings)


def _plain_options(options: JsonObject) -> JsonObject:
    plain = {name: options[name] for name in _OPTIONS if options.get(name) is not None}
    for name in ("pad_token", "eos_token", "unk_token"):
        if name in plain:
            token = plain[name]
            plain[name] = token.get("content") if isinstance(token, dict) else str(token)
    for name in ("padding_side", "truncation_side"):
        if plain.get(name, "right") not in ("left", "right"):
            raise InputError(f"This tokenizer's {name} is {plain[name]!r}. Make it left or right.")
    if "model_input_names" in plain:
        plain["model_input_names"] = list(plain["model_input_names"])
    length = plain.pop("model_max_length", None)
    if isinstance(length, int | float) and 0 < length < _LONGEST_MODEL:
        plain["model_max_length"] = int(length)
    return plain


def _read_object(source: Any) -> tuple[str, JsonObject]:
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    if ("transformers", "PreTrainedTokenizerBase") in kinds:
        if not getattr(source, "is_fast", False):
            raise InputTypeError(f"{type(source).__name__} is a slow tokenizer. {_HOW_TO_CONVERT}")
        text, options = _read_object(source.backend_tokenizer)
        return text, options | {name: getattr(source, name, None) for name in _OPTIONS}
    if ("tokenizers", "CompiledTokenizer") in kinds:
        # Its pickled form is the only way in which it gives its JSON.
        return source.__reduce__()[1][0].decode(), {}
    if kinds.isdisjoint({("tokenizers", "Tokenizer"), ("tokenizers", "BaseTokenizer")}):
        raise InputTypeError(
            "Expected a hub name, a folder, a tokenizer.json, a tokenizers.Tokenizer or a "
            f"transformers fast tokenizer, but got {type(source).__name__}."
        )
    try:
        text = source.to_str()
    except Exception as error:  # tokenizers raises nothing narrower
        raise InputError(
            f"This tokenizer can't be saved as JSON ({error}). Replace its parts that are "
            "written in Python by built-in ones, or by pre_rules=."
        ) from error
    options = {"split_special_tokens": getattr(source, "encode_special_tokens", None) or None}
    if source.truncation or source.padding:
        # transformers leaves its last call's lengths here, and they mustn't change the recipe.
        config = json.loads(text)
        options |= options_in(config)
        config |= {"truncation": None, "padding": None}
        text = json.dumps(config, ensure_ascii=False, separators=(",", ":"))
    return text, options


def options_in(config: JsonObject) -> JsonObject:
    """What a tokenizer.json itself says about padding and truncation, lengths aside."""
    padding, truncation = config.get("padding") or {}, config.get("truncation") or {}
    options = {
        "pad_token": padding.get("pad_token"),
        "padding_side": padding.get("direction", "").lower(),
        "truncation_side": truncation.get("direction", "").lower(),
    }
    return {name: value for name, value in options.items() if value}


def _read_named(source: str | os.PathLike[str]) -> tuple[str, JsonObject]:
    path = Path(os.path.expanduser(source))
    if path.is_file():
        # Under another name, it may not be the tokenizer that its neighbours describe.
        beside = _options_beside(path.parent.joinpath) if path.name == "tokenizer.json" else {}
        return _read_tokenizer(path), beside
    find: Callable[[str], Path | None]
    if path.is_dir():
        find = path.joinpath
    elif isinstance(source, str) and path.suffix != ".json":
        find = Repository(source).download
    else:
        raise InputError(f"There is no file or folder {str(source)!r}. Check the path.")
    file = find("tokenizer.json")
    if file is None or not file.is_file():
        raise InputError(f"{str(source)!r} has no tokenizer.json. {_HOW_TO_CONVERT}")
    return _read_tokenizer(file), _options_beside(find)


def _options_beside(find: Callable[[str], Path | None]) -> JsonObject:
    def read(name: str) -> JsonObject:
        file = find(name)
        return parse_json(_read_text(file), str(file)) if file and file.is_file() else {}

    options = read("tokenizer_config.json")
    if "added_tokens_decoder" not in options:  # the older layout, where this file has the last word
        options |= read("special_tokens_map.json")
    # transformers keeps the rest in its classes, not in any file.
    family = str(options.get("tokenizer_class") or read("config.json").get("model_type")).lower()
    if family.startswith("distilberttokenizer"):  # BERT's token types, which this class drops
        options.setdefault("model_input_names", ["input_ids", "attention_mask"])
    if family.startswith(_PADDED_ON_THE_LEFT):
        options.setdefault("padding_side", "left")
    return options


def _read_tokenizer(file: Path) -> str:
    text = _read_text(file)
    # Parsing a large file twice is slow, so it is done only to name one that looks wrong.
    if not (text.rstrip().endswith("}") and _MODEL.search(text)):
        parse_json(text, str(file))
        raise InputError(f'{file} has no "model" section. Pass a tokenizer.json, or its folder.')
    return text


def _read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        return data.decode(json.detect_encoding(data))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"Can't read {file} ({error}). Pass a tokenizer.json in UTF-8, or its folder."
        ) from error


def parse_json(text: str, name: str) -> JsonObject:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON ({error}). Save or fetch it again.") from error
    if not isinstance(value, dict):
        raise InputError(f"{name} doesn't hold a JSON object. Save or fetch it again.")
    return value
