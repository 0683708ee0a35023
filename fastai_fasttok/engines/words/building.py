"""Makes the recipes of tokenizers for natural language, and chooses the engine for each."""

import importlib
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, cast

from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.rules import Rule, describe_rules, resolve_rules
from fastai_fasttok.engines.words import sentencepiece_model
from fastai_fasttok.engines.words.general import GeneralEngine
from fastai_fasttok.engines.words.pattern_syntax import Unsupported
from fastai_fasttok.engines.words.protect import check_lengths
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.engines.words.subclass import LazyBaseTokenizer, with_tok
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.native import compiled
from fastai_fasttok.recipe import Recipe, name_of
from fastai_fasttok.texts import Texts

_ROWS_AT_ONCE = 2000


def make_recipe(
    splitter: Splitter,
    pre_rules: Iterable[Rule],
    post_rules: Iterable[Rule],
    special_cases: Iterable[str],
    protect: Iterable[str],
    *,
    fastai: int,
) -> Recipe:
    if splitter.settings["type"] == "sentencepiece":
        splitter = Splitter({**splitter.settings, "post_rules_first": fastai == 1})
    code: list[Any] = [] if splitter.code is None else [splitter.code]
    settings: WordSettings = {
        "splitter": splitter.settings,
        "pre_rules": describe_rules(pre_rules, "pre_rules", code),
        "post_rules": describe_rules(post_rules, "post_rules", code),
        "special_cases": _strings(special_cases, "special_cases"),
        "protect": check_lengths(_strings(protect, "protect")),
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
        owner, splitting = getattr(method, "__self__", None), splitting_engine(settings, splitter)
        make_tok = partial(LazyBaseTokenizer, owner, splitting, splitter, cases)
        reason = "the tokenizer's class overrides process_text"
        make_split = partial(with_tok, method, make_tok)
        engine = GeneralEngine(_without_rules(settings), (), make_split, reason, is_renewed=True)
    else:
        engine = _fastest_engine(settings, recipe.code, splitter)
    engine.splitter = splitter
    return engine


def splitting_engine(settings: WordSettings, splitter: Splitter) -> Engine:
    """An engine that only splits texts into words, and applies no rules."""
    return _fastest_engine(_without_rules(settings), (), splitter)


def _without_rules(settings: WordSettings) -> WordSettings:
    return {**settings, "pre_rules": [], "post_rules": [], "protect": []}


def training_texts(
    texts: Texts | list[str], pre_rules: Iterable[Rule], post_rules: Iterable[Rule] | None = None
) -> list[str]:
    """The texts that SentencePiece is trained on. Only fastai 1 applies `post_rules` to them."""
    texts = texts if isinstance(texts, Texts) else Texts.check([texts])
    untrained, fastai = Splitter.of_sentencepiece(""), 2 if post_rules is None else 1
    recipe = make_recipe(untrained, pre_rules, post_rules or (), (), (), fastai=fastai)
    # Without a model, each text is one token.
    engine, starts = build_engine(recipe), range(0, len(texts), _ROWS_AT_ONCE)
    chunks = (engine.encode(texts.rows(start, start + _ROWS_AT_ONCE)) for start in starts)
    return [chunk.itos[i] for chunk in chunks for i in chunk.ids.tolist()]


def _fastest_engine(settings: WordSettings, code: tuple[Any, ...], splitter: Splitter) -> Engine:
    obstacle = splitter.obstacle() or (None if compiled.available() else compiled.MISSING)
    word_rules: list[Any] | None = None
    if splitter.settings.get("post_rules_first"):
        post_rules, pre_rules = settings["post_rules"], ["sp.strip_spaces", *settings["pre_rules"]]
        settings = {**settings, "pre_rules": pre_rules, "post_rules": []}
        if obstacle is None and all(isinstance(rule, str) for rule in post_rules):
            word_rules = post_rules
        else:
            pre_rules.append(len(code))
            code = (*code, on_words(resolve_rules(post_rules, code)))
    if obstacle is None:
        from fastai_fasttok.engines.words.engine import WordEngine
        from fastai_fasttok.engines.words.subword_engine import SubwordEngine

        if splitter.settings["type"] == "sentencepiece":
            return SubwordEngine(settings, code, splitter, word_rules)
        try:
            return WordEngine(settings, code, splitter)
        except Unsupported as error:
            obstacle = f"one of spaCy's patterns uses {error}"
    make_split = partial(splitter.build, settings["special_cases"])
    engine = GeneralEngine(
        settings, code, make_split, obstacle, splitter.settings["type"] == "class"
    )
    if "spacy_version" in splitter.settings:
        engine.versions = (importlib.import_module("spacy").__version__,)
    elif "model" in splitter.settings:
        engine.versions = (sentencepiece_model.library().__version__,)
    return engine


def on_words(post_rules: Sequence[Rule]) -> Rule:
    """A pre-rule that applies post-rules to a text's words, as `SPProcessor` does."""

    def apply(text: str) -> str:
        words = text.split()
        for rule in post_rules:
            words = rule(words)
        return " ".join(words)

    apply.__name__ = " or ".join(map(name_of, post_rules))
    return apply


def _strings(values: Iterable[str], argument: str) -> list[str]:
    strings = list(values)
    for value in strings:
        if not isinstance(value, str) or not value:
            raise InputTypeError(f"{argument} must hold non-empty strings, not {value!r}.")
    return [str(value) for value in dict.fromkeys(strings)]
