"""`encode_padded` against transformers, and against tokenizers where transformers can't run."""

import numpy as np
import pyarrow
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError, InputTypeError, RuleError
from tests import shared
from tests.huggingface.reference import (
    BERT,
    DISTILBERT,
    GPT2,
    IS_V1,
    ROBERTA,
    T5,
    XLMR,
    from_transformers,
    needs_transformers,
    ours,
    rows_of,
    small,
)
from tests.insides import without_compiled_modules

TEXTS = ["A short one.", "", "Naïve  text, unbelievably long: " + "more words 😀 " * 9, " x\n"]
PAIRS = ["Second " * 12, "b", "", "one two three"]
WINDOWS = {"return_overflowing_tokens": True, "return_offsets_mapping": True}


def assert_as_transformers(tokenizer, reference, *columns, **options):
    options = {"padding": True, **options}
    encodings = reference(*columns, return_tensors="np", **options)
    expected = dict(encodings)
    for name in ("word_ids", "sequence_ids"):
        rows = map(getattr(encodings, name), range(len(expected["input_ids"])))
        expected[name] = [[-1 if number is None else number for number in row] for row in rows]
    options |= {"return_word_ids": True, "return_sequence_ids": True}
    arrays = tokenizer.encode_padded(*columns, **options)
    assert arrays.keys() == expected.keys()
    for key, array in arrays.items():
        assert array.dtype == np.int64
        assert array.flags.c_contiguous
        np.testing.assert_array_equal(array, expected[key], err_msg=key)


@needs_transformers
class TestAgainstTransformers:
    @pytest.mark.parametrize("name", [BERT, DISTILBERT, ROBERTA, T5, XLMR])
    @pytest.mark.parametrize("columns", [[TEXTS], [TEXTS, PAIRS]], ids=["single", "pairs"])
    def test_options(self, name, columns):
        for options in [
            {},
            {"max_length": 12, "truncation": True},
            {"max_length": 13, "truncation": True, "return_offsets_mapping": True},
            {"max_length": 99, "padding": "max_length"},
            {"max_length": 40, "padding": "max_length", "truncation": "only_first"},
            {"max_length": 16, "truncation": True, "stride": 2, **WINDOWS},
            WINDOWS,
            {"return_attention_mask": False, "return_token_type_ids": True},
            {"return_attention_mask": True, "return_token_type_ids": False},
            {"max_length": 12, "truncation": True, "add_special_tokens": False, **WINDOWS},
            {"pad_to_multiple_of": 16, "return_special_tokens_mask": True, **WINDOWS},
            {"max_length": 99, "padding": "max_length", "pad_to_multiple_of": 8},
        ]:
            assert_as_transformers(ours(name), from_transformers(name), *columns, **options)

    @pytest.mark.parametrize(
        ("name", "settings"), [(BERT, {}), (T5, {}), (ROBERTA, {"add_prefix_space": True})]
    )
    def test_texts_split_into_words(self, name, settings):
        reference = from_transformers(name, **settings)
        words = [text.split(" ") for text in TEXTS] + [[], ["New York's", "", " x", "\u200b", "!"]]
        for columns in ([words], [words, words[::-1]]):
            for options in ({}, {"max_length": 16, "truncation": True, "stride": 2}):
                options |= {"is_split_into_words": True, **WINDOWS}
                assert_as_transformers(FastTokenizer(reference), reference, *columns, **options)

    @pytest.mark.parametrize("columns", [[TEXTS], [TEXTS, PAIRS]], ids=["single", "pairs"])
    def test_max_length_alone_truncates(self, columns):
        arrays = ours(BERT).encode_padded(*columns, max_length=8)
        rows = zip(arrays["input_ids"], arrays["attention_mask"], strict=True)
        expected = from_transformers(BERT)(*columns, max_length=8)["input_ids"]
        assert [row[mask == 1].tolist() for row, mask in rows] == expected

    def test_a_model_with_no_limit(self):
        reference = from_transformers(BERT, model_max_length=int(1e30))
        texts = ["a " * 600, "b"]
        assert_as_transformers(FastTokenizer(reference), reference, texts, truncation=True)

    def test_more_rows_than_a_block(self):
        texts = shared.texts("emotions", 2500)
        for options in (
            {"padding_side": "left"},
            {"max_length": 16, "truncation": True, **WINDOWS},
        ):
            assert_as_transformers(ours(ROBERTA), from_transformers(ROBERTA), texts, **options)
        rows = ours(BERT).encode_padded(texts, padding=False)["input_ids"]
        assert rows.tolist() == from_transformers(BERT)(texts)["input_ids"]

    def test_tensors(self):
        options = {"padding": True, "return_tensors": "pt"}
        expected = from_transformers(BERT)(TEXTS, **options)
        tensors = ours(BERT).encode_padded(TEXTS, **options)
        assert all(tensors[key].equal(tensor) for key, tensor in expected.items())

    def test_the_models_length_is_the_default(self):
        options = {"truncation": True, "padding": "max_length"}
        assert_as_transformers(ours(BERT), from_transformers(BERT), ["a " * 600, "b"], **options)

    @pytest.mark.parametrize("name", [BERT, ROBERTA, XLMR])
    def test_question_answering_windows(self, name):
        records = shared.records("questions")
        records = records[::40] + sorted(records, key=lambda record: len(record["context"]))[-20:]
        columns = [[record[field] for record in records] for field in ("question", "context")]
        options = {"max_length": 384, "stride": 128, "truncation": "only_second", **WINDOWS}
        assert_as_transformers(ours(name), from_transformers(name), *columns, **options)
        assert len(ours(name).encode_padded(*columns, **options)["input_ids"]) > len(records)

    @pytest.mark.parametrize(
        ("name", "settings"),
        [
            (GPT2, {"pad_token": "<|endoftext|>", "padding_side": "left"}),
            (ROBERTA, {"add_prefix_space": True, "truncation_side": "left"}),
            (BERT, {"split_special_tokens": True}),
            (T5, {}),
        ],
    )
    def test_an_objects_settings_are_kept(self, name, settings):
        reference = from_transformers(name, **settings)
        texts = [*TEXTS, "[SEP] </s> ....... 10000000"]
        options = {"max_length": 12, "truncation": True, "stride": 3, **WINDOWS}
        assert_as_transformers(FastTokenizer(reference), reference, texts, **options)

    def test_a_saved_folder(self, tmp_path):
        from transformers import AutoTokenizer, DistilBertTokenizer

        DistilBertTokenizer.from_pretrained(DISTILBERT, padding_side="left").save_pretrained(
            tmp_path
        )
        reference = AutoTokenizer.from_pretrained(tmp_path)
        assert_as_transformers(FastTokenizer.from_hf(tmp_path), reference, TEXTS, PAIRS)

    def test_encode_gives_input_ids(self):
        expected = from_transformers(BERT)(TEXTS, max_length=9, truncation=True)["input_ids"]
        assert rows_of(FastTokenizer.from_hf(BERT, 9).encode(TEXTS)) == expected


def reference_rows(pair, max_length, strategy, side, stride):
    """The windows of `tokenizers`; in 1.x, which has no more, the first."""
    tokenizer = small()
    if IS_V1:
        tokenizer.truncation = tokenizers.Truncation(max_length, strategy, side)
        return [tokenizer.compile().encode(pair)]
    tokenizer.enable_truncation(max_length, stride=stride, strategy=strategy, direction=side)
    first = tokenizer.encode(*pair)
    return [first, *first.overflowing]


phrases = st.lists(st.sampled_from(["un", "do", "it", "!", "e"]), max_size=14).map(" ".join)


@given(
    pair=st.tuples(phrases, phrases),
    max_length=st.integers(4, 16),
    strategy=st.sampled_from(["longest_first", "only_first", "only_second"]),
    side=st.sampled_from(["left", "right"]),
    stride=st.sampled_from([None, None, 0, 1, 2]),
)
def test_pairs_are_cut_as_tokenizers_cuts_them(pair, max_length, strategy, side, stride):
    truncation = {"max_length": 5, "strategy": "LongestFirst", "stride": 0}
    tokenizer = FastTokenizer(small(truncation=truncation | {"direction": side.title()}))
    windows = stride is not None
    try:
        arrays = tokenizer.encode_padded(
            [pair[0]], [pair[1]], max_length, True, strategy, stride or 0, windows
        )
    except InputError as error:
        if "stride" not in str(error):  # for that one `tokenizers` panics, noisily
            with pytest.raises(Exception, match="too short"):
                reference_rows(pair, max_length, strategy, side, 0)
        return
    if stride and len(arrays["input_ids"]) == 1:
        stride = 0  # `tokenizers` may object to a stride that it has no use for
    expected = reference_rows(pair, max_length, strategy, side, stride or 0)
    count = None if windows and not IS_V1 else 1
    for key, field in [("input_ids", "ids"), ("token_type_ids", "type_ids")]:
        rows = [
            row[mask == 1] for row, mask in zip(arrays[key], arrays["attention_mask"], strict=True)
        ]
        assert [r.tolist() for r in rows[:count]] == [getattr(e, field) for e in expected[:count]]


def test_windows_work_on_both_versions():
    arrays = FastTokenizer(small()).encode_padded(
        ["!", "e"], ["un do it e", "do"], 7, True, "only_second", 1, True
    )
    assert arrays["input_ids"].tolist() == [
        [1, 9, 2, 4, 7, 8, 2],
        [1, 9, 2, 8, 10, 2, 3],
        [1, 10, 2, 7, 2, 3, 3],
    ]
    assert arrays["overflow_to_sample_mapping"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("options", [{}, {"max_length": 4, "truncation": True}])
def test_every_array_has_64_bits_on_windows_too(default_integers_of_32_bits, options):
    arrays = FastTokenizer(small()).encode_padded(
        ["un do it e", "do"], return_overflowing_tokens=True, return_word_ids=True, **options
    )
    assert {array.dtype.name for array in arrays.values()} == {"int64"}


@pytest.mark.parametrize("name", [BERT, ROBERTA])
def test_rows_are_laid_out_alike_without_the_compiled_modules(name, monkeypatch):
    options = {
        "max_length": 16,
        "truncation": True,
        "stride": 2,
        "return_word_ids": True,
        **WINDOWS,
    }
    expected = ours(name).encode_padded(TEXTS, PAIRS, **options)
    without_compiled_modules(monkeypatch)
    np.testing.assert_equal(ours(name).encode_padded(TEXTS, PAIRS, **options), expected)


def test_offsets_at_the_edges():
    tokenizer = FastTokenizer(small())
    offsets = tokenizer.encode_padded(["\ud800 it", ""], return_offsets_mapping=True)
    assert offsets["offset_mapping"].tolist() == [[[0, 0], [0, 1], [2, 4], [0, 0]], [[0, 0]] * 4]
    options = {"max_length": 4, "truncation": True, "stride": 9, **WINDOWS}
    assert tokenizer.encode_padded(["it"], **options)["offset_mapping"].shape == (1, 3, 2)
    none = tokenizer.encode_padded([], return_offsets_mapping=True)
    assert none["offset_mapping"].shape == (0, 0, 2)


def test_the_tokenizers_own_max_length_truncates():
    tokenizer = FastTokenizer.from_hf(small(), max_length=4)
    assert tokenizer.encode_padded(["do it do it"])["input_ids"].tolist() == [[1, 7, 8, 2]]
    assert tokenizer.encode_padded(["do it do"], truncation=False)["input_ids"].shape == (1, 5)


def test_a_model_with_no_pad_token_is_padded_with_its_end_token():
    arrays = ours(GPT2).encode_padded(["Hello world", "Hello"])
    assert {key: array.tolist() for key, array in arrays.items()} == {
        "input_ids": [[15496, 995], [15496, 50256]],
        "attention_mask": [[1, 1], [1, 0]],
    }


def test_no_rows():
    arrays = FastTokenizer(small()).encode_padded([], max_length=5, padding="max_length")
    assert [array.shape for array in arrays.values()] == [(0, 5)] * 3


@pytest.mark.parametrize("huge", [int(1e30), 1e30, 2**63, 2**31])
def test_a_huge_length_is_no_limit(huge):
    whole = [[1, 7, 8, 7, 2]]
    assert rows_of(FastTokenizer.from_hf(small(), huge).encode(["do it do"])) == whole
    tokenizer = FastTokenizer.from_hf(small(), max_length=4)
    for options in ({}, {"truncation": True, "pad_to_multiple_of": 5}, WINDOWS):
        arrays = tokenizer.encode_padded(["do it do"], max_length=huge, **options)
        assert arrays["input_ids"].tolist() == whole


def test_offsets_are_refused_for_a_text_that_a_rule_changed():
    tokenizer = FastTokenizer.from_hf(small(), pre_rules=[str.strip])
    spans = tokenizer.encode_padded(["do it"], return_offsets_mapping=True)["offset_mapping"]
    assert spans.tolist() == [[[0, 0], [0, 2], [3, 5], [0, 0]]]
    for arguments in (
        {"texts": ["do", " it"]},
        {"texts": pyarrow.array(["do", "it"]), "pairs": pyarrow.array(["do", " it"])},
        {"texts": [["do", "it"], [" it"]], "is_split_into_words": True},
    ):
        with pytest.raises(InputError, match="pre_rules change row 1,"):
            tokenizer.encode_padded(**arguments, return_offsets_mapping=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padding": False, "return_tensors": "pt"}, "different lengths"),
        ({"padding_side": "pre"}, "'left' or 'right'"),
        ({"vocab": ["xxunk", "xxpad"]}, "Leave vocab= out"),
        ({"padding": "max_length", "max_length": 4}, "Row 1 has 6 tokens"),
        ({"truncation": False, "max_length": 4}, "Row 1 has 6 tokens"),
        ({"truncation": False, "max_length": 4, "padding": False}, "Row 1 has 6 tokens"),
        ({"padding": "max_length"}, "Pass max_length="),
        ({"padding": "max_length", "max_length": int(1e30)}, "no length to pad to"),
        ({"pad_to_multiple_of": int(1e30)}, "Lower it"),
        ({"max_length": 4, "stride": int(1e30), **WINDOWS}, "Lower stride"),
        ({"max_length": 4, "stride": 1}, "Pass return_overflowing_tokens=True"),
        ({"padding": "left"}, "padding takes True, False"),
        ({"truncation": "second"}, "truncation takes True, False"),
        ({"truncation": "only_second", "max_length": 4}, "Pass pairs="),
        ({"truncation": True, "max_length": 2}, "no room"),
        (
            {"truncation": True, "max_length": 4, "stride": 2, "return_overflowing_tokens": True},
            "Row 1 has room for 2",
        ),
        ({"truncation": "only_second", "max_length": 6, "pairs": ["e", "e"]}, "Row 1 doesn't fit"),
        ({"is_split_into_words": True}, "row 0 is 'do'"),
        ({"pad_to_multiple_of": 0}, "at least 1"),
        ({"pad_to_multiple_of": 4, "padding": False}, "needs padding"),
        ({"pad_to_multiple_of": 4, "max_length": 6, "truncation": True}, "a multiple of"),
        ({"return_tensors": "tf"}, "'np' or 'pt'"),
        ({"stride": -1}, "at least 0"),
        ({"max_length": 5.0}, "whole number"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((InputError, InputTypeError), match=message):
        FastTokenizer(small()).encode_padded(["do", "do it do it"], **options)


def test_words_are_checked_and_their_errors_name_the_row():
    tokenizer = FastTokenizer.from_hf(small(), pre_rules=[lambda word: word + word[0][:0]])
    with pytest.raises(RuleError, match="row 1 "):
        tokenizer.encode_padded([["do", "it"], ["do", ""]], is_split_into_words=True)
    with pytest.raises(InputTypeError, match="row 1 is"):
        tokenizer.encode_padded([["do"], ["do", None]], is_split_into_words=True)
    with pytest.raises(InputError, match="equally long"):
        tokenizer.encode_padded([["do"]], [], is_split_into_words=True)
    column = pyarrow.array([["undo", "it"], []])
    arrays = tokenizer.encode_padded(column, is_split_into_words=True, return_word_ids=True)
    assert arrays["word_ids"].tolist() == [[-1, 0, 0, 1, -1], [-1] * 5]
