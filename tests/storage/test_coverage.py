"""`coverage`, in memory and stored, and `fasttok inspect`."""

import gzip
import json
import pickle
import re
import warnings
from collections import Counter
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError, TokenizedCorpus
from fastai_fasttok.cli import main
from tests.corpora import corpus_of
from tests.insides import use_small_shards
from tests.released import small_model

TOKENS = st.sampled_from([*"abcdefghijklmnop", "\n", "é"])
TEXTS = ["the cat sat", "the <b>dog</b> sat \x1b[2J", "", "the café"]


@given(st.lists(st.lists(TOKENS, max_size=20), max_size=8), st.lists(TOKENS, max_size=6))
def test_the_figures_are_a_plain_counts(rows, vocab):
    coverage = corpus_of(rows).coverage(vocab)
    counts = Counter(chain.from_iterable(rows))
    unknown = Counter({token: n for token, n in counts.items() if token not in vocab})
    assert (coverage.tokens, coverage.distinct) == (counts.total(), len(counts))
    assert coverage.known_tokens == counts.total() - unknown.total()
    assert coverage.known_distinct == len(counts) - len(unknown)
    assert [each[:2] for each in coverage.unknown] == unknown.most_common(10)
    for each in coverage.unknown:
        assert each.row == next(index for index, row in enumerate(rows) if each.token in row)
        assert each.token in each.context
    for size, share in coverage.by_size.items():
        assert share == sum(n for _, n in counts.most_common(size)) / counts.total()
    if rows:
        assert (coverage.lengths[0], coverage.lengths[100]) == (
            min(map(len, rows)),
            max(map(len, rows)),
        )
    assert "tokens" in repr(coverage)
    assert ("<svg" in coverage._repr_html_()) == bool(counts)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    use_small_shards(monkeypatch, 3)
    FastTokenizer().encode(TEXTS).save(tmp_path / "corpus", {"label": [0, 1, 0, 1]})
    return tmp_path / "corpus"


def test_a_stored_corpus_and_its_slices_give_the_same(folder):
    corpus, loaded = FastTokenizer().encode(TEXTS), TokenizedCorpus.load(folder)
    assert loaded.coverage(["the", "sat"]) == corpus.coverage(["the", "sat"])
    assert loaded[1:].coverage(["the"]) == corpus[1:].coverage(["the"])
    assert loaded[:1].coverage(["the", "sat"]).token_share == 2 / 3


def test_users_text_stays_text(folder):
    coverage = TokenizedCorpus.load(folder).coverage(["the"])
    assert "the &lt; b &gt;" in coverage._repr_html_()
    assert "\x1b" not in repr(coverage) + coverage._repr_html_()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("vocab.txt", "the  \n \ncafé\n".encode()),
        ("vocab.txt", "the\r\ncafé".encode("utf-8-sig")),
        ("vocab.txt", "the\r\ncafé\r\n\r\n".encode("utf-16")),
        ("itos.JSON", json.dumps(["the", "café"]).encode()),
    ],
)
def test_inspect(folder, capsys, name, data):
    (file := folder.parent / name).write_bytes(data)
    assert main(["inspect", str(folder), "--vocab", str(file)]) == 0
    shown = capsys.readouterr().out
    assert repr(TokenizedCorpus.load(folder).coverage(["the", "café"])) in shown
    lines = [line.split() for line in shown.splitlines()]
    assert [line[0] for line in lines[:4]] == ["rows", "tokens", "distinct", "columns"]
    for wanted in ("rows 4", "columns label", "0 3 the cat sat"):
        assert wanted.split() in lines
    settings = shown.split("\n\n")[-1]
    assert re.search(r"for fastai 1\ntok_func +spaCy .* \(en\)\npre_rules +fix_html, ", settings)
    assert "faster_heuristics" not in shown
    assert "\x1b" not in shown


def test_inspect_needs_no_vocabulary(folder, capsys):
    assert main(["inspect", str(folder)]) == 0
    assert "100.0%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (small_model, r"tokenizer +Hugging Face\n.*\nmax_length +6\npadding_side +left"),
        (lambda: FastTokenizer.from_cubert(skip_kinds=["EOS"]), r"CuBERT\nskip_kinds +EOS\n"),
        (lambda: FastTokenizer(str.split), r"tokenizer +not stored"),
    ],
)
def test_inspect_ends_with_the_settings_of_each_kind_of_tokenizer(make, settings, tmp_path, capsys):
    make().encode(["do it"]).save(tmp_path / "corpus")
    assert main(["inspect", str(tmp_path / "corpus")]) == 0
    assert re.search(settings, capsys.readouterr().out.split("\n\n")[-1])


class Marker:
    def __reduce__(self):
        return print, ("it ran",)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("itos", pickle.dumps(Marker()), "is a pickle"),
        ("itos.pkl", pickle.dumps(Marker(), 0), "is a pickle"),
        ("itos.json", b'{"a": 1}', "no list of tokens"),
        ("itos.json", b"[", "not valid JSON"),
        ("vocab.txt", b"", "no list of tokens"),
    ],
)
def test_what_is_no_vocabulary_is_refused(folder, capsys, name, data, message):
    (file := folder.parent / name).write_bytes(data)
    assert main(["inspect", str(folder), "--vocab", str(file)]) == 2
    shown = capsys.readouterr()
    assert message in shown.err
    assert shown.out == ""


def test_word_vectors_are_a_vocabulary(folder):
    corpus, words = TokenizedCorpus.load(folder), ["the", "café"]
    vectors = dict.fromkeys(words, np.zeros(3))
    for vocab in (vectors, vectors.keys(), set(words), frozenset(words), Counter(words)):
        assert corpus.coverage(vocab) == corpus.coverage(words)
    with pytest.raises(FastTokError, match="bytes"):
        corpus.coverage({b"the": np.zeros(3)})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("glove.txt", b"the 0.418 -0.24968 1e-05\n, 0.013 0 -1.5\n"),
        ("crawl.vec", "2 2\r\nthe 0.1 0.2 \r\ncafé 0.3 0.4 \r\n".encode()),
        ("glove.txt.gz", gzip.compress(b"the 0.1 0.2")),
        ("word2vec.bin", b"1 2\nthe \0\0\x80?\0\0\x80?"),
    ],
)
def test_inspect_names_a_file_of_word_vectors(folder, capsys, name, data):
    (file := folder.parent / name).write_bytes(data)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        assert main(["inspect", str(folder), "--vocab", str(file)]) == 0
    shown = capsys.readouterr()
    assert "looks like word vectors" in shown.err
    assert "the cat sat" in shown.out
    assert "%" not in shown.out
