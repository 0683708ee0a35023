"""Threads share each compiled engine and its cache, which is small, so that it grows and fills."""

import copy
import functools
import json
from concurrent.futures import ThreadPoolExecutor

import tokenizers

from fastai_fasttok import FastTokenizer
from fastai_fasttok.engines.rules import STAGES, stock
from fastai_fasttok.native.id_arrays import to_strings
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts
from tests.awkward import random_text
from tests.huggingface.fuzzing import random_config


@functools.cache
def _twins(make):
    return make().pipeline.engine, make().pipeline.engine


def _v2():
    return FastTokenizer(lang="xx", fastai=2)


def _with_options():
    rules = {stage: [copy.copy, *stock(1, stage)] for stage in STAGES}
    return FastTokenizer(lang="xx", protect=["w1", "é"], n_cpus=4, **rules)


@functools.cache
def _job_twins(make):
    return make(), make()


def check_job(rng):
    """A job's threads also number, count and write the corpus, here in very small chunks."""
    shared, alone = _job_twins(rng.choice([_v2, _with_options]))
    shared.n_cpus, alone.n_cpus = 4, 1
    engine = shared.pipeline.engine
    engine.cache, engine.chunk_size = WordCache(rng.choice([1 << 17, 1 << 24])), 500
    texts = Texts([[f"{random_text(rng)} w{rng.randrange(5000)}" for _ in range(300)]])
    (corpus, counts), wanted = shared.pipeline.encode_counted(texts), alone.pipeline.encode(texts)
    assert (corpus.itos, corpus.ids.tolist()) == (wanted.itos, wanted.ids.tolist())
    assert counts.tolist() == wanted.counts().tolist()


def check_one(rng):
    (check_job if rng.random() < 0.3 else check_engine)(rng)


def check_engine(rng):
    make = rng.choice([FastTokenizer, _v2, FastTokenizer.from_cubert, None])
    if make:
        shared, alone = _twins(make)
    else:
        source = tokenizers.Tokenizer.from_str(json.dumps(random_config(rng)))
        shared, alone = (FastTokenizer(source).pipeline.engine for _ in range(2))
    getattr(shared, "encoder", shared).cache = WordCache(rng.choice([1 << 17, 1 << 19, 1 << 24]))
    texts = [random_text(rng) for _ in range(8)] + [f"w{rng.randrange(5000)}" for _ in range(3000)]
    # Overlapping, so that threads learn the same words at once. Few rows, for one library thread.
    chunks = [Texts([[" ".join(rng.sample(texts, 300)) for _ in range(4)]]) for _ in range(8)]

    def tokens(engine, chunk):
        with engine.expecting(len(chunk.strings()[0]) * 20):
            return to_strings([engine.encode(chunk)[:3]])

    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(functools.partial(tokens, shared), chunks))
    assert got == [tokens(alone, chunk) for chunk in chunks]
