import subprocess
import sys

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning

TEXTS = ["Hi there", "", "naïve (ok)"]
TOKENS = [["xxmaj", "hi", "there"], [], ["naïve", "(", "ok", ")"]]

CONTAINERS = {
    "tuple": tuple,
    "iterator": iter,
    "numpy object": lambda values: np.array(values, object),
    "pandas object": lambda values: pd.Series(
        values, dtype=object, index=range(5, 5 + len(values))
    ),
    "pandas str": pd.Series,
    "pandas python strings": lambda values: pd.Series(values, dtype="string[python]"),
    "pandas array": lambda values: pd.Series(values).values,
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "arrow": pa.array,
    "arrow slice": lambda values: pa.array(["x", *values, "y"], pa.large_string())[1:-1],
    "arrow chunks": lambda values: pa.chunked_array([values[:1], [], values[1:]], pa.string()),
    "arrow view": lambda values: pa.array(values, getattr(pa, "string_view", pa.string)()),
    "arrow dictionary": lambda values: pa.array(values, pa.string()).dictionary_encode(),
    "polars": lambda values: polars.Series(values, dtype=polars.String),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_containers(tokenizer, make):
    assert tokenizer.process_all(make(TEXTS)) == TOKENS
    assert tokenizer.encode(make(TEXTS)).to_lists() == TOKENS
    assert tokenizer.process_all(make([])) == []
    assert len(tokenizer.encode(make([]))) == 0
    with pytest.warns(FastTokWarning, match="2 missing .* row 1") as caught:
        assert tokenizer.process_all(make(["a", None, None])) == [["a"], [], []]
    assert len(caught) == 1


def test_numpy_strings(tokenizer):
    assert tokenizer.process_all(np.array(TEXTS)) == TOKENS
    assert tokenizer.process_all(list(np.array(TEXTS))) == TOKENS


def test_missing_values_and_numbers(tokenizer):
    values = [7, 2.5, float("nan"), pd.NA, None, np.float32("nan"), np.float32(0.1), "nan"]
    with pytest.warns(FastTokWarning, match="4 missing .* row 2") as caught:
        assert tokenizer.process_all(values) == [["7"], ["2.5"], [], [], [], [], ["0.1"], ["nan"]]
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", r"one string. Pass \[text\]"),
        (b"bytes", "got bytes"),
        (None, "got NoneType"),
        (["a", b"b"], "Row 1 holds bytes. Decode"),
        (pa.array([b"a"]), "Row 0 holds bytes"),
        (np.array([b"a"]), "Row 0 holds bytes"),
        (["a", ["b"]], "Row 1 holds a list"),
        (pd.DataFrame({"text": ["a"]}), "whole DataFrame"),
        (polars.DataFrame({"text": ["a"]}), "whole DataFrame"),
        (pa.table({"text": ["a"]}), "whole Table"),
    ],
)
def test_wrong_types_are_named(tokenizer, texts, message):
    with pytest.raises(TypeError, match=message):
        tokenizer.process_all(texts)


def test_nul_and_lone_surrogates_come_through(tokenizer):
    text = "a\0b (\ud800) \udc00\ud83d"
    assert tokenizer.process_text(text) == ["a\0b", "(", "\ud800", ")", "\udc00\ud83d"]


def test_the_longest_text_works_and_a_longer_one_is_refused(tokenizer):
    text = "It is ten " * 10_000_000
    corpus = tokenizer.encode([text])
    assert dict(zip(corpus.itos, corpus.counts(), strict=True)) == dict.fromkeys(
        ["xxmaj", "it", "is", "ten"], 10_000_000
    )
    for make in (list, pa.array):
        with pytest.raises(FastTokError, match=r"Row 1 has 100,000,001 .* 100,000,000"):
            tokenizer.encode(make(["short", text + "x"]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tok_func": "spacy"}, "BaseTokenizer class, a spaCy Language"),
        ({"tok_func": dict}, "BaseTokenizer class, a spaCy Language"),
        ({"tok_func": lambda: []}, "function from a text"),
        ({"lang": "klingon"}, "no language 'klingon'"),
        ({"lang": "punctuation"}, "no language 'punctuation'"),
        ({"lang": ""}, "no language ''"),
        ({"pre_rules": str.lower}, "pre_rules takes a list"),
        ({"pre_rules": ["lower"]}, "list of functions"),
        ({"protect": "<ent>"}, "protect takes a list"),
        ({"protect": [""]}, "non-empty strings"),
        ({"n_cpus": "2"}, "whole number"),
    ],
)
def test_bad_arguments_are_refused_at_construction(arguments, message):
    with pytest.raises(FastTokError, match=message):
        FastTokenizer(**arguments)


def test_importing_loads_neither_fastai_nor_torch():
    program = "import sys, fastai_fasttok; print({'fastai', 'torch', 'spacy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
