"""Times the word engine on long runs of characters without a space."""

import time

from benchmarks.harness import in_fresh_process, report

UNITS = ["?!", "😀🎉", "k:", "ACGT"]


def seconds_of(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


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


if __name__ == "__main__":
    report("runs", in_fresh_process(time_runs, overlay="v1")["rows"])
