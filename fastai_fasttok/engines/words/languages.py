"""Reads a language's tokenizer rules from the installed spaCy, by the quickest safe means."""

import functools
import json
import re
import subprocess
import sys
from importlib.util import find_spec
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple, cast

from fastai_fasttok.engines.words.settings import SplitterSettings
from fastai_fasttok.errors import InputError, MissingDependency

_USUAL_TOKENIZER = "spacy.Tokenizer.v1"
_COMPILERS = ("compile_prefix_regex", "compile_suffix_regex", "compile_infix_regex")
_HOOKS = ("before_creation", "after_creation", "after_pipeline_creation")
_CHILD_PROGRAM = """\
import sys
sys.modules["torch"] = None
lang, *sys.path = sys.argv[1:]
import json, os, spacy
from fastai_fasttok.engines.words.splitters import read_splitter
splitter = read_splitter(None, lang)
print(json.dumps(splitter.settings), flush=True)
os._exit(0)
"""


def read_without_torch(lang: str) -> SplitterSettings | None:
    """The language's rules, read by a child process. None if this process should import spaCy.

    spaCy imports torch if it can, which takes seconds and doesn't affect the tokens. Hiding torch
    in this process would spoil spaCy for the rest of the user's program.
    """
    # Once spaCy is imported, the user may have changed it. A frozen program would start itself.
    if "spacy" in sys.modules or "torch" in sys.modules or hasattr(sys, "frozen"):
        return None
    try:
        answer = _ask_child(lang, *map(str, sys.path)) if find_spec("torch") else "null"
        settings = cast(SplitterSettings | None, json.loads(answer))
    except (OSError, TypeError, ValueError, subprocess.SubprocessError):
        return None  # If `lang` is wrong, this process will raise the error for that.
    is_plain_data = settings and settings["type"] == "spacy" and not settings["has_code"]
    return settings if is_plain_data else None


@functools.cache
def _ask_child(*arguments: str) -> str:
    command = [sys.executable, "-c", _CHILD_PROGRAM, *arguments]
    return subprocess.check_output(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def blank(lang: str) -> Any:
    import spacy

    language = _class_of(lang)
    try:
        return spacy.blank(language.lang)
    except ImportError as error:
        raise MissingDependency(
            f"lang={lang!r} needs a package that is missing. {error}"
        ) from error


def usual_rules(lang: str) -> Any:
    """The arguments of the language's `Tokenizer`, or None unless spaCy's usual factory makes it.

    Making a `Language`, loading its exceptions and compiling its patterns would be most of the time
    that making a `FastTokenizer` takes. So spaCy's factory is run without those steps.
    """
    import spacy

    language = _class_of(lang)
    if not _has_usual_tokenizer(language):
        return None
    util = SimpleNamespace(**vars(spacy.util))
    for name in _COMPILERS:
        setattr(util, name, _with_globals(getattr(util, name), re=SimpleNamespace(compile=Source)))
    make = _with_globals(spacy.language.create_tokenizer, util=util, Tokenizer=_arguments)
    return make()(SimpleNamespace(Defaults=language.Defaults, vocab=None))


class Source(NamedTuple):
    """Stands for a compiled pattern, and for the methods that spaCy takes from one."""

    pattern: str
    flags: int = re.UNICODE

    @property
    def search(self) -> "Source":
        return self

    @property
    def finditer(self) -> "Source":
        return self


def _arguments(vocab: None, **arguments: Any) -> Any:
    return SimpleNamespace(**arguments)


def _with_globals(function: Any, **changes: Any) -> Any:
    names = {**function.__globals__, **changes}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def _has_usual_tokenizer(language: Any) -> bool:
    import spacy

    if not hasattr(language, "default_config"):  # spaCy 2
        return False
    settings, own_classes = language.default_config["nlp"], language.__mro__[:-2]
    return bool(
        settings["tokenizer"] == {"@tokenizers": _USUAL_TOKENIZER}
        and all(_is_from(spacy.util, name) for name in _COMPILERS)
        and not any(map(settings.get, _HOOKS))
        and not any({"__init__", "from_config"} & set(vars(kind)) for kind in own_classes)
        and spacy.registry.get("tokenizers", _USUAL_TOKENIZER) is spacy.language.create_tokenizer
    )


def _is_from(module: Any, name: str) -> bool:
    return getattr(getattr(module, name), "__globals__", None) is vars(module)


def _class_of(lang: str) -> Any:
    import spacy

    try:
        return spacy.util.get_lang_class(lang)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"spaCy has no language {lang!r}. Pass one of its codes as lang=, such as 'en' or "
            "'de', or 'xx' for mixed text."
        ) from error
