"""Recognizes the objects that hold a SentencePiece model, in sentencepiece and in fastai."""

import os
import sys
from typing import Any

from fastai_fasttok.engines.words import sentencepiece_model
from fastai_fasttok.errors import InputError
from fastai_fasttok.recipe import module_of

# Each class, with its module and the methods that decide its pieces.
_CLASSES = {
    "SentencePieceProcessor": ("sentencepiece", "Encode EncodeAsPieces encode encode_as_pieces"),
    "SentencePieceTokenizer": ("fastai.text.core", "__call__"),
    "SPProcessor": ("fastai.text.data", "process process_one _encode_batch"),
}
_OWNERS = ("sentencepiece", "fastai", "fastai_fasttok")
_OPTIONS = ("_add_bos", "_add_eos", "_reverse", "_emit_unk_piece", "_enable_sampling")
# Only a call shows the options that `SetEncodeExtraOptions` set, in the versions that have it.
_PROBE = "one 2 \U0010fffd"


def stock_class_of(source: object) -> str | None:
    """The name of the class in `_CLASSES` that this is an instance of."""
    for name, (module, _) in _CLASSES.items():
        if isinstance(source, getattr(sys.modules.get(module), name, ())):
            return name
    return None


def is_sentencepiece(source: Any) -> bool:
    """Whether this splits as its model does, unchanged by any override, patch or option."""
    if (name := stock_class_of(source)) is None:
        return False
    for method in _CLASSES[name][1].split():
        if module_of(getattr(source, method)).partition(".")[0] not in _OWNERS:
            return False
    if name == "SentencePieceTokenizer":
        return source.tok is None or is_sentencepiece(source.tok)
    return not any(getattr(source, option, False) for option in _OPTIONS)


def implied_arguments(source: Any) -> dict[str, Any]:
    """The defaults for a `FastTokenizer` of `source`: its version of fastai, and its own rules."""
    name = stock_class_of(source)
    if name == "SPProcessor":
        return {"fastai": 1, "pre_rules": source.pre_rules, "post_rules": source.post_rules}
    return {"fastai": 2} if name == "SentencePieceTokenizer" else {}


def processor_of(source: Any) -> Any:
    """The library's `SentencePieceProcessor` with the model of `source`."""
    return sentencepiece_model.load(stored_model_of(source)).processor


def stored_model_of(source: Any) -> str:
    name, kind = stock_class_of(source), type(source).__name__
    processor = source.tok if name == "SentencePieceTokenizer" else source
    if name == "SPProcessor":
        load = sentencepiece_model.library().SentencePieceProcessor
        processor = None if source.sp_model is None else load(os.fspath(source.sp_model))
    if processor is None or not (model := processor.serialized_model_proto()):
        raise InputError(
            f"This {kind} has no model yet. Train it first, as fastai does when it makes the data, "
            "or give it the file of a trained model."
        )
    stored = sentencepiece_model.stored_form(model)
    plain = sentencepiece_model.load(stored).split_one(_PROBE)
    if not is_sentencepiece(source) or processor.EncodeAsPieces(_PROBE) != plain:
        raise InputError(
            f"This {kind} overrides how its model splits, or has an option such as add_bos. "
            "Pass a plain one, or a function from a text to its pieces."
        )
    return stored
