"""The input files of the commands and the example scripts: their flags, and reading them."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fastai_fasttok.errors import FastTokError, printable
from fastai_fasttok.files.readers.common import DefaultSuffix, InputOptions
from fastai_fasttok.texts import Texts


def positive(value: str) -> int:
    if not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {value!r}")
    return int(value)


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="CSV, TSV, JSON, Parquet, Arrow or text files, compressed or not, or folders of them",
    )
    parser.add_argument(
        "--text",
        action="append",
        metavar="COLUMN",
        help="the column to tokenize, or a nested field such as a.b; repeat it to join several "
        "(default: text)",
    )
    add_reading(parser)


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading files (rarely needed)").add_argument
    add(
        "--format",
        help="csv, tsv, json, jsonl, parquet, arrow, text (one text per file) or lines (one text "
        "per line); in a folder, the files to read (default: by each file's extension)",
    )
    add(
        "--encoding", help="the encoding of files that have no BOM, such as cp1252 (default: UTF-8)"
    )
    add(
        "--delimiter",
        type=lambda value: "\t" if value in ("tab", "\\t") else value,
        help="the character between a CSV's fields, or 'tab' (default: the header's , ; | or tab)",
    )
    add(
        "--quotes",
        action=argparse.BooleanOptionalAction,
        help="whether quotes enclose a CSV's fields, or are ordinary text (default: they enclose)",
    )
    add("--quote-char", default='"', metavar="C", help="a CSV's quote character (default: \")")
    add(
        "--escape-char",
        metavar="C",
        help="a CSV's escape character, such as a backslash (default: none)",
    )
    add(
        "--header-line",
        type=int,
        metavar="N",
        help="the line of a CSV's header, from 1; 0 means no header, with columns named 0, 1, ...",
    )
    add(
        "--skip-bad-rows",
        action="store_true",
        help="skip and count rows with too many or too few fields, or invalid JSON",
    )
    add("--suffix", help="the extension of text files (default: .txt, or .py for CuBERT)")


def reading_options(arguments: argparse.Namespace, usual_suffix: str = ".txt") -> dict[str, Any]:
    of_csv = "delimiter", "quotes", "quote_char", "escape_char", "header_line"
    names = "format", "encoding", "skip_bad_rows", *of_csv
    options = {name: getattr(arguments, name) for name in names}
    return {**options, "suffix": arguments.suffix or DefaultSuffix(usual_suffix)}


def read_rows(
    inputs: Sequence[str], wanted: Sequence[str], reading: dict[str, Any]
) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """For each row: its block's location, its index in the block, and its `wanted` values."""
    # pyarrow is slow to import.
    from fastai_fasttok.files.readers.formats import find_files, find_parts
    from fastai_fasttok.files.shard_inputs import FlaggedRows, checked_blocks

    options, flagged = InputOptions(tuple(wanted), **reading), FlaggedRows()
    for block in checked_blocks(find_parts(find_files(inputs, options), options), flagged):
        columns = map(Texts(block.texts).strings, range(len(wanted)))
        for row, values in enumerate(zip(*columns, strict=True)):
            yield block.location, row, values
    flagged.report_skipped()


def read_columns(name: str, wanted: Sequence[str], flags: argparse.Namespace) -> list[list[str]]:
    """Whole columns as strings, with "" for a missing value. Exits with a message on bad input."""
    path, reading = Path(name).expanduser(), reading_options(flags)
    if flags.format is None and path.is_file() and path.suffix in ("", ".txt", ".dat", ".data"):
        reading["format"] = "csv"  # the example scripts ask for a CSV
    try:
        rows = [values for _, _, values in read_rows([name], wanted, reading)]
    except (FastTokError, OSError) as error:
        sys.exit(printable(str(error)))
    return [[values[i] for values in rows] for i in range(len(wanted))]
