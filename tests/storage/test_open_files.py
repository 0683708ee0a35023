"""Saving over files that readers have open or mapped, which Windows restricts."""

import contextlib
import errno
import gc
import os
import pathlib
import time

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokWarning, TokenizedCorpus
from fastai_fasttok.errors import FormatError
from fastai_fasttok.storage import encode_files, load_arrays, save_arrays
from tests.corpora import manifest_of
from tests.insides import treat_corpora_as_large
from tests.storage.helpers import contents, flip_byte, splitter, write_table

MAPS = pathlib.Path("/proc/self/maps")
# The first two share a shard, and differ in their vocabulary.
TEXTS = [["a b", "b"], ["c d", "d"], ["e"]]


class Rules:
    """Gives Linux the rules that other systems have for a file that this process has mapped.

    None of them lets it be replaced. Wine deletes it late, Windows refuses to delete it, and the
    strictest won't rename it either.
    """

    def __init__(self, patch, kind):
        self.kind, self.pending = kind, []
        self._replace, self._unlink = os.replace, os.unlink
        if kind != "native":
            patch.setattr(os, "replace", self.replace)
            patch.setattr(os, "unlink", self.unlink)

    def is_mapped(self, path):
        return os.path.isfile(path) and f" {os.path.realpath(path)}\n" in MAPS.read_text()

    def replace(self, source, target):
        if self.is_mapped(target) or (self.kind == "no renaming" and self.is_mapped(source)):
            raise PermissionError(errno.EACCES, "Access is denied")
        self._replace(source, target)

    def unlink(self, path, **options):
        if not self.is_mapped(path):
            self._unlink(path, **options)
        elif self.kind == "late deleting":
            self.pending.append(path)
        else:
            raise PermissionError(errno.EACCES, "Access is denied")

    def catch_up(self):
        for path in [path for path in self.pending if not self.is_mapped(path)]:
            self.pending.remove(path)
            with contextlib.suppress(FileNotFoundError):
                self._unlink(path)


@pytest.fixture
def no_waiting(monkeypatch):
    """Sleeping only moves the clock on."""
    slept, now = [], time.monotonic
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: now() + 10 * sum(slept))


@pytest.fixture(params=["native", "late deleting", "no deleting", "no renaming"])
def rules(request, monkeypatch, no_waiting):
    if request.param != "native" and (os.name == "nt" or not MAPS.exists()):
        pytest.skip("only Linux can imitate other systems")
    return Rules(monkeypatch, request.param)


def rows_of(texts):
    return [text.split() for text in texts]


def damage_in_place(path):
    with open(path, "r+b") as file:
        file.write(b"damage")


STEPS = st.tuples(
    st.sampled_from(["save", "encode", "load", "save loaded", "drop"]), st.integers(0, 2)
)


@settings(max_examples=12)
@given(st.lists(STEPS, min_size=4, max_size=10))
@example([("load", 0), ("save", 2), ("save loaded", 0), ("drop", 0)])
@example([("load", 0), ("encode", 1), ("load", 0), ("save", 0), ("drop", 0), ("drop", 0)])
def test_no_order_of_saves_loads_and_deletes_loses_rows(tmp_path_factory, rules, steps):
    sources, path, tokenizer = *map(tmp_path_factory.mktemp, ["in", "corpus"]), splitter()
    tokenizer.encode(TEXTS[0]).save(path)
    saved, held = TEXTS[0], []
    for step, number in steps:
        if step == "save":
            tokenizer.encode(saved := TEXTS[number]).save(path)
        elif step == "encode":
            source = write_table(sources / "texts.csv", saved := TEXTS[number])
            encode_files(source, path, tokenizer, include_bos=False)
        elif step == "load":
            held.append((TokenizedCorpus.load(path), saved))
        elif step == "save loaded" and held:
            held[number % len(held)][0].save(path)
            saved = held[number % len(held)][1]
        elif step == "drop" and held:
            del held[number % len(held)]
        rules.catch_up()
        assert TokenizedCorpus.load(path).to_lists() == rows_of(saved)
        assert all(corpus.to_lists() == rows_of(texts) for corpus, texts in held)
    held.clear()
    rules.catch_up()
    assert TokenizedCorpus.load(path).to_lists() == rows_of(saved)
    # With no reader left, a save clears away whatever had to stay.
    tokenizer.encode(saved).save(path)
    left = {file.name.split("-")[0] for file in path.iterdir()}
    assert left == {".fasttok", "manifest.json", "shard", "vocabulary"}
    assert len(contents(path)) == 3
    assert not list(path.glob(".fasttok-[du]*"))


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("pattern", ["shard-*", "vocabulary-*"])
def test_a_damaged_cache_entry_is_rebuilt_once(tmp_path, rules, pattern, is_held):
    tokenizer = splitter(cache_dir=tmp_path)
    tokenizer.encode(TEXTS[0])
    [entry] = tmp_path.iterdir()
    held = TokenizedCorpus.load(entry) if is_held else None
    damage_in_place(next(entry.glob(pattern)))
    with pytest.warns(FastTokWarning) as caught:
        for _ in range(2):
            assert tokenizer.encode(TEXTS[0]).to_lists() == rows_of(TEXTS[0])
    assert ["is damaged" in str(warning.message) for warning in caught] == [True]
    del held
    rules.catch_up()
    assert TokenizedCorpus.load(entry).to_lists() == rows_of(TEXTS[0])


def test_a_reader_of_a_damaged_shard_is_not_misled_by_its_repair(tmp_path, monkeypatch):
    treat_corpora_as_large(monkeypatch)
    corpus = splitter().encode(TEXTS[0])
    corpus.save(tmp_path)
    [shard] = manifest_of(tmp_path)["shards"]
    flip_byte(tmp_path / shard["file"], shard["ids_at"][0])
    reader = TokenizedCorpus.load(tmp_path)
    corpus.save(tmp_path)
    with pytest.raises(FormatError, match="corrupt"):
        reader.to_lists()


def test_arrays_are_saved_over_those_that_are_loaded(tmp_path, rules):
    path, held = tmp_path / "arrays.arrow", []
    save_arrays({"ids": [0]}, path)
    for number in (1, 2):
        held.append(load_arrays(path))
        if rules.kind == "no renaming":
            with pytest.raises(PermissionError, match=r"arrays\.arrow can't be replaced.*Close"):
                save_arrays({"ids": [number]}, path)
        else:
            save_arrays({"ids": held[-1]["ids"] + 1}, path)
    found = np.concatenate([arrays["ids"] for arrays in [*held, load_arrays(path)]])
    assert found.tolist() == ([0, 0, 0] if rules.kind == "no renaming" else [0, 1, 2])
    held.clear()
    gc.collect()
    rules.catch_up()
    assert load_arrays(path)["ids"][0] == found[-1]
    save_arrays({"ids": [3]}, path)
    assert list(tmp_path.iterdir()) == [path]


def test_arrays_do_not_replace_a_folder(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        save_arrays({"ids": [0]}, tmp_path / "folder")
    assert [path.is_dir() for path in tmp_path.iterdir()] == [True]


@pytest.mark.usefixtures("no_waiting")
@pytest.mark.parametrize("is_closed_in_time", [True, False])
def test_a_save_waits_for_a_reader_of_the_manifest(tmp_path, monkeypatch, is_closed_in_time):
    old, new = (splitter().encode(texts) for texts in TEXTS[:2])
    old.save(tmp_path)
    before, manifest, replace = contents(tmp_path), tmp_path / "manifest.json", os.replace

    def replace_as_windows_does(source, target):
        if target == manifest and not reader.closed:
            if is_closed_in_time:
                reader.close()  # too late for this attempt
            if is_closed_in_time or os.name != "nt":
                raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_as_windows_does)
    with open(manifest) as reader:
        if is_closed_in_time:
            new.save(tmp_path)
            assert TokenizedCorpus.load(tmp_path).to_lists() == new.to_lists()
        else:
            with pytest.raises(PermissionError, match=r"manifest\.json can't be replaced"):
                new.save(tmp_path)
            assert contents(tmp_path) == before
