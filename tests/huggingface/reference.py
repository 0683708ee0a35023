"""The real `tokenizers`, in either of its versions, and the models that the tests download."""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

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
MBERT = "google-bert/bert-base-multilingual-cased"
DISTILBERT = "distilbert/distilbert-base-uncased"
GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
XLMR = "FacebookAI/xlm-roberta-base"
T5 = "google-t5/t5-small"
LIKE_SMOL = "gpt2-like-smollm2"  # made here, not downloaded


def load(text):
    """Something with `encode(text).ids`."""
    tokenizer = tokenizers.Tokenizer.from_str(text)
    return tokenizer.compile() if IS_V1 else tokenizer


@functools.cache
def file_of(name):
    return (folder_like_smol() if name == LIKE_SMOL else download(name)) / "tokenizer.json"


def folder_like_smol():
    """GPT-2 with what sets SmolLM2 apart: each digit stands alone, and some bytes have no token.

    Mirrors of the hub carry GPT-2 more reliably than SmolLM2.
    """
    config = json.loads(json_of(GPT2))
    digits = {"type": "Digits", "individual_digits": True}
    config["pre_tokenizer"] = {
        "type": "Sequence",
        "pretokenizers": [digits, config["pre_tokenizer"]],
    }
    vocab = config["model"]["vocab"]
    for character in "ĄĆñò":  # the bytes 04, 06, F1 and F2, which are in no merge
        vocab[f"<unused{ord(character)}>"] = vocab.pop(character)
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    shutil.copy(file_of(GPT2).with_name("config.json"), folder)
    (folder / "tokenizer.json").write_text(json.dumps(config))
    return folder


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
