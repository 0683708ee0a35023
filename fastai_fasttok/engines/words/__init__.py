"""Recipes of fastai rules around a word splitter, and the choice of the engine that runs them."""

import functools
from collections.abc import Iterable
from typing import Any

from fastai_fasttok import compiled
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.general import GeneralEngine
from fastai_fasttok.engines.protect import ProtectingEngine
from fastai_fasttok.engines.rules import Rule, describe_rules, resolve_rules
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.engines.words.syntax import Unsupported
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.recipe import Recipe


def make_recipe(
    splitter: Splitter,
    pre_rules: Iterable[Rule],
    post_rules: Iterable[Rule],
    special_cases: Iterable[str],
    protect: Iterable[str],
) -> Recipe:
    code: list[Any] = [] if splitter.code is None else [splitter.code]
    settings = {
        "splitter": splitter.settings,
        "pre_rules": describe_rules(pre_rules, "pre_rules", code),
        "post_rules": describe_rules(post_rules, "post_rules", code),
        "special_cases": _strings(special_cases, "special_cases"),
        "protect": _strings(protect, "protect"),
    }
    return Recipe("words", settings, tuple(code))


def splitter_of(recipe: Recipe) -> Splitter:
    settings = recipe.settings["splitter"]
    return Splitter(settings, recipe.code[0] if settings["has_code"] else None)


def build_engine(recipe: Recipe) -> Engine:
    engine, protected = _fastest_engine(recipe), recipe.settings["protect"]
    return ProtectingEngine(engine, protected) if protected else engine


def general_engine(recipe: Recipe, reason: str) -> GeneralEngine:
    settings = recipe.settings
    return GeneralEngine(
        resolve_rules(settings["pre_rules"], recipe.code),
        functools.partial(splitter_of(recipe).build, settings["special_cases"]),
        resolve_rules(settings["post_rules"], recipe.code),
        reason,
    )


def _fastest_engine(recipe: Recipe) -> Engine:
    obstacle = splitter_of(recipe).obstacle()
    if obstacle:
        return general_engine(recipe, obstacle)
    if not compiled.available():
        return general_engine(recipe, compiled.MISSING)
    from fastai_fasttok.engines.words.engine import WordEngine

    try:
        return WordEngine(recipe, splitter_of(recipe))
    except Unsupported as error:
        return general_engine(recipe, f"one of spaCy's patterns uses {error}")


def _strings(values: Iterable[str], argument: str) -> list[str]:
    strings = list(values)
    for value in strings:
        if not isinstance(value, str) or not value:
            raise InputTypeError(f"{argument} must hold non-empty strings, not {value!r}.")
    return [str(value) for value in dict.fromkeys(strings)]
