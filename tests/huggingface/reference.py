"""The real library, in either of its versions, and the models that the tests download."""

import functools
import json

import pytest
import tokenizers

from fastai_fasttok import FastTokenizer
from fastai_fasttok.engines.huggingface import build_engine
from fastai_fasttok.engines.huggingface.hub import download
from fastai_fasttok.recipe import Recipe

IS_V1 = not tokenizers.__version__.startswith("0.")
HAS_TRANSFORMERS_5 = tokenizers.__version__.startswith("0.23.")
needs_transformers = pytest.mark.skipif(
    not HAS_TRANSFORMERS_5, reason="transformers 5 needs tokenizers 0.23"
)

BERT = "google-bert/bert-base-cased"
UNCASED = "google-bert/bert-base-uncased"
DISTILBERT = "distilbert/distilbert-base-uncased"
GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
XLMR = "FacebookAI/xlm-roberta-base"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"


def load(text):
    """Something with `encode(text).ids`."""
    tokenizer = tokenizers.Tokenizer.from_str(text)
    return tokenizer.compile() if IS_V1 else tokenizer


@functools.cache
def file_of(name):
    return download(name) / "tokenizer.json"


@functools.cache
def json_of(name):
    return file_of(name).read_text("utf-8")


@functools.cache
def real(name):
    return load(json_of(name))


@functools.cache
def ours(name):
    return FastTokenizer.from_hf(file_of(name))


@functools.cache
def from_transformers(name, **options):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name, **options)


def small_config(**changes):
    """A tokenizer.json like BERT's, with a handful of tokens."""
    tokens = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "un", "##do", "##ne", "do", "it", "!", "e"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": tokens[i], "special": True, **flags} for i in range(4)
        ],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: i for i, token in enumerate(tokens)},
        },
        **changes,
    }


def small(**changes):
    return tokenizers.Tokenizer.from_str(json.dumps(small_config(**changes)))


def engine_of(tokenizer):
    return tokenizer.pipeline.engine


def engine_for(text):
    """An engine for a tokenizer.json as it stands, not as the installed library would save it."""
    settings = {"version": 1, "max_length": None, "pre_rules": [], "tokenizer_json": text}
    return build_engine(Recipe("huggingface", settings))


def rows_of(corpus):
    return [row.tolist() for row in corpus]
