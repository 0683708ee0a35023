"""Offsets and word ids are the library's, and our own code finds them, on both its versions."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given

from fastai_fasttok import FastTokenizer
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.errors import InputError
from tests import shared
from tests.huggingface.fuzzing import stage
from tests.huggingface.reference import IS_V1, LIKE_SMOL, T5, XLMR, ours, real, small
from tests.huggingface.test_ids import MODELS, awkward_texts

# Of what tokenizers 0.23.3 gives, for the version that gives nothing to compare with.
DIGESTS = json.loads((Path(__file__).parent / "stored" / "offsets.json").read_text())
needs_offsets = pytest.mark.skipif(IS_V1, reason="tokenizers 1.x has no offsets")


def our_places(tokenizer, texts):
    arrays = tokenizer.encode_padded(
        texts, add_special_tokens=False, return_offsets_mapping=True, return_word_ids=True
    )
    places = np.dstack([arrays["offset_mapping"], arrays["word_ids"]])
    return [row[row[:, 2] >= 0].tolist() for row in places]


def library_places(reference, texts):
    encodings = reference.encode_batch(texts, add_special_tokens=False)
    return [[[*s, word] for s, word in zip(e.offsets, e.word_ids, strict=True)] for e in encodings]


@pytest.mark.parametrize("name", [*MODELS, LIKE_SMOL])
def test_corpora_need_no_library(name, monkeypatch):
    texts = shared.texts("comments", 300) + shared.texts("languages", 600)
    texts += ["<s> a [MASK]</s>b <mask> <|endoftext|>\r\n c", "e\u0301 …", "😀中 x\u200by", " ", ""]
    monkeypatch.delattr(Backend, "with_offsets")
    places = our_places(ours(name), texts)
    assert IS_V1 or places == library_places(real(name), texts)
    assert zlib.crc32(json.dumps(places).encode()) == DIGESTS[name]


@needs_offsets
@pytest.mark.parametrize("name", [*MODELS, LIKE_SMOL])
@given(text=awkward_texts)
def test_awkward_texts(name, text):
    if name in (T5, XLMR):  # see the next test
        assume(all(map(real(name).normalizer.normalize_str, text)))
    assert our_places(ours(name), [text]) == library_places(real(name), [text])


@pytest.mark.parametrize("text", ["a\x04b 12", "\x06", "1 \U00040001 x", "y\U00080001"])
def test_a_byte_without_a_token_is_left_to_the_library(text):
    tokenizer, reference = ours(LIKE_SMOL), real(LIKE_SMOL)
    assert tokenizer.encode([text])[0].tolist() == reference.encode(text).ids
    assert IS_V1 or our_places(tokenizer, [text]) == library_places(reference, [text])


def test_a_character_that_sentencepiece_removes_shifts_nothing():
    """In the library it does: there this word is at 0 to 5."""
    assert our_places(ours(T5), ["\x0bHello"]) == [[[1, 6, 0]]]


def test_what_cannot_be_traced_goes_to_the_library():
    replacing = stage("Replace", pattern={"String": "x"}, content="do")
    for changes, text in [({"normalizer": replacing}, "unx it"), ({}, "it \u0378")]:
        texts = [text, "it"] if "normalizer" in changes else ["it", text]
        tokenizer = FastTokenizer(small(**changes))
        if IS_V1:
            with pytest.raises(InputError, match=rf"row {texts.index(text)} .*'tokenizers<1'"):
                our_places(tokenizer, texts)
        else:
            assert our_places(tokenizer, texts) == library_places(small(**changes), texts)
