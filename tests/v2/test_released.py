import gzip
import pickle
import pkgutil
import sys
from operator import attrgetter

import cloudpickle
import pandas as pd
import pytest

from fastai_fasttok import v2
from tests import released
from tests.v2.pinned import CASES

from fastai.data.core import Datasets


@pytest.mark.parametrize("file", released.stored_pickles("v2"), ids=released.label)
def test_a_released_pickle_gives_the_same_answers(file, monkeypatch):
    released.check(file, CASES, monkeypatch)


@pytest.mark.parametrize("name", sorted(released.pinned_names("v2")))
def test_every_stored_name_is_importable_even_if_its_pickle_needs_another_fastai(name):
    assert callable(pkgutil.resolve_name(name))


def test_pickles_name_only_public_modules_and_one_private_module(monkeypatch):
    monkeypatch.chdir(released.TESTS)
    assert released.private_names(CASES) == set()


def test_a_notebooks_subclasses_name_no_private_module():
    pytest.importorskip("fasttransform")
    kinds = [type(kind)("Own", (kind,), {}) for kind in (v2.Tokenizer, v2.Numericalize)]
    names = released.names_in(cloudpickle.dumps(kinds))
    assert names == {"fastai_fasttok.v2.Tokenizer", "fastai_fasttok.v2.Numericalize"}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="cloudpickle stores bytecode")
def test_a_notebooks_released_subclasses_still_work(tmp_path):
    """`Tokenizer`'s subclass is empty. `Numericalize`'s takes three tokens of a plain list."""
    pytest.importorskip("fasttransform")
    if pytest.importorskip("plum._resolver").__file__.endswith(".py"):
        pytest.skip("plum's pure Python build can't open what its compiled build pickled")
    stored = released.TESTS / "v2/stored/notebook-subclasses.pkl.gz"
    tokenize, numericalize = pickle.loads(gzip.decompress(stored.read_bytes()))
    (file := tmp_path / "new.txt").write_text("NOT fine")
    assert numericalize(tokenize(file)).tolist() == [2, 7, 13, 10]
    assert numericalize(["a", "fine", "film", "."]).tolist() == [9, 10, 11]

    steps = [attrgetter("text"), type(tokenize).from_df("text"), type(numericalize)(min_freq=1)]
    assert Datasets(pd.DataFrame({"text": ["SO new"]}), [steps])[0][0].tolist() == [2, 7, 9, 10]
