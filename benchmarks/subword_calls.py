"""The Hugging Face tokenizers that are compared, and the timing of one run of any of them.

Each maker reads a model's folder and returns the call that is timed.
"""

import importlib
import warnings
import zlib
from collections.abc import Mapping

import numpy as np

from benchmarks.harness import measure, read_corpus, read_texts

PADDED = {"max_length": 60, "padding": "max_length", "truncation": True}
WINDOWS = {
    "max_length": 384,
    "stride": 128,
    "truncation": "only_second",
    "padding": "max_length",
    "return_overflowing_tokens": True,
    "return_offsets_mapping": True,
}
_OUR_MODULES = ["fastai_fasttok.engines.huggingface.unsplit", "tokenizers"]
_PEERS_MODULES = {"library": ["tokenizers"], "gigatoken": ["gigatoken", "awkward"]}

# Rows are encoded whole on purpose, even those that are too long for the model.
warnings.filterwarnings("ignore", "The longest row has")


def ours(folder):
    from fastai_fasttok import FastTokenizer

    return FastTokenizer.from_hf(f"{folder}/tokenizer.json").encode


def ours_padded(folder, options=PADDED):
    from fastai_fasttok import FastTokenizer

    tokenizer = FastTokenizer.from_hf(f"{folder}/tokenizer.json")
    return lambda *columns: tokenizer.encode_padded(*columns, **options)


def library(folder):
    """The fastest batch call of `tokenizers`, without the cost of reading out the ids."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    if hasattr(tokenizer, "compile"):
        return tokenizer.compile().encode_batch
    return tokenizer.encode_batch_fast


def transformers(folder, options=PADDED):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    return lambda *columns: tokenizer(*columns, return_tensors="np", **options)


def gigatoken(folder):
    from gigatoken import Tokenizer

    return Tokenizer(f"{folder}/tokenizer.json").encode_batch


def tokie(folder):
    from tokie import Tokenizer

    return Tokenizer.from_json(f"{folder}/tokenizer.json").encode_batch_flat


def import_for(maker):
    """Import a tokenizer's library in advance, so that no import is timed."""
    package = maker.partition("_")[0]
    for module in _OUR_MODULES if package == "ours" else _PEERS_MODULES.get(package, [package]):
        importlib.import_module(module)
    if maker == "transformers":
        for name in ("Auto", "Bert"):
            getattr(importlib.import_module(maker), f"{name}Tokenizer")


def time_corpus(maker, folder, corpus, rows):
    return time_texts(maker, folder, read_texts(corpus)[:rows])


def time_language(maker, folder, language):
    records = read_corpus("scripts")
    return time_texts(maker, folder, [r["text"] for r in records if r["label"] == language])


def time_texts(maker, folder, texts):
    result, figures = _time_call(maker, [folder], [texts])
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    return {**figures, "MB": megabytes, "digests": list(map(_digest, _rows_of(result)))}


def time_windows(maker, folder):
    records = read_corpus("questions")
    columns = [[record[field] for record in records] for field in ("question", "context")]
    arrays, figures = _time_call(maker, [folder, WINDOWS], columns)
    rows = zip(*(arrays[key] for key in sorted(arrays)), strict=True)
    return {**figures, "digests": [_digest(np.concatenate(row, axis=None)) for row in rows]}


def _time_call(maker, arguments, columns):
    import_for(maker)
    encode, making = measure(lambda: globals()[maker](*arguments))
    result, call = measure(lambda: encode(*columns))
    return result, {"seconds": making["seconds"] + call["seconds"], "call": call["seconds"]}


def _rows_of(result):
    """Each row's ids, from whatever form a tokenizer gives them in."""
    if isinstance(result, Mapping):
        return result["input_ids"]
    if isinstance(result, tuple):  # tokie's ids and lengths
        return _split(*result)
    if type(result).__module__.startswith("awkward"):
        awkward = importlib.import_module("awkward")
        return _split(awkward.flatten(result).to_numpy(), awkward.num(result).to_numpy())
    return (getattr(row, "ids", row) for row in result)


def _split(ids, lengths):
    return np.split(ids, np.cumsum(lengths[:-1], dtype=np.int64))


def _digest(row):
    return zlib.crc32(np.ascontiguousarray(row, np.int32))
