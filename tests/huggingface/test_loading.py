"""The library loads its model only when it is needed, and nothing else shows the difference."""

import json

import pytest

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError
from tests.huggingface.reference import (
    GPT2,
    XLMR,
    engine_for,
    engine_of,
    file_of,
    load,
    real,
    rows_of,
    small_config,
)
from tests.huggingface.test_ids import MODELS, added


def has_loaded(engine):
    return engine.backend._tokenizer is not None


@pytest.mark.parametrize("name", MODELS)
def test_plain_text_is_encoded_without_it(name):
    tokenizer = FastTokenizer.from_hf(file_of(name))
    for text, loads in [("A naïve film, снова 中文", False), ("</s>[SEP]<|endoftext|>", True)]:
        assert rows_of(tokenizer.encode([text])) == [real(name).encode(text).ids]
        assert has_loaded(engine_of(tokenizer)) == loads


@pytest.mark.parametrize(
    ("name", "text"), [(GPT2, "no" * 200), (XLMR, "a\U00013000\U00013001b \U00013000 \U00013001")]
)
def test_long_runs_and_unknown_characters_are_too(name, text):
    tokenizer = FastTokenizer.from_hf(file_of(name))
    assert rows_of(tokenizer.encode([text])) == [real(name).encode(text).ids]
    assert not has_loaded(engine_of(tokenizer))


@pytest.mark.parametrize(
    ("content", "number", "loads"),
    [("new", 11, False), ("it", 8, False), ("new", 20, True), ("new", 4, True), ("it", 11, True)],
)
def test_added_tokens_get_the_librarys_ids(content, number, loads):
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    text = json.dumps(small_config(added_tokens=added(content, id=number), decoder=decoder))
    engine = engine_for(text)
    assert has_loaded(engine) == loads
    assert {token: i for i, token in enumerate(engine.vocabulary.itos)} == load(text).get_vocab()


def changed_model(name, **changes):
    return {"model": json.loads(file_of(name).read_bytes())["model"] | changes}


@pytest.mark.parametrize(
    "changes",
    [
        lambda: {"decoder": {"type": "Unheard of"}},
        lambda: {"added_tokens": [{"content": "x"}]},
        lambda: {"model": small_config()["model"] | {"max_input_chars_per_word": "many"}},
        lambda: {"model": small_config()["model"] | {"vocab": {"[UNK]": 0, "a": -1}}},
        lambda: changed_model(GPT2, merges=["t h", "absent absent"]) | byte_level(),
    ],
)
def test_a_bad_file_is_refused_at_once(changes):
    with pytest.raises(InputError, match="can't load this tokenizer"):
        engine_for(json.dumps(small_config(**changes())))


def byte_level():
    stage = json.loads(file_of(GPT2).read_bytes())["pre_tokenizer"]
    return {"pre_tokenizer": stage, "normalizer": None, "added_tokens": []}
