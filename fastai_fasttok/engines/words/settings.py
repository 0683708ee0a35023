"""The stored settings of a recipe for prose."""

from typing import Any, Literal, TypedDict

from fastai_fasttok.engines.rules import RuleEntry


class SplitterSettings(TypedDict, total=False):
    # spaCy's rule-based tokenizer; any other that returns a `Doc`; what makes an object with
    # fastai's `BaseTokenizer` methods; or a function from a text to its tokens.
    type: Literal["spacy", "segmenter", "class", "function"]
    lang: str
    has_code: bool
    spacy_version: str
    # The rest is for "spacy" only. Each pattern is its source and its flags.
    algorithm: int | None
    faster_heuristics: bool
    patterns: dict[str, list[Any]]
    exceptions: dict[str, list[str]]


class _SubclassSettings(TypedDict, total=False):
    # The last of the recipe's code is a subclass's method, through which every text goes.
    has_process_text: bool


class WordSettings(_SubclassSettings):
    splitter: SplitterSettings
    pre_rules: list[RuleEntry]
    post_rules: list[RuleEntry]
    special_cases: list[str]
    protect: list[str]
