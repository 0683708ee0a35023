"""Makes a recipe of a hub name, a folder, a file or a live tokenizer."""

import contextlib
import functools
import importlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict, cast

from fastai_fasttok.checks import as_list
from fastai_fasttok.engines.cubert.vocabulary import is_vocabulary
from fastai_fasttok.engines.huggingface import hub
from fastai_fasttok.engines.huggingface.files import (
    JsonObject,
    content_of,
    describe_other_format,
    read_file,
)
from fastai_fasttok.engines.model_rows import NO_LIMIT, read_length
from fastai_fasttok.engines.rules import Rule, RuleEntry, describe_rules
from fastai_fasttok.errors import InputError, InputTypeError, require_version
from fastai_fasttok.recipe import Recipe

SETTINGS_VERSION = 2
# Every other source is a live tokenizer.
FILE_SOURCE = "tokenizer.json, as it stands"


class ModelOptions(TypedDict, total=False):
    """What transformers keeps beside tokenizer.json, under the names that it uses."""

    pad_token: str
    eos_token: str
    unk_token: str
    bos_token: str
    cls_token: str
    sep_token: str
    mask_token: str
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
    # The kind of source that the tokenizer came from. Never a path, which a pickle must not hold.
    source: str


_OPTIONS = tuple(ModelOptions.__annotations__)


def make_recipe(
    source: Any, max_length: int | None = None, pre_rules: Iterable[Rule] = ()
) -> Recipe:
    code: list[Any] = []
    length = NO_LIMIT if max_length is None else read_length("max_length", max_length, 1)
    settings: JsonObject = {
        "version": SETTINGS_VERSION,
        "max_length": None if length == NO_LIMIT else length,
        "pre_rules": describe_rules(as_list("pre_rules", pre_rules), "pre_rules", code),
    }
    read = _read_named if isinstance(source, str | os.PathLike) else _read_object
    text, options = read(source)
    settings |= {"tokenizer_json": text, "source": options["source"], **_plain_options(options)}
    return Recipe("huggingface", settings, tuple(code))


def settings_of(recipe: Recipe) -> ModelSettings:
    require_version("This Hugging Face tokenizer", recipe.settings.get("version"), SETTINGS_VERSION)
    return cast(ModelSettings, recipe.settings)


def _plain_options(options: JsonObject) -> JsonObject:
    plain = {name: options[name] for name in _OPTIONS if options.get(name) is not None}
    plain |= {name: content_of(plain[name]) for name in plain if name.endswith("_token")}
    for name in ("padding_side", "truncation_side"):
        if plain.get(name, "right") not in ("left", "right"):
            raise InputError(f"This tokenizer's {name} is {plain[name]!r}. Use left or right.")
    if "model_input_names" in plain:
        plain["model_input_names"] = list(plain["model_input_names"])
    length = plain.pop("model_max_length", None)
    if isinstance(length, int | float) and 0 < length < NO_LIMIT:
        plain["model_max_length"] = int(length)
    return plain


def _read_object(source: Any) -> tuple[str, JsonObject]:
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(source).__mro__}
    if ("transformers", "PreTrainedTokenizerBase") in kinds:
        if not getattr(source, "is_fast", False):
            raise InputTypeError(
                f"{type(source).__name__} is a slow tokenizer, and only fast ones work. If the "
                "model has a tokenizer.json, pass that file."
            )
        text, options = _read_object(source.backend_tokenizer)
        options |= {name: getattr(source, name, None) for name in _OPTIONS}
        return text, options | {"source": f"transformers' {type(source).__name__}"}
    options = {"source": "a tokenizers object"}
    if ("tokenizers", "CompiledTokenizer") in kinds:
        # This class gives its JSON only through its pickled form.
        return source.__reduce__()[1][0].decode(), options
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
    options["split_special_tokens"] = getattr(source, "encode_special_tokens", None) or None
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
    if not path.is_file():
        if path.is_dir():
            folder, name = path, str(path)
        elif isinstance(source, str) and path.suffix != ".json":
            # Download before transformers does, since it treats a failed download as no file.
            try:
                folder, name = hub.download(source), source
            except InputError:
                if loaded := _in_transformers_own_cache(source):
                    return _read_object(loaded)
                raise
        else:
            raise InputError(f"There is no file or folder {str(source)!r}. Check the path.")
        _refuse_cubert(folder, name)
        # With no configuration there is no class to choose, and so nothing to resolve.
        is_configured = any(folder.glob("*config.json"))
        if is_configured and (loaded := _ask_transformers(name, folder)):
            _refuse_cubert(folder, name)  # again, now that the vocabulary is downloaded
            return _read_object(loaded)
        path = folder / "tokenizer.json"
        if not path.is_file():
            raise InputError(f"{name!r} has no tokenizer.json. {_remedy(folder, is_configured)}")
    text, options = read_file(path)
    return text, options | {"source": FILE_SOURCE}


def _remedy(folder: Path, is_configured: bool) -> str:
    """What to do about a folder that has no tokenizer.json."""
    if is_configured:
        return (
            "transformers can build one from the model's other files: install it, with a version "
            "of tokenizers that it accepts."
        )
    found = (describe_other_format(file) for file in sorted(folder.iterdir()))
    return next(filter(None, found), "Pass the folder in which the model's tokenizer was saved.")


def _refuse_cubert(folder: Path, name: str) -> None:
    """transformers would read a CuBERT vocabulary as BERT's, and find most words unknown."""
    for file in folder.glob("*vocab*"):
        if file.is_file() and is_vocabulary(file):
            raise InputError(
                f"{name!r} is a CuBERT model, which has a tokenizer of its own. "
                f"Use FastTokenizer.from_cubert({str(file)!r}, max_length=512)."
            )


def _load(loader: Any, name: str, folder: Path) -> Any:
    load = functools.partial(loader.from_pretrained, name, trust_remote_code=False)
    if name != str(folder) and (folder / "tokenizer.json").is_file():
        # transformers seldom needs another file, and offline it retries each one for minutes.
        # transformers 4 may have a cache of its own, and may need the SentencePiece file.
        with contextlib.suppress(Exception):
            return load(local_files_only=True, cache_dir=str(folder.parents[2]))
    return load()


def _in_transformers_own_cache(name: str) -> Any:
    """transformers 4 keeps its files in TRANSFORMERS_CACHE, where the hub's client doesn't look."""
    if "TRANSFORMERS_CACHE" in os.environ:
        with contextlib.suppress(Exception):  # the caller has the better error
            transformers = importlib.import_module("transformers")
            if transformers.__version__.startswith("4."):
                load = transformers.AutoTokenizer.from_pretrained
                return load(name, trust_remote_code=False, local_files_only=True)
    return None


def _ask_transformers(name: str, folder: Path) -> Any:
    """None if transformers is absent, or refuses the installed version of tokenizers."""
    try:
        loader = importlib.import_module("transformers").AutoTokenizer
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "transformers"
        if is_absent or "tokenizers" in str(error):
            return None
        raise InputError(
            f"transformers can't be imported ({error}), and without it the ids of {name!r} may "
            "differ. Repair transformers, or pass the path of the model's tokenizer.json."
        ) from error
    try:
        tokenizer = _load(loader, name, folder)
    except Exception as error:  # it raises errors of many kinds
        raise InputError(
            describe_other_format(folder / "tokenizer.json")
            or f"transformers can't load a tokenizer from {name!r} ({error}). Load it yourself and "
            "pass the object, or pass the path of its tokenizer.json."
        ) from error
    # Given no vocabulary, transformers makes a tokenizer to which every word is unknown.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise InputError(
            f"transformers found no vocabulary for {name!r}. Save the model's tokenizer there "
            "too, or fetch it again."
        )
    return tokenizer
