"""Hugging Face tokenizers, giving their models' own ids."""

from fastai_fasttok.engines.huggingface.engine import ModelEngine
from fastai_fasttok.engines.huggingface.sources import make_recipe
from fastai_fasttok.recipe import Recipe

__all__ = ["build_engine", "make_recipe"]


def build_engine(recipe: Recipe) -> ModelEngine:
    return ModelEngine(recipe)
