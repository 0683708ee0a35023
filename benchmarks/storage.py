"""Stored corpora: `fasttok encode` at two sizes, opening its result, and a cached `from_df`.

python -m benchmarks.storage [--rows N]
"""

import argparse
import csv
import importlib
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.harness import in_fresh_process, measure, read_corpus, report
from benchmarks.scaled import scaled_texts

COPIES = 10


def write_inputs(folder, rows):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    folder, start = Path(folder), time.perf_counter()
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
    return {"rows": len(records), "seconds": time.perf_counter() - start}


def time_process(*command):
    """From its start to its exit."""
    run = partial(subprocess.run, [sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
    figures = measure(run)[1]
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6
    return {**figures, "peak MB": peak}


def encode(source, output):
    shutil.rmtree(output, ignore_errors=True)
    return time_process("-m", "fastai_fasttok", "encode", source, "--keep", "label", "-o", output)


def read_with_pandas(source):
    return time_process("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", source)


def open_corpus(path, rows, use):
    """With `use`, also the first look at a row, which checks its shard, and at all lengths."""

    def work():
        from fastai_fasttok import TokenizedCorpus

        corpus = TokenizedCorpus.load(path)
        assert len(corpus) == rows
        return use and (corpus[rows // 2].sum(), corpus.lengths.max(), corpus.columns["label"][0])

    return measure(work)[1]


def from_df(generation, rows, cache_dir):
    """A language model's data. The tokenizer is made apart, since no cache can spare that."""
    import pandas as pd
    import spacy

    fast = importlib.import_module(f"fastai_fasttok.{generation}")
    frame = pd.DataFrame(read_corpus("comments")[:rows])
    spacy.blank("en")
    tokenizer, making = measure(lambda: fast.FastTokenizer(cache_dir=cache_dir))
    if generation == "v1":
        from fastai.text import TextLMDataBunch

        tables = frame[: rows * 9 // 10], frame[rows * 9 // 10 :]
        columns = {"text_cols": "text", "label_cols": "label"}
        build = partial(TextLMDataBunch.from_df, ".", *tables, tokenizer=tokenizer, **columns)
    else:
        build = partial(
            fast.TextDataLoaders.from_df, frame, text_col="text", is_lm=True, tok=tokenizer
        )
    return {**measure(build)[1], "making": making["seconds"]}


def encoding(folder, rows):
    for name, count in (("small", rows), ("large", COPIES * rows)):
        source = folder / f"{name}.csv"
        ours = in_fresh_process(encode, str(source), str(folder / name), repeat=3)
        pandas = in_fresh_process(read_with_pandas, str(source), repeat=3)
        yield {
            "rows": f"{count:,}",
            "input MB": source.stat().st_size / 1e6,
            "fasttok encode, s": ours["seconds"],
            "pandas, s": pandas["seconds"],
            "ours / pandas": ours["seconds"] / pandas["seconds"],
            "our peak, MB": ours["peak MB"],
            "pandas' peak, MB": pandas["peak MB"],
        }


def opening(path, rows):
    for work, use in (("load", False), ("load, a row, all lengths and a label", True)):
        figures = in_fresh_process(open_corpus, str(path), rows, use, repeat=5)
        yield {"rows": f"{rows:,}", "work, imports included": work, **figures}


def caching(cache_dir, rows):
    cases = {"no cache": None, "filling the cache": cache_dir, "cached": cache_dir}
    for generation in ("v1", "v2"):
        plain = None
        for case, folder in cases.items():
            run = in_fresh_process(from_df, generation, rows, folder, overlay=generation)
            plain = plain or run
            yield {
                "fastai": generation,
                "from_df": case,
                "seconds": run["seconds"],
                "speed-up": plain["seconds"] / run["seconds"],
                "with making the tokenizer": (plain["seconds"] + plain["making"])
                / (run["seconds"] + run["making"]),
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="rows of the smaller input (default: all)")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = in_fresh_process(write_inputs, temporary, parser.parse_args().rows)["rows"]
        report("storage_encode", list(encoding(folder, rows)))
        report("storage_open", list(opening(folder / "large", COPIES * rows)))
        report("storage_cache", list(caching(str(folder / "cache"), rows)))


if __name__ == "__main__":
    main()
