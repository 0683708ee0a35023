"""Hugging Face tokenizers, giving their models' own ids."""

import contextlib

from fastai_fasttok import parallel
from fastai_fasttok.engines.huggingface.engine import ModelEngine
from fastai_fasttok.engines.huggingface.padded import encode_padded
from fastai_fasttok.engines.huggingface.sources import make_recipe
from fastai_fasttok.errors import InputError
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts

__all__ = ["build_engine", "encode_padded", "make_recipe"]


def build_engine(recipe: Recipe) -> ModelEngine:
    engine = ModelEngine(recipe)
    if not recipe.code:
        # Lazy set-up and page faults are better paid for here than in the first request.
        with contextlib.suppress(InputError):  # a tokenizer may have no token for these words
            for text in ("Warming up.", "A second text, with new words", "Café"):
                encode_padded(engine, recipe, Texts.check([[text]]), parallel.available_cpus())
    return engine
