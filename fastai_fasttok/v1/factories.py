"""The hooks on fastai 1's factory methods, which read texts and choose their processor."""

from pathlib import Path
from typing import Any

import numpy as np

from fastai_fasttok.core.progress import progress_bar
from fastai_fasttok.errors import InputError
from fastai_fasttok.files.csv_frames import read_frame
from fastai_fasttok.texts import warn_of_missing
from fastai_fasttok.training.frames import as_frame
from fastai_fasttok.v1.checks import passes_fast_tokenizer, suits_stock_processors
from fastai_fasttok.v1.frames import FrameTexts, fill_missing
from fastai_fasttok.v1.processor import FastProcessor, is_fast
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.core import listify
from fastai.text import data

_CSV_OPTIONS = ("header", "delimiter", "quoting", "encoding")


def choose_processor(call: Call) -> Any:
    """Use a `FastProcessor`, unless the user has patched fastai's processors and those can run."""
    kinds = data.TokenizeProcessor, data.NumericalizeProcessor
    are_stock = all(has_stock_methods(kind, "__init__", "process", "process_one") for kind in kinds)
    if not are_stock and suits_stock_processors(call.arguments["tokenizer"]):
        return call.run_original()
    call.apply_defaults()
    return [FastProcessor(**call.arguments)]


def from_df(call: Call) -> Any:
    """Also fills missing cells with empty text, and warns of them once."""
    call.arguments.setdefault("include_eos", None)
    call.apply_defaults()
    given = call.arguments
    names = [name for name in ("train_df", "valid_df", "test_df") if given[name] is not None]
    missing = {}
    for name in names:
        given[name], rows = fill_missing(as_frame(given[name]), given["text_cols"])
        if rows:
            missing[name] = rows
    for name, rows in list(missing.items())[:1]:
        warn_of_missing(rows, name, sum(map(len, missing.values())))
    with progress_bar(sum(len(given[name]) for name in names)):
        return call.run_original()


def from_folder(call: Call) -> Any:
    call.arguments.setdefault("include_eos", None)
    with progress_bar(None):
        return call.run_original()


def from_csv(call: Call) -> Any:
    """Read the files with this package's reader, and split the rows as fastai does."""
    if passes_fast_tokenizer(call):
        call.arguments.setdefault("include_eos", None)
    options, given = _csv_arguments(call)
    kind, path, name, share, test = map(given.pop, ("cls", "path", "csv_name", "valid_pct", "test"))
    texts = listify(given["text_cols"])
    labels = [] if kind is data.TextLMDataBunch else listify(given["label_cols"])
    frame = read_frame(Path(path, name), texts, labels, **options)
    shuffled, cut = frame.iloc[np.random.permutation(len(frame))], int(share * len(frame)) + 1
    test_frame = None if test is None else read_frame(Path(path, test), texts, **options)
    return kind.from_df(path, shuffled[cut:], shuffled[:cut], test_frame, **given)


def list_from_csv(call: Call) -> Any:
    options, given = _csv_arguments(call)
    kind, file = given.pop("cls"), Path(given["path"], given.pop("csv_name"))
    return kind.from_df(read_frame(file, listify(given["cols"]), **options), **given)


def _csv_arguments(call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments for the reader, and the others."""
    call.apply_defaults()
    given = {**call.arguments.pop("kwargs"), **call.arguments}
    return {name: given.pop(name) for name in _CSV_OPTIONS if name in given}, given


def list_from_df(call: Call) -> Any:
    call.arguments["df"] = as_frame(call.arguments["df"])
    call.apply_defaults()
    kind, frame, path, cols, processor = call.args
    # A subclass gets real items, since its constructor may look at them.
    if kind is data.TextList and (items := FrameTexts.of(frame, cols)):
        texts = kind([], path=path, inner_df=frame, processor=processor, **call.kwargs)
        if is_fast(texts):
            texts.items = items
            return texts
    return call.run_original()


def keep_vocab(call: Call) -> None:
    """fastai's `TextList.from_folder` ignores `vocab=` when it is given a processor."""
    if is_fast(call.result):
        call.result.vocab = call.arguments.get("vocab")


def open_text(call: Call) -> Any:
    try:
        return call.run_original()
    except UnicodeDecodeError as error:
        file, encoding = call.arguments["fn"], error.encoding.upper()
        raise InputError(f"{file} isn't {encoding} text ({error}). Save it as UTF-8.") from error
