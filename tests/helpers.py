"""Ways into the package's insides that several suites need."""

from fastai_fasttok.engines.words.general import GeneralEngine
from fastai_fasttok.pipeline import Pipeline
from fastai_fasttok.tokenizer import tokenizer_for


def from_recipe(recipe):
    return tokenizer_for(Pipeline.recovered(recipe))


def general_engine(tokenizer):
    recipe, splitter = tokenizer.pipeline.recipe, tokenizer.pipeline.engine.splitter
    return GeneralEngine(recipe.settings, recipe.code, splitter, "it is the reference")
