"""CuBERT's tokenizer for Python source code."""

from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.cubert.settings import read_settings
from fastai_fasttok.errors import FastTokError
from fastai_fasttok.native import compiled
from fastai_fasttok.recipe import Recipe


def build_engine(recipe: Recipe) -> Engine:
    try:
        from fastai_fasttok.engines.cubert.engine import CubertEngine, CubertModelEngine
    except ImportError as error:
        raise FastTokError(
            f"The CuBERT tokenizer can't run, because {compiled.MISSING}. "
            "Install a C++ compiler and reinstall fastai_fasttok."
        ) from error
    settings, max_length = read_settings(recipe.settings)
    engine = CubertEngine(settings)
    return engine if engine.vocabulary is None else CubertModelEngine(engine, max_length)
