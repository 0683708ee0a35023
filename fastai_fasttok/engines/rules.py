"""Rules in recipes: fastai's own by name, the user's by their place in the recipe's code."""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastai_fasttok.engines import stock_rules
from fastai_fasttok.errors import InputTypeError, RuleError

Rule = Callable[[Any], Any]
RuleEntry = str | int

_STOCK = stock_rules.PRE_RULES | stock_rules.POST_RULES
_GENERATIONS = {"fastai.text.transform": "v1", "fastai.text.core": "v2"}
_PROBE = (
    " A Big AB-C  aaa bbbb so so so no no no no &amp; &lt;#39;#146;#36;nbsp;quot;<br /><unk>"
    'a/b #c \\ \\n \\" \n 1 @.@ 2 @-@ 3 @,@ 4... É '
)


def v1_defaults() -> tuple[list[Rule], list[Rule], list[str]]:
    """fastai 1's pre-rules, post-rules and special cases as they stand now, if it is loaded."""
    fastai = sys.modules.get("fastai.text.transform")
    if fastai is None:
        pre, post = stock_rules.PRE_RULES, stock_rules.POST_RULES
        return _of("v1", pre), _of("v1", post), list(stock_rules.V1_SPECIAL_CASES)
    defaults = fastai.defaults
    return defaults.text_pre_rules, defaults.text_post_rules, defaults.text_spec_tok


def v2_defaults() -> tuple[list[Rule], list[Rule]]:
    """fastai 2's stock pre-rules and post-rules."""
    return _of("v2", stock_rules.PRE_RULES), _of("v2", stock_rules.POST_RULES)


def _of(generation: str, rules: dict[str, Rule]) -> list[Rule]:
    return [rule for name, rule in rules.items() if name.startswith(generation)]


def describe_rules(rules: Iterable[Rule], argument: str, code: list[Any]) -> list[RuleEntry]:
    """The recipe's entries for `pre_rules` or `post_rules`. The user's own are added to `code`."""
    known = stock_rules.POST_RULES if argument == "post_rules" else stock_rules.PRE_RULES
    entries: list[RuleEntry] = []
    for rule in rules:
        if not callable(rule):
            raise InputTypeError(f"{argument} must be a list of functions, but it holds {rule!r}.")
        name = stock_name(rule, known)
        entries.append(len(code) if name is None else name)
        if name is None:
            code.append(rule)
    return entries


def stock_name(rule: Rule, known: dict[str, Rule]) -> str | None:
    for name, ours in known.items():
        if rule is ours:
            return name
    # A wrapper copies a function's name and module, but not its code's name or its globals.
    generation = _GENERATIONS.get(getattr(rule, "__globals__", {}).get("__name__", ""))
    name = f"{generation}.{rule.__code__.co_name}" if generation else ""
    if name not in known:
        return None
    # Another release of fastai, or a patched constant, may give the same name another meaning.
    probe = _PROBE.split(" ") if name in stock_rules.POST_RULES else _PROBE
    return name if name != "v2.replace_space" and rule(probe) == known[name](probe) else None


def resolve_rules(entries: Iterable[RuleEntry], code: Sequence[Any]) -> list[Rule]:
    return [_STOCK[entry] if isinstance(entry, str) else code[entry] for entry in entries]


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def apply_rules(
    rules: Sequence[Rule], rows: Iterable[Any], first_row: int, gives: type
) -> list[Any]:
    """Pass each row through `rules`, which must end in a `str`, or in a `list` of them."""
    results = []
    for row, value in enumerate(rows, first_row):
        for rule in rules:
            try:
                value = rule(value)
                if gives is list and rule is rules[-1] and isinstance(value, Iterable):
                    # Here, because a generator does its work, and raises, only when it is read.
                    value = value if isinstance(value, str | list) else list(value)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise RuleError(f"{name_of(rule)} failed on row {row} with {cause}") from error
        if not isinstance(value, gives):
            wanted = "a string" if gives is str else "a list of strings"
            raise RuleError(
                f"{name_of(rules[-1])} returned {type(value).__name__} for row {row}. "
                f"Make it return {wanted}."
            )
        results.append(value)
    return results
