import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError, FastTokWarning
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
    texts = ["xxbos xxfld 1 a xxfld 2 b xxeos"]
    assert FastTokenizer(protect=[protected]).process_all(texts) == tokenizer.process_all(texts)


def test_a_marker_may_be_part_of_a_protected_string():
    tokenizer = FastTokenizer(protect=["os", "xxbos A"])
    assert tokenizer.process_text("xxbos A boss") == ["xxbos A", "b", "os", "s"]


@settings(max_examples=40)
@given(st.lists(st.text("ab]^-\\é", min_size=1, max_size=10), min_size=1), st.text("ab]^-\\é "))
def test_strings_are_found_as_a_plain_pattern_finds_them(protected, text):
    pattern = "|".join(map(re.escape, sorted(protected, key=len, reverse=True)))
    # Long enough to have more positions where a string may start than the kernel tries one by one.
    text = (text + protected[0]) * 9
    wanted = re.split(f"({pattern})", text)
    for tok_func in (None, str.split):
        # The rule replaces each text between two strings by its length.
        measuring = FastTokenizer(tok_func, "xx", [lambda t: str(len(t))], [], protect=protected)
        tokens = measuring.process_text(text)
        assert (tokens[::2], tokens[1::2]) == ([str(len(t)) for t in wanted[::2]], wanted[1::2])


@pytest.mark.parametrize("tok_func", [None, str.split])
def test_a_string_may_have_a_thousand_characters_and_no_more(tok_func):
    longest = "ab" * 499 + "cé"
    tokenizer = FastTokenizer(tok_func, protect=[longest])
    assert tokenizer.process_text(f"ab{longest}ab") == ["ab", longest, "ab"]
    with pytest.raises(FastTokError, match=r"up to 1,000 characters, but .* has 1,001"):
        FastTokenizer(tok_func, protect=[longest + "d"])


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
