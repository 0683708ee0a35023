"""Builds a tokenizer's pipeline from its attributes, and builds it again when they differ."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastai_fasttok.checks import as_list
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.engines import rules, words
from fastai_fasttok.engines.rules import STAGES, Rule
from fastai_fasttok.engines.words import splitters, subwords
from fastai_fasttok.engines.words.spacy_edits import Watch
from fastai_fasttok.errors import InputError, InputTypeError, RuleError, warn
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

LISTS = (*STAGES, "special_cases", "protect")
# These decide where and how the work is done. They change no token, so they need no new engine.
_RESOURCES = ("n_cpus", "cache_dir")
NAMES = ("tok_func", "lang", *LISTS, *_RESOURCES)
_FASTAI_1_DEFAULTS = dict(
    zip(LISTS, ("text_pre_rules", "text_post_rules", "text_spec_tok"), strict=False)
)


class Settings(NamedTuple):
    """A pipeline, and a snapshot of the attributes that it was built from."""

    pipeline: EncodingPipeline
    values: dict[str, Any]
    # For each list that began as a copy of one of fastai 1's defaults: that default, and its items
    # when last seen. Stock fastai uses the default itself, and so sees edits to it.
    followed: Mapping[str, tuple[list[Any], list[Any]]] = {}
    spacy: Watch | None = None

    @classmethod
    def of(cls, pipeline: EncodingPipeline, tok_func: Any = None) -> Settings:
        """The settings of a pipeline that is built already, such as an unpickled one."""
        recipe, splitter = pipeline.recipe, pipeline.engine.splitter
        is_users = splitter and splitter.settings["type"] in ("class", "function")
        values = {stage: _as_fastai_has_them(recipe, stage) for stage in STAGES}
        values |= {name: list(recipe.settings.get(name, ())) for name in LISTS[2:]}
        others = {
            "tok_func": splitter.code if is_users else splitter if tok_func is None else tok_func,
            "lang": splitter.lang if splitter else "",
        }
        pipeline = replace(pipeline, **_checked_resources(vars(pipeline)))
        resources = {"n_cpus": pipeline.cores, "cache_dir": pipeline.cache_dir}
        return cls(pipeline, {**values, **others, **resources})

    def follow_default(self, name: str, own: Any) -> None:
        """If fastai's default for `name` has been edited, and `own` hasn't, copy the edit."""
        default, seen = self.followed[name]
        if default != seen:
            if type(own) is list and own == seen:
                own[:] = default
            seen[:] = default

    def current(self, tokenizer: Any, keep_class: Callable[[], bool]) -> Settings:
        """These settings, or new ones if the attributes of `tokenizer` differ from them."""
        values = snapshot({name: getattr(tokenizer, name) for name in NAMES})
        spacy, is_spacy_changed = self.spacy, self.spacy and self.spacy.has_changed()
        if values == self.values and not is_spacy_changed:
            return self
        changed = {name for name in NAMES if [values[name]] != [self.values[name]]}
        for stage in changed.intersection(STAGES):
            if values[stage] is None:  # as from `rules = rules.append(rule)`
                raise InputTypeError(f"{stage} has been set to None. For no rules, assign [].")
        old, tok_func = self.pipeline, self.pipeline.engine.splitter
        if old.is_natural_language and (is_spacy_changed or changed & {"tok_func", "lang"}):
            source = spacy.tok_func if spacy and "tok_func" not in changed else values["tok_func"]
            tok_func, spacy = _read(source, values["lang"], keep_class(), old.fastai)
            # Importing spaCy counts as a change, but seldom changes the rules.
            changed |= set() if tok_func == old.engine.splitter else {"tok_func"}
        resources = {n: values[n] if n in changed else getattr(old, n) for n in _RESOURCES}
        pipeline = replace(old, **_checked_resources(resources)) if changed else old
        if not changed.difference(_RESOURCES):
            return self._replace(pipeline=pipeline, values=values, spacy=spacy)
        if not old.is_natural_language:
            return self._replace(pipeline=_changed_model(pipeline, values, changed), values=values)
        given = {**values, **resources, "tok_func": tok_func}
        # In stock fastai, passing None means the default cases, but assigning None means none.
        given["special_cases"] = () if given["special_cases"] is None else given["special_cases"]
        parts = {s: [self.values[s][i] for i in span] for s, span in old.fastai_rules.items()}
        pipeline = _build(given, old.fastai, old.has_all_rules, parts)
        return Settings(pipeline, values, self.followed, spacy)


def snapshot(values: dict[str, Any]) -> dict[str, Any]:
    """`values` with each collection copied as a list, so that later edits can be detected."""
    for name in LISTS:
        if type(value := values[name]) is list:
            values[name] = value.copy()
        elif isinstance(value, Iterator):
            raise InputTypeError(f"{name} takes a list, not an iterator. Assign list(...).")
        elif value is not None:
            values[name] = as_list(name, value)
    return values


def first_settings(
    arguments: Mapping[str, Any], fastai: int | None, default_fastai: int, keep_class: bool
) -> tuple[Settings, dict[str, Any]]:
    """The settings for the constructor's arguments, and the attributes, with the defaults."""
    if fastai not in (None, 1, 2):
        raise InputError(f"fastai takes 1 or 2, not {fastai!r}.")
    implied = subwords.implied_arguments(tok_func := arguments["tok_func"])
    version = fastai or implied.get("fastai", default_fastai)
    given: dict[str, Any] = {k: implied.get(k) if v is None else v for k, v in arguments.items()}
    given |= {name: list(given[name]) for name in LISTS if isinstance(given[name], Iterator)}
    tok_func, spacy = _read(tok_func, given["lang"], keep_class, version)
    pipeline = _build(snapshot({**given, "tok_func": tok_func}), version, fastai == 2, {})
    stock = sys.modules.get("fastai.text.transform")
    attributes = Settings.of(pipeline, splitters.stock_class()).values
    attributes |= {name: value for name, value in given.items() if value is not None}
    followed = {}
    if pipeline.is_natural_language:
        for name, default in _FASTAI_1_DEFAULTS.items():
            if given[name] is None:
                attributes[name] = rules.defaults(version, name)
                if stock and version == 1:
                    followed[name] = getattr(stock.defaults, default), list(attributes[name])
    return Settings(pipeline, snapshot(dict(attributes)), followed, spacy), attributes


def _read(tok_func: Any, lang: str, keep_class: bool, fastai: int) -> tuple[Any, Watch | None]:
    """A Hugging Face tokenizer as it is, or else the `Splitter` of `tok_func` and its watch."""
    if splitters.is_hugging_face(tok_func):
        return tok_func, None
    watch = Watch(tok_func, lang, keep_class, fastai)
    return watch.splitter, watch


def _build(
    values: Mapping[str, Any],
    fastai: int,
    has_all_rules: bool,
    fastai_rules: Mapping[str, list[Rule]],
) -> EncodingPipeline:
    """A list that is None gets its default. `fastai_rules` are the parts that were defaults."""
    tok_func = values["tok_func"]
    fields = {"fastai": fastai, "has_all_rules": has_all_rules, **_checked_resources(values)}
    lists = {name: list(values[name]) for name in LISTS if values[name] is not None}
    if splitters.is_hugging_face(tok_func):
        # A model gets none of fastai's defaults, which remain if it is assigned as `tok_func`.
        usual = {**fastai_rules, "special_cases": rules.defaults(fastai, "special_cases")}
        own = {n: [each for each in lists[n] if each not in usual.get(n, ())] for n in lists}
        return EncodingPipeline.of(_model_recipe(tok_func, own), **fields)
    defaults = {name: rules.defaults(fastai, name) for name in LISTS[:3] if name not in lists}
    lists = {"protect": [], **defaults, **lists}
    recipe = words.make_recipe(tok_func, *(lists[name] for name in LISTS), fastai=fastai)
    parts = {**fastai_rules, **{stage: defaults[stage] for stage in STAGES if stage in defaults}}
    pipeline = EncodingPipeline.of(recipe, fastai_rules=rules.spans_of(parts, lists), **fields)
    _warn_of_lost_cases(pipeline)
    return pipeline


def _changed_model(
    pipeline: EncodingPipeline, values: Mapping[str, Any], changed: Collection[str]
) -> EncodingPipeline:
    """Only pre-rules can change without changing what a model's ids mean."""
    for name in set(changed).difference(_RESOURCES, {"pre_rules"} & set(pipeline.recipe.settings)):
        if values[name] or name not in LISTS:
            raise InputError(
                f"{name} can't be changed on a Hugging Face or CuBERT tokenizer. Set it back, and "
                "make a new tokenizer instead."
            )
    recipe = rules.replaced(pipeline.recipe, {"pre_rules": values["pre_rules"] or []})
    return pipeline.with_recipe(recipe)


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


def _as_fastai_has_them(recipe: Recipe, stage: str) -> list[Rule]:
    """A recipe's rules, with fastai's functions in place of this package's if fastai is loaded.

    Users look for a rule by fastai's function, as in `pre_rules.remove(fix_html)`.
    """
    modules = [sys.modules.get(name) for name in ("fastai.text.transform", "fastai.text.core")]

    def original(entry: str | int, rule: Rule) -> Rule:
        name = rules.label_of(rule)
        found = (getattr(module, name) for module in modules if module and hasattr(module, name))
        return next((f for f in found if rules.stock_name(f, STAGES[stage]) == entry), rule)

    return list(map(original, recipe.settings.get(stage, ()), rules.of(recipe, stage)))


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
