"""One column of `encode_padded`'s input, of texts or of lists of words, as bare tokens."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain, pairwise, starmap
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastai_fasttok.corpus import Offsets, offsets_of
from fastai_fasttok.engines.base import RunEngine
from fastai_fasttok.engines.models.layout import Located, Spans
from fastai_fasttok.errors import InputError, InputTypeError, RuleError
from fastai_fasttok.texts import Texts, require_equally_long

if TYPE_CHECKING:
    from fastai_fasttok.engines.models.engine import ModelEngine


class Wanted(NamedTuple):
    """What is to be known of each token, beside its id."""

    spans: bool
    words: bool


def encode_texts(
    engine: ModelEngine, column: Texts, run: RunEngine, wanted: Wanted
) -> tuple[Spans, Located]:
    [column] = engine.columns_of(column)
    ids, offsets = run(engine.encoder, column)
    located = engine.locate(column, ids, offsets, wanted.words) if any(wanted) else Located()
    return Spans.of(ids, offsets), located


def encode_words(
    engine: ModelEngine, column: Texts, run: RunEngine, wanted: Wanted
) -> tuple[Spans, Located]:
    """Each word is encoded as a text of its own."""
    rows = column.columns[0]
    firsts = offsets_of([len(row) for row in rows])
    words = Texts.check([list(chain.from_iterable(rows))])
    wanted = wanted._replace(words=False)
    try:
        (ids, starts, lengths), located = encode_texts(engine, words, run, wanted)
    except (InputError, RuleError):
        _name_the_row(engine, words.strings(), firsts, run, wanted)
        raise
    numbers = np.arange(len(words)) - firsts[:-1].repeat(np.diff(firsts))
    offsets = np.append(starts, len(ids))[firsts]
    return Spans.of(ids, offsets), located._replace(words=numbers.repeat(lengths))


def _name_the_row(
    engine: ModelEngine, words: list[str], firsts: Offsets, run: RunEngine, wanted: Wanted
) -> None:
    """Raise the error again, with the word's row where it had the word's own number."""
    for row, (start, stop) in enumerate(pairwise(firsts)):
        for word in words[start:stop]:
            encode_texts(engine, Texts([[word]], first_row=row), run, wanted)


def check_words(columns: Iterable[Any]) -> Texts:
    """The user's columns, whose every row must be a list of strings."""
    checked = [list(starmap(_words_of, enumerate(_rows_of(column)))) for column in columns]
    require_equally_long(checked)
    return Texts(checked)


def _rows_of(column: Any) -> Any:
    return column.to_pylist() if hasattr(column, "to_pylist") else column


def _words_of(row: int, value: Any) -> list[str]:
    is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping | set)
    words: list[Any] = list(value) if is_list else [None]
    if not all(isinstance(word, str) for word in words):
        raise InputTypeError(
            f"With is_split_into_words=True each row is a list of strings, but row {row} is "
            f"{value!r:.60}. Pass [[word, ...], ...]."
        )
    return words
