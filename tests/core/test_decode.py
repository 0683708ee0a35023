"""`decode`: fastai's tokens back to text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError
from tests import awkward

AS_TYPED = [
    "Wow!!! I can't (really) say.",
    "Wow!!!!! I liked it.",
    "I'm gonna go, and you DON'T.",
    "A well-known and/or new film costs $5, or 10%.",
    'He said "no way" twice... My parents\' dog.',
    "It was very very very very good :)",
    "Sooooo good, I loooove it",
    "One line.\nAnother.\n\nA third costs 10000 #now",
    "I'm a fan 🤷\u200d♀\ufe0f",
    "",
]
MARKERS = ["xxbos", "xxeos", "xxfld", "xxmaj", "xxup", "xxrep", "xxwrep", "xxpad", "xxunk"]


@pytest.fixture(scope="module", params=[1, 2])
def tokenizer(request):
    return FastTokenizer(fastai=request.param)


@pytest.mark.parametrize("text", AS_TYPED)
def test_texts_come_back_as_typed(tokenizer, text):
    tokens = tokenizer.process_text(text)
    assert tokenizer.decode(tokens) == tokenizer.decode(" ".join(tokens)) == text


def test_the_tokens_and_markers_of_fastai_1_and_2(tokenizer):
    line = "xxbos xxfld 1 xxmaj wow xxrep 3 ! i liked xxunk . xxeos xxpad"
    assert tokenizer.decode(line) == "Wow!!! I liked xxunk."
    assert tokenizer.decode(line, skip_special_tokens=True) == "Wow!!! I liked."


@pytest.mark.parametrize("count", ["99999999999", "9" * 5000])
def test_a_count_is_bounded(tokenizer, count):
    assert tokenizer.decode(["xxrep", count, "!"]) == "!" * 1000
    assert tokenizer.decode(["xxwrep", count, "no"]).split() == ["no"] * 1000


@given(st.lists(st.sampled_from([*MARKERS * 9, "3", "²", "▁", "", *awkward.PIECES])))
def test_whatever_a_model_generates_is_decoded(tokenizer, tokens):
    words = tokenizer.decode(tokens, skip_special_tokens=True).split()
    assert not set(words) & set(MARKERS)


def test_ids_need_their_vocabulary(tokenizer):
    with pytest.raises(FastTokError, match="Look ids up"):
        tokenizer.decode([2, 5])


def test_a_list_of_rows_gives_a_list(tokenizer):
    assert tokenizer.decode(tokenizer.process_all(AS_TYPED)) == AS_TYPED
