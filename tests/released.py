"""Pickles that earlier releases wrote, beside the answers that they gave then.

A suite's `pinned.CASES` maps a name to two functions: one makes an object, and one puts it to work.
To add a release's files, run `python -m tests.released SUITE LABEL [CASE...]` with that release
importable.
"""

import gzip
import importlib
import json
import os
import pickle
import sys
from pathlib import Path

import numpy
import pytest

TESTS = Path(__file__).parent
needs_numpy_2 = pytest.mark.skipif(
    numpy.__version__.startswith("1."), reason="numpy 1 can't open numpy 2's pickles"
)


def stored_pickles(suite):
    return sorted(TESTS.glob(f"{suite}/stored/pinned-*/*.pkl.gz"))


def label(file):
    return f"{file.parent.name}/{file.name}"


def check(file, cases, monkeypatch):
    # A pickled stored corpus names its folder, here by a relative path.
    monkeypatch.chdir(TESTS)
    name = file.name.removesuffix(".pkl.gz")
    pickled = gzip.decompress(file.read_bytes())
    # A pickle names other libraries' modules too, which their older versions lack.
    for module in ("numpy._core", "fasttransform"):
        if module.encode() in pickled:
            pytest.importorskip(module)
    if b"plum." in pickled and pytest.importorskip("plum._resolver").__file__.endswith(".py"):
        pytest.skip("plum's pure Python build can't open what its compiled build pickled")
    answers = cases[name][1](pickle.loads(pickled))
    wanted = json.loads(file.with_name("answers.json").read_text())[name]
    assert json.loads(json.dumps(answers)) == wanted


def stored_corpus():
    from fastai_fasttok.storage.stored import Store, StoredCorpus

    return StoredCorpus(Store(Path("storage/stored/corpus-1")))


def small_model():
    """A WordPiece tokenizer of eleven tokens, which pads on the left."""
    import tokenizers

    from fastai_fasttok import FastTokenizer

    recipe = json.loads((TESTS / "huggingface/stored/recipe-1.json").read_text())
    source = tokenizers.Tokenizer.from_str(recipe["settings"]["tokenizer_json"])
    source.enable_padding(direction="left", pad_id=3)
    return FastTokenizer.from_hf(source, max_length=6)


def write(suite, label, *chosen):
    os.chdir(TESTS)
    folder = TESTS / suite / "stored" / f"pinned-{label}"
    folder.mkdir()
    answers = {}
    for name, (make, put_to_work) in importlib.import_module(f"tests.{suite}.pinned").CASES.items():
        if chosen and name not in chosen:
            continue
        data = pickle.dumps(make(), protocol=4)
        (folder / f"{name}.pkl.gz").write_bytes(gzip.compress(data, mtime=0))
        answers[name] = put_to_work(pickle.loads(data))
    lines = (f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(*sys.argv[1:])
