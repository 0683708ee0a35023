"""The hooks on fastai 1's functions that make a list of texts, choose its processor or split it."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

import numpy as np

from fastai_fasttok.core.progress import progress_bar
from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer
from fastai_fasttok.engines.words.splitters import is_hugging_face, is_spacy
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.texts import warn_of_missing
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.frames import FrameTexts, fill_missing
from fastai_fasttok.v1.processor import FastProcessor, has_fast_tokenizer, processor_of
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.core import listify
from fastai.text import data

_all_lists_are_fast = ContextVar("all_lists_are_fast", default=False)


def with_fast_lists(make: Callable[[], Any]) -> Any:
    """Call `make` with the fast paths on for lists with no processor yet, such as a test set."""
    context = copy_context()  # so that the flag can't outlive the call
    context.run(_all_lists_are_fast.set, True)
    return context.run(make)


def is_fast_list(call: Call) -> bool:
    """Whether a `FastTokenizer` will tokenize the list whose method is called."""
    return _all_lists_are_fast.get() or has_fast_tokenizer(call.instance.processor)


def passes_fast_tokenizer(call: Call) -> bool:
    """Whether `tokenizer=` is a `FastTokenizer`. The class itself is replaced with an instance.

    A value that fastai couldn't use either raises an error.
    """
    given = call.arguments.get("tokenizer")
    if given is None or (hasattr(given, "process_all") and not _is_a(given, FastTokenizer)):
        return False
    call.arguments["tokenizer"] = as_tokenizer(given)
    return True


def _is_a(value: Any, kind: type) -> bool:
    """Whether `value` is an instance of `kind`, or the class that the user forgot to call."""
    return issubclass(value if isinstance(value, type) else type(value), kind)


def check_tok_func(call: Call) -> None:
    tok_func = call.arguments.get("tok_func")
    if _is_a(tok_func, FastTokenizer):
        raise InputTypeError(
            "A FastTokenizer replaces fastai's Tokenizer, so it can't be a tok_func. "
            "Write tokenizer=FastTokenizer(), with no Tokenizer around it."
        )
    if is_spacy(tok_func) or is_hugging_face(tok_func):
        written = "nlp.tokenizer" if is_spacy(tok_func) else "tokenizer"
        raise InputTypeError(
            "The tok_func of fastai's Tokenizer must make a BaseTokenizer. Import FastTokenizer "
            f"from fastai_fasttok.v1, and write FastTokenizer(tok_func={written})."
        )


def check_processor(call: Call) -> None:
    for step in listify(call.kwargs.get("processor")):
        if step is FastProcessor or _is_a(step, FastTokenizer):
            raise InputTypeError(
                "processor= takes an instance of a processor. "
                "Write processor=FastProcessor(tokenizer=FastTokenizer())."
            )


def check_bos(call: Call) -> None:
    if not _suits_stock_processors(call.arguments["tokenizer"]):
        raise InputError(
            "TokenizeProcessor would put xxbos before each text, but this tokenizer adds special "
            "tokens itself. Use processor=FastProcessor(tokenizer=...) from fastai_fasttok.v1."
        )


def _suits_stock_processors(tokenizer: FastTokenizer) -> bool:
    return tokenizer.pipeline.is_natural_language and tokenizer.pipeline.markers(1, bos=True).bos


def choose_processor(call: Call) -> Any:
    """Use a `FastProcessor`, unless the user has patched fastai's processors and those can run."""
    kinds = data.TokenizeProcessor, data.NumericalizeProcessor
    are_stock = all(has_stock_methods(kind, "__init__", "process", "process_one") for kind in kinds)
    if not are_stock and _suits_stock_processors(call.arguments["tokenizer"]):
        return call.run_original()
    call.apply_defaults()
    return [FastProcessor(**call.arguments)]


def from_df(call: Call) -> Any:
    """Also fills missing cells with empty text, and warns of them once."""
    call.apply_defaults()
    given = call.arguments
    names = [name for name in ("train_df", "valid_df", "test_df") if given[name] is not None]
    missing = {}
    for name in names:
        given[name], rows = fill_missing(given[name], given["text_cols"])
        if rows:
            missing[name] = rows
    for name, rows in list(missing.items())[:1]:
        warn_of_missing(rows, name, sum(map(len, missing.values())))
    with progress_bar(sum(len(given[name]) for name in names)):
        return with_fast_lists(call.run_original)


def from_folder(call: Call) -> Any:
    with progress_bar(None):
        return call.run_original()


def keep_vocab(call: Call) -> None:
    """fastai's `TextList.from_folder` ignores `vocab=` when it is given a processor."""
    if processor_of(call.result) is not None:
        call.result.vocab = call.arguments.get("vocab")


def open_files(call: Call) -> None:
    """Leave the files to a `FastProcessor`, whose errors name the file at fault."""
    opener, texts = call.args
    if processor_of(texts) is None or not has_stock_methods(opener, "process_one"):
        call.run_original()


def init_list(call: Call) -> None:
    """Keep lazy items from fastai's constructor, which would make an array of them."""
    items = call.arguments["items"]
    if is_lazy := isinstance(items, lazy.LazyItems):
        call.arguments["items"] = np.empty(0, object)
    call.run_original()
    if is_lazy:
        lazy.assign(call.instance, items)


def list_from_df(call: Call) -> Any:
    call.apply_defaults()
    kind, frame, path, cols, processor = call.args
    is_fast = _all_lists_are_fast.get() or has_fast_tokenizer(processor)
    # A subclass gets real items, since its constructor may look at them.
    if not (is_fast and kind is data.TextList) or (texts := FrameTexts.of(frame, cols)) is None:
        return call.run_original()
    return kind(texts, path=path, inner_df=frame, processor=processor, **call.kwargs)


def split_by_idx(call: Call) -> Any:
    """Find the training rows with a mask. fastai sorts all the rows to find them."""
    texts, valid_rows = call.args
    rows, is_train = np.asarray(valid_rows), np.ones(len(lazy.peek(texts)), bool)
    if rows.dtype.kind not in "iu" or not ((rows >= 0) & (rows < len(is_train))).all():
        return call.run_original()
    is_train[rows] = False
    return texts.split_by_idxs(np.flatnonzero(is_train), valid_rows)


def split_by_idxs(call: Call) -> Any:
    """fastai copies each set's rows out of the DataFrame, so take the texts from that copy."""
    texts = call.instance
    whole = lazy.unread(texts, FrameTexts)
    is_stock = has_stock_methods(texts, "__getitem__", "new", "split_by_list")
    if whole is None or not is_stock or not whole.matches(texts.inner_df):
        return call.run_original()
    lists = call.run_original()
    for part in (lists.train, lists.valid):
        if lazy.unread(part, FrameTexts) is not None and (found := whole.found_in(part.inner_df)):
            part.items = found
    return lists
