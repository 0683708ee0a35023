"""A table in memory, for the example scripts, which take the command's flags for reading."""

import argparse
import sys
from collections.abc import Sequence

from fastai_fasttok.cli.flags import reading_options
from fastai_fasttok.errors import FastTokError, printable
from fastai_fasttok.ingest import drafts, readers
from fastai_fasttok.ingest.readers.common import InputOptions
from fastai_fasttok.ingest.remarks import Remarks
from fastai_fasttok.storage.stored import absolute
from fastai_fasttok.texts import NO_MARKERS


def read_columns(name: str, wanted: Sequence[str], flags: argparse.Namespace) -> list[list[str]]:
    """The columns as text, with "" for a missing value. Exits with a message if it can't."""
    path, reading, remarks = absolute(name), reading_options(flags), Remarks()
    if flags.format is None and path.is_file() and path.suffix in ("", ".txt", ".dat", ".data"):
        reading["format"] = "csv"  # since these scripts ask for one
    columns: list[list[str]] = [[] for _ in wanted]
    try:
        for part in readers.find_parts([path], InputOptions(tuple(wanted), **reading)):
            for block in part.read():
                remarks.add(block)
                texts = drafts.checked_texts(block, NO_MARKERS, [])
                for number, column in enumerate(columns):
                    column += texts.strings(number)
    except (FastTokError, OSError) as error:
        sys.exit(printable(str(error)))
    remarks.tell()
    return columns
