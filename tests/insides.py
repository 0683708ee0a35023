"""The tests' only ways into the package, so that a redesign changes this file and no test.

They prove which code did the work, shrink a limit, or stop a job at a chosen moment. Only the
fuzzers, which compare one engine with another, import internal modules too.
"""

import contextlib
from unittest import mock

from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.tokenizer import tokenizer_for
from fastai_fasttok.engines.words.engine import WordEngine
from fastai_fasttok.engines.words.general import GeneralEngine
from fastai_fasttok.native import compiled, fallbacks, threads
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Markers, Texts


def from_recipe(recipe):
    """The tokenizer for a recipe, or for its stored form."""
    recipe = Recipe.from_state(recipe) if isinstance(recipe, dict) else recipe
    return tokenizer_for(EncodingPipeline.recovered(recipe))


def general_engine(tokenizer):
    recipe, splitter = tokenizer.pipeline.recipe, tokenizer.pipeline.engine.splitter
    split = splitter.build(recipe.settings["special_cases"])
    return GeneralEngine(recipe.settings, recipe.code, lambda: split, "it is the reference")


@contextlib.contextmanager
def done_by(engine_class=WordEngine, rows=40):
    """Fails unless this engine of ours tokenizes at least so many rows within the block."""
    sizes, encode = [], engine_class.encode

    def counting(self, texts):
        sizes.append(len(texts))
        return encode(self, texts)

    engine_class.encode = counting
    try:
        yield
    finally:
        engine_class.encode = encode
    assert sum(sizes) >= rows, f"{engine_class.__name__} tokenized only {sum(sizes)} rows"


def use_small_shards(monkeypatch, tokens):
    monkeypatch.setattr("fastai_fasttok.store.saving.SHARD_TOKENS", tokens)


def treat_corpora_as_large(monkeypatch):
    """Makes `load` leave each shard's checksum until the shard is used."""
    monkeypatch.setattr("fastai_fasttok.core.corpus.CHECK_AT_ONCE_BYTES", 0)


def without_compiled_modules(monkeypatch):
    monkeypatch.setattr(compiled, "available", lambda: False)
    monkeypatch.setattr(compiled, "arrays", fallbacks)


def encode_columns(tokenizer, columns, **markers):
    """`encode` for several text columns, with `bos`, `eos` and `fields` as fastai adds them."""
    return tokenizer.pipeline.encode(Texts.check(columns, Markers(**markers)))


@contextlib.contextmanager
def rows_tokenized():
    """The texts that reach an engine. A rule that noted them would change the key of a rerun."""
    rows, compute = [], EncodingPipeline.compute

    def watched(pipeline, texts, *rest):
        rows.extend(texts.strings())
        return compute(pipeline, texts, *rest)

    with mock.patch.object(EncodingPipeline, "compute", watched):
        yield rows


def correct_a_token(monkeypatch):
    """Acts as a release that corrects a token, and so must not use older cached results."""
    monkeypatch.setattr("fastai_fasttok.store.fingerprint.TOKEN_REVISION", -1)


def show_bars_at_once(monkeypatch):
    monkeypatch.setattr("fastai_fasttok.core.progress.DELAY_SECONDS", 0)


def limit_cache(tokenizer, max_bytes):
    """Make the word cache so small that a test can fill it. Returns a function for its size."""
    engine = tokenizer.pipeline.engine
    engine.limit_cache(max_bytes)
    return lambda: engine.cache.nbytes


@contextlib.contextmanager
def inside_long_rows(action):
    """Runs `action(check)` wherever compiled code would call `check` to look for Ctrl-C."""
    check = threads.check_interrupts
    with mock.patch.object(threads, "check_interrupts", lambda: action(check)):
        yield
