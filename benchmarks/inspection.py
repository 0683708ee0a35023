"""How much `decode` restores, and how long it takes to look into a large stored corpus."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import in_fresh_process, measure, read_table, read_texts, report
from benchmarks.scaling import COPIES
from benchmarks.storage import beside_baseline
from fastai_fasttok import FastTokenizer, TokenizedCorpus
from fastai_fasttok.store import saving
from fastai_fasttok.store.fingerprint import result_key
from fastai_fasttok.texts import Texts

SHARDS = 1000
BATCH_ROWS = 64


def restored(fastai):
    tokenizer, texts = FastTokenizer(fastai=fastai), read_texts("emotions")
    pairs = list(zip(texts, map(tokenizer.decode, tokenizer.process_all(texts)), strict=True))

    def share(spell):
        return f"{sum(spell(text) == spell(back) for text, back in pairs) / len(pairs):.1%}"

    return {
        "tokens of": f"fastai {fastai}",
        "exactly": share(str),
        "but for case": share(str.lower),
        "but for case and spacing": share(lambda text: "".join(text.lower().split())),
    }


def store(folder):
    table = read_table("comments", None, COPIES)
    return measure(lambda: FastTokenizer().encode(table.text).save(folder))[1]


def time_coverage(folder):
    vocab = FastTokenizer().encode(read_texts("emotions")).itos
    coverage, figures = measure(lambda: TokenizedCorpus.load(folder).coverage(vocab))
    return {"tokens": f"{coverage.tokens:,}", "distinct": f"{coverage.distinct:,}", **figures}


def store_baselines(folder):
    """Store the same corpus in one shard, in a thousand shards, and in a cache."""

    def work():
        corpus = FastTokenizer(cache_dir=Path(folder, "cache")).encode(read_texts("comments"))
        corpus.save(Path(folder, "one"))
        saving.SHARD_TOKENS = len(corpus.ids) // SHARDS + 1
        corpus.save(Path(folder, "many"))

    return measure(work)[1]


def time_batches(folder, name):
    """One epoch of shuffled rows, as fastai 2's loaders read them."""

    def work():
        corpus = TokenizedCorpus.load(Path(folder, name))
        order = np.random.default_rng(0).permutation(len(corpus))
        for start in range(0, len(order), BATCH_ROWS):
            rows = order[start : start + BATCH_ROWS]
            starts, stops = corpus.offsets[rows, None], corpus.offsets[rows + 1, None]
            positions = starts + np.arange((stops - starts).max())
            corpus.take(positions[positions < stops])

    return measure(work)[1]


def time_one_row(folder, as_tokens):
    def work():
        corpus = TokenizedCorpus.load(Path(folder, "one"))
        return corpus.tokens(0) if as_tokens else corpus[0].tolist()

    return measure(work)[1]


def time_cache_hit(folder, through_cache):
    """Time a cache hit beside its lower bound: hashing the texts and opening a stored corpus."""
    texts, tokenizer = read_texts("comments"), FastTokenizer(cache_dir=Path(folder, "cache"))

    def least():
        return result_key("", Texts.check([texts])), TokenizedCorpus.load(Path(folder, "one"))

    return measure((lambda: tokenizer.encode(texts)) if through_cache else least)[1]


def reading(folder):
    in_fresh_process(store_baselines, folder)
    for work, baseline, function, arguments in [
        (f"an epoch's batches from {SHARDS:,} shards", "one shard", time_batches, ("many", "one")),
        ("one row's tokens", "its ids", time_one_row, (True, False)),
        ("a cache hit", "hashing the texts, and load", time_cache_hit, (True, False)),
    ]:
        runs = [in_fresh_process(function, folder, each, repeat=3) for each in arguments]
        yield beside_baseline(work, baseline, *runs)


if __name__ == "__main__":
    report("decoding", [restored(1), restored(2)])
    with tempfile.TemporaryDirectory() as scratch:
        in_fresh_process(store, scratch)
        report("coverage", [in_fresh_process(time_coverage, scratch, repeat=3)])
    with tempfile.TemporaryDirectory() as scratch:
        report("storage_reading", list(reading(scratch)))
