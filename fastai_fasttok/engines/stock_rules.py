"""Python versions of fastai's default rules, which need neither fastai nor a compiler.

Their quirks (`&amp;` becomes `&&`) are kept: pretrained vocabularies rely on them.
"""

import html
import re
from collections.abc import Callable, Iterable
from typing import Any

from fastai_fasttok import _pickles

_REPLACEMENTS = (
    ("#39;", "'"),
    ("amp;", "&"),
    ("#146;", "'"),
    ("nbsp;", " "),
    ("#36;", "$"),
    ("\\n", "\n"),
    ("quot;", "'"),
    ("<br />", "\n"),
    ('\\"', '"'),
    ("<unk>", "xxunk"),
    (" @.@ ", "."),
    (" @-@ ", "-"),
)
V1_REPLACEMENTS = (*_REPLACEMENTS, (" @,@ ", ","), ("\\", " \\ "))
V2_REPLACEMENTS = (*_REPLACEMENTS, ("...", " …"))


@_pickles.named
def fix_html(text: str) -> str:
    return rm_useless_spaces(_fix_html(text, V1_REPLACEMENTS))


@_pickles.named
def replace_rep(text: str) -> str:
    return _replace_rep(text, at_least=4)


@_pickles.named
def replace_wrep(text: str) -> str:
    def counted(run: re.Match[str]) -> str:
        unit = run["unit"]
        return f" xxwrep {len(run[0][len(unit) :].split()) + 1} {unit} "

    return re.sub(r"\b(?P<unit>\w+\W+)(?P=unit){3,}", counted, text)


@_pickles.named
def spec_add_spaces(text: str) -> str:
    return _spec_add_spaces(text, "/#\n")


@_pickles.named
def rm_useless_spaces(text: str) -> str:
    return re.sub("(?<= ) +", "", text)


@_pickles.named
def replace_all_caps(tokens: Iterable[str]) -> list[str]:
    def marked(token: str) -> tuple[str, ...]:
        return ("xxup", token.lower()) if len(token) > 1 and token.isupper() else (token,)

    return [piece for token in tokens for piece in marked(token)]


@_pickles.named
def deal_caps(tokens: Iterable[str]) -> list[str]:
    def marked(token: str) -> tuple[str, ...]:
        capitalized = token[0].isupper() and token[1:].islower()
        return ("xxmaj", token.lower()) if capitalized else (token.lower(),)

    return [piece for token in tokens if token for piece in marked(token)]


@_pickles.named
def v2_fix_html(text: str) -> str:
    return _fix_html(text, V2_REPLACEMENTS)


@_pickles.named
def v2_replace_rep(text: str) -> str:
    return _replace_rep(text, at_least=3)


@_pickles.named
def v2_replace_wrep(text: str) -> str:
    def counted(run: re.Match[str]) -> str:
        return f" xxwrep {len(run['words'].split())} {run['word']} {run['after']}"

    pattern = r"(?:\s|^)(?P<words>(?P<word>\w+)(?:\s+(?P=word)){2,})(?P<after>\W|$)"
    return re.sub(pattern, counted, text)


@_pickles.named
def v2_spec_add_spaces(text: str) -> str:
    return _spec_add_spaces(text, "/#\\")


@_pickles.named
def v2_replace_all_caps(text: str) -> str:
    return _replace_all_caps_or_maj(text, "xxup", without="a-z")


@_pickles.named
def v2_replace_maj(text: str) -> str:
    return _replace_all_caps_or_maj(text, "xxmaj", without="A-Z")


@_pickles.named
def v2_lowercase(text: str) -> str:
    return "xxbos " + text.lower().strip()


@_pickles.named
def v2_replace_space(tokens: Iterable[str]) -> list[str]:
    return [token.replace(" ", "▁") for token in tokens]


def _fix_html(text: str, replacements: Iterable[tuple[str, str]]) -> str:
    for before, after in replacements:
        text = text.replace(before, after)
    return html.unescape(text)


def _replace_rep(text: str, at_least: int) -> str:
    pattern = rf"(?P<c>\S)(?P=c){{{at_least - 1},}}"
    return re.sub(pattern, lambda run: f" xxrep {len(run[0])} {run['c']} ", text)


def _spec_add_spaces(text: str, characters: str) -> str:
    for character in characters:
        text = text.replace(character, f" {character} ")
    return text


def _replace_all_caps_or_maj(text: str, marker: str, without: str) -> str:
    def marked(word: re.Match[str]) -> str:
        return (f"{marker} " if len(word[0]) > 1 else "") + word[0].lower()

    return re.sub(rf"(?<!\S)[A-Z][^{without}\s]*(?!\S)", marked, text)


# The keys are stored in recipes: the version of fastai, and its name for the rule.
PRE_RULES: dict[str, Callable[[Any], Any]] = {
    "v1.fix_html": fix_html,
    "v1.replace_rep": replace_rep,
    "v1.replace_wrep": replace_wrep,
    "v1.spec_add_spaces": spec_add_spaces,
    "v1.rm_useless_spaces": rm_useless_spaces,
    "v2.fix_html": v2_fix_html,
    "v2.replace_rep": v2_replace_rep,
    "v2.replace_wrep": v2_replace_wrep,
    "v2.spec_add_spaces": v2_spec_add_spaces,
    "v2.rm_useless_spaces": rm_useless_spaces,
    "v2.replace_all_caps": v2_replace_all_caps,
    "v2.replace_maj": v2_replace_maj,
    "v2.lowercase": v2_lowercase,
}
POST_RULES: dict[str, Callable[[Any], Any]] = {
    "v1.replace_all_caps": replace_all_caps,
    "v1.deal_caps": deal_caps,
    "v2.replace_space": v2_replace_space,
}
