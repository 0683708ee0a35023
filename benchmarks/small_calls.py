"""A process's first `from_df`, and calls for one text, each beside its baseline."""

import os
import statistics
import tempfile
import time
from functools import partial

from benchmarks.harness import beside, in_fresh_process, measure, read_table, read_texts, report

ROWS = 50_000
TEXTS = 2000


def time_from_df(fastai):
    """Two calls with new tokenizers on the same rows. Only importing fastai is left out."""
    table = read_table("comments", ROWS)
    if fastai == 1:
        from fastai_fasttok.v1 import FastTokenizer

        from fastai.text import TextLMDataBunch

        def work():
            frames = table[ROWS // 10 :], table[: ROWS // 10]
            TextLMDataBunch.from_df(".", *frames, text_cols="text", tokenizer=FastTokenizer())
    else:
        from fastai_fasttok.v2 import TextDataLoaders

        work = partial(TextDataLoaders.from_df, table, text_col="text", is_lm=True)
    return {**measure(work)[1], "baseline": measure(work)[1]["seconds"]}


def time_first_text(cache):
    """A tokenizer and its first text, with `cache` as the user's cache folder."""
    os.environ["XDG_CACHE_HOME"] = cache
    from fastai_fasttok import FastTokenizer

    return measure(lambda: FastTokenizer().process_text("A fine film."))[1]


def median_seconds(function, texts):
    def seconds(text):
        start = time.perf_counter()
        function(text)
        return time.perf_counter() - start

    return statistics.median(map(seconds, texts))


def time_predict():
    from fastai_fasttok.v1 import FastTokenizer

    from fastai.text import Tokenizer

    rows = [[text] for text in read_texts("emotions")[:TEXTS]]
    return {
        "seconds": median_seconds(FastTokenizer()._process_all_1, rows),
        "baseline": median_seconds(Tokenizer()._process_all_1, rows[:20]),
    }


def time_vocab(kind):
    from fastai_fasttok import FastTokenizer

    itos = FastTokenizer().encode(read_texts("comments")).vocab()
    stoi, texts = {token: i for i, token in enumerate(itos)}, read_texts("emotions")[:TEXTS]
    ours, plain, vocab = FastTokenizer(), FastTokenizer(), stoi if kind == "dict" else itos
    return {
        "seconds": median_seconds(lambda text: ours.encode([text], vocab=vocab), texts),
        "baseline": median_seconds(
            lambda t: [stoi.get(k, 0) for k in plain.process_text(t)], texts
        ),
    }


def table():
    with tempfile.TemporaryDirectory() as cache:
        runs = [in_fresh_process(time_first_text, cache, cores=2) for _ in range(2)]
    yield beside("a tokenizer and one text, with an empty cache folder", "the next process", *runs)
    first, loop = f"a process's first from_df of {ROWS:,} rows", "process_text and a Python loop"
    for work, baseline, overlay, *call in [
        (f"{first}, fastai 1", "its second", "v1", time_from_df, 1),
        (f"{first}, fastai 2", "its second", "v2", time_from_df, 2),
        ("tokenizing one text for fastai 1's predict", "stock", "v1", time_predict),
        ("encode of one text, with a dict as vocab=", loop, None, time_vocab, "dict"),
        ("encode of one text, with a list as vocab=", loop, None, time_vocab, "list"),
    ]:
        run = in_fresh_process(*call, overlay=overlay, cores=2, repeat=3)
        yield beside(work, baseline, run, {"seconds": run["baseline"]})


if __name__ == "__main__":
    report("small-calls", list(table()))
