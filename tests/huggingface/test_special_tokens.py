"""Special ids, decoding, the end token, and a model's inputs from padded ids alone."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings

from fastai_fasttok import FastTokenizer, FastTokWarning
from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.texts import Markers, Texts
from tests import awkward
from tests.huggingface.reference import (
    BERT,
    GPT2,
    ROBERTA,
    T5,
    engine_of,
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
PAIRS = ["Second [SEP] " * 3, "b", "", ""]
END = 50256


@needs_transformers
@pytest.mark.parametrize("name", [BERT, GPT2, ROBERTA, T5])
def test_special_ids_and_decoding_are_transformers(name):
    reference = from_transformers(name)
    for tokenizer in (ours(name), FastTokenizer(reference)):
        for attribute in (f"{role}_token_id" for role in ROLES):
            assert getattr(tokenizer, attribute) == getattr(reference, attribute), attribute
        assert tokenizer.pad_token_id == (END if name == GPT2 else reference.pad_token_id)
        assert engine_of(tokenizer).vocabulary.max_length == reference.model_max_length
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
    for ids in (np.ones((2, 2), int), [1.0], "it"):
        with pytest.raises(InputTypeError, match="one row of ids"):
            tokenizer.decode(ids)
    source_code = FastTokenizer.from_cubert()
    assert source_code.pad_token_id is None
    with pytest.raises(InputError, match="Pass from_cubert a vocabulary"):
        source_code.decode([1])


def with_eos(tokenizer, *columns):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        markers = tokenizer.pipeline.markers(len(columns), eos=True)
    return rows_of(tokenizer.pipeline.encode(Texts(columns, markers)))


def test_the_end_token_is_appended_once_and_within_max_length():
    texts = ["", "Hello", "Hello<|endoftext|>", "Hello world world world", "<|endoftext|>"]
    tokenizer = FastTokenizer.from_hf(file_of(GPT2), max_length=3)
    expected = [[END], [15496, END], [15496, END], [15496, 995, END], [END]]
    assert with_eos(tokenizer, texts) == expected
    assert with_eos(tokenizer, ["Hello"], [" world"]) == [[15496, 995, END]]
    assert with_eos(tokenizer, []) == []
    for name in (BERT, ROBERTA, T5):
        assert with_eos(ours(name), texts) == rows_of(ours(name).encode(texts))


def test_a_model_with_no_end_token_warns():
    with pytest.warns(FastTokWarning, match="include_eos= has no effect"):
        assert FastTokenizer(small(post_processor=None)).pipeline.markers(1, eos=True) == Markers()


@needs_transformers
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("name", "pad"),
    [(BERT, "[PAD]"), (BERT, "[SEP]"), (ROBERTA, "<s>"), (T5, "</s>"), (GPT2, "<|endoftext|>")],
)
def test_inputs_from_ids_alone_are_transformers(name, pad, side):
    reference = from_transformers(name, padding_side=side, pad_token=pad)
    engine = engine_of(FastTokenizer(reference))
    # Where the pad is a boundary token too, an empty text beside it can't be told from padding.
    rows = slice(None) if pad in ("[PAD]", "<s>", "<|endoftext|>") else slice(None, None, 3)
    for columns in ([TEXTS], [TEXTS[rows], [f"{text}." for text in PAIRS[rows]]]):
        expected = reference(*columns, padding=True, return_tensors="np")
        np.testing.assert_equal(engine.model_inputs(expected["input_ids"]), dict(expected))


def test_inputs_from_a_batch_of_pairs_and_single_texts():
    ids = np.array([[1, 8, 2, 7, 2], [1, 2, 2, 3, 3], [1, 3, 8, 2, 3], [3] * 5])
    inputs = engine_of(FastTokenizer(small())).model_inputs(ids)
    assert inputs["token_type_ids"].tolist() == [[0, 0, 0, 1, 1], [0, 0, 1, 0, 0], *[[0] * 5] * 2]
    assert inputs["attention_mask"].sum(axis=1).tolist() == [5, 3, 4, 0]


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
