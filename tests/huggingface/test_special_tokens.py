"""Special ids, decoding, the end token, and `explain`."""

import re
import warnings

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings

from fastai_fasttok import FastTokenizer, FastTokWarning
from fastai_fasttok.errors import InputError, InputTypeError
from tests import awkward
from tests.huggingface.reference import (
    BERT,
    GPT2,
    IS_V1,
    ROBERTA,
    T5,
    encode_columns,
    file_of,
    from_transformers,
    needs_transformers,
    ours,
    real,
    rows_of,
    small,
)

ROLES = ("unk", "bos", "eos", "cls", "sep", "mask")
TEXTS = ["A short one.", "", "Naïve [PAD] <pad> <|endoftext|> text, and longer", "x"]
END = 50256


@needs_transformers
@pytest.mark.parametrize("name", [BERT, GPT2, ROBERTA, T5])
def test_special_ids_and_decoding_are_transformers(name):
    reference = from_transformers(name)
    for tokenizer in (ours(name), FastTokenizer(reference)):
        for attribute in (f"{role}_token_id" for role in ROLES):
            assert getattr(tokenizer, attribute) == getattr(reference, attribute), attribute
        assert tokenizer.pad_token_id == (END if name == GPT2 else reference.pad_token_id)
        arrays = tokenizer.encode_padded([""], padding="max_length")
        assert arrays["input_ids"].shape == (1, reference.model_max_length)
        for row in tokenizer.encode_padded(TEXTS)["input_ids"]:
            for skip in (False, True):
                expected = reference.decode(row, skip, clean_up_tokenization_spaces=False)
                assert tokenizer.decode(row, skip) == expected


def test_what_cannot_be_decoded():
    tokenizer = FastTokenizer(small())
    assert tokenizer.decode(np.int64(8)) == tokenizer.decode(iter([8])) == "it"
    for ids in ([8, -100], [8, 11]):
        with pytest.raises(InputError, match=r"Item 1 .* not an id"):
            tokenizer.decode(ids)
    for ids in (np.ones((2, 2, 2), int), [1.0], "it"):
        with pytest.raises(InputTypeError, match="one row of ids"):
            tokenizer.decode(ids)
    source_code = FastTokenizer.from_cubert()
    assert source_code.pad_token_id is None
    with pytest.raises(InputError, match="Pass vocab= to from_cubert"):
        source_code.decode([1])


def with_eos(tokenizer, *columns):
    return rows_of(encode_columns(tokenizer, *columns, include_eos=True))


def test_the_end_token_is_appended_once_and_within_max_length():
    texts = ["", "Hello", "Hello<|endoftext|>", "Hello world world world", "<|endoftext|>"]
    tokenizer = FastTokenizer.from_hf(file_of(GPT2), max_length=3)
    expected = [[END], [15496, END], [15496, END], [15496, 995, END], [END]]
    assert with_eos(tokenizer, texts) == expected
    assert with_eos(tokenizer, ["Hello"], [" world"]) == [[15496, 995, END]]
    for name in (BERT, ROBERTA, T5):
        assert with_eos(ours(name), texts) == rows_of(ours(name).encode(texts))


def test_special_tokens_that_no_configuration_names_are_known_by_their_usual_names():
    """As in a tokenizer that was trained with them, and given no post-processor."""
    tokenizer = FastTokenizer(small(post_processor=None))
    assert (tokenizer.cls_token_id, tokenizer.sep_token_id) == (1, 2)
    assert with_eos(tokenizer, ["do it"]) == [[7, 8, 2]]


def test_rows_too_long_for_the_model_get_a_warning():
    tokenizer, text = ours(BERT), "so long, " * 300
    for call in (tokenizer.encode, tokenizer.encode_padded):
        with pytest.warns(FastTokWarning, match="902 ids.*max_length=512"):
            call(["short", text])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert tokenizer.encode_padded([text], truncation=True)["input_ids"].shape == (1, 512)


@pytest.mark.parametrize("name", [BERT, GPT2, T5])
@settings(max_examples=40)
@given(text=awkward.texts)
def test_explain_gives_the_models_ids(name, text):
    words = ours(name).explain(text).words
    assert [token.id for word in words for token in word.tokens] == real(name).encode(text).ids


def test_explain_shows_byte_level_tokens_as_readable_text():
    explanation = FastTokenizer.from_hf(file_of(GPT2), max_length=7).explain("naïve 😀 <b日")
    lines = [re.split("  +", line.strip()) for line in repr(explanation).splitlines()[2:]]
    assert lines[0] == ["word", "token", "as text", "reason", "id"]
    assert lines[2][:2] == ["Ã¯ve", "ïve"]
    assert [lines[3][2], lines[4][1]] == ['" [part of 😀]"', "[part of 😀]"]
    assert lines[7][:2] == ["æĹ", "[part of a character]"]
    assert "> &lt;<" in explanation._repr_html_().replace("&quot;", "")
    assert "as text" not in repr(ours(BERT).explain("naïve"))


@pytest.mark.skipif(IS_V1, reason="it builds tokenizers with the API of tokenizers 0.x")
def test_explain_shows_fallback_bytes_and_added_tokens_as_readable_text():
    vocab = {"a": 0, "<0xC3>": 1, "<0xA9>": 2}
    source = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, [], byte_fallback=True))
    assert repr(FastTokenizer.from_hf(source).explain("aé")).count("[part of é]") == 2
    source = tokenizers.Tokenizer.from_file(str(file_of(GPT2)))
    source.add_tokens(["Ã¯"])
    assert re.search("Ã¯ +Ã¯ +Ã¯ ", repr(FastTokenizer.from_hf(source).explain("a bÃ¯")))


def test_explain_shows_subwords_boundaries_and_what_is_cut_off():
    explanation = FastTokenizer.from_hf(file_of(BERT), max_length=5).explain("fastai 😀 is gone")
    assert [(word.text, [token[:2] for token in word.tokens]) for word in explanation.words] == [
        ("", [("[CLS]", "boundary")]),
        ("fastai", [("fast", "subword"), ("##ai", "subword")]),
        ("😀", [("[UNK]", "")]),
        ("", [("[SEP]", "boundary")]),
        ("is", []),
        ("gone", []),
    ]
    assert explanation.words[2].tokens[0].is_unknown
