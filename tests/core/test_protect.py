import pytest
from hypothesis import given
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


def test_a_failing_rule_names_the_row_not_the_piece():
    tokenizer = FastTokenizer(
        pre_rules=[lambda text: text * (1 // ("bad" not in text))], protect=["|"]
    )
    with pytest.raises(FastTokError, match="row 1 with ZeroDivisionError"):
        tokenizer.process_all(["a|b|c", "d|bad"])


def test_special_cases_that_the_rules_break_are_warned_of():
    with pytest.warns(FastTokWarning, match=r"pass protect=\['\[CLS\]', '</ent>'\]"):
        tokenizer = FastTokenizer(special_cases=["[CLS]", "<ent>", "</ent>"])
    assert tokenizer.process_text("[CLS] <ent>") == ["xxup", "[cls]", "<ent>"]
