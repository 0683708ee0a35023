"""Stored corpora: `fasttok encode`, and `encode_files` on awkward inputs.

python -m benchmarks.storage [--rows N]
"""

import argparse
import csv
import io
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

from benchmarks.harness import beside, in_fresh_process, measure, read_corpus, report
from benchmarks.scaled import scaled_texts

COPIES = 10
SMALL_FILES = 1000
KEPT_COLUMNS = 3200
CELL_CHARACTERS = 34_000_000
# What a user would write without the command.
SCRIPT = """
import sys, warnings
import pandas
from fastai_fasttok import FastTokenizer
warnings.simplefilter("ignore")
frame = pandas.read_csv(sys.argv[1])
FastTokenizer().encode(frame["text"]).save(sys.argv[2], frame[["label"]])
"""
# Each input is timed beside a plain file that holds the same data.
AWKWARD_INPUTS = {
    f"{SMALL_FILES:,} small CSV files": ("one file", "many-csv", "small.csv"),
    f"{SMALL_FILES:,} small JSON Lines files": ("one file", "many-jsonl", "small.jsonl"),
    "a JSON array": ("JSON Lines", "small.json", "small.jsonl"),
    "a bad row in every 1,000, skipped": ("no bad row", "bad-rows.csv", "small.csv"),
    f"{KEPT_COLUMNS:,} kept columns": ("8 runs that keep an eighth each", "wide.csv", "narrow-*"),
    "an unquoted cell of 34 MB": ("the cell quoted", "cell.csv", "quoted-cell.csv"),
    "refusing an unquoted cell of 102 MB": ("the cell quoted", "over.csv", "quoted-over.csv"),
}


def write_inputs(folder, rows):
    """Run this in a separate process, since a child's peak memory starts from its parent's."""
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


def write_awkward_inputs(folder, rows):
    folder, start = Path(folder), time.perf_counter()
    records = [
        {key: each[key] for key in ("text", "label")} for each in read_corpus("comments")[:rows]
    ]

    def write(name, text):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")

    def write_csv(name, header, rows):
        csv.writer(text := io.StringIO()).writerows([header, *rows])
        write(name, text.getvalue())

    def write_lines(name, records):
        write(name, "".join(json.dumps(record) + "\n" for record in records))

    for number in range(SMALL_FILES):
        start_row, stop_row = (n * len(records) // SMALL_FILES for n in (number, number + 1))
        some = records[start_row:stop_row]
        write_csv(f"many-csv/{number:04}.csv", ("text", "label"), map(dict.values, some))
        write_lines(f"many-jsonl/{number:04}.jsonl", some)
    write_lines("small.jsonl", records)
    write("small.json", json.dumps(records))
    ragged = ([*each.values(), *["x"] * (row % 1000 == 0)] for row, each in enumerate(records))
    write_csv("bad-rows.csv", ("text", "label"), ragged)

    wide = {"wide.csv": KEPT_COLUMNS, **{f"narrow-{n}.csv": KEPT_COLUMNS // 8 for n in range(8)}}
    for name, count in wide.items():
        kinds = (
            [each["label"], row, row / 8, row % 2 == 0] for row, each in enumerate(records[:100])
        )
        table = (
            [each["text"], *kind * (count // 4)] for each, kind in zip(records, kinds, strict=False)
        )
        write_csv(name, ["text", *range(count)], table)

    words = " ".join(
        " ".join(each["text"] for each in records).replace('"', "").replace(",", "").split()
    )
    cell = (words * (CELL_CHARACTERS // len(words) + 1))[:CELL_CHARACTERS]
    for name, text in (("cell", cell), ("over", cell * 3)):
        write(f"{name}.csv", f"text,label\n{text},a\n")
        write(f"quoted-{name}.csv", f'text,label\n"{text}",a\n')
    return {"seconds": time.perf_counter() - start}


def encode_inputs(folder, pattern):
    """`encode_files` on each input that matches, with every column but the text kept."""
    from fastai_fasttok import FastTokenizer, FastTokError
    from fastai_fasttok.storage import encode_files

    warnings.simplefilter("ignore")
    widths = {"wide.csv": KEPT_COLUMNS, "narrow-*": KEPT_COLUMNS // 8}
    keep = list(map(str, range(widths[pattern]))) if pattern in widths else "label"
    tokenizer = FastTokenizer()

    def work(output):
        for source in sorted(Path(folder).glob(pattern)):
            try:
                encode_files(source, output, tokenizer, keep=keep, skip_bad_rows=True)
            except FastTokError as error:
                if "over" not in pattern or "the limit for one text" not in str(error):
                    raise

    with tempfile.TemporaryDirectory() as output:
        return measure(partial(work, output))[1]


def time_process(*command):
    """Time a process from its start to its exit."""
    run = partial(subprocess.run, [sys.executable, *command], check=True, stdout=subprocess.DEVNULL)
    figures = measure(run)[1]
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit / 1e6
    return {**figures, "peak MB": peak}


def encode(source, output):
    shutil.rmtree(output, ignore_errors=True)
    return time_process("-m", "fastai_fasttok", "encode", source, "--keep", "label", "-o", output)


def run_script(source, output):
    shutil.rmtree(output, ignore_errors=True)
    return time_process("-c", SCRIPT, source, output)


def encoding(folder, rows):
    for name, count in (("small", rows), ("large", COPIES * rows)):
        source = folder / f"{name}.csv"
        ours = in_fresh_process(encode, str(source), str(folder / name), repeat=3)
        script = in_fresh_process(run_script, str(source), str(folder / "script"), repeat=3)
        yield {
            "rows": f"{count:,}",
            "input MB": source.stat().st_size / 1e6,
            "fasttok encode, s": ours["seconds"],
            "script, s": script["seconds"],
            "ours / script": ours["seconds"] / script["seconds"],
            "our peak, MB": ours["peak MB"],
            "script's peak, MB": script["peak MB"],
        }


def awkward_inputs(folder):
    run = cache(partial(in_fresh_process, encode_inputs, folder, repeat=3))
    for work, (baseline, pattern, baseline_pattern) in AWKWARD_INPUTS.items():
        yield beside(work, baseline, run(pattern), run(baseline_pattern))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="rows of the smaller input (default: all)")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = in_fresh_process(write_inputs, temporary, parser.parse_args().rows)["rows"]
        in_fresh_process(write_awkward_inputs, temporary, rows)
        report("storage_inputs", list(awkward_inputs(temporary)))
        report("storage_encode", list(encoding(folder, rows)))


if __name__ == "__main__":
    main()
