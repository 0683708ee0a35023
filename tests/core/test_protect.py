import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning
from fastai_fasttok.engines.words._kernel import ProtectedStrings
from fastai_fasttok.engines.words.protect import StringFinder
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.texts import Markers, Texts
from tests import awkward

PROTECTED = ["<ent>", "</ent>", "[CLS]", "[CLS]!", "New York", "####"]


@pytest.fixture(scope="module")
def protecting():
    return FastTokenizer(protect=PROTECTED)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("<ent>Oslo</ent>", ["<ent>", "xxmaj", "oslo", "</ent>"]),
        ("a <ent> b </ent> c", ["a", "<ent>", "b", "</ent>", "c"]),
        ("[CLS]![CLS]?", ["[CLS]!", "[CLS]", "?"]),
        ("in New York, ####", ["in", "New York", ",", "####"]),
        ("<ent>/x", ["<ent>", "/", "x"]),
        ("<ent>\nx", ["<ent>", "\n ", "x"]),
        ("<ent> <ent> <ent> <ent> <ent>", ["<ent>"] * 5),
    ],
)
def test_protected_strings_come_out_whole(protecting, text, tokens):
    assert protecting.process_all(["x", text, ""]) == [["x"], tokens, []]


@given(st.lists(awkward.texts, min_size=1, max_size=4))
def test_the_text_between_is_tokenized_as_it_is_alone(protecting, tokenizer, pieces):
    def words(tokens):
        return [token for token in tokens if not token.isspace()]

    if not any(string in piece for piece in pieces for string in PROTECTED):
        wanted = [token for row in tokenizer.process_all(pieces) for token in ["<ent>", *row]][1:]
        assert words(protecting.process_text("<ent>".join(pieces))) == words(wanted)


def test_fastai_2_rules_mark_the_start_only_once():
    tokenizer = FastTokenizer(fastai=2, protect=["<ent>"])
    assert tokenizer.process_text("<ent>Oslo<ent>") == ["xxbos", "<ent>", "xxmaj", "oslo", "<ent>"]


@pytest.mark.parametrize("tok_func", [None, str.split])
@pytest.mark.parametrize("stage", ["pre_rules", "post_rules"])
def test_a_failing_rule_names_the_row_not_the_piece(tok_func, stage):
    rules = {stage: [lambda piece: piece * (1 // ("bad" not in piece))]}
    tokenizer = FastTokenizer(tok_func, protect=["|"], **rules)
    with pytest.raises(FastTokError, match="row 1 with ZeroDivisionError"):
        tokenizer.process_all(["a|b|c", "d|bad"])


def test_special_cases_that_the_rules_break_are_warned_of():
    with pytest.warns(FastTokWarning, match=r"pass protect=\['\[CLS\]', '</ent>'\]"):
        tokenizer = FastTokenizer(special_cases=["[CLS]", "<ent>", "</ent>"])
    assert tokenizer.process_text("[CLS] <ent>") == ["xxup", "[cls]", "<ent>"]


@pytest.mark.parametrize("protected", ["os", "x", "s a", "ld 1", "xxb", " xxe"])
def test_markers_are_never_cut(protected, tokenizer):
    protecting, markers = FastTokenizer(protect=[protected]), Markers(True, True, True)
    texts = Texts([["a"], ["b"]], markers)
    wanted = tokenizer.pipeline.encode(texts).to_lists()
    assert protecting.pipeline.encode(texts).to_lists() == wanted
    assert protecting.process_all(texts.joined()) == wanted


def test_a_marker_may_be_part_of_a_protected_string():
    tokenizer = FastTokenizer(protect=["os", "xxbos A"])
    assert tokenizer.process_text("xxbos A boss") == ["xxbos A", "b", "os", "s"]


@given(st.lists(st.text("ab]^-\\é", min_size=1, max_size=10), min_size=1), st.text("ab]^-\\é "))
def test_strings_are_found_as_a_plain_pattern_finds_them(protected, text):
    pattern = "|".join(map(re.escape, sorted(protected, key=len, reverse=True)))
    # Long enough to have more positions where a string may start than the kernel tries one by one.
    text = (text + protected[0]) * 9
    wanted = re.split(f"({pattern})", text)
    assert StringFinder(protected).cut(text) == wanted
    assert ProtectedStrings(protected).cut(Utf8Rows([text])).texts.to_pylist() == wanted[::2]


def test_very_many_strings_in_a_long_text_finish():
    names = [f"n{number * 7919:x}_" for number in range(200_000)]
    tokens = FastTokenizer(protect=names).process_text(" an ".join(names))
    assert tokens[::2] == names


@pytest.mark.parametrize("protect", [[], ["<ent>"]])
def test_a_short_text_does_not_pay_for_a_full_cache(protect):
    tokenizer = FastTokenizer(protect=protect)
    tokenizer.encode([f"w{number}" for number in range(300_000)])
    tracemalloc.start()
    try:
        corpus = tokenizer.encode(["w9 <ent> new w9"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert corpus.itos == ["w9", *(protect or ["<", "ent", ">"]), "new"]
    assert peak < 100_000
