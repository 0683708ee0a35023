"""Small inputs, and ways to compare and damage what is stored."""

import contextlib
import csv
import io
import os
import random
import subprocess
import sys

from fastai_fasttok import FastTokenizer
from tests.shared import ROOT


def splitter(**settings):
    """A tokenizer that needs no spaCy, which takes seconds to import."""
    return FastTokenizer(str.split, **{"pre_rules": [], "post_rules": [], **settings})


def sentences(count, seed=0):
    """Texts whose vocabulary keeps growing, so that the order of its tokens can go wrong."""
    chance = random.Random(seed)
    return [
        " ".join(f"Word{chance.randrange(row + 5)}," for _ in range(chance.randrange(1, 9)))
        for row in range(count)
    ]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def write_table(path, texts):
    rows = [("text", "label"), *((text, row % 3) for row, text in enumerate(texts))]
    path.write_bytes(as_csv(rows).encode())
    return path


def assert_same(corpus, expected):
    assert corpus.itos == expected.itos
    assert corpus.ids.tolist() == expected.ids.tolist()
    assert corpus.offsets.tolist() == expected.offsets.tolist()
    assert corpus.counts().tolist() == expected.counts().tolist()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name[0] != "."}


def flip_byte(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    # Writing in place would also change what has the old file mapped. Windows may not delete it.
    old = path.rename(path.with_name(f".old-{path.name}"))
    with contextlib.suppress(PermissionError):
        old.unlink()
    path.write_bytes(data)


def start_python(*arguments, paths=(), **variables):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [ROOT, *paths]))}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, status=0):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == status, output + errors
    return output
