"""Reads a language's tokenizer rules from the installed spaCy, by the quickest safe means."""

import contextlib
import functools
import json
import re
import subprocess
import sys
import zlib
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

import platformdirs
import xxhash

from fastai_fasttok.engines.words.settings import SplitterSettings
from fastai_fasttok.errors import InputError, MissingDependency
from fastai_fasttok.recipe import module_of
from fastai_fasttok.version import __version__

_CACHE_VERSION = 1
# The entry points by which another package can give spaCy a language's rules.
_PLUG_INS = {"spacy_languages", "spacy_tokenizers"}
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
print("\\n" + json.dumps(splitter.settings), flush=True)
os._exit(0)
"""


def read_without_spacy(lang: str) -> SplitterSettings | None:
    """The language's rules without importing spaCy. None if this process has to import it.

    They come from the user's cache folder, or else from a child process. Only a child's answer is
    stored, since no program can have changed its spaCy. The child also keeps spaCy from importing
    torch, which takes seconds. Doing that here would spoil spaCy for the rest of the program.
    """
    # Once spaCy is imported, the user may have changed it. A frozen program would start itself.
    if "spacy" in sys.modules or hasattr(sys, "frozen"):
        return None
    try:
        settings = cast(SplitterSettings, json.loads(_rules_as_json(lang, *map(str, sys.path))))
    except (OSError, RuntimeError, TypeError, ValueError, subprocess.SubprocessError):
        return None  # If `lang` is wrong, this process will raise the error for that.
    return settings if settings["type"] == "spacy" and not settings["has_code"] else None


@functools.cache
def _rules_as_json(lang: str, *import_path: str) -> bytes:
    file = _cache_file(lang)
    if file:
        # zlib's checksum fails for a file that is damaged, or that another process is writing.
        with contextlib.suppress(OSError, zlib.error):
            return zlib.decompress(file.read_bytes())
    command = [sys.executable, "-c", _CHILD_PROGRAM, lang, *import_path]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE)
    rules = output.rstrip().rpartition(b"\n")[2]  # a plug-in may have printed something
    if file and json.loads(rules):
        with contextlib.suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(zlib.compress(rules))
    return rules


def _cache_file(lang: str) -> Path | None:
    """A file that is named after all that the rules depend on, or None if that can't be known."""
    spec = find_spec("spacy")
    if not spec or not spec.origin or _PLUG_INS & entry_points().groups:
        return None
    spacy = Path(spec.origin).parent
    sources = sorted([*spacy.glob("*.py"), *spacy.glob("lang/*.py"), *spacy.glob("lang/*/*.py")])
    edits = [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, sources)]
    key = repr((__version__, lang, spec.origin, (spacy / "about.py").read_bytes(), edits))
    folder = platformdirs.user_cache_path("fastai_fasttok", appauthor=False)
    name = f"spacy-{_CACHE_VERSION}-{xxhash.xxh3_128_hexdigest(key.encode())}.json.zlib"
    return folder / name if folder.is_absolute() else None  # a user may have no home


def blank(lang: str) -> Any:
    import spacy

    language = class_of(lang)
    try:
        return spacy.blank(language.lang)
    except ImportError as error:
        raise MissingDependency(
            f"lang={lang!r} needs a package that is missing. {error}"
        ) from error


class Source(NamedTuple):
    """A pattern that hasn't been compiled."""

    pattern: str
    flags: int = re.UNICODE


def usual_rules(lang: str) -> Any:
    """The attributes of the language's `Tokenizer`, or None unless spaCy's usual factory makes it.

    Making a `Language`, loading its exceptions and compiling its patterns would be most of the time
    that making a `FastTokenizer` takes.
    """
    if not _has_usual_tokenizer(language := class_of(lang)):
        return None

    def any_of(options: Any, form: str) -> Source | None:
        return (
            Source("|".join(form % each for each in options if each.strip())) if options else None
        )

    return SimpleNamespace(
        rules=language.Defaults.tokenizer_exceptions,
        prefix_search=any_of(language.Defaults.prefixes, "^%s"),
        suffix_search=any_of(language.Defaults.suffixes, "%s$"),
        infix_finditer=any_of(language.Defaults.infixes, "%s"),
        token_match=language.Defaults.token_match,
        url_match=language.Defaults.url_match,
    )


def _has_usual_tokenizer(language: Any) -> bool:
    import spacy

    if not hasattr(language, "default_config"):  # spaCy 2
        return False
    settings, own_classes = language.default_config["nlp"], language.__mro__[:-2]
    compilers = (getattr(spacy.util, name) for name in _COMPILERS)
    return bool(
        settings["tokenizer"] == {"@tokenizers": _USUAL_TOKENIZER}
        and all(module_of(compiler) == "spacy.util" for compiler in compilers)
        and not any(map(settings.get, _HOOKS))
        and not any({"__init__", "from_config"} & set(vars(kind)) for kind in own_classes)
        and spacy.registry.get("tokenizers", _USUAL_TOKENIZER) is spacy.language.create_tokenizer
    )


def class_of(lang: str) -> Any:
    import spacy

    try:
        return spacy.util.get_lang_class(lang)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"spaCy has no language {lang!r}. Pass one of its codes as lang=, such as 'en' or "
            "'de', or 'xx' for mixed text."
        ) from error
