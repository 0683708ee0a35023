"""Errors for arguments that fastai 1 would misread or ignore. Each says what to write."""

from typing import Any
from weakref import WeakSet

import pandas

from fastai_fasttok.core.tokenizer import FastTokenizer, as_tokenizer
from fastai_fasttok.engines.words.splitters import is_hugging_face, is_spacy
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.v1 import lazy
from fastai_fasttok.v1.processor import FastProcessor
from fastai_fasttok.v1.wrapping import Call

from fastai.core import listify

# The lists that were labelled in this process. Saved data and exports must always open.
new_training_sets: WeakSet[Any] = WeakSet()
_REORDER = "Start the vocabulary with those tokens: Vocab(['xxunk', 'xxpad', *other_tokens])."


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
    if not suits_stock_processors(call.arguments["tokenizer"]):
        raise InputError(
            "TokenizeProcessor would put xxbos before each text, but this tokenizer adds special "
            "tokens itself. Use processor=FastProcessor(tokenizer=...) from fastai_fasttok.v1."
        )


def suits_stock_processors(tokenizer: FastTokenizer) -> bool:
    return tokenizer.pipeline.is_natural_language and tokenizer.pipeline.markers(1, bos=True).bos


def check_vocab(vocab: Any, given: Any = None) -> None:
    """Check the `vocab` that numbered a training set, and that it is the list's `given` one."""
    if given is not None and list(given.itos) != list(vocab.itos):
        raise InputError(
            "The list's vocab= differs from its processor's vocabulary, which gives the ids. Pass "
            "vocab= to the processor. In place of a new SPProcessor, use SPProcessor.load(path)."
        )
    stoi = getattr(vocab, "stoi", None)
    if getattr(stoi, "default_factory", None) is int and stoi.get("xxunk"):  # type: ignore[union-attr]
        raise InputError(
            f"fastai gives unknown words the id 0, which is {vocab.itos[0]!r} in this vocabulary. "
            f"It expects xxunk first and xxpad second. {_REORDER}"
        )


def check_pad_token(vocab: Any) -> None:
    second = list(getattr(vocab, "itos", ())[1:2])
    if vocab is not None and not any(
        token.strip("▁_[]<>").lower() in ("xxpad", "pad") for token in second
    ):
        raise InputError(
            f"fastai pads with the id 1, which is no pad token in this vocabulary: {second}. It "
            f"expects xxunk first and xxpad second. {_REORDER} Or pass the id that your model "
            "takes for padding as pad_idx=."
        )


def checked_labels(texts: Any, indices: list[int]) -> Any:
    """These columns of the list's DataFrame."""
    if len(texts.inner_df) != len(lazy.peek(texts)):
        raise InputError(
            "This list has lost rows that its DataFrame still has, as after filter_by_func, so "
            "its texts would get other rows' labels. Filter the DataFrame instead."
        )
    check_labels(labels := texts.inner_df.iloc[:, indices])
    return labels


def check_labels(labels: Any) -> None:
    """`labels` is a DataFrame or an array."""
    is_missing = pandas.DataFrame(pandas.isna(labels)).any(axis=1)
    if is_missing.any():
        raise InputError(
            f"{is_missing.sum():,} row(s) have a missing label; the first has the index "
            f"{is_missing.idxmax()}. Drop those rows, or fill in their labels."
        )


def check_classes(cols: Any, classes: Any) -> None:
    """With several label columns, fastai takes `classes` for their names, in the same order."""
    cols = listify(cols)
    if len(cols) < 2 or classes is None or list(classes) == cols:
        return
    if len(classes) != len(cols) or set(classes) == set(cols):
        raise InputError(
            f"Each of the label columns {cols} is one target, so classes= can only rename them, "
            f"one name each. To get the targets {list(classes)}, name those columns in that order."
        )
