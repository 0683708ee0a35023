"""Offsets and word ids are those of `tokenizers`, and the compiled aligner finds them."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError
from tests import shared
from tests.huggingface.fuzzing import stage
from tests.huggingface.reference import IS_V1, LIKE_SMOL, T5, XLMR, ours, real, small
from tests.huggingface.test_ids import MODELS, awkward_texts

# Of what tokenizers 0.23.3 gives, for the version that gives nothing to compare with.
DIGESTS = json.loads((Path(__file__).parent / "stored" / "offsets.json").read_text())
needs_offsets = pytest.mark.skipif(IS_V1, reason="tokenizers 1.x has no offsets")


def found_offsets(tokenizer, texts):
    arrays = tokenizer.encode_padded(
        texts, add_special_tokens=False, return_offsets_mapping=True, return_word_ids=True
    )
    places = np.dstack([arrays["offset_mapping"], arrays["word_ids"]])
    return [row[row[:, 2] >= 0].tolist() for row in places]


def reference_offsets(reference, texts):
    encodings = reference.encode_batch(texts, add_special_tokens=False)
    return [[[*s, word] for s, word in zip(e.offsets, e.word_ids, strict=True)] for e in encodings]


@pytest.mark.parametrize("name", [*MODELS, LIKE_SMOL])
def test_corpora(name):
    """tokenizers 1.x has no offsets, so under it every one of these is the aligner's."""
    shared.shared_path("corpora")  # the digests were recorded from those texts
    texts = shared.texts("comments", 300) + shared.texts("languages", 600)
    texts += ["<s> a [MASK]</s>b <mask> <|endoftext|>\r\n c", "e\u0301 …", "😀中 x\u200by", " ", ""]
    places = found_offsets(ours(name), texts)
    assert IS_V1 or places == reference_offsets(real(name), texts)
    assert zlib.crc32(json.dumps(places).encode()) == DIGESTS[name]


@needs_offsets
@pytest.mark.parametrize("name", [*MODELS, LIKE_SMOL])
@given(text=awkward_texts)
def test_awkward_texts(name, text):
    if name in (T5, XLMR):  # see the next test
        assume(all(map(real(name).normalizer.normalize_str, text)))
    assert found_offsets(ours(name), [text]) == reference_offsets(real(name), [text])


@pytest.mark.parametrize("text", ["a\x04b 12", "\x06", "1 \U00040001 x", "y\U00080001"])
def test_a_byte_without_a_token_is_left_to_tokenizers(text):
    tokenizer, reference = ours(LIKE_SMOL), real(LIKE_SMOL)
    assert tokenizer.encode([text])[0].tolist() == reference.encode(text).ids
    assert IS_V1 or found_offsets(tokenizer, [text]) == reference_offsets(reference, [text])


@needs_offsets
def test_an_added_token_of_spaces_where_runs_of_spaces_are_joined():
    reference = small(normalizer=stage("Replace", pattern={"Regex": " {2,}"}, content=" "))
    reference.add_tokens(["  "])
    texts = ["do     it", "do it  "]
    assert found_offsets(FastTokenizer(reference), texts) == reference_offsets(reference, texts)


@needs_offsets
def test_an_added_token_whose_metaspace_is_normalized_to_a_space():
    metaspace = stage("Metaspace", replacement="▁", prepend_scheme="always", split=True)
    reference = small(
        normalizer=stage("Nmt"),
        pre_tokenizer=stage("Sequence", pretokenizers=[stage("WhitespaceSplit"), metaspace]),
        model=stage("Unigram", vocab=[["<unk>", 0.0], ["▁b", -1.0]], unk_id=0),
        added_tokens=[],
        post_processor=None,
    )
    reference.add_tokens(["▁a"])
    assert found_offsets(FastTokenizer(reference), ["b  a"]) == [[[0, 1, 0], [2, 4, 1]]]
    assert reference_offsets(reference, ["b  a"]) == [[[0, 1, 0], [2, 4, 1]]]


def test_a_character_that_sentencepiece_removes_shifts_nothing():
    """In `tokenizers` it does: there this word is at 0 to 5."""
    assert found_offsets(ours(T5), ["\x0bHello"]) == [[[1, 6, 0]]]


def test_what_cannot_be_traced_goes_to_tokenizers():
    replacing = stage("Replace", pattern={"String": "x"}, content="do")
    for changes, text in [
        ({"normalizer": replacing}, "unx it"),
        ({"normalizer": stage("NFC")}, "it \u0378"),
    ]:
        texts = [text, "it"] if "x" in text else ["it", text]
        tokenizer = FastTokenizer(small(**changes))
        if IS_V1:
            with pytest.raises(InputError, match=rf"row {texts.index(text)} .*tokenizers<1"):
                found_offsets(tokenizer, texts)
        else:
            assert found_offsets(tokenizer, texts) == reference_offsets(small(**changes), texts)


@needs_offsets
@pytest.mark.parametrize("name", [T5, XLMR])
def test_a_removed_character_after_an_expanded_one(name):
    texts = [
        f"a{expanded}{removed}{after}"
        for expanded in "\ufb01\u2122\u2026\ufb03\u00bd\u2103\uff21"
        for removed in ("\x01", "\x7f", "\x01\x02", "\x8f", "b\x01")
        for after in ("", "x", " x", "\ufb01\x01")
    ]
    assert found_offsets(ours(name), texts) == reference_offsets(real(name), texts)
