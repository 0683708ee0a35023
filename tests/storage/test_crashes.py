"""After `kill -9` or a full disk at any point, a folder holds the old corpus or the new one."""

import os

import pytest

from fastai_fasttok import TokenizedCorpus
from tests.storage.helpers import contents, output_of, splitter, start_python, write_table

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.mark.parametrize("failure", ["kill", "full"])
@pytest.mark.parametrize("way", ["save", "encode"])
def test_nothing_is_lost_and_a_rerun_finishes(tmp_path, way, failure):
    from tests.storage import crasher

    old, new = [["old", "rows"]], [text.split() for text in crasher.TEXTS]
    splitter().encode(["old rows"]).save(tmp_path / "old")
    source = write_table(tmp_path / "a.csv", crasher.TEXTS)
    arguments = way, failure, tmp_path / "old", source, tmp_path / "runs"
    output_of(start_python(crasher.__file__, *arguments))
    *failed, finished = sorted((tmp_path / "runs").iterdir())
    found = [TokenizedCorpus.load(path).to_lists() for path in [*failed, finished]]
    switch = found.index(new)
    assert switch > 5
    assert found == [old] * switch + [new] * (len(found) - switch)
    for path in failed:
        if failure == "full":
            assert contents(path) == contents(tmp_path / "old")
        crasher.store(way, source, path)
        assert contents(path) == contents(finished)
        assert not (path / ".fasttok-unfinished").exists()
