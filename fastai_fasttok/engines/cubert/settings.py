"""The options of the CuBERT tokenizer, checked once and kept in its recipe."""

from collections.abc import Collection, Iterable, Mapping
from itertools import permutations
from typing import Any, NamedTuple

from fastai_fasttok.checks import as_list, whole_number
from fastai_fasttok.engines.model_rows import read_length
from fastai_fasttok.errors import InputError, InputTypeError, require_version

SETTINGS_VERSION = 2
# In the order of the lexer's `Kind`. The first four are never cut into pieces.
KINDS = (
    *("KEYWORD", "PUNCTUATION", "NEWLINE", "EOS"),
    *("IDENTIFIER", "NUMBER", "STRING", "COMMENT", "ERROR"),
)
NEWLINE = "___NEWLINE___"
SENTINEL = "^"
DEFAULT_MAPPINGS = {"\n": "___NLCHAR___", "\r": "___CR___", SENTINEL: "___CARET___"}


class CubertSettings(NamedTuple):
    """The fields are the keys of a stored recipe's settings."""

    vocabulary: list[str] | None
    skip_kinds: list[str]
    reserved_words: list[str]
    max_piece_length: int
    mappings: dict[str, str]


def check_settings(
    vocabulary: list[str] | None,
    skip_kinds: Collection[str],
    reserved_words: Collection[str],
    max_piece_length: int,
    mappings: Mapping[str, str] | None,
) -> CubertSettings:
    """Check the arguments and sort them, so that equal tokenizers have equal recipes."""
    kinds = _sorted_strings(skip_kinds, "skip_kinds")
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise InputError(f"skip_kinds holds {unknown[0]!r}. Choose among {', '.join(KINDS)}.")
    return CubertSettings(
        vocabulary,
        kinds,
        _sorted_strings(reserved_words, "reserved_words"),
        whole_number("max_piece_length", max_piece_length, 1),
        _check_mappings(DEFAULT_MAPPINGS if mappings is None else mappings),
    )


def stored_settings(settings: CubertSettings, max_length: int | None) -> dict[str, Any]:
    if max_length is not None:
        if settings.vocabulary is None:
            raise InputError("max_length counts a model's ids. Pass its vocabulary file as vocab=.")
        max_length = read_length("max_length", max_length, 1)
    return {"version": SETTINGS_VERSION, "max_length": max_length, **settings._asdict()}


def read_settings(stored: Mapping[str, Any]) -> tuple[CubertSettings, int | None]:
    require_version("This CuBERT tokenizer", stored["version"], SETTINGS_VERSION)
    settings = CubertSettings(*(stored[key] for key in CubertSettings._fields))
    return settings, stored["max_length"]


def _sorted_strings(values: Iterable[str], argument: str) -> list[str]:
    strings = as_list(argument, values)
    for value in strings:
        if not isinstance(value, str):
            raise InputTypeError(f"{argument} takes a list of strings, but got {value!r}.")
    return sorted(set(map(str, strings)))


def _check_mappings(mappings: Mapping[str, str]) -> dict[str, str]:
    """Refuse mappings that `decode` could not reverse."""
    if not isinstance(mappings, Mapping) or not all(
        isinstance(text, str) for pair in mappings.items() for text in pair
    ):
        raise InputTypeError(
            f"mappings takes a dict from characters to strings, such as {DEFAULT_MAPPINGS}."
        )
    if SENTINEL not in mappings:
        raise InputError(f"mappings needs the key {SENTINEL!r}, which marks a continued token.")
    for key, value in mappings.items():
        if len(key) != 1:
            raise InputError(f"The keys of mappings must be single characters, not {key!r}.")
        if not value or not mappings.keys().isdisjoint(value):
            raise InputError(
                f"mappings turns {key!r} into {value!r}. Choose a replacement that isn't empty "
                "and holds none of the keys."
            )
    for inner, outer in permutations(mappings.values(), 2):
        if inner in outer:
            raise InputError(
                f"In mappings, {outer!r} contains {inner!r}. Choose replacements that differ, "
                "none of them within another."
            )
    return dict(sorted(mappings.items()))
