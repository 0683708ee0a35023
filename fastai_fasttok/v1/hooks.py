"""Where fastai 1's factory methods turn to our processor. With any other tokenizer they don't."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fastai_fasttok.progress import progress_bar
from fastai_fasttok.texts import warn_of_missing
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.v1.processor import FastProcessor, processor_of

from fastai.core import df_names_to_idx
from fastai.text import data, learner

Arguments = inspect.BoundArguments
Hook = Callable[[Callable[..., Any], Arguments], Any]


def install() -> None:
    _wrap(data, "_get_processor", _choose_processor)
    _wrap(data.TextDataBunch, "from_df", _from_df)
    _wrap(data.TextDataBunch, "from_folder", _from_folder)
    _wrap(data.OpenFileProcessor, "process", _open_files)
    _wrap(data.TextClasDataBunch, "create", _create_classifier_data)
    _wrap(learner.RNNLearner, "__init__", _mask_model_padding)


def _wrap(owner: Any, name: str, hook: Hook) -> None:
    """Route calls through `hook`, which gets the original and the arguments by name."""
    attribute = inspect.getattr_static(owner, name)
    original = getattr(attribute, "__func__", attribute)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, signature.bind(*args, **kwargs))

    setattr(owner, name, classmethod(hooked) if isinstance(attribute, classmethod) else hooked)


def _is_ours(call: Arguments) -> bool:
    return isinstance(call.arguments.get("tokenizer"), FastTokenizer)


def _choose_processor(original: Callable[..., Any], call: Arguments) -> Any:
    if not _is_ours(call):
        return original(*call.args, **call.kwargs)
    call.apply_defaults()
    return [FastProcessor(**call.arguments)]


def _from_df(original: Callable[..., Any], call: Arguments) -> Any:
    if not _is_ours(call):
        return original(*call.args, **call.kwargs)
    call.apply_defaults()
    given = call.arguments
    names = [name for name in ("train_df", "valid_df", "test_df") if given[name] is not None]
    missing = {}
    for name in names:
        given[name], rows = _fill_missing(given[name], given["text_cols"])
        if rows:
            missing[name] = rows
    for name, rows in list(missing.items())[:1]:
        warn_of_missing(rows, name, sum(map(len, missing.values())))
    with progress_bar(sum(len(given[name]) for name in names)):
        return original(*call.args, **call.kwargs)


def _fill_missing(frame: Any, text_cols: Any) -> tuple[Any, list[int]]:
    """`frame` with empty text for missing cells, which fastai refuses, and their rows."""
    rows: list[int] = []
    for place in df_names_to_idx(text_cols, frame):
        column = frame.iloc[:, place]
        if column.hasnans:
            rows += np.flatnonzero(column.isna()).tolist()
            frame = frame.copy()
            frame.isetitem(place, column.astype(object).mask(column.isna(), ""))
    return frame, rows


def _from_folder(original: Callable[..., Any], call: Arguments) -> Any:
    if not _is_ours(call):
        return original(*call.args, **call.kwargs)
    with progress_bar(None):
        return original(*call.args, **call.kwargs)


def _open_files(original: Callable[..., Any], call: Arguments) -> None:
    """Ours reads the files itself, and says which one is at fault."""
    if processor_of(call.arguments["ds"]) is None:
        original(*call.args, **call.kwargs)


def _create_classifier_data(original: Callable[..., Any], call: Arguments) -> Any:
    """Every classifier's data passes here, from `load_data` and `load_learner` too."""
    given = call.arguments
    processor = processor_of(getattr(given["train_ds"], "x", None))
    if processor is None:
        return original(*call.args, **call.kwargs)
    if model := processor.tokenizer._vocabulary:
        given.setdefault("pad_idx", model.pad_id)
        given.setdefault("pad_first", model.pad_first)
    check = not given.get("no_check")
    given["no_check"] = True
    bunch = original(*call.args, **call.kwargs)
    # fastai's key spells each row out as text just to measure it, at the start of every epoch.
    bunch.train_dl.sampler.key = list(map(len, given["train_ds"].x.items)).__getitem__
    if check:
        bunch.sanity_check()
    return bunch


def _mask_model_padding(original: Callable[..., Any], call: Arguments) -> None:
    """fastai's classifier masks id 1, whatever the data is padded with."""
    original(*call.args, **call.kwargs)
    processor = processor_of(getattr(call.arguments["data"], "x", None))
    if processor and (model := processor.tokenizer._vocabulary):
        for module in call.arguments["model"].modules():
            if isinstance(module, learner.MultiBatchEncoder):
                module.pad_idx = model.pad_id
