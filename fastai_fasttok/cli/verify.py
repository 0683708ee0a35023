"""`fasttok verify`."""

import argparse
import importlib
import importlib.metadata
import time
from collections.abc import Sequence
from itertools import islice
from typing import Any, TypeVar

from fastai_fasttok.cli.flags import add_input, positive, reading_options, text_columns
from fastai_fasttok.errors import FastTokError, InputError
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.tokenizer import FastTokenizer

SUMMARY = "compare our tokens with stock fastai's, on your own data"
USAGE = "%(prog)s INPUT... --text COLUMN [options]"
DESCRIPTION = """\
Tokenize a sample of INPUT both here and with the installed fastai, 1 or 2, and
print both speeds. Exits with 0 if all tokens are equal, with 1 if any differ,
and with 2 if they could not be compared.

example:
  fasttok verify reviews.csv --text review
"""

DIFFERENT = 1
_BLOCKS_SAMPLED = 8
_ROWS_SHOWN = 5
_CHARACTERS_SHOWN = 2000
_TOKENS_AROUND = 5

Item = TypeVar("Item")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input(parser)
    parser.add_argument("--lang", default="en", help="a spaCy language code (default: en)")
    parser.add_argument(
        "--rows", type=positive, default=5000, metavar="N", help="the sample's size (default: 5000)"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        version = importlib.metadata.version("fastai")
    except importlib.metadata.PackageNotFoundError:
        raise InputError(
            "There is no fastai to compare with. Install one: pip install 'fastai_fasttok[v1]' "
            "or 'fastai_fasttok[v2]'."
        ) from None
    generation = 1 if version.startswith("1.") else 2
    places, rows = zip(*_sample(arguments), strict=True)
    columns = [list(column) for column in zip(*rows, strict=True)]
    stock = importlib.import_module(f"fastai_fasttok.v{generation}.stock")
    # Once untimed, so that neither side pays for importing the language.
    FastTokenizer(lang=arguments.lang, fastai=generation)

    start = time.perf_counter()
    pipeline = FastTokenizer(lang=arguments.lang, n_cpus=1, fastai=generation).pipeline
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
        _show(places[row], " ".join(rows[row]), theirs[row], ours[row])
    if different:
        print(f"\nThe tokens differ in {len(different):,} of {len(rows):,} rows.")
        return DIFFERENT
    print(f"All {sum(map(len, ours)):,} tokens are the same.")
    return 0


def _sample(arguments: argparse.Namespace) -> list[tuple[str, Any]]:
    """Where each row is, and its texts. They are spread over the input without reading it all."""
    from fastai_fasttok.ingest import drafts, readers
    from fastai_fasttok.ingest.readers.common import InputOptions
    from fastai_fasttok.ingest.remarks import Remarks
    from fastai_fasttok.storage import stored

    options = InputOptions(text_columns(arguments), **reading_options(arguments))
    parts = readers.find_parts(list(map(stored.absolute, arguments.inputs)), options)
    sample, remarks = [], Remarks()
    for part in _spread(parts, _BLOCKS_SAMPLED):
        for block in islice(part.read(), 1):
            remarks.add(block)
            texts = drafts.checked_texts(block, Markers(), [])
            columns = [texts.strings(column) for column in range(len(texts.columns))]
            for row in _spread(range(len(texts)), arguments.rows):
                place = f"Row {row}, where row 0 is at {block.place!r}"
                sample.append((place, [column[row] for column in columns]))
    remarks.tell()
    if not sample:
        raise InputError("The input has no rows to compare.")
    return _spread(sample, arguments.rows)


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[place * len(items) // count] for place in range(count)]


def _show(place: str, text: str, theirs: list[str], ours: list[str]) -> None:
    pairs = enumerate(zip(theirs, ours, strict=False))
    first = next((i for i, (a, b) in pairs if a != b), min(len(theirs), len(ours)))
    around = slice(max(first - _TOKENS_AROUND, 0), first + _TOKENS_AROUND + 1)
    print(f"\n{place}, differs at token {first}.")
    print(f"  text:  {text[:_CHARACTERS_SHOWN]!r}{' ...' * (len(text) > _CHARACTERS_SHOWN)}")
    print(f"  stock: {theirs[around]}\n  ours:  {ours[around]}")
