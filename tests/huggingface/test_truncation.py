"""Long rows are encoded only until they are full, and still get transformers' ids."""

import numpy as np
import pytest

from fastai_fasttok import FastTokenizer, FastTokError
from tests.huggingface.reference import (
    BERT,
    ROBERTA,
    XLMR,
    from_config,
    from_transformers,
    needs_transformers,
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
    """`tokenizers` would fail on the word in the middle."""
    config = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {"max_length": 9, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "Unigram", "vocab": [["a", -1.0]], "unk_id": None},
    }
    config["truncation"]["direction"] = side.title()
    tokenizer, texts = from_config(config), ["a " * 200 + "b" + " a" * 200]
    assert tokenizer.encode_padded(texts, max_length=16)["input_ids"].tolist() == [[0] * 16]
    with pytest.raises(FastTokError, match="can't encode row 0"):
        tokenizer.encode(texts)
