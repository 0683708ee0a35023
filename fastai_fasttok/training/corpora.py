"""A corpus as data for either version of fastai: its rows of ids, its tokenizer and its labels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer, tokenizer_for
from fastai_fasttok.engines import rules
from fastai_fasttok.errors import InputError, require_version, warn
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.recipe import Recipe, name_of
from fastai_fasttok.texts import Markers

PICKLE_VERSION = 1
_ROWS_SAMPLED = 16
_HOW_TO_ADD_BOS = {
    1: 'To add xxbos, write tokenizer.encode("xxbos " + df["text"]), or make the corpus with '
    "encode_files or `fasttok encode`, which add it by default.",
    2: "To add xxbos, encode with fastai 2's rules: FastTokenizer(fastai=2).encode(texts), "
    "encode_files(..., fastai=2) or `fasttok encode --fastai 2`.",
}


@_pickles.named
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
        tokenizer = tokenizer_for(EncodingPipeline.recovered(recipe))
    else:
        raise InputError(
            "This corpus doesn't store its tokenizer, because that tokenizer runs your own code. "
            "Pass the FastTokenizer that made the corpus as tokenizer=."
        )
    if (
        recipe is not None
        and not recipe.code
        and _settings(recipe) != _settings(tokenizer.pipeline.recipe)
    ):
        warn(
            "tokenizer= is not the one that made this corpus, so new texts may get other tokens "
            "than its rows did. Leave tokenizer= out."
        )
    made_for = (recipe or tokenizer.pipeline.recipe).rules_version
    lacks_bos = _has_bos(corpus, tokenizer) is False
    if made_for not in (None, fastai) and tokenizer.pipeline.is_natural_language:
        warn(
            f"This corpus has fastai {made_for}'s tokens, which differ from those that fastai "
            f"{fastai}'s pretrained models know. Make it again with fastai={fastai} "
            f"(--fastai {fastai})."
            + (f" Its rows also lack xxbos. {_HOW_TO_ADD_BOS[fastai]}" if lacks_bos else "")
        )
    elif lacks_bos:
        warn(
            "This corpus's rows lack xxbos, which from_df puts first in each row and fastai's "
            f"pretrained models expect there. {_HOW_TO_ADD_BOS[fastai]}"
        )
    return tokenizer


def has_written_bos(corpus: TokenizedCorpus, tokenizer: FastTokenizer) -> bool:
    """Whether the rows' `xxbos` was in the user's texts, and came from no option or rule."""
    is_from_rules = corpus.recipe and rules.adds_bos(rules.of(corpus.recipe, "pre_rules"))
    if corpus.markers.bos or is_from_rules or not _has_bos(corpus, tokenizer):
        return False
    return "xxbos" not in tokenizer.process_text("A text.")


def require_like_training(
    corpus: TokenizedCorpus, name: str, tokenizer: FastTokenizer, markers: Markers, fastai: int
) -> None:
    """Check a validation or test corpus against the training rows' `tokenizer` and `markers`."""
    recipe, training = corpus.recipe, tokenizer.pipeline.recipe
    wants_bos = markers.bos or rules.adds_bos(rules.of(training, "pre_rules"))
    if wants_bos and _has_bos(corpus, tokenizer) is False:
        warn(
            f"The {name} corpus's rows lack xxbos, which the training rows start with. "
            f"{_HOW_TO_ADD_BOS[fastai]}"
        )
    elif (
        (corpus.markers.bos and not wants_bos)
        or corpus.markers.eos != markers.eos
        or corpus.markers.fields != markers.fields
        or _has_other_rules(recipe, training)
    ):
        warn(
            f"The {name} corpus was made with another tokenizer than the training rows, or differs "
            "from them in xxbos, xxeos or xxfld. Make both with the same tokenizer and options."
        )


def _has_other_rules(recipe: Recipe | None, training: Recipe) -> bool:
    if recipe is None:
        # A corpus is stored without its recipe if that holds the user's code.
        return not training.code
    return _settings(recipe) != _settings(training) or _code_of(recipe) != _code_of(training)


def _code_of(recipe: Recipe) -> Any:
    """A key for the user's rules in a recipe, which stays the same after an export is loaded."""
    from fastai_fasttok.store.fingerprint import NoFingerprint, recipe_key  # it loads pyarrow

    try:
        return recipe_key(Recipe(recipe.kind, {}, recipe.code))
    except NoFingerprint:
        return list(map(name_of, recipe.code))


def _has_bos(corpus: TokenizedCorpus, tokenizer: FastTokenizer) -> bool | None:
    """Whether the rows start with `xxbos`. None if they are a model's ids, source code or empty."""
    if not tokenizer.pipeline.is_natural_language:
        return None
    if corpus.markers.bos:
        return True
    rows = (corpus[row] for row in range(0, len(corpus), len(corpus) // _ROWS_SAMPLED + 1))
    # Look at three tokens, since a user's rule may put another token before `xxbos`.
    starts = [[corpus.lazy_itos[i] for i in ids[:3].tolist()] for ids in rows if len(ids)]
    return all("xxbos" in start for start in starts) if starts else None


def _settings(recipe: Recipe) -> dict[str, Any]:
    """A recipe's settings, without differences that come only from which fastai was imported."""
    settings = rules.replaced(recipe, {}).settings
    splitter, cases = settings.get("splitter", {}), set(settings.get("special_cases", ()))
    if "exceptions" in splitter:
        # fastai 2's `SpacyTokenizer` has already added the special cases to spaCy's exceptions.
        exceptions = {**splitter["exceptions"], **{case: [case] for case in cases}}
        return {**settings, "splitter": {**splitter, "exceptions": exceptions}, "special_cases": ()}
    return {**settings, "special_cases": cases}


def label_frame(corpus: TokenizedCorpus, names: list[Any]) -> Any:
    """The corpus's columns of these `names`, as a pandas DataFrame."""
    present = [] if corpus.columns is None else corpus.columns.column_names
    absent = [name for name in names if name not in present]
    if absent:
        raise InputError(
            f"The corpus has no column {absent[0]!r}; it has {present or 'none'}. "
            "Name the label column with label_col= (label_cols= in fastai 1). To store labels, "
            "use corpus.save(path, columns=df[[...]]), or --keep with `fasttok encode`."
        )
    table = corpus.columns.select(names)
    frame = table.to_pandas()
    for index, (_, column) in enumerate(frame.items()):
        # Integers with missing values become floats, which lose the last digits of large ones.
        if column.dtype.kind == "f" and column.hasnans and column.abs().max() >= 2**53:
            exact = table[index].to_pandas(integer_object_nulls=True)
            frame.isetitem(index, exact.mask(exact.isna()).to_numpy())  # fastai skips NaN, not None
    return frame
