"""A rerun of `encode_files` tokenizes only what it must, and gives the files of a fresh run."""

import gzip
import json

import joblib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning, TokenizedCorpus
from fastai_fasttok.errors import InputError
from fastai_fasttok.storage import encode_files
from tests.insides import rows_tokenized, without_compiled_modules
from tests.released import small_model
from tests.storage.helpers import as_csv, contents, flip_byte, sentences, splitter, write_table

TEXTS = sentences(300)
SETTINGS = {"keep": "label", "block_bytes": 2000}


def resume(source, output, tokenizer, **options):
    """The rows that get tokenized."""
    options = SETTINGS | options
    with rows_tokenized() as rows:
        encode_files(source, output, tokenizer, **options)
    encode_files(source, output.with_name("fresh"), tokenizer, **options)
    assert contents(output) == contents(output.with_name("fresh"))
    return rows


def write_files(parent, files, bad=None):
    """A small CSV for each list of texts. The one numbered `bad` has a row that is too wide."""
    (parent / "in").mkdir(exist_ok=True)
    for number, texts in enumerate(files):
        path = write_table(parent / "in" / f"{number:02}.csv", texts)
        if number == bad:
            path.write_text(path.read_text() + "a,b,c\n")
    return parent / "in"


def stall(parent, files, bad, tokenizer, **options):
    with pytest.raises(InputError, match=f"{bad:02}.csv"):
        encode_files(
            write_files(parent, files, bad), parent / "out", tokenizer, **SETTINGS | options
        )


class Stalled:
    """A run that ended at a malformed last row. `resume` tells which rows get tokenized."""

    def __init__(self, folder):
        self.source, self.output = folder / "a.csv.gz", folder / "out"
        self.rows = [["text", "label"], *([text, 0] for text in TEXTS)]
        with pytest.raises(FastTokError, match="line 302"):
            self.resume(extra_row=[1, 2, 3])

    def resume(self, extra_row=("last", 0), **settings):
        self.source.write_bytes(gzip.compress(as_csv([*self.rows, extra_row]).encode()))
        return resume(self.source, self.output, splitter(**settings))


def test_a_rerun_resumes_after_the_input_is_mended(tmp_path):
    stalled = Stalled(tmp_path)
    with pytest.raises(InputError, match="not finished"):
        TokenizedCorpus.load(stalled.output)
    redone = stalled.resume()
    assert redone[-1] == "last"
    assert len(redone) < 60


def test_a_rerun_goes_on_from_the_block_of_an_edited_text(tmp_path):
    stalled = Stalled(tmp_path)
    stalled.rows[150][0] = edited = TEXTS[149].lower()
    redone = stalled.resume()
    assert edited in redone[:40]
    assert redone == [*(text for text, _ in stalled.rows), "last"][-len(redone) :]


def test_a_rerun_stores_an_edited_label_without_tokenizing_again(tmp_path):
    stalled = Stalled(tmp_path)
    stalled.rows[1][1] = 1
    assert len(stalled.resume()) < 60
    assert TokenizedCorpus.load(stalled.output).columns["label"].to_pylist() == [1] + [0] * 300


def test_a_rerun_with_another_tokenizer_starts_again(tmp_path):
    assert len(Stalled(tmp_path).resume(pre_rules=[str.lower])) == 301


@pytest.mark.parametrize("options", [{}, {"quote_char": "'"}, {"escape_char": "^"}])
def test_a_rerun_redoes_the_rows_that_other_quoting_changes(tmp_path, options):
    files = [[f"'a^b {row}'" for row in range(100)], ["last"]]
    stall(tmp_path, files, 1, splitter(), block_bytes=300)
    source = write_files(tmp_path, files)
    redone = resume(source, tmp_path / "out", splitter(), block_bytes=300, **options)
    assert len(redone) == (101 if options else 1)


def test_a_rerun_that_cannot_trust_the_rules_says_so(tmp_path):
    stalled = Stalled(tmp_path)
    with pytest.warns(FastTokWarning, match="Starting again.*the module json"):
        assert len(stalled.resume(pre_rules=[lambda text: json.dumps(text)])) == 301


@pytest.mark.parametrize("pattern", ["shard-*", "tokens-*", "*.json"])
def test_a_rerun_redoes_damaged_work(tmp_path, pattern):
    stalled = Stalled(tmp_path)
    for path in stalled.output.glob(f".fasttok-unfinished/{pattern}"):
        flip_byte(path, 100)
    assert len(stalled.resume()) == 301


FILES = [TEXTS[start : start + 10] for start in range(0, 300, 10)]


@pytest.mark.parametrize("make", [FastTokenizer, splitter, small_model])
def test_small_files_that_share_shards_resume(tmp_path, make):
    stall(tmp_path, FILES, 25, make())
    redone = resume(write_files(tmp_path, FILES), tmp_path / "out", make())
    assert 50 <= len(redone) <= 90
    assert redone == TEXTS[-len(redone) :]


@pytest.fixture(scope="module")
def tokenizer():
    return FastTokenizer()


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=2, max_size=4))
def test_failures_and_edits_in_any_order(tmp_path_factory, tokenizer, runs):
    parent, files = tmp_path_factory.mktemp("runs"), list(FILES[10:18])
    for run, (edited, bad) in enumerate(runs):
        files[edited] = [text.replace("d1", f"{run}1") for text in reversed(files[edited])]
        stall(parent, files, bad, tokenizer, block_bytes=700)
    resume(write_files(parent, files), parent / "out", tokenizer, block_bytes=700)


def test_a_cluster_resumes_its_work(tmp_path):
    with joblib.parallel_config(backend="threading", n_jobs=2):
        # Fail only when all the workers are done, whatever their order.
        for number, label in enumerate([[1], 1]):
            (tmp_path / f"{number}.jsonl").write_text(json.dumps({"text": "a", "label": label}))
        inputs = [write_files(tmp_path, FILES), tmp_path / "0.jsonl", tmp_path / "1.jsonl"]
        with pytest.raises(InputError, match="several types"):
            encode_files(inputs, tmp_path / "out", splitter(), **SETTINGS)
        redone = resume(inputs[0], tmp_path / "out", splitter())
    assert len(redone) <= 60


@pytest.mark.parametrize("jobs", [(1, 2), (2, 1)])
def test_a_rerun_may_move_between_one_process_and_a_cluster(tmp_path, jobs):
    with joblib.parallel_config(backend="loky", n_jobs=jobs[0]):
        encode_files(write_files(tmp_path, FILES), tmp_path / "whole", splitter(), **SETTINGS)
        (tmp_path / "in" / "30.csv").write_text("text,label\na,b,c\n")
        with pytest.raises(InputError, match=r"30\.csv"):
            encode_files(tmp_path / "in", tmp_path / "out", splitter(), **SETTINGS)
    (tmp_path / "in" / "30.csv").unlink()
    with joblib.parallel_config(backend="loky", n_jobs=jobs[1]):
        encode_files(tmp_path / "in", tmp_path / "out", splitter(), **SETTINGS)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_run_that_was_killed_while_it_moved_its_shards(tmp_path):
    stall(tmp_path, FILES, 29, splitter())
    for path in (tmp_path / "out" / ".fasttok-unfinished").glob("shard-00000[12]-*"):
        path.rename(tmp_path / "out" / path.name)
    assert len(resume(write_files(tmp_path, FILES), tmp_path / "out", splitter())) <= 60


def test_a_rerun_resumes_without_the_compiled_modules(tmp_path, monkeypatch):
    without_compiled_modules(monkeypatch)
    assert len(Stalled(tmp_path).resume()) < 60
