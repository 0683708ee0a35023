"""`decode`: fastai's tokens back to text."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError
from tests import awkward, shared
from tests.core.test_sentencepiece import train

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


@pytest.mark.parametrize("item", [None, ["a"], b"a"])
def test_an_item_that_is_no_token_is_named(tokenizer, item):
    with pytest.raises(FastTokError, match=r"Row 1 .* item 2 "):
        tokenizer.decode([["a"], ["a", "xxrep", item]])


def test_rows_of_numpy_strings(tokenizer):
    assert tokenizer.decode([list(np.array(["xxmaj", "so", "!"]))]) == ["So!"]


@pytest.fixture(scope="module", params=product([1, 2], ["unigram", "bpe"], [False, True]), ids=str)
def subwords(request):
    fastai, kind, uses_bytes = request.param
    texts = map(str.lower, shared.texts("comments", 200))
    model = train(texts, model_type=kind, byte_fallback=uses_bytes)
    return FastTokenizer(model, fastai=fastai, protect=["[SEP]"])


# SentencePiece turns a line break into a space. It keeps the spaces that spaCy's tokens lose.
@pytest.mark.parametrize(
    "text", [*(t for t in AS_TYPED[:-2] if "\n" not in t), "Yes - no , ( 5 $ ) #1 [SEP] 日本", ""]
)
def test_pieces_come_back_as_typed(subwords, text):
    pieces = subwords.process_text(text)
    assert subwords.decode(pieces) == subwords.decode(" ".join(pieces)) == text


def test_the_markers_of_a_vocabulary_among_pieces(subwords):
    line = "▁xxbos ▁xxmaj ▁the ▁f o x ▁ xxunk ▁ <unk> xxpad xxpad"
    assert subwords.decode([line.split()]) == ["The fox xxunk xxunk"]
    assert subwords.decode(line, skip_special_tokens=True) == "The fox"
    with pytest.raises(FastTokError, match="Look ids up"):
        subwords.decode([2, 5])
