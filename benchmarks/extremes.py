"""Times the word engine in unusual cases: one short text, unbroken runs, and Ctrl-C."""

import itertools
import signal
import statistics
import time

from benchmarks.harness import in_fresh_process, read_texts, report

UNITS = ["?!", "()", "😀🎉", "k:", "k:@", "aGVsbG8+Zm9v9A", "a.", ":) ) ", "ACGT"]
LONGEST_TEXT = 100_000_000
INTERRUPTED = [
    *(("fastai 1", unit) for unit in ("", "?!", "ACGT")),
    *((kind, "") for kind in ("fastai 2", "GPT-2")),
]


def seconds_of(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def time_short_texts(ours):
    from fastai_fasttok.v1 import FastTokenizer

    from fastai.text import Tokenizer

    texts = read_texts("emotions")[: 2000 if ours else 20]
    predict = (FastTokenizer if ours else Tokenizer)()._process_all_1
    first, *later = (seconds_of(predict, [text]) for text in texts)
    return {"seconds": first, "later": statistics.median(later)}


def time_runs():
    from fastai_fasttok.v1 import FastTokenizer

    from fastai.text import SpacyTokenizer, Tokenizer

    def seconds(tokenizer, unit, length, *splitter):
        return seconds_of(tokenizer.process_text, unit * (length // len(unit)) + "n", *splitter)

    v1, v2, splitter = (
        FastTokenizer(),
        FastTokenizer(fastai=2),
        SpacyTokenizer("en"),
    )
    rows = [
        {
            "repeated": f"`{unit}`",
            "stock 1, 4,000 characters, s": seconds(Tokenizer(), unit, 4000, splitter),
            "ours, 1 million, s": seconds(v1, unit, 1_000_000),
            "ours, 10 million, s": seconds(v1, unit, 10_000_000),
            "ours with fastai 2's rules, 1 million, s": seconds(v2, unit, 1_000_000),
        }
        for unit in UNITS
    ]
    return {"seconds": 0, "rows": rows}


def time_interrupts(kind, unit):
    """The longest that a signal waits for its handler, while one huge text is tokenized."""
    from fastai_fasttok import FastTokenizer

    unit = unit or " ".join(read_texts("comments"))
    text = (unit * (LONGEST_TEXT // len(unit) + 1))[:LONGEST_TEXT]
    tokenizer = {
        "fastai 1": FastTokenizer,
        "fastai 2": lambda: FastTokenizer(fastai=2),
        "GPT-2": lambda: FastTokenizer.from_hf("openai-community/gpt2"),
    }[kind]()
    handled = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: handled.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    rows = tokenizer.process_all([text])
    handled.append(time.perf_counter())
    signal.setitimer(signal.ITIMER_REAL, 0)
    del rows
    waits = (later - earlier for earlier, later in itertools.pairwise(handled))
    return {"seconds": handled[-1] - handled[0], "longest wait, s": max(waits)}


def main():
    calls = {
        name: in_fresh_process(time_short_texts, name == "ours", overlay="v1", repeat=3)
        for name in ("stock fastai 1", "ours")
    }
    report(
        "one-text",
        [
            {
                "tokenizer": name,
                "first call, µs": run["seconds"] * 1e6,
                "later calls, µs": run["later"] * 1e6,
            }
            for name, run in calls.items()
        ],
    )
    report("runs", in_fresh_process(time_runs, overlay="v1")["rows"])
    report(
        "interrupts",
        [
            {"tokens": kind, "text": f"`{unit}`" if unit else "comments"}
            | in_fresh_process(time_interrupts, kind, unit)
            for kind, unit in INTERRUPTED
        ],
    )


if __name__ == "__main__":
    main()
