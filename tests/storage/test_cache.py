"""`cache_dir`: a result is reused if nothing that matters has changed, and only then."""

import functools
import pickle
import random
import re
import threading
import warnings

import pyarrow as pa
import pytest

from fastai_fasttok import FastTokenizer, FastTokWarning
from tests.insides import correct_a_token, encode_columns
from tests.storage.helpers import (
    assert_same,
    flip_byte,
    output_of,
    sentences,
    splitter,
    start_python,
)

TEXTS = ["One fish, two fish", "", "Red fish: e-mail"]


def from_cache(corpus):
    return not corpus.ids.flags.writeable


def defined(source):
    """`rule` as a notebook's cell would define it."""
    namespace = {"__name__": "__main__", "re": re, "functools": functools, "random": random}
    exec(source, namespace)
    return namespace["rule"]


def test_a_result_is_reused(tmp_path):
    tokenizers = [FastTokenizer(cache_dir=tmp_path) for _ in range(2)]
    first, second = (encode_columns(t, [TEXTS, TEXTS], bos=True, fields=True) for t in tokenizers)
    assert (from_cache(first), from_cache(second)) == (False, True)
    assert_same(second, first)
    assert (second.recipe, second.markers) == (first.recipe, first.markers)
    assert str(tmp_path).encode() not in pickle.dumps(second)


def test_every_setting_has_an_entry_of_its_own(tmp_path):
    settings = [
        {},
        {"lang": "de"},
        {"special_cases": ["e-mail"]},
        {"protect": ["two fish"]},
        {"pre_rules": [str.upper]},
        {"pre_rules": [str.lower]},
        {"post_rules": []},
    ]
    for each in settings:
        assert not from_cache(FastTokenizer(cache_dir=tmp_path, **each).encode(TEXTS))
    tokenizer = FastTokenizer(cache_dir=tmp_path)
    tokenizer.special_cases.append("fish:")
    assert "fish:" in tokenizer.encode(["red fish: x"]).itos
    assert not from_cache(tokenizer.encode(TEXTS))


def test_only_equal_texts_and_markers_share_an_entry(tmp_path):
    tables = [["ab", ""]], [["a", "b"]], [["ab"]], [["a"], ["b"]], [["ab"], [""]], [["\ud800"]]
    tokenizer = splitter(cache_dir=tmp_path)
    for is_cached in (False, True):
        for table in tables:
            for markers in ({}, {"bos": True}, {"eos": True}, {"fields": True}):
                assert from_cache(encode_columns(tokenizer, table, **markers)) == is_cached


def test_a_list_and_an_arrow_column_share_an_entry(tmp_path):
    tokenizer = splitter(cache_dir=tmp_path)
    tokenizer.encode(["é😀", "", "a\0"])
    assert from_cache(tokenizer.encode(pa.chunked_array([["cut off", "é😀"], [], ["", "a\0"]])[1:]))


# In each, X stands for something that the tokens depend on.
RULES = [
    "rule = lambda text: text.replace('fish', X)",
    "NEW = X\ndef rule(text): return text.replace('fish', NEW)",
    "def rule(text, new=X): return text.replace('fish', new)",
    "def rule(text, *, new=X): return text.replace('fish', new)",
    "rule = (lambda new: lambda text: text.replace('fish', new))(X)",
    "def new(): return X\ndef rule(text): return text.replace('fish', new())",
    "NEW = {'fish': [X]}\ndef rule(t): return ' '.join(NEW.get(w, [w])[0] for w in t.split())",
    "STOP = {'a', 'b', X}\ndef rule(text): return text + max(STOP)",
    "def rule(text): return text + rule.end\nrule.end = X",
    "def rule(text): return rule(text[1:]) if len(text) > 3 else X",
    "rule = functools.partial(re.compile('fish').sub, X)",
    "PATTERN = re.compile('(?#' + X + ')fish')\nrule = lambda t: PATTERN.sub(PATTERN.pattern, t)",
    "def rule(text):\n import re\n return re.sub('fish', X, text, flags=re.I)",
    "class Rule:\n def __init__(s, end): s.end = end\n def __call__(s, t): return t + s.end\n"
    "rule = Rule(X)",
    "class A:\n end = X\nclass B(A):\n def add(s, t): return t + s.end\nrule = B().add",
    "class A:\n __slots__ = ()\n def __call__(s, t): return t + X\nclass B(A): pass\nrule = B()",
    "@functools.wraps(re.escape)\ndef rule(text): return text + X",
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", RULES)
def test_an_edited_rule_never_gets_stale_tokens(tmp_path, source):
    def encode(value, cache_dir):
        rule = defined(source.replace("X", repr(value)))
        return splitter(pre_rules=[rule], cache_dir=cache_dir).encode(TEXTS)

    first = encode("cat", tmp_path)
    assert from_cache(encode("cat", tmp_path))
    assert encode("dog", tmp_path).to_lists() == encode("dog", None).to_lists() != first.to_lists()


def test_a_change_to_what_a_live_rule_uses_is_seen(tmp_path):
    stop = {"fish"}
    tokenizer = splitter(post_rules=[lambda row: [t for t in row if t not in stop]])
    tokenizer.cache_dir = tmp_path
    assert tokenizer.encode(["a fish"]).tokens(0) == ["a"]
    stop.add("a")
    assert tokenizer.encode(["a fish"]).tokens(0) == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def rule(text): return text * random.randint(1, 1)", "the module random"),
        ("def rule(text):\n import os\n return text + os.sep", "the module os"),
        ("def rule(text): return text if 1 < len([0, 1]) else open('x').read()", r"open\(\)"),
        ("def rule(text):\n global seen\n seen = 1\n return text", "changes the global seen"),
        ("import numpy\nN = numpy.ones(1)\ndef rule(text): return text * len(N)", "ndarray"),
        ("def rule(text): return text + rule.__name__", "__name__"),
        ("import io\nF = io.StringIO()\ndef rule(text): return text + F.getvalue()", "StringIO"),
        ("seen = []\ndef rule(text): return seen.append(text) or text", "its own state"),
        (
            "class A:\n __slots__ = ('end',)\nclass B(A):\n def __call__(s, t): return t + s.end\n"
            "rule = B()\nrule.end = ''",
            "end",
        ),
    ],
)
def test_a_rule_that_may_depend_on_anything_is_not_cached(tmp_path, source, cause):
    tokenizer = splitter(pre_rules=[defined(source)], cache_dir=tmp_path)
    with pytest.warns(FastTokWarning, match=f"Not using cache_dir, because .*{cause}"):
        assert len(tokenizer.encode(TEXTS)) == len(TEXTS)
    assert not list(tmp_path.iterdir())


def test_a_tokenizer_class_is_fingerprinted(tmp_path):
    source = (
        "class Base:\n def __init__(s, lang): s.lang = lang\n def add_special_cases(s, c): pass\n"
        "class rule(Base):\n def __init__(s, lang): super().__init__(lang)\n"
        " def tokenizer(s, text): return text.split(X)"
    )
    classes = [defined(source.replace("X", repr(separator))) for separator in ",,;"]
    corpora = [FastTokenizer(each, cache_dir=tmp_path).encode(TEXTS) for each in classes]
    assert list(map(from_cache, corpora)) == [False, True, False]


WRITER = """
import sys, warnings
from tests.storage.helpers import sentences, splitter
warnings.simplefilter("error")
warnings.filterwarnings("ignore", "Waiting for another")
STOP = {"alpha", "beta", "gamma", "delta", "Word1,"}
tokenizer = splitter(post_rules=[lambda row: [t for t in row if t not in STOP]])
tokenizer.cache_dir = sys.argv[1]
for seed in range(10):
    corpus = tokenizer.encode(sentences(200, seed))
    print(corpus.counts().sum(), "computed" if corpus.ids.flags.writeable else "cached")
"""


def test_processes_share_entries_even_when_they_write_at_once(tmp_path):
    together = [start_python("-c", WRITER, tmp_path, PYTHONHASHSEED=seed) for seed in "12"]
    outputs = [output_of(process).replace("computed", "cached") for process in together]
    assert len(list(tmp_path.iterdir())) == 10
    assert outputs == [output_of(start_python("-c", WRITER, tmp_path, PYTHONHASHSEED="3"))] * 2


def test_writers_that_miss_together_leave_a_whole_entry(tmp_path):
    texts = sentences(5000)
    tokenizers = [splitter(cache_dir=tmp_path) for _ in range(4)]
    threads = [threading.Thread(target=each.encode, args=[texts]) for each in tokenizers]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "Waiting for another")  # as on a slow disk
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert_same(tokenizers[0].encode(texts), splitter().encode(texts))
    assert len(list(tmp_path.iterdir())) == 1
    assert not caught


@pytest.mark.parametrize("pattern", ["shard-*", "vocabulary-*", "manifest.json"])
def test_a_damaged_entry_is_rebuilt(tmp_path, pattern):
    tokenizer = splitter(cache_dir=tmp_path)
    expected = tokenizer.encode(TEXTS)
    [file] = tmp_path.glob(f"*/{pattern}")
    flip_byte(file, file.stat().st_size // 2)
    with pytest.warns(FastTokWarning, match=f"{file.parent.name} is damaged"):
        assert_same(tokenizer.encode(TEXTS), expected)
    assert from_cache(tokenizer.encode(TEXTS))


def test_a_cache_that_cannot_be_written_costs_no_result(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(FastTokWarning, match="could not be kept"):
        assert splitter(cache_dir=tmp_path / "file").encode(["a b"]).tokens(0) == ["a", "b"]


def test_a_global_that_a_tokenizer_class_read_has_changed(tmp_path):
    made = defined(
        "SEPARATOR = ','\nclass rule:\n def __init__(s, lang): s.at = SEPARATOR\n"
        " def add_special_cases(s, c): pass\n def tokenizer(s, text): return text.split(s.at)"
    )
    early = FastTokenizer(made, cache_dir=tmp_path)
    for separator, wanted in ((";", ["a,b", "c"]), (",", ["a", "b;c"])):
        made.__init__.__globals__["SEPARATOR"] = separator
        assert early.encode(["a,b;c"]).to_lists() == [wanted]
        later = FastTokenizer(made, cache_dir=tmp_path).encode(["a,b;c"])
        assert from_cache(later)
        assert later.to_lists() == [wanted]


def test_results_from_before_a_correction_are_not_served(tmp_path, monkeypatch):
    splitter(cache_dir=tmp_path).encode(TEXTS)
    assert from_cache(splitter(cache_dir=tmp_path).encode(TEXTS))
    correct_a_token(monkeypatch)
    assert not from_cache(splitter(cache_dir=tmp_path).encode(TEXTS))
