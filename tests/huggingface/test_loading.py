"""`tokenizers` loads its model only when it is needed, and nothing else shows the difference."""

import json
import re

import pytest

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError
from tests import shared
from tests.huggingface.reference import (
    GPT2,
    IS_V1,
    LIKE_SMOL,
    MBERT,
    T5,
    XLMR,
    file_of,
    from_config,
    json_of,
    load,
    real,
    record_loads,
    rows_of,
    small_config,
)
from tests.huggingface.test_ids import MODELS, added


@pytest.fixture
def loads(monkeypatch):
    return record_loads(monkeypatch)


RARE_WORDS = [
    "</s>[SEP]<|endoftext|> a<mask>b [MASK].",  # added tokens
    "синуyyy જોઈએ....’ 1000000000 hahahahahaha",  # paths with the same score
    "છે\u0ae4 a\u0378b \U00040001",  # characters that Unicode doesn't assign
    "e\u0301\u0323 \u1112\u1161\u11ab a▁b \x00",  # what normalizers compose, reorder or remove
    "a\x04b \x06 th\x04e",  # bytes that a byte-level model may have no token for
    "a\U00013000\U00013001b \U00013000 \U00013001",  # characters with no token
    "no" * 600,
]


@pytest.mark.filterwarnings("ignore:The longest row")
@pytest.mark.parametrize("name", [*MODELS, LIKE_SMOL])
def test_plain_text_and_unigrams_rare_words_are_encoded_without_it(name, loads):
    tokenizer = FastTokenizer.from_hf(file_of(name))
    texts = ["A naïve film, снова 中文", "a</s>b [SEP] <|endoftext|>", *RARE_WORDS]
    for row, text in enumerate(texts):
        assert rows_of(tokenizer.encode([text])) == [real(name).encode(text).ids]
        if row < 2 or name in (T5, XLMR):
            assert json_of(name) not in loads


@pytest.mark.filterwarnings("ignore:The longest row")
@pytest.mark.parametrize("name", [MBERT, GPT2, XLMR])
def test_other_scripts_are_encoded_without_it(name, loads):
    texts = shared.texts("scripts")
    tokenizer = FastTokenizer.from_hf(file_of(name))
    corpus = tokenizer.encode(texts)
    assert json_of(name) not in loads
    rows = [row for row, text in enumerate(texts) if row % 50 == 0 or re.search("y|\u0ae4", text)]
    assert [corpus[row].tolist() for row in rows] == [
        real(name).encode(texts[row]).ids for row in rows
    ]


@pytest.mark.skipif(IS_V1, reason="tokenizers 1.x has no offsets")
def test_offsets_that_only_tokenizers_knows_are_found_without_it(loads):
    text = "so \U00013000\u0378 rare"
    tokenizer = FastTokenizer.from_hf(file_of(T5))
    spans = tokenizer.encode_padded([text], return_offsets_mapping=True)["offset_mapping"]
    assert list(map(tuple, spans[0].tolist())) == real(T5).encode(text).offsets
    assert json_of(T5) not in loads
    assert "▁rare" in dict(json.loads(loads[-1])["model"]["vocab"])  # so `tokenizers` did find them


@pytest.mark.parametrize("rows_in_a_call", [1, 5000])
def test_many_rare_words_load_it(rows_in_a_call, loads):
    texts = [f"it{i}<unk>" for i in range(40 * rows_in_a_call)][:5000]
    tokenizer, rows = FastTokenizer.from_hf(file_of(T5)), []
    for start in range(0, len(texts), rows_in_a_call):
        rows += rows_of(tokenizer.encode(texts[start : start + rows_in_a_call]))
    assert rows == [real(T5).encode(row).ids for row in texts]
    assert json_of(T5) in loads


def test_a_vocabulary_in_any_order_is_read_without_it(loads):
    config = small_config()
    config["model"]["vocab"] = dict(sorted(config["model"]["vocab"].items()))
    assert from_config(config).encode([]).itos == list(small_config()["model"]["vocab"])
    assert json.dumps(config) not in loads


@pytest.mark.parametrize(
    ("content", "number", "is_loaded"),
    [("new", 11, False), ("it", 8, False), ("new", 20, True), ("new", 4, True), ("it", 11, True)],
)
def test_added_tokens_get_the_ids_of_tokenizers(content, number, is_loaded, loads):
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    config = small_config(added_tokens=added(content, id=number), decoder=decoder)
    itos, text = from_config(config).encode([]).itos, json.dumps(config)
    assert (text in loads) == is_loaded
    assert {token: i for i, token in enumerate(itos)} == load(text).get_vocab()


def changed_model(name, **changes):
    return {"model": json.loads(file_of(name).read_bytes())["model"] | changes}


@pytest.mark.parametrize(
    "changes",
    [
        lambda: {"normalizer": {"type": "Unheard of"}},
        lambda: {"normalizer": {"type": "Sequence"}},
        lambda: {"added_tokens": [{"content": "x"}]},
        lambda: {"model": small_config()["model"] | {"max_input_chars_per_word": "many"}},
        lambda: {"model": small_config()["model"] | {"vocab": {"[UNK]": 0, "a": -1}}},
        lambda: changed_model(GPT2, merges=["t h", "absent absent"]) | byte_level(),
    ],
)
def test_a_bad_file_is_refused_at_once(changes):
    with pytest.raises(InputError, match="can't load this tokenizer"):
        from_config(small_config(**changes()))


def byte_level():
    stage = json.loads(file_of(GPT2).read_bytes())["pre_tokenizer"]
    return {"pre_tokenizer": stage, "normalizer": None, "added_tokens": []}
