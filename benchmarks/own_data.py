"""Any table of texts, standing in for the `comments` corpus."""

import gzip
import json
import sys
from itertools import cycle
from pathlib import Path

from fastai_fasttok.cli.inputs import add_reading, read_columns


def add_arguments(parser):
    parser.add_argument("--data", metavar="FILE", help="a CSV or JSON Lines file of your own")
    parser.add_argument("--text", default="text", help="its text column (default: text)")
    parser.add_argument("--label", help="its label column (default: two classes, in turn)")
    add_reading(parser)


def read_records(options, least=1):
    names = [options.text, *filter(None, [options.label])]
    texts, *labels = read_columns(options.data, names, options)
    if len(texts) < least:
        sys.exit(f"This needs at least {least:,} rows, but the file has {len(texts):,}.")
    pairs = zip(texts, labels[0] if labels else cycle("ab"), strict=False)
    return [{"text": text, "label": label} for text, label in pairs]


def write_records(records, path):
    with (gzip.open if Path(path).suffix == ".gz" else open)(path, "wt", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
