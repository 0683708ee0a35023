"""Stores and applies rules. A recipe has fastai's by name, and the user's by index in its code."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fastai_fasttok import _pickles
from fastai_fasttok.engines import stock_rules
from fastai_fasttok.errors import InputTypeError, RuleError
from fastai_fasttok.recipe import Recipe, module_of, name_of
from fastai_fasttok.vocabularies import SPECIAL_TOKENS

Rule = Callable[[Any], Any]
RuleEntry = str | int

STAGES = {"pre_rules": stock_rules.PRE_RULES, "post_rules": stock_rules.POST_RULES}
_STOCK = stock_rules.PRE_RULES | stock_rules.POST_RULES
# No recipe has this rule, which fastai 1's `SPProcessor` applies before the others.
_STOCK["sp.strip_spaces"] = lambda text: text.strip(" ")
_MODULES = {1: "fastai.text.transform", 2: "fastai.text.core"}
_PREFIXES = {module: f"v{version}" for version, module in _MODULES.items()}
_PROBE = (
    " A Big AB-C  aaa bbbb so so so no no no no &amp; &lt;#39;#146;#36;nbsp;quot;<br /><unk>"
    'a/b #c \\ \\n \\" \n 1 @.@ 2 @-@ 3 @,@ 4... É '
)


@_pickles.named
class EachToken:
    """One of fastai 2's post-rules, which take one token, as a rule for a list of them."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule = rule
        self.__name__ = name_of(rule)

    def __call__(self, tokens: list[str]) -> list[str]:
        return list(map(self.rule, tokens))


def stock(version: int, stage: str) -> list[Rule]:
    return [rule for name, rule in STAGES[stage].items() if name.startswith(f"v{version}")]


def defaults(version: int, name: str) -> list[Any]:
    """fastai's "pre_rules", "post_rules" or "special_cases", with any edits if fastai is loaded."""
    fastai = sys.modules.get(_MODULES[version])
    if fastai is None:
        return stock(version, name) if name in STAGES else list(SPECIAL_TOKENS[1])
    if name == "special_cases":
        return list(fastai.defaults.text_spec_tok)
    if version == 1:
        return list(getattr(fastai.defaults, f"text_{name}"))
    if name == "pre_rules":
        return list(fastai.defaults.text_proc_rules)
    return [
        stock_rules.v2_replace_space if rule is fastai.replace_space else EachToken(rule)
        for rule in fastai.defaults.text_postproc_rules
    ]


def of(recipe: Recipe, stage: str) -> list[Rule]:
    return resolve_rules(recipe.settings.get(stage, ()), recipe.code)


def replaced(recipe: Recipe, changes: Mapping[str, Sequence[Rule]]) -> Recipe:
    """`recipe` with other rules at some stages. Code that isn't a rule stays first in `code`."""
    stages = [stage for stage in STAGES if stage in recipe.settings]
    entries = {entry for stage in stages for entry in recipe.settings[stage]}
    code = [item for index, item in enumerate(recipe.code) if index not in entries]
    new = {s: describe_rules(changes.get(s, of(recipe, s)), s, code) for s in stages}
    return Recipe(recipe.kind, {**recipe.settings, **new}, tuple(code))


def spans_of(
    parts: Mapping[str, Sequence[Rule]], lists: Mapping[str, Sequence[Rule]]
) -> dict[str, range]:
    """For each stage, the indices of its `parts` in its `lists`, if they occur there together."""
    spans = {stage: _span_of(part, lists[stage]) for stage, part in parts.items()}
    return {stage: span for stage, span in spans.items() if span is not None}


def _span_of(part: Sequence[Rule], rules: Sequence[Rule]) -> range | None:
    starts = (i for i in range(len(rules) + 1) if list(rules[i : i + len(part)]) == list(part))
    return next((range(start, start + len(part)) for start in starts), None)


def adds_bos(rules: Sequence[Rule]) -> bool:
    return stock_rules.v2_lowercase in rules


def describe_rules(rules: Iterable[Rule], argument: str, code: list[Any]) -> list[RuleEntry]:
    """The recipe's entries for `pre_rules` or `post_rules`. A user's rule is added to `code`."""
    entries: list[RuleEntry] = []
    for rule in rules:
        if not callable(rule):
            raise InputTypeError(f"{argument} must be a list of functions, but it holds {rule!r}.")
        name = stock_name(rule, STAGES[argument])
        entries.append(len(code) if name is None else name)
        if name is None:
            code.append(rule)
    return entries


def stock_name(rule: Rule, known: dict[str, Rule]) -> str | None:
    for name, stock_rule in known.items():
        if rule is stock_rule:
            return name
    version = _PREFIXES.get(module_of(rule))
    name = f"{version}.{rule.__code__.co_name}" if version else ""
    if name not in known:
        return None
    # Another release of fastai, or a patched constant, may give the same name another meaning.
    probe = _PROBE.split(" ") if name in stock_rules.POST_RULES else _PROBE
    return name if name != "v2.replace_space" and rule(probe) == known[name](probe) else None


def resolve_rules(entries: Iterable[RuleEntry], code: Sequence[Any]) -> list[Rule]:
    return [_STOCK[entry] if isinstance(entry, str) else code[entry] for entry in entries]


def apply_rules(
    rules: Sequence[Rule], rows: Iterable[Any], first_row: int, gives: type
) -> list[Any]:
    """Pass each row through `rules`, the last of which must return the type `gives`."""
    return [apply_to_row(rules, value, row, gives) for row, value in enumerate(rows, first_row)]


def apply_to_row(rules: Sequence[Rule], value: Any, row: int, gives: type) -> Any:
    for rule in rules:
        try:
            value = rule(value)
            if gives is not str and type(value) is not list and rule is rules[-1]:
                # Inside the `try`, because a generator runs, and raises, only when it is read.
                are_tokens = isinstance(value, Iterable) and not isinstance(value, str)
                value = list(value) if are_tokens else value
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise RuleError(f"{name_of(rule)} failed on row {row} with {cause}") from error
    if not isinstance(value, gives):
        wanted = "a string" if gives is str else "a list of strings"
        raise RuleError(
            f"{name_of(rules[-1])} returned {type(value).__name__} for row {row}. "
            f"Make it return {wanted}."
        )
    return value


def label_of(rule: Rule) -> str:
    """fastai's own name for one of its rules, or the name of the user's."""
    return next(
        (name[3:] for name, stock_rule in _STOCK.items() if stock_rule is rule), name_of(rule)
    )
