"""A corpus as data for either version of fastai: its tokenizer, its columns and its checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from fastai_fasttok.core.corpus import TokenizedCorpus, recorded_recipe, recorded_text_columns
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer, tokenizer_for
from fastai_fasttok.engines import build_engine, rules
from fastai_fasttok.engines.model_rows import SPECIAL
from fastai_fasttok.errors import InputError, InputTypeError, warn
from fastai_fasttok.recipe import Recipe, name_of, outline_of
from fastai_fasttok.texts import Markers

_ROWS_SAMPLED = 16
_HOW_TO_ADD_BOS = {
    1: 'To add xxbos, write tokenizer.encode("xxbos " + df["text"]), or make the corpus with '
    "encode_files or `fasttok encode`, which add it by default.",
    2: "To add xxbos, encode with fastai 2's rules: FastTokenizer(fastai=2).encode(texts), "
    "encode_files(..., fastai=2) or `fasttok encode --fastai 2`.",
}


def require_corpus(name: str, corpus: Any) -> None:
    if not isinstance(corpus, TokenizedCorpus):
        raise InputTypeError(
            f"{name}= takes a TokenizedCorpus, not {type(corpus).__name__}. Open one with "
            "TokenizedCorpus.load(path), or make one with encode_files or a FastTokenizer's encode."
        )


def tokenizer_of(corpus: TokenizedCorpus, given: Any, fastai: int) -> FastTokenizer:
    """The tokenizer that made `corpus`, which new texts need at prediction time."""
    recipe = corpus.recipe
    if given is not None:
        tokenizer = as_tokenizer(given)
        if recorded_recipe(corpus) and _has_other_tokenizer(corpus, tokenizer):
            raise InputError(
                "tokenizer= is not the one that made this corpus, so new texts would get other "
                "tokens than its rows did. "
                + ("Leave tokenizer= out." if recipe else "Pass the one that made it.")
            )
    elif recipe is None:
        raise InputError(
            "This corpus doesn't store its tokenizer, because that tokenizer runs your own code. "
            "Pass the FastTokenizer that made the corpus as tokenizer=."
        )
    elif (made_for := recipe.rules_version) not in (None, fastai) and recipe.kind == "words":
        raise InputError(
            f"This corpus has fastai {made_for}'s tokens, which differ from those that fastai "
            f"{fastai}'s pretrained models know. Make it again with fastai={fastai} (--fastai "
            f"{fastai}). To train on these tokens, pass the tokenizer that made them as tokenizer=."
        )
    else:
        tokenizer = tokenizer_for(EncodingPipeline.recovered(recipe))
    if _has_bos(corpus, tokenizer) is False:
        warn(
            "This corpus's rows lack xxbos, so new texts get none either. fastai's pretrained "
            f"models expect it. {_HOW_TO_ADD_BOS[fastai]}"
        )
    return tokenizer


def text_columns_of(
    corpus: TokenizedCorpus, given: Any, keyword: str
) -> tuple[str | None, ...] | None:
    """The name of each text column that made `corpus`, or None for a column without one.

    `given` is the value of the user's `keyword`. The result is None if the corpus doesn't record
    its columns, the user hasn't named them, and training doesn't depend on them.
    """
    recorded = recorded_text_columns(corpus)
    if given is None:
        if recorded is None and _may_hold_pairs(corpus):
            ask_for_text_columns(keyword)
        return recorded
    names = (given,) if isinstance(given, str) or np.ndim(given) == 0 else tuple(given)
    if recorded is not None and len(recorded) != len(names):
        raise InputError(
            f"{keyword.rstrip('=')}= names {len(names)} text column(s), but this corpus was made "
            f"of {len(recorded)}. Name that many, or leave it out."
        )
    if recorded and _are_reordered(recorded, names):
        raise InputError(
            f"This corpus was made of the columns {list(recorded)}, in that order. "
            f"Leave {keyword.rstrip('=')}= out, or encode the texts again."
        )
    return names


def _are_reordered(names: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether a column is in both lists, but in different places. One may have been renamed."""
    first, second = ([str(name).strip().lower() for name in each] for each in (names, others))
    return any(a != b and (a in second or b in first) for a, b in zip(first, second, strict=True))


def ask_for_text_columns(keyword: str) -> NoReturn:
    raise InputError(
        "This corpus doesn't record which text columns it was made of. Name them when you make the "
        f"data from it, as in {keyword.rstrip('=')}=['title', 'text'], or encode the texts again."
    )


def _may_hold_pairs(corpus: TokenizedCorpus) -> bool:
    """Whether the first row has as many of the model's separators as a pair has."""
    if corpus.recipe is None or not corpus.recipe.is_for_a_model or len(corpus) == 0:
        return False
    engine: Any = build_engine(corpus.recipe)
    single, pair = (
        [i for i, c in zip(t.ids, t.columns, strict=True) if c == SPECIAL]
        for t in map(engine.special_tokens, (1, 2))
    )
    return len(pair) > len(single) and int(np.isin(corpus[0], pair).sum()) >= len(pair)


def has_written_bos(corpus: TokenizedCorpus, tokenizer: FastTokenizer) -> bool:
    """Whether the rows' `xxbos` was in the user's texts, and came from no option or rule."""
    is_from_rules = corpus.recipe and rules.adds_bos(rules.of(corpus.recipe, "pre_rules"))
    if corpus.markers.bos or is_from_rules or not _has_bos(corpus, tokenizer):
        return False
    return "xxbos" not in "".join(tokenizer.process_text("A text."))


def require_like_training(
    corpus: TokenizedCorpus,
    name: str,
    tokenizer: FastTokenizer,
    markers: Markers,
    fastai: int,
    text_columns: Sequence[Any] | None = None,
) -> None:
    """Check a validation or test corpus against how the training rows were made."""
    wants_bos = markers.bos or rules.adds_bos(rules.of(tokenizer.pipeline.recipe, "pre_rules"))
    columns = recorded_text_columns(corpus)
    if _has_other_tokenizer(corpus, tokenizer):
        problem = "was made with another tokenizer than the training rows"
    elif wants_bos and _has_bos(corpus, tokenizer) is False:
        raise InputError(
            f"The {name} corpus's rows lack xxbos, which the training rows start with. "
            f"{_HOW_TO_ADD_BOS[fastai]}"
        )
    elif (corpus.markers.bos and not wants_bos) or corpus.markers[1:] != markers[1:]:
        problem = "differs from the training rows in xxbos, xxeos or xxfld"
    elif columns and text_columns and len(columns) != len(text_columns):
        count = len(text_columns)
        problem = f"was made of {len(columns)} text column(s), and the training rows {count}"
    elif columns and text_columns and _are_reordered(columns, text_columns):
        problem = f"has the text columns {list(columns)}, and training had {list(text_columns)}"
    else:
        return
    raise InputError(f"The {name} corpus {problem}. Make both with the same tokenizer and options.")


def _has_other_tokenizer(corpus: TokenizedCorpus, tokenizer: FastTokenizer) -> bool:
    recipe, other = recorded_recipe(corpus), tokenizer.pipeline.recipe
    if recipe is None:
        # Only a corpus that was made with the user's code can lack its recipe.
        model = tokenizer.pipeline.vocabulary
        return not other.code or bool(model and list(corpus.lazy_itos) != model.itos)
    if _settings(recipe) != _settings(other):
        return True
    if corpus.recipe is None:
        return recipe.code != outline_of(other).code
    return recipe.code != other.code and _code_of(recipe) != _code_of(other)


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
    # A user's rule may put another token first, and SentencePiece may split `xxbos`.
    starts = [[corpus.lazy_itos[i] for i in ids[:6].tolist()] for ids in rows if len(ids)]
    return all("xxbos" in "".join(start) for start in starts) if starts else None


def _settings(recipe: Recipe) -> Any:
    """The settings that decide the tokens, whichever fastai was imported and wherever stored."""
    # An outline has names in place of its code, which is compared separately.
    settings = dict(rules.replaced(replace(recipe, code=(id,) * len(recipe.code)), {}).settings)
    splitter, cases = dict(settings.pop("splitter", {})), settings.pop("special_cases", ())
    if "exceptions" in splitter:
        # fastai 2's `SpacyTokenizer` has already added the special cases to spaCy's exceptions.
        splitter["exceptions"] = {**splitter["exceptions"], **{case: [case] for case in cases}}
        splitter["spacy_version"], cases = None, ()
    return recipe.kind, settings, splitter, set(cases)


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
    from fastai_fasttok.store.tables import choose_columns  # it loads pyarrow

    table = choose_columns(corpus.columns, names, len(corpus))
    frame = table.to_pandas()
    for index, (_, column) in enumerate(frame.items()):
        # Integers with missing values become floats, which lose the last digits of large ones.
        if column.dtype.kind == "f" and column.hasnans and column.abs().max() >= 2**53:
            exact = table[index].to_pandas(integer_object_nulls=True)
            frame.isetitem(index, exact.mask(exact.isna()).to_numpy())  # fastai skips NaN, not None
    return frame
