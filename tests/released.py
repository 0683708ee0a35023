"""Pickles that earlier releases wrote, beside the answers that they gave then.

A suite's `pinned.CASES` maps a name to two functions: one makes an object, and one puts it to work.
To add a release's files, run `python -m tests.released SUITE LABEL [CASE...]` with that release
importable.
"""

import gzip
import importlib.util
import io
import json
import os
import pathlib
import pickle
import pickletools
import re
import sys
import zipfile
from pathlib import Path

import numpy
import pytest

TESTS = Path(__file__).parent
NAMED_MODULES = {f"fastai_fasttok{end}" for end in ("", ".v1", ".v2", ".errors", "._pickles")}
needs_numpy_2 = pytest.mark.skipif(
    numpy.__version__.startswith("1."), reason="numpy 1 can't open numpy 2's pickles"
)


def stored_pickles(suite):
    return sorted(TESTS.glob(f"{suite}/stored/pinned-*/*.pkl.gz"))


def label(file):
    return f"{file.parent.name}/{file.name}"


def allow_paths_from_linux(monkeypatch):
    """fastai pickles a `PosixPath`, which Windows can't make. This is the manual's remedy."""
    if os.name == "nt":
        monkeypatch.setattr(pathlib, "PosixPath", pathlib.WindowsPath)


def check(file, cases, monkeypatch):
    # A pickled stored corpus names its folder, here by a relative path.
    monkeypatch.chdir(TESTS)
    allow_paths_from_linux(monkeypatch)
    name = file.name.removesuffix(".pkl.gz")
    pickled = gzip.decompress(file.read_bytes())
    # A pickle names other libraries' modules too, which their older versions lack.
    for module in ("numpy._core", "numpy._core.numeric", "fasttransform"):
        if module.encode() in pickled:
            pytest.importorskip(module)
    if b"fastcore.transform" in pickled and importlib.util.find_spec("fasttransform"):
        pytest.skip("fastai 2.8 can't open fastai 2.7's pickles")
    if b"plum." in pickled and pytest.importorskip("plum._resolver").__file__.endswith(".py"):
        pytest.skip("plum's pure Python build can't open what its compiled build pickled")
    answers = cases[name][1](pickle.loads(pickled))
    wanted = json.loads(file.with_name("answers.json").read_text())[name]
    assert json.loads(json.dumps(answers)) == wanted


def names_in(pickled):
    """Each class or function of this package that a pickle names, in the pickles within it too."""
    names, strings, memo, file = set(), [], {}, io.BytesIO(pickled)
    while file.read(1) == pickle.PROTO:  # torch writes several pickles, one after another
        file.seek(-1, io.SEEK_CUR)
        for operation, value, _ in pickletools.genops(file):
            if operation.name == "MEMOIZE":
                memo[len(memo)] = strings[-1]
            elif operation.name == "STACK_GLOBAL":
                names.add(".".join(strings[-2:]))
            elif operation.name == "GLOBAL":
                names.add(value.replace(" ", "."))
            elif isinstance(value, bytes) and value.startswith(b"PK\x03\x04"):  # from torch.save
                archive = zipfile.ZipFile(io.BytesIO(value))
                [inner] = (name for name in archive.namelist() if name.endswith("data.pkl"))
                names |= names_in(archive.read(inner))
            elif isinstance(value, bytes) and re.match(rb"\x80[\x02-\x05][\x8a\x95]", value):
                names |= names_in(value)
            if operation.name not in ("MEMOIZE", "FRAME"):
                strings.append(memo.get(value) if operation.name.endswith("GET") else value)
        memo = {}
    return {name for name in names if name.startswith("fastai_fasttok.")}


def pinned_names(suite):
    stored = (gzip.decompress(file.read_bytes()) for file in stored_pickles(suite))
    return set().union(*map(names_in, stored))


def private_names(cases):
    """The names in today's pickles of `cases` that would keep a module from moving."""
    names = set().union(*(names_in(pickle.dumps(make(), protocol=4)) for make, _ in cases.values()))
    return {name for name in names if name.rpartition(".")[0] not in NAMED_MODULES}


def stored_corpus():
    from fastai_fasttok import TokenizedCorpus

    return TokenizedCorpus.load(TESTS / "storage/stored/corpus-1")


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
