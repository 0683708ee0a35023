"""`speed_up`: faster inference for a learner that stock fastai 2 made, with the same ids."""

from typing import Any

from fastai_fasttok.checks import require_learner
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import FastTokError, InputTypeError, warn
from fastai_fasttok.recipe import name_of
from fastai_fasttok.v2.blocks import TextDataLoaders
from fastai_fasttok.v2.compiled_spacy import CompiledSpacy
from fastai_fasttok.v2.corpora import DataLoaders
from fastai_fasttok.v2.loaders import LMDataLoader, SortedDL
from fastai_fasttok.v2.overrides import known_class, replaced_method
from fastai_fasttok.v2.tok_and_rules import plain_nlp
from fastai_fasttok.v2.tokenizing import Tokenizer

from fastai.learner import Learner
from fastai.text import core, data
from fastai.text.learner import TextLearner

_STAND_INS = {data.SortedDL: SortedDL, data.LMDataLoader: LMDataLoader}
_STAND_INS |= {data.DataLoaders: DataLoaders, data.TextDataLoaders: TextDataLoaders}


def speed_up(learn: Any) -> Any:
    """Make a learner from stock fastai tokenize and batch new texts faster, and return it.

    `learn` is a text classifier or a language model, and is changed in place. Its ids and
    predictions stay the same. A warning names any part that can't be made faster.
    """
    require_learner(learn, Learner)
    loaders = list(getattr(learn.dls, "loaders", ()))
    steps = list({id(step): step for loader in loaders for step in _steps_of(loader)}.values())
    transforms = [step for step in steps if isinstance(step, core.Tokenizer)]
    if not transforms:
        for_texts = TextLearner | data.Numericalize | data.SortedDL | data.LMDataLoader
        if not any(isinstance(each, for_texts) for each in (learn, *steps, *loaders)):
            raise InputTypeError(
                "speed_up takes a text classifier or a language model, but this learner's data "
                "has no Tokenizer or Numericalize transform."
            )
        warn("speed_up left this learner as it is, because its data has no Tokenizer transform.")
    stock = [each for each in transforms if not isinstance(each, Tokenizer)]
    if compiled := list(filter(_compile, stock)):
        for each in (learn.dls, *loaders):
            each.__class__ = _STAND_INS.get(type(each), type(each))
        if reason := _why_no_fast_path(compiled, loaders[-1]):
            warn(f"speed_up replaced spaCy, but fastai's per-item code still runs, since {reason}.")
    return learn


def _steps_of(loader: Any) -> list[Any]:
    dataset = getattr(loader, "dataset", None)
    pipelines = [*getattr(dataset, "tls", [dataset]), getattr(loader, "after_item", None)]
    return [step for pipeline in pipelines for step in getattr(pipeline, "fs", ())]


def _compile(transform: Any) -> bool:
    """Give stock's transform a `CompiledSpacy` and return True, or warn why that can't help."""
    tok = transform.tok
    compiled = tok if isinstance(tok, CompiledSpacy) else CompiledSpacy(tok)
    if isinstance(tok, FastTokenizer) and not tok.pipeline.is_natural_language:
        return False
    if not isinstance(compiled.stock, core.SpacyTokenizer | FastTokenizer):
        reason = f"{name_of(tok)} is not spaCy's rule-based tokenizer"
    elif isinstance(tok, core.SpacyTokenizer) and replaced_method(tok, ["__call__"]):
        reason = f"{name_of(tok)}.__call__ has been overridden"
    elif isinstance(tok, core.SpacyTokenizer) and not plain_nlp(tok):
        reason = "its spaCy pipeline does more than tokenize"
    else:
        try:
            engines = [compiled.pipeline(rules).engine for rules in ((), transform.rules)]
        except FastTokError as error:
            reason = f"its settings were refused: {error}".rstrip(".")
        else:
            if engines[-1].name == "words":
                transform.tok = compiled
                return True
            reason = engines[-1].reason
    warn(f"speed_up left this learner's tokenizer as it is, because {reason}.")
    return False


def _why_no_fast_path(transforms: list[Any], loader: Any) -> str | None:
    for transform in transforms:
        if known_class(transform) is not core.Tokenizer:
            return f"{name_of(transform)} overrides fastai's methods"
    if not isinstance(loader, SortedDL | LMDataLoader):
        return f"the loader is a {name_of(loader)}, and not fastai's SortedDL or LMDataLoader"
    return None
