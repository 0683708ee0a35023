"""The real `tokenizers`, in either of its versions, and the models that the tests download."""

import functools
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet
import pytest
import tokenizers
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from fastai_fasttok import FastTokenizer
from fastai_fasttok.storage import encode_files
from tests import shared
from tests.huggingface import like_llama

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
ALBERT = "albert/albert-base-v2"
# These are made here, not downloaded.
LIKE_SMOL = "gpt2-like-smollm2"
LIKE_LLAMA = list(like_llama.LAYOUTS)

_SCRATCH = tempfile.TemporaryDirectory()


def load(text):
    """Something with `encode(text).ids`."""
    tokenizer = Tokenizer.from_str(text)
    return tokenizer.compile() if IS_V1 else tokenizer


def as_file(text):
    """A tokenizer.json as it stands, not as the installed library would save it."""
    file = Path(_SCRATCH.name, "latest.json")
    file.write_text(text, "utf-8")
    return file


def from_config(config, **options):
    return FastTokenizer.from_hf(as_file(json.dumps(config)), **options)


@functools.cache
def file_of(name):
    if name not in (LIKE_SMOL, *LIKE_LLAMA):
        files = ["tokenizer.json", "*config.json", "special_tokens_map.json"]
        return Path(snapshot_download(name, allow_patterns=files), "tokenizer.json")
    config = like_smol() if name == LIKE_SMOL else trained_like_llama() | like_llama.LAYOUTS[name]
    file = Path(_SCRATCH.name, f"{name}.json")
    file.write_text(json.dumps(config))
    return file


@functools.cache
def trained_like_llama():
    return like_llama.train(shared.texts("posts", 300) + shared.texts("languages", 1500), 4000)


def like_smol():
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
    return config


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


def record_loads(monkeypatch):
    """A list that gets each tokenizer.json that `tokenizers` is given from now on."""
    loads, read = [], tokenizers.Tokenizer.from_str
    spy = SimpleNamespace(from_str=lambda text: loads.append(text) or read(text))
    monkeypatch.setattr(tokenizers, "Tokenizer", spy)
    return loads


def encode_columns(tokenizer, *columns, **options):
    """Encode rows of several texts, or with `include_eos`, as only files and fastai can."""
    folder, names = Path(tempfile.mkdtemp(dir=_SCRATCH.name)), list("abc"[: len(columns)])
    pyarrow.parquet.write_table(pyarrow.table(columns, names), file := folder / "texts.parquet")
    return encode_files(file, folder / "corpus", tokenizer, text=names, **options)


def rows_of(corpus):
    return [row.tolist() for row in corpus]
