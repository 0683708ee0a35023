"""`speed_up`: faster inference for a learner that stock fastai 2 made, with the same ids."""

from typing import Any

from fastai_fasttok.checks import require_learner
from fastai_fasttok.errors import InputTypeError, warn
from fastai_fasttok.recipe import name_of
from fastai_fasttok.v2.compiled_steps import CompiledTokenizer
from fastai_fasttok.v2.factories import TextDataLoaders
from fastai_fasttok.v2.lm_loader import LMDataLoader
from fastai_fasttok.v2.loaders import PlannedLoader, SortedDL
from fastai_fasttok.v2.overrides import NoFastPath
from fastai_fasttok.v2.tokenizing import Tokenizer

from fastai.learner import Learner
from fastai.text import core, data
from fastai.text.learner import TextLearner

_STAND_INS = {data.SortedDL: SortedDL, data.LMDataLoader: LMDataLoader}
_STAND_INS |= {data.DataLoaders: TextDataLoaders, data.TextDataLoaders: TextDataLoaders}


def speed_up(learn: Any) -> Any:
    """Make a learner from stock fastai tokenize and batch new texts faster, and return it.

    `learn` is a text classifier or a language model, and is changed in place: it gets this
    package's loaders. Its ids and predictions stay the same. A warning says if it can't be faster.
    """
    require_learner(learn, Learner)
    loaders = list(getattr(learn.dls, "loaders", ()))
    steps = [step for loader in loaders for step in _steps_of(loader)]
    for_texts = TextLearner | core.Tokenizer | data.Numericalize | data.SortedDL | data.LMDataLoader
    if not any(isinstance(each, for_texts) for each in (learn, *steps, *loaders)):
        raise InputTypeError(
            "speed_up takes a text classifier or a language model, but this learner's data "
            "has no Tokenizer or Numericalize transform."
        )
    try:
        if not (tokenizers := [step for step in steps if isinstance(step, core.Tokenizer)]):
            raise NoFastPath("its data has no Tokenizer transform")
        for step in tokenizers:
            if not isinstance(step, Tokenizer):
                CompiledTokenizer(step)  # builds the tokenizer now, not in the first prediction
        if type(loaders[-1]) not in _STAND_INS and not isinstance(loaders[-1], PlannedLoader):
            raise NoFastPath(f"its loader is a {name_of(loaders[-1])}")
    except NoFastPath as reason:
        warn(f"speed_up left this learner as it is, because {reason}.")
        return learn
    for each in (learn.dls, *loaders):
        each.__class__ = _STAND_INS.get(type(each), type(each))
    return learn


def _steps_of(loader: Any) -> list[Any]:
    dataset = getattr(loader, "dataset", None)
    parts = getattr(dataset, "tls", [dataset])
    return [step for lists in parts for step in getattr(lists, "fs", ())]
