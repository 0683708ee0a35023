"""CuBERT's tokenizer for Python source code."""

import os
from collections.abc import Collection, Mapping

from fastai_fasttok import compiled
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.cubert.settings import Settings, check_settings
from fastai_fasttok.engines.cubert.vocabulary import read_entries
from fastai_fasttok.errors import FastTokError
from fastai_fasttok.recipe import Recipe

__all__ = ["build_engine", "make_recipe"]


def make_recipe(
    vocab: str | os.PathLike[str] | None,
    skip_kinds: Collection[str],
    reserved_words: Collection[str],
    max_piece_length: int,
    mappings: Mapping[str, str] | None,
) -> Recipe:
    """The arguments are those of `FastTokenizer.from_cubert`."""
    entries = None if vocab is None else read_entries(vocab)
    settings = check_settings(entries, skip_kinds, reserved_words, max_piece_length, mappings)
    return Recipe("cubert", settings._asdict())


def build_engine(recipe: Recipe) -> Engine:
    try:
        from fastai_fasttok.engines.cubert.engine import CubertEngine
    except ImportError as error:
        raise FastTokError(
            f"The CuBERT tokenizer can't run, because {compiled.MISSING}. "
            "Install a C++ compiler and reinstall fastai_fasttok."
        ) from error
    return CubertEngine(Settings(**recipe.settings))
