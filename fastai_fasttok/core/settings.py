"""A tokenizer's settings: one frozen value, made only from arguments that pass every check."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastai_fasttok.checks import as_list
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.engines import rules, words
from fastai_fasttok.engines.rules import STAGES, Rule
from fastai_fasttok.engines.words.splitters import is_hugging_face, read_splitter
from fastai_fasttok.errors import InputError, InputTypeError, RuleError, warn
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

LISTS = (*STAGES, "special_cases", "protect")
# These decide where and how the work is done. They change no token, so they need no new engine.
_RESOURCES = ("n_cpus", "cache_dir")


@dataclass(frozen=True, eq=False)
class Settings:
    """The pipeline, and the objects that the user passed, which its recipe holds as plain data.

    The constructor, an assignment and an edit of a list all come through `checked`.
    """

    pipeline: EncodingPipeline
    tok_func: Any
    lang: str
    pre_rules: tuple[Rule, ...]
    post_rules: tuple[Rule, ...]
    special_cases: tuple[str, ...]
    protect: tuple[str, ...]

    @property
    def n_cpus(self) -> int:
        return self.pipeline.cores

    @property
    def cache_dir(self) -> str | os.PathLike[str] | None:
        return self.pipeline.cache_dir

    @classmethod
    def checked(
        cls,
        values: Mapping[str, Any],
        fastai: int,
        keep_class: bool,
        fastai_rules: Mapping[str, list[Rule]] | None = None,
    ) -> Settings:
        """Settings from the constructor's arguments. A list that is None gets its default.

        `fastai_rules` are the parts of the given lists that came from fastai's defaults.
        `keep_class` is passed on to `read_splitter`.
        """
        if fastai not in (1, 2):
            raise InputError(f"fastai takes 1 or 2, not {fastai!r}.")
        tok_func, lang = values["tok_func"], values["lang"]
        fields = {"fastai": fastai, **_checked_resources(values)}
        lists = {name: as_list(name, values[name]) for name in LISTS if values[name] is not None}
        if is_hugging_face(tok_func):
            return cls.of(EncodingPipeline.of(_model_recipe(tok_func, lists), **fields))
        defaults = {name: rules.defaults(fastai, name) for name in LISTS[:3] if name not in lists}
        lists = {"protect": [], **defaults, **lists}
        splitter = read_splitter(tok_func, lang, keep_class)
        recipe = words.make_recipe(splitter, *(lists[name] for name in LISTS))
        parts = {**(fastai_rules or {}), **{s: defaults[s] for s in STAGES if s in defaults}}
        pipeline = EncodingPipeline.of(recipe, fastai_rules=rules.spans_of(parts, lists), **fields)
        _warn_of_lost_cases(pipeline)
        return cls(pipeline, tok_func, lang, *(tuple(lists[name]) for name in LISTS))

    @classmethod
    def of(cls, pipeline: EncodingPipeline) -> Settings:
        """The settings of a pipeline that is built already, such as an unpickled one."""
        recipe, splitter = pipeline.recipe, pipeline.engine.splitter
        pre_rules, post_rules = (_as_fastai_has_them(recipe, stage) for stage in STAGES)
        return cls(
            replace(pipeline, **_checked_resources(vars(pipeline))),
            splitter,
            splitter.lang if splitter else "",
            pre_rules,
            post_rules,
            tuple(recipe.settings.get("special_cases", ())),
            tuple(pipeline.protected),
        )

    def changed(self, changes: Mapping[str, Any], keep_class: bool) -> Settings:
        """These settings with other values for some of the constructor's arguments."""
        old = self.pipeline
        values = {**vars(self), "n_cpus": old.n_cpus, "cache_dir": old.cache_dir, **changes}
        others = {name: value for name, value in changes.items() if name not in _RESOURCES}
        if not (others and old.is_natural_language):
            moved = replace(self, pipeline=replace(old, **_checked_resources(values)))
            return moved._changed_model(others) if others else moved  # noqa: SLF001
        parts = {s: [getattr(self, s)[i] for i in span] for s, span in old.fastai_rules.items()}
        if is_hugging_face(values["tok_func"]):
            # The constructor gives a model none of fastai's defaults.
            parts["special_cases"] = rules.defaults(old.fastai, "special_cases")
            for name, defaults in parts.items():
                values[name] = [each for each in values[name] if each not in defaults]
        return self.checked(values, old.fastai, keep_class, parts)

    def _changed_model(self, changes: Mapping[str, Any]) -> Settings:
        """Only pre-rules can change without changing what a model's ids mean."""
        recipe = self.pipeline.recipe
        given = {name: changes[name] for name in LISTS if name in changes}
        lists = {n: [] if value is None else as_list(n, value) for n, value in given.items()}
        for name, value in {**changes, **lists}.items():
            is_same = value == (list(getattr(self, name)) if name in LISTS else getattr(self, name))
            if not is_same and (name != "pre_rules" or name not in recipe.settings):
                raise InputError(
                    f"{name} can't be changed on a Hugging Face or CuBERT tokenizer. "
                    "Make a new tokenizer instead."
                )
        recipe = rules.replaced(recipe, lists)
        return self if recipe == self.pipeline.recipe else self._with_recipe(recipe)

    def with_code(self, copy: Callable[[Any], Any]) -> Settings:
        """These settings with `copy` applied to each of the user's own rules and splitters."""
        recipe = self.pipeline.recipe
        code = tuple(map(copy, recipe.code))
        if all(new is old for new, old in zip(code, recipe.code, strict=True)):
            return self
        return self._with_recipe(replace(recipe, code=code))

    def _with_recipe(self, recipe: Recipe) -> Settings:
        return self.of(
            replace(self.pipeline, recipe=recipe, engine=EncodingPipeline.of(recipe).engine)
        )


def _checked_resources(values: Mapping[str, Any]) -> dict[str, Any]:
    n_cpus, cache_dir = values["n_cpus"], values["cache_dir"]
    if n_cpus is not None and not isinstance(n_cpus, int | np.integer):
        raise InputTypeError(f"n_cpus takes a whole number or None, not {n_cpus!r}.")
    if cache_dir is not None and not isinstance(cache_dir, str | os.PathLike):
        raise InputTypeError(f"cache_dir takes a folder's path or None, not {cache_dir!r}.")
    return {"n_cpus": None if n_cpus is None else int(n_cpus), "cache_dir": cache_dir}


def _model_recipe(source: Any, lists: Mapping[str, list[Any]]) -> Recipe:
    from fastai_fasttok.engines import huggingface

    if any(lists.get(name) for name in LISTS[1:]):
        raise InputError(
            "post_rules, special_cases and protect would change a Hugging Face model's "
            "ids. Add tokens to that tokenizer itself, with add_tokens()."
        )
    return huggingface.make_recipe(source, pre_rules=lists.get("pre_rules", ()))


def _as_fastai_has_them(recipe: Recipe, stage: str) -> tuple[Rule, ...]:
    """A recipe's rules, with fastai's functions in place of this package's if fastai is loaded.

    Users look for a rule by fastai's function, as in `pre_rules.remove(fix_html)`.
    """
    modules = [sys.modules.get(name) for name in ("fastai.text.transform", "fastai.text.core")]

    def original(entry: str | int, rule: Rule) -> Rule:
        name = rules.label_of(rule)
        found = (getattr(module, name) for module in modules if module and hasattr(module, name))
        return next((f for f in found if rules.stock_name(f, STAGES[stage]) == entry), rule)

    return tuple(map(original, recipe.settings.get(stage, ()), rules.of(recipe, stage)))


def _warn_of_lost_cases(pipeline: EncodingPipeline) -> None:
    usual = rules.defaults(pipeline.fastai, "special_cases")
    cases = [case for case in pipeline.recipe.settings["special_cases"] if case not in usual]
    with contextlib.suppress(RuleError):  # the user's rule may fail on a single word
        results = pipeline.to_lists(Texts.check([cases]), 1) if cases else []
        if lost := {case: row for case, row in zip(cases, results, strict=True) if case not in row}:
            changes = "; ".join(f"{case!r} becomes {tokens}" for case, tokens in lost.items())
            warn(
                f"Some special cases don't survive the rules, as in stock fastai: {changes}. "
                f"To keep them whole and unchanged, pass protect={list(lost)}."
            )
