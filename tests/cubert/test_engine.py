"""What the engine owes the rest of the package: recipes, threads and a bounded cache."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fastai_fasttok import FastTokenizer
from tests.insides import from_recipe, limit_cache
from tests.shared import ROOT

STORED = Path(__file__).parent / "stored" / "recipe-1.json"
OPTIONS = {
    "skip_kinds": ["COMMENT"],
    "reserved_words": ["a_b"],
    "max_piece_length": 2,
    "mappings": {"^": "up"},
}
SOURCE = "a_b ^ xxx # gone"
SUBWORDS = ["a\\ub_", "up_", "x", "x", "^", "_", "x", "_", r"\u\u\uNEWLINE\u\u\u_"]


def new_names(first, count):
    return "\n".join(f"name{n} = aVeryLongName{n}" for n in range(first, first + count))


def test_a_stored_recipe_of_version_1():
    assert from_recipe(json.loads(STORED.read_text())).process_text(SOURCE) == SUBWORDS


def test_a_pickle_holds_the_vocabulary_and_names_no_file(tmp_path):
    state = json.loads(STORED.read_text())
    path = tmp_path / "subwords.txt"
    path.write_text("\n".join(state["settings"]["vocabulary"]))
    tokenizer = FastTokenizer.from_cubert(path, **OPTIONS)
    path.unlink()
    assert tokenizer.encode([]).recipe == from_recipe(state).encode([]).recipe
    data = pickle.dumps(tokenizer)
    assert b"subwords.txt" not in data
    assert pickle.loads(data).process_text(SOURCE) == SUBWORDS


def test_repr_shows_the_settings():
    shown = repr(FastTokenizer.from_cubert(**OPTIONS))
    for line in ("engine: cubert", "skipped kinds: COMMENT", "longest piece: 2", "{'^': 'up'}"):
        assert line in shown


def test_threads_give_the_corpus_of_one_core():
    sources = [new_names(first * 500, 1000) for first in range(120)]
    one, two = (FastTokenizer.from_cubert(n_cpus=n).encode(sources) for n in (1, 2))
    assert one.itos == two.itos
    assert np.array_equal(one.ids, two.ids)
    assert np.array_equal(one.offsets, two.offsets)


def test_a_shared_cache_stays_within_its_bound_with_the_same_tokens():
    tokenizer = FastTokenizer.from_cubert()
    cache_size = limit_cache(tokenizer, 1 << 19)
    sources = [new_names(first * 1000, 1000) for first in range(40)]
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(tokenizer.process_text, sources))
    assert cache_size() <= 1 << 19
    assert rows == FastTokenizer.from_cubert().process_all(sources)


def test_without_compiled_modules_the_error_names_the_remedy():
    program = (
        "import sys\n"
        "sys.modules['fastai_fasttok.engines.cubert._kernel'] = None\n"
        "from fastai_fasttok import FastTokenizer\n"
        "FastTokenizer.from_cubert()\n"
    )
    run = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert "FastTokError: The CuBERT tokenizer can't run" in run.stderr
    assert "Install a C++ compiler and reinstall" in run.stderr
