"""The corpora and cases kept beside the checkout.

In a clone that has none, a small text of the project's own stands in for each corpus. Only the
tests that need recorded answers are skipped there.
"""

import functools
import gzip
import json
from pathlib import Path

import pytest

from tests import own_text

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def shared_path(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is not here")
    return SHARED / name


@functools.cache
def _lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        return file.readlines()


def records(name, count=None):
    """`count` rows of a corpus, spread evenly over it."""
    if not (SHARED / f"corpora/{name}.jsonl.gz").exists():
        return own_text.records(name, count)
    lines = _lines(shared_path(f"corpora/{name}.jsonl.gz"))
    step = max(len(lines) // count, 1) if count else 1
    return [json.loads(line) for line in lines[::step][:count]]


def texts(name, count=None):
    return [record["text"] for record in records(name, count)]


def cases(name="texts"):
    if name == "texts" and not (SHARED / "cases/texts.jsonl").exists():
        return [{"text": text} for text in own_text.SENTENCES["en"]]
    return [json.loads(line) for line in _lines(shared_path(f"cases/{name}.jsonl"))]
