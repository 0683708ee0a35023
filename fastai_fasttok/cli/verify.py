"""`fasttok verify`."""

import argparse
import importlib
import importlib.metadata
import time
from itertools import islice

from fastai_fasttok.checks import installed_fastai
from fastai_fasttok.cli import inputs
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.errors import FastTokError, InputError
from fastai_fasttok.texts import Texts

SUMMARY = "check on your own data that the tokens are the same as stock fastai's"
USAGE = "%(prog)s INPUT... --text COLUMN [options]"
DESCRIPTION = """\
Tokenize a sample from the start of INPUT with fastai_fasttok and with the
installed fastai (1 or 2), and print both speeds. The exit status is 0 if all
tokens are equal, 1 if any differ, and 2 if they could not be compared.

example:
  fasttok verify reviews.csv --text review
"""

DIFFERENT = 1
# The input may be far too large to read, so at most this many rows are read for each one sampled.
_ROWS_PER_SAMPLE = 10
_ROWS_SHOWN = 5
_CHARACTERS_SHOWN = 2000
_TOKENS_AROUND = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_input(parser)
    add = parser.add_argument
    add("--lang", default="en", help="a spaCy language code (default: en)")
    add(
        "--rows",
        type=inputs.positive,
        default=5000,
        metavar="N",
        help="sample N rows (default: 5000)",
    )


def run(arguments: argparse.Namespace) -> int:
    if (fastai := installed_fastai()) is None:
        raise InputError(
            "There is no fastai to compare with. In your clone of fastai_fasttok, run "
            'pip install ".[fastai1]" or pip install ".[fastai2]".'
        )
    version = importlib.metadata.version("fastai")
    locations, indices, rows = zip(*_sample(arguments), strict=True)
    columns = [list(column) for column in zip(*rows, strict=True)]
    stock = importlib.import_module(f"fastai_fasttok.v{fastai}.stock")
    # Import spaCy's language before the timing starts, so that neither side pays for it.
    FastTokenizer(lang=arguments.lang, fastai=fastai)

    start = time.perf_counter()
    pipeline = FastTokenizer(lang=arguments.lang, n_cpus=1, fastai=fastai).pipeline
    texts = Texts(columns, pipeline.markers(len(columns)))
    ours = pipeline.encode(texts).to_lists()
    middle = time.perf_counter()
    try:
        theirs = stock.tokenize(columns, arguments.lang, texts.markers.fields)
    except Exception as error:
        raise FastTokError(f"Stock fastai failed on this sample, with {error!r}") from error
    seconds = {f"fastai {version}": time.perf_counter() - middle, "fastai_fasttok": middle - start}

    megabytes = sum(len(t.encode("utf-8", "replace")) for c in columns for t in c) / 1e6
    print(f"{len(rows):,} rows, {megabytes:.2f} MB, on one core, set-up included:")
    for name, taken in seconds.items():
        print(f"  {name:<16}{taken:8.2f} s {megabytes / taken:8.2f} MB/s")
    different = [row for row in range(len(rows)) if ours[row] != theirs[row]]
    for row in different[:_ROWS_SHOWN]:
        location = f"Row {indices[row]}, where row 0 is at {locations[row]!r}"
        _show(location, " ".join(rows[row]), theirs[row], ours[row])
    if different:
        print(f"\nThe tokens differ in {len(different):,} of {len(rows):,} rows.")
        return DIFFERENT
    print(f"All {sum(map(len, ours)):,} tokens are the same.")
    return 0


def _sample(arguments: argparse.Namespace) -> list[tuple[str, int, tuple[str, ...]]]:
    wanted, reading = arguments.text or ["text"], inputs.reading_options(arguments)
    found = inputs.read_rows(arguments.inputs, wanted, reading)
    if not (rows := list(islice(found, _ROWS_PER_SAMPLE * arguments.rows))):
        raise InputError("The input has no rows to compare.")
    count = min(arguments.rows, len(rows))
    return [rows[index * len(rows) // count] for index in range(count)]


def _show(location: str, text: str, theirs: list[str], ours: list[str]) -> None:
    pairs = enumerate(zip(theirs, ours, strict=False))
    first = next((i for i, (a, b) in pairs if a != b), min(len(theirs), len(ours)))
    around = slice(max(first - _TOKENS_AROUND, 0), first + _TOKENS_AROUND + 1)
    print(f"\n{location}, differs at token {first}.")
    print(f"  text:  {text[:_CHARACTERS_SHOWN]!r}{' ...' * (len(text) > _CHARACTERS_SHOWN)}")
    print(f"  stock: {theirs[around]}\n  ours:  {ours[around]}")
