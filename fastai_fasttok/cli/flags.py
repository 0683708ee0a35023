"""The arguments of the commands that read texts."""

import argparse
from typing import Any


def positive(value: str) -> int:
    if not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {value!r}")
    return int(value)


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="CSV, TSV, JSON, Parquet or text files, compressed or not, or folders of them",
    )
    parser.add_argument(
        "--text",
        action="append",
        metavar="COLUMN",
        help="the column to tokenize; repeat it to join several (default: text)",
    )
    add_reading(parser)


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading", "Needed only where the defaults fail.").add_argument
    add(
        "--format",
        help="csv, tsv, json, jsonl, parquet, text, or lines for a text on each line (default: as "
        "each file's name says)",
    )
    add("--encoding", help="default: as a byte-order mark says, or UTF-8, or else Windows-1252")
    add(
        "--delimiter",
        type=lambda value: "\t" if value in ("tab", "\\t") else value,
        help="one character, or 'tab' (default: the , ; | or tab that the header has)",
    )
    add("--no-quotes", dest="quotes", action="store_false", help='treat " as ordinary text')
    add(
        "--header-line",
        type=int,
        metavar="N",
        help="the header's line, from 1; with 0 there is none, and columns are named 0, 1, ...",
    )
    add(
        "--skip-bad-rows",
        action="store_true",
        help="skip and count rows with too many or too few fields, or invalid JSON",
    )
    add("--suffix", help="how the names of text files end (default: .txt, or .py for CuBERT)")


def reading_options(arguments: argparse.Namespace, usual_suffix: str = ".txt") -> dict[str, Any]:
    names = "format", "encoding", "delimiter", "quotes", "header_line", "skip_bad_rows"
    options = {name: getattr(arguments, name) for name in names}
    return {**options, "suffix": arguments.suffix or usual_suffix}


def text_columns(arguments: argparse.Namespace) -> tuple[str, ...]:
    return tuple(arguments.text or ["text"])
