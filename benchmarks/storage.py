"""Stored corpora: `fasttok encode` at two sizes, opening its result, and a cached `from_df`.

python -m benchmarks.storage [--rows N]
"""

import argparse
import csv
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import in_fresh_process, measure, read_corpus, report
from benchmarks.scaled import scaled_texts

COPIES = 10


def write_inputs(folder, rows):
    records = read_corpus("comments")[:rows]
    labels = [record["label"] for record in records]
    copies = scaled_texts([record["text"] for record in records], COPIES)
    with (
        open(folder / "small.csv", "w", encoding="utf-8", newline="") as small,
        open(folder / "large.csv", "w", encoding="utf-8", newline="") as large,
    ):
        for copy, texts in enumerate(copies):
            header = [] if copy else [("text", "label")]
            for file in (large,) if copy else (small, large):
                csv.writer(file).writerows([*header, *zip(texts, labels, strict=True)])
    return len(records)


def encode(source, output):
    """The whole command, from its first import on."""

    def command():
        from fastai_fasttok.cli import main

        return main(["encode", source, "--text", "text", "--keep", "label", "-o", output])

    status, figures = measure(command)
    assert status == 0
    # The word engine uses threads, so this process is all there is.
    unit = 1 if sys.platform == "darwin" else 1024
    return {**figures, "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6}


def open_corpus(path, rows, use):
    """With `use`, also the first look at a row, which checks its shard, and at all lengths."""
    from fastai_fasttok import TokenizedCorpus

    def work():
        corpus = TokenizedCorpus.load(path)
        assert len(corpus) == rows
        return use and (corpus[rows // 2].sum(), corpus.lengths.max(), corpus.columns["label"][0])

    return measure(work)[1]


def from_df(rows, cache_dir):
    """A language model's data. Making the tokenizer is timed apart: no cache can spare that."""
    import pandas as pd

    frame = pd.DataFrame(read_corpus("comments")[:rows])
    cut = len(frame) * 9 // 10
    from fastai_fasttok.v1 import FastTokenizer

    from fastai.text import TextLMDataBunch

    def build(tokenizer):
        columns = {"text_cols": "text", "label_cols": "label"}
        return TextLMDataBunch.from_df(
            ".", frame[:cut], frame[cut:], tokenizer=tokenizer, **columns
        )

    import spacy

    spacy.blank("en")
    tokenizer, making = measure(lambda: FastTokenizer(cache_dir=cache_dir))
    return {**measure(lambda: build(tokenizer))[1], "making": making["seconds"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="rows of the smaller input (default: all)")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = write_inputs(folder, parser.parse_args().rows)
        runs = []
        for name, count in (("small", rows), ("large", COPIES * rows)):
            source = folder / f"{name}.csv"
            figures = in_fresh_process(encode, str(source), str(folder / name))
            runs.append({"rows": count, "input_mb": source.stat().st_size / 1e6, **figures})
        ratios = [{**run, "times_the_smaller": run["seconds"] / runs[0]["seconds"]} for run in runs]
        report("storage_encode", ratios)

        large = str(folder / "large"), COPIES * rows
        steps = {"load, imports included": False, "and a row, all lengths and a label": True}
        report(
            "storage_open",
            [
                {
                    "rows": large[1],
                    "work": work,
                    **in_fresh_process(open_corpus, *large, use, repeat=5),
                }
                for work, use in steps.items()
            ],
        )

        cache = str(folder / "cache")
        cases = ("no cache", None, 3), ("filling the cache", cache, 1), ("cached", cache, 3)
        timed = {
            case: in_fresh_process(from_df, rows, cache_dir, overlay="v1", repeat=repeat)
            for case, cache_dir, repeat in cases
        }
        plain = timed["no cache"]
        report(
            "storage_cache",
            [
                {
                    "from_df": case,
                    "seconds": run["seconds"],
                    "speedup": plain["seconds"] / run["seconds"],
                    "making_the_tokenizer_seconds": run["making"],
                    "speedup_with_that": (plain["seconds"] + plain["making"])
                    / (run["seconds"] + run["making"]),
                }
                for case, run in timed.items()
            ],
        )


if __name__ == "__main__":
    main()
