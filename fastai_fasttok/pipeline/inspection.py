"""One text's way to its tokens, and the way back."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from fastai_fasttok.checks import UNKNOWN_SPELLINGS, row_of_ids, tokens_of
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.words.joining import Joiner
from fastai_fasttok.engines.words.tracing import Tracer
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.pipeline import Pipeline
from fastai_fasttok.reports.explanation import Explanation, reconcile, with_ids
from fastai_fasttok.texts import Texts

# Each takes as long to make as its engine did.
_tracers: WeakKeyDictionary[Engine, Tracer] = WeakKeyDictionary()
# For each generation of fastai. Making one reads all of spaCy's exceptions.
_joiners: WeakKeyDictionary[Engine, dict[int, Joiner]] = WeakKeyDictionary()


def explain(pipeline: Pipeline, text: str, vocab: Any) -> Explanation:
    engine, model = pipeline.engine, pipeline.vocabulary
    if pipeline.is_prose and engine not in _tracers:
        _tracers[engine] = Tracer(pipeline.recipe, engine.splitter)
    texts = Texts.check([[text]])
    [text], [tokens] = texts.strings(), pipeline.to_lists(texts)
    trace = (_tracers[engine] if pipeline.is_prose else engine).trace(text)
    words = reconcile(trace, tokens)
    if model or vocab is not None:
        itos = model.itos if model and vocab is None else tokens_of(vocab)
        stoi = {token: i for i, token in enumerate(itos)}
        unknown = min(UNKNOWN_SPELLINGS & stoi.keys(), key=stoi.__getitem__, default=None)
        if model and itos == model.itos:
            # GPT-2's end token has that role in name only.
            has_one = model.unk_id not in (None, model.eos_id)
            unknown = itos[model.unknown_or_pad_id] if has_one else None
        words = with_ids(words, stoi, unknown)
    return Explanation(text, trace.steps, words)


def decode(pipeline: Pipeline, tokens: Any, skip_special_tokens: bool) -> str:
    if model := pipeline.vocabulary:
        return pipeline.engine.decode(row_of_ids(tokens, len(model.itos)), skip_special_tokens)
    if not pipeline.is_prose:
        raise InputError(
            "Source code is decoded from a model's ids. Pass from_cubert a vocabulary."
        )
    splitter, joiners = pipeline.engine.splitter, _joiners.setdefault(pipeline.engine, {})
    if (fastai := pipeline.fastai) not in joiners:
        joiners[fastai] = Joiner(splitter.settings.get("exceptions", {}), splitter.lang, fastai)
    strings = _strings_of(tokens)
    return joiners[fastai].join(t for t in strings if not (skip_special_tokens and t == "xxunk"))


def _strings_of(tokens: Any) -> list[str]:
    line = getattr(tokens, "text", tokens)  # fastai 1's `Text`
    if isinstance(line, str):
        return line.split(" ")
    strings = list(tokens) if isinstance(tokens, Iterable) else [tokens]
    for place, token in enumerate(strings):
        if not isinstance(token, str):
            raise InputTypeError(
                f"fastai's tokens are decoded from strings, but item {place} is a "
                f"{type(token).__name__}. Look ids up in their vocabulary, and pass one row."
            )
    return list(map(str, strings))
