"""`speed_up`: faster inference, with the same ids, for a learner that stock fastai 1 made."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from fastai_fasttok.checks import require_learner
from fastai_fasttok.core.processes import available_cpus
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import FastTokError, FastTokWarning, InputTypeError, warn
from fastai_fasttok.v1 import subwords
from fastai_fasttok.v1.processor import has_fast_tokenizer
from fastai_fasttok.v1.wrapping import has_stock_methods

from fastai.basic_train import Learner
from fastai.core import listify
from fastai.data_block import MixedProcessor
from fastai.text.data import SPProcessor, TextList, TokenizeProcessor
from fastai.text.transform import Tokenizer


def speed_up(learn: Any) -> Any:
    """Make a learner that was trained with stock fastai 1 tokenize new texts faster.

    Its ids and predictions stay exactly the same. If its tokenizer can't be made faster, the
    learner is left as it is, and a warning says why.

    Args:
        learn: A text classifier or a language model, such as the result of `load_learner`. It is
            changed in place and returned.
    """
    require_learner(learn, Learner)
    # fastai gives new texts the validation set's processors.
    inputs = getattr(learn.data.single_dl.dataset, "x", None)
    processors = list(_unnested(getattr(inputs, "processor", None)))
    known = [each for each in processors if isinstance(each, TokenizeProcessor | SPProcessor)]
    for processor in known:
        if isinstance(processor, TokenizeProcessor):
            _replace_tokenizer(processor)
        elif not subwords.is_stock(processor):  # fastai's own is fast already
            _warn_of_no_change(f"{type(processor).__name__} overrides fastai's methods")
    if not (known or has_fast_tokenizer(processors)):
        if not isinstance(inputs, TextList):
            raise InputTypeError(
                "speed_up takes a text classifier or a language model, but this learner's inputs "
                "are not a TextList."
            )
        _warn_of_no_change("its data has no TokenizeProcessor")
    return learn


def _unnested(processors: Any) -> Iterator[Any]:
    for processor in listify(processors):
        if isinstance(processor, MixedProcessor):
            for group in processor.procs:
                yield from _unnested(group)
        else:
            yield processor


def _replace_tokenizer(processor: Any) -> None:
    """fastai's processors stay, so that they treat every input exactly as before."""
    if isinstance(stock := processor.tokenizer, FastTokenizer):
        return None
    methods = "process_all", "_process_all_1", "process_text"
    if not (isinstance(stock, Tokenizer) and has_stock_methods(stock, *methods)):
        return _warn_of_no_change(f"{type(stock).__name__} overrides fastai's methods")
    try:
        with warnings.catch_warnings():
            # Advice on choosing settings is of no use to a model that has been trained.
            warnings.simplefilter("ignore", FastTokWarning)
            fast = FastTokenizer(
                # A partial makes the tokenizer read spaCy's rules from a real instance.
                partial(stock.tok_func),
                stock.lang,
                list(stock.pre_rules),
                list(stock.post_rules),
                list(stock.special_cases or ()),
                max(min(stock.n_cpus, available_cpus()), 1),
            )
    except FastTokError as error:
        return _warn_of_no_change(f"FastTokenizer refused its settings: {error}".rstrip("."))
    if fast.pipeline.engine.name != "words":
        return _warn_of_no_change(fast.pipeline.engine.reason)
    processor.tokenizer = fast
    return None


def _warn_of_no_change(reason: str) -> None:
    warn(f"speed_up left this learner's tokenizer as it is, because {reason}.")
