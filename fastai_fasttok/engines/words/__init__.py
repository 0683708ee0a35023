"""Tokenizers of natural language: makes their recipes, and chooses the engine for each."""

from collections.abc import Iterable
from typing import Any, cast

from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.rules import Rule, describe_rules
from fastai_fasttok.engines.words.general import GeneralEngine
from fastai_fasttok.engines.words.pattern_syntax import Unsupported
from fastai_fasttok.engines.words.protect import ProtectingEngine
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.engines.words.subclass import LazyBaseTokenizer, SubclassEngine
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.native import compiled
from fastai_fasttok.recipe import Recipe


def make_recipe(
    splitter: Splitter,
    pre_rules: Iterable[Rule],
    post_rules: Iterable[Rule],
    special_cases: Iterable[str],
    protect: Iterable[str],
) -> Recipe:
    code: list[Any] = [] if splitter.code is None else [splitter.code]
    settings: WordSettings = {
        "splitter": splitter.settings,
        "pre_rules": describe_rules(pre_rules, "pre_rules", code),
        "post_rules": describe_rules(post_rules, "post_rules", code),
        "special_cases": _strings(special_cases, "special_cases"),
        "protect": _strings(protect, "protect"),
    }
    return Recipe("words", settings, tuple(code))


def with_process_text(process_text: Any, recipe: Recipe) -> Recipe:
    """`recipe` for a subclass that overrides `process_text`, which then applies the rules."""
    settings = {**recipe.settings, "has_process_text": True}
    return Recipe(recipe.kind, settings, (*recipe.code, process_text))


def build_engine(recipe: Recipe) -> Engine:
    settings = cast(WordSettings, recipe.settings)
    code = recipe.code[0] if settings["splitter"]["has_code"] else None
    splitter = Splitter(settings["splitter"], code)
    engine: Engine
    if settings.get("has_process_text"):
        method, cases = recipe.code[-1], settings["special_cases"]
        splitting = splitting_engine(settings, splitter)
        owner = getattr(method, "__self__", None)
        engine = SubclassEngine(
            method, lambda: LazyBaseTokenizer(owner, splitting, splitter, cases)
        )
    else:
        engine = _fastest_engine(settings, recipe.code, splitter)
    engine.splitter = splitter
    return engine


def splitting_engine(settings: WordSettings, splitter: Splitter) -> Engine:
    """An engine that only splits texts into words, and applies no rules."""
    no_rules: WordSettings = {**settings, "pre_rules": [], "post_rules": [], "protect": []}
    return _fastest_engine(no_rules, (), splitter)


def _fastest_engine(settings: WordSettings, code: tuple[Any, ...], splitter: Splitter) -> Engine:
    obstacle = splitter.obstacle() or (None if compiled.available() else compiled.MISSING)
    if obstacle is None:
        from fastai_fasttok.engines.words.engine import WordEngine

        try:
            return WordEngine(settings, code, splitter)
        except Unsupported as error:
            obstacle = f"one of spaCy's patterns uses {error}"
    engine = GeneralEngine(settings, code, splitter, obstacle)
    return ProtectingEngine(engine, settings["protect"]) if settings["protect"] else engine


def _strings(values: Iterable[str], argument: str) -> list[str]:
    strings = list(values)
    for value in strings:
        if not isinstance(value, str) or not value:
            raise InputTypeError(f"{argument} must hold non-empty strings, not {value!r}.")
    return [str(value) for value in dict.fromkeys(strings)]
