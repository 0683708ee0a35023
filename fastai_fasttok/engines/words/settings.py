"""The stored settings of a recipe for natural language."""

from typing import Any, Literal, TypedDict

from fastai_fasttok.engines.rules import RuleEntry


class SplitterSettings(TypedDict, total=False):
    # In order: spaCy's rule-based tokenizer; another tokenizer that returns a `Doc`; a class or
    # factory like fastai's `BaseTokenizer`; a function from a text to its tokens; and a model.
    type: Literal["spacy", "segmenter", "class", "function", "sentencepiece"]
    lang: str
    has_code: bool
    spacy_version: str
    # For "sentencepiece": the model's bytes in base64, and whether the rules run as in fastai 1's
    # `SPProcessor`, whose post-rules change the words that the model then splits.
    model: str
    post_rules_first: bool
    # The rest is for "spacy" only. Each pattern is its source and its flags.
    algorithm: int | None
    faster_heuristics: bool
    patterns: dict[str, list[Any]]
    exceptions: dict[str, list[str]]


class _SubclassSettings(TypedDict, total=False):
    # Whether the last item of the recipe's code is a subclass's `process_text` method.
    has_process_text: bool


class WordSettings(_SubclassSettings):
    splitter: SplitterSettings
    pre_rules: list[RuleEntry]
    post_rules: list[RuleEntry]
    special_cases: list[str]
    protect: list[str]
