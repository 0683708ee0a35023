"""Long rows are encoded only until they are full, and still get transformers' ids."""

import numpy as np
import pytest

from fastai_fasttok import FastTokenizer
from fastai_fasttok.texts import Texts
from tests.huggingface.reference import (
    BERT,
    ROBERTA,
    XLMR,
    from_transformers,
    needs_transformers,
    ours,
    rows_of,
)

SENTENCE = "Naïve readers don't finish “long” documents, 中文 or otherwise: 12,345 of them!\n\n"
# Of many lengths, so that either text of a pair may be the longer, by little or by much.
TEXTS = [SENTENCE * (row % 7) + "word " * row for row in range(30)] + ["\u200b " * 200 + "end", ""]


@needs_transformers
@pytest.mark.parametrize("name", [BERT, ROBERTA, XLMR])
@pytest.mark.parametrize("side", ["left", "right"])
def test_truncated_rows_are_transformers(name, side):
    reference = from_transformers(name, truncation_side=side)
    tokenizer, short = FastTokenizer(reference), ["Why not?"] * len(TEXTS)
    for columns, truncation in [
        ([TEXTS], True),
        ([TEXTS, TEXTS[::-1]], "longest_first"),
        ([TEXTS, TEXTS[1:] + TEXTS[:1]], "longest_first"),
        ([TEXTS, short], "only_first"),
        ([short, TEXTS], "only_second"),
    ]:
        for max_length in (15, 16):
            options = {"max_length": max_length, "truncation": truncation, "padding": True}
            wanted = reference(*columns, return_tensors="np", **options)["input_ids"]
            arrays = tokenizer.encode_padded(*columns, **options)
            np.testing.assert_array_equal(arrays["input_ids"], wanted)
    corpus = FastTokenizer.from_hf(reference, max_length=16).encode(TEXTS)
    assert rows_of(corpus) == reference(TEXTS, max_length=16, truncation=True)["input_ids"]


@pytest.mark.parametrize("side", ["left", "right"])
def test_most_of_a_long_row_is_never_encoded(side):
    encoder, texts = ours(BERT).pipeline.engine.encoder, Texts([[SENTENCE * 100]])
    assert len(encoder.encode(texts).ids) > 2000
    assert 16 <= len(encoder.stopping_after(16, side).encode(texts).ids) < 50
