"""Hugging Face tokenizers, giving their models' own ids."""

from fastai_fasttok.engines.huggingface.engine import HuggingFaceEngine as build_engine
from fastai_fasttok.engines.huggingface.sources import make_recipe

__all__ = ["build_engine", "make_recipe"]
