"""spaCy's languages, by their codes."""

from types import SimpleNamespace
from typing import Any

from fastai_fasttok.errors import InputError, MissingDependency

_USUAL_TOKENIZER = "spacy.Tokenizer.v1"
_HOOKS = ("before_creation", "after_creation", "after_pipeline_creation")


def blank(lang: str) -> Any:
    import spacy

    language = _class_of(lang)
    try:
        return spacy.blank(language.lang)
    except ImportError as error:
        raise MissingDependency(
            f"lang={lang!r} needs a package that is missing. {error}"
        ) from error


def tokenizer_and_exceptions(lang: str) -> tuple[Any, dict[str, Any] | None]:
    """The language's tokenizer, and its exceptions if they are not in it.

    Making a `Language` and loading its exceptions is half of the time that our tokenizer takes to
    make. So where only spaCy's usual factory has a say, that is called without them.
    """
    import spacy

    language = _class_of(lang)
    if not _has_usual_tokenizer(language):
        return blank(lang).tokenizer, None
    defaults = type("Defaults", (language.Defaults,), {"tokenizer_exceptions": {}})
    nlp = SimpleNamespace(Defaults=defaults, vocab=spacy.vocab.Vocab())
    return spacy.language.create_tokenizer()(nlp), language.Defaults.tokenizer_exceptions


def _has_usual_tokenizer(language: Any) -> bool:
    import spacy

    if not hasattr(language, "default_config"):  # spaCy 2
        return False
    settings, own_classes = language.default_config["nlp"], language.__mro__[:-2]
    return bool(
        settings["tokenizer"] == {"@tokenizers": _USUAL_TOKENIZER}
        and not any(map(settings.get, _HOOKS))
        and not any({"__init__", "from_config"} & set(vars(kind)) for kind in own_classes)
        and spacy.registry.get("tokenizers", _USUAL_TOKENIZER) is spacy.language.create_tokenizer
    )


def _class_of(lang: str) -> Any:
    import spacy

    try:
        return spacy.util.get_lang_class(lang)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"spaCy has no language {lang!r}. Pass one of its codes as lang=, such as 'en' or "
            "'de', or 'xx' for mixed text."
        ) from error
