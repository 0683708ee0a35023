"""A corpus seen through a vocabulary, for both fastai generations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets, TokenizedCorpus
from fastai_fasttok.engines.rules import generation_of, replaced
from fastai_fasttok.errors import InputError, require_version, warn
from fastai_fasttok.pipeline import Pipeline
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.tokenizer import FastTokenizer, as_tokenizer, tokenizer_for

PICKLE_VERSION = 1


class NumberedRows:
    """Chosen rows of a corpus, turned into a vocabulary's ids only when they are read."""

    def __init__(self, corpus: TokenizedCorpus, lookup: Ids, rows: NDArray[np.int64]) -> None:
        self.corpus = corpus
        self.lookup = lookup
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        if np.ndim(rows):
            return NumberedRows(self.corpus, self.lookup, rows)
        return self.lookup[self.corpus[int(rows)]]

    def __iter__(self) -> Iterator[UnreadRow]:
        # fastai walks through every row just to learn its length.
        return (UnreadRow(self, i, length) for i, length in enumerate(self.lengths.tolist()))

    @property
    def lengths(self) -> Offsets:
        return self.corpus.lengths[self.rows]

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved data", state.pop("version"), PICKLE_VERSION)
        vars(self).update(state)


class UnreadRow:
    """Acts as a row's array of ids, and knows its length without reading it."""

    __slots__ = ("_index", "_length", "_rows")

    def __init__(self, rows: NumberedRows, index: int, length: int) -> None:
        self._rows, self._index, self._length = rows, index, length

    def __len__(self) -> int:
        return self._length

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._rows[self._index], dtype)

    def __getitem__(self, index: Any) -> Any:
        return self.__array__()[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())


def tokenizer_of(corpus: TokenizedCorpus, given: Any, fastai: int) -> FastTokenizer:
    """The tokenizer that made `corpus`, which new texts need at prediction time."""
    recipe = corpus.recipe
    if given is not None:
        tokenizer = as_tokenizer(given)
    elif recipe is not None:
        tokenizer = tokenizer_for(Pipeline.recovered(recipe))
    else:
        raise InputError(
            "This corpus doesn't hold its tokenizer, because your own rules aren't stored with it. "
            "Pass the FastTokenizer that made it."
        )
    if recipe is not None and not recipe.code and _gist(recipe) != _gist(tokenizer.pipeline.recipe):
        warn(
            "tokenizer= is not the one that made this corpus, so new texts may get other tokens "
            "than its rows did. Leave tokenizer= out."
        )
    made_for = generation_of(recipe or tokenizer.pipeline.recipe)
    if made_for not in (None, fastai) and tokenizer.pipeline.is_prose:
        warn(
            f"This corpus has fastai {made_for}'s tokens, which differ from those that fastai "
            f"{fastai}'s pretrained models know. Make it again with fastai={fastai} "
            f"(--fastai {fastai})."
        )
    return tokenizer


def _gist(recipe: Recipe) -> dict[str, Any]:
    """Its settings, but for what depends on which fastai was loaded and changes no token."""
    settings = replaced(recipe, {}).settings
    return {**settings, "special_cases": set(settings.get("special_cases", ()))}


def label_frame(corpus: TokenizedCorpus, names: list[Any]) -> Any:
    """The corpus's columns of these `names`, as a pandas DataFrame."""
    present = [] if corpus.columns is None else corpus.columns.column_names
    absent = [name for name in names if name not in present]
    if absent:
        raise InputError(
            f"The corpus has no column {absent[0]!r}; it has {present or 'none'}. "
            "Store labels with it: corpus.save(path, columns=df[[...]])."
        )
    return corpus.columns.select(names).to_pandas()
