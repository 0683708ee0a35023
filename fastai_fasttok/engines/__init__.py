"""Engines turn chunks of texts into ids. Each kind of recipe has a package that builds its own."""

import importlib

from fastai_fasttok.engines.base import Engine
from fastai_fasttok.errors import FormatError
from fastai_fasttok.recipe import Recipe

KINDS = ("words", "huggingface", "cubert")


def build_engine(recipe: Recipe) -> Engine:
    if recipe.kind not in KINDS:
        raise FormatError(f"Unknown kind of tokenizer {recipe.kind!r}. Upgrade fastai_fasttok.")
    engine: Engine = importlib.import_module(f"{__name__}.{recipe.kind}").build_engine(recipe)
    return engine
