"""Hugging Face tokenizers, against tokenizers, transformers and gigatoken.

Every run is cold, in a fresh process, and includes making the tokenizer from a local file.
"""

import argparse
import importlib
import statistics
import time
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    has_corpus,
    in_fresh_process,
    measure,
    read_corpus,
    read_table,
    read_texts,
    report,
)

MODELS = {
    "BERT": "google-bert/bert-base-cased",
    "GPT-2": "openai-community/gpt2",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}
MBERT, SMOL = "google-bert/bert-base-multilingual-cased", "HuggingFaceTB/SmolLM2-135M-Instruct"
SCRIPTS = {"ru": "Russian", "hi": "Hindi", "zh": "Chinese"}
PADDED = {"max_length": 60, "padding": "max_length", "truncation": True}
WINDOWS = {
    "max_length": 384,
    "stride": 128,
    "truncation": "only_second",
    "padding": "max_length",
    "return_overflowing_tokens": True,
    "return_offsets_mapping": True,
}


def ours(folder):
    from fastai_fasttok import FastTokenizer

    return FastTokenizer.from_hf(f"{folder}/tokenizer.json").encode


def ours_padded(folder, options=PADDED):
    from fastai_fasttok import FastTokenizer

    tokenizer = FastTokenizer.from_hf(f"{folder}/tokenizer.json")
    return lambda *columns: tokenizer.encode_padded(*columns, **options)


def library(folder):
    """Its fastest batch call alone: reading the ids out of its results would cost more."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    if hasattr(tokenizer, "compile"):
        return tokenizer.compile().encode_batch
    return tokenizer.encode_batch_fast


def library_lists(folder):
    encode = library(folder)
    return lambda texts: [encoding.ids for encoding in encode(texts)]


def transformers(folder, options=PADDED):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return lambda *columns: tokenizer(*columns, return_tensors="np", **options)


def gigatoken(folder):
    from gigatoken import Tokenizer

    return Tokenizer(f"{folder}/tokenizer.json").encode_batch


def import_for(maker):
    """Imports aren't timed, for anyone."""
    ours = ["fastai_fasttok.engines.huggingface.word_encoder", "tokenizers"]
    others = {"library": ["tokenizers"], "gigatoken": ["gigatoken", "awkward"], "transformers": []}
    for module in others.get(maker.removesuffix("_lists"), ours):
        importlib.import_module(module)
    if maker == "transformers":
        for name in ("Auto", "Bert", "GPT2", "XLMRoberta"):
            getattr(importlib.import_module(maker), f"{name}Tokenizer")


def time_comments(maker, folder, rows, copies=1):
    return time_texts(maker, folder, read_table("comments", rows, copies).text.tolist())


def time_language(maker, folder, language):
    records = read_corpus("languages")
    return time_texts(maker, folder, [r["text"] for r in records if r["label"] == language])


def time_texts(maker, folder, texts):
    import_for(maker)
    encode, making = measure(lambda: globals()[maker](folder))
    result, encoding = measure(lambda: encode(texts))
    return {
        "seconds": making["seconds"] + encoding["seconds"],
        "construction": making["seconds"],
        "MB": sum(len(text.encode()) for text in texts) / 1e6,
        "digest": digest_of(result),
    }


def digest_of(result):
    """Of each row's ids, in whatever form a tokenizer gives them."""
    if isinstance(result, Mapping):
        result = result["input_ids"]
    digest = 0
    for row in result.to_list() if hasattr(result, "to_list") else result:
        ids = np.array([*getattr(row, "ids", row), -1], np.int64)
        digest = zlib.crc32(ids, digest)
    return digest


def time_windows(maker, folder):
    import_for(maker)
    records = read_corpus("questions")
    columns = [[record[field] for record in records] for field in ("question", "context")]
    encode, making = measure(lambda: globals()[maker](folder, WINDOWS))
    arrays, encoding = measure(lambda: encode(*columns))
    return {
        "seconds": making["seconds"] + encoding["seconds"],
        "construction": making["seconds"],
        "digest": [zlib.crc32(np.array(arrays[key], np.int64)) for key in sorted(arrays)],
    }


def time_first_call(folder):
    """Each call is given one text that the tokenizer hasn't seen."""
    texts = [text for text in read_texts("emotions") if 60 <= len(text) <= 70][:50]
    texts = texts if len(texts) > 1 else read_texts("emotions")[:50]
    encode = ours(folder)
    times = []
    for text in texts:
        start = time.perf_counter()
        encode([text])
        times.append(time.perf_counter() - start)
    return {"seconds": times[0], "later": statistics.median(times[1:])}


def time_making(maker, folder, decodes=False):
    """Decoding makes ours load the library's model too."""
    import_for(maker)

    def make():
        encode = globals()[maker](folder)
        return encode, decodes and encode.__self__.decode([])

    return measure(make)[1]


def compare_making(model, folder, repeat):
    peer, own, loaded = (
        in_fresh_process(time_making, maker, folder, decodes, repeat=repeat)["seconds"]
        for maker, decodes in [("library", False), ("ours", False), ("ours", True)]
    )
    return {
        "model": model,
        "tokenizers, s": peer,
        "ours, s": own,
        "ours / tokenizers": own / peer,
        "ours with the library's model, s": loaded,
        "that / tokenizers": loaded / peer,
    }


def compare(model, folder, rows, repeat):
    def run(maker, overlay=None, repeat=1):
        return in_fresh_process(time_comments, maker, folder, rows, overlay=overlay, repeat=repeat)

    flat, padded = run("ours", repeat=repeat), run("ours_padded")
    newer = run("library", "tokenizers1", repeat=1 if model == "XLM-R" else repeat)
    runs = [
        ("encode", flat, flat),
        ("tokenizers 0.23, encode_batch_fast", run("library"), flat),
        ("tokenizers 1.0, encode_batch", newer, flat),
    ]
    if model == "GPT-2":
        lists = run("library_lists", "tokenizers1", repeat=repeat)
        runs.append(("tokenizers 1.0, encode_batch and its ids", lists, flat))
    runs += [
        ("encode_padded, length 60", padded, padded),
        ("transformers, numpy, length 60", run("transformers"), padded),
    ]
    return [
        {
            "model": model,
            "call": call,
            "seconds": figures["seconds"],
            "of which construction": figures["construction"],
            "MB/s": figures["MB"] / figures["seconds"],
            "times ours": figures["seconds"] / own["seconds"],
            "same ids": "yes" if figures["digest"] == own["digest"] else "no",
        }
        for call, figures, own in runs
    ]


def against(maker, peer, timer, *arguments, repeat):
    """Ours and a peer, both as a whole and for the call alone."""
    overlay = "tokenizers1" if peer == "library" else None
    own = in_fresh_process(timer, maker, *arguments, repeat=repeat)
    other = in_fresh_process(timer, peer, *arguments, overlay=overlay, repeat=repeat)
    calls = [run["seconds"] - run["construction"] for run in (own, other)]
    return {
        "ours, s": own["seconds"],
        "peer, s": other["seconds"],
        "times as fast": other["seconds"] / own["seconds"],
        "our call, s": calls[0],
        "its call, s": calls[1],
        "call, times as fast": calls[1] / calls[0],
        "same ids": "yes" if own["digest"] == other["digest"] else "no",
    }


def compare_scripts(folders, rows, repeat):
    folders = {"mBERT": download(MBERT), "GPT-2": folders["GPT-2"], "XLM-R": folders["XLM-R"]}
    cases = [
        (model, name, time_language, folder, code)
        for model, folder in folders.items()
        for code, name in SCRIPTS.items()
        if has_corpus("languages")
    ]
    cases.append(("SmolLM2", "English", time_comments, download(SMOL), rows))
    return [
        {"model": model, "text": text, **against("ours", "library", *job, repeat=repeat)}
        for model, text, *job in cases
    ]


def download(name):
    from huggingface_hub import hf_hub_download

    for file in ("tokenizer_config.json", "config.json"):
        hf_hub_download(name, file)
    return str(Path(hf_hub_download(name, "tokenizer.json")).parent)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="a quick run on this many rows")
    options = parser.parse_args()
    repeat = 1 if options.rows else 3
    folders = {model: download(name) for model, name in MODELS.items()}
    tables = (compare(*item, options.rows, repeat) for item in folders.items())
    report("huggingface", [row for table in tables for row in table])
    calls = []
    for model, folder in folders.items():
        run = in_fresh_process(time_first_call, folder, repeat=repeat)
        first, later = run["seconds"] * 1e6, run["later"] * 1e6
        calls.append({"model": model, "first µs": first, "later µs": later, "ratio": first / later})
    report("huggingface-first-call", calls)
    report("huggingface-making", [compare_making(*item, repeat) for item in folders.items()])
    report("huggingface-scripts", compare_scripts(folders, options.rows, repeat))
    sizes = []
    for copies in (1, 10):
        job = time_comments, folders["GPT-2"], options.rows, copies
        rows = len(read_texts("comments")[: options.rows]) * copies
        sizes.append({"rows": f"{rows:,}", **against("ours", "gigatoken", *job, repeat=repeat)})
    report("huggingface-gigatoken", sizes)
    if has_corpus("questions"):
        job = time_windows, folders["BERT"]
        report("huggingface-windows", [against("ours_padded", "transformers", *job, repeat=repeat)])


if __name__ == "__main__":
    main()
