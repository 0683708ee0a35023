"""Tokenizers of natural language."""

from fastai_fasttok.engines.words.building import (
    build_engine,
    make_recipe,
    splitting_engine,
    training_texts,
    with_process_text,
)

__all__ = ["build_engine", "make_recipe", "splitting_engine", "training_texts", "with_process_text"]
