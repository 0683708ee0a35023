"""Hugging Face tokenizers, against tokenizers, transformers, tokie and gigatoken.

Every run is cold, in a fresh process, and includes making the tokenizer from a local file.
"""

import argparse
import functools
import json
from pathlib import Path

from benchmarks.harness import (
    fresh_call,
    has_corpus,
    in_turns,
    read_texts,
    report,
    scratch_file,
)
from benchmarks.subword_calls import time_corpus, time_language, time_windows
from tests.huggingface import like_llama

HUB_NAMES = {
    "BERT": "google-bert/bert-base-cased",
    "mBERT": "google-bert/bert-base-multilingual-cased",
    "GPT-2": "openai-community/gpt2",
    "XLM-R": "FacebookAI/xlm-roberta-base",
    "ALBERT": "albert/albert-base-v2",
}
LLAMA = "like Llama 2"
# The fastest other library that reads each model's file.
RIVALS = {
    "BERT": ("tokie", "tokie, encode_batch_flat"),
    "GPT-2": ("gigatoken", "gigatoken, encode_batch"),
    "XLM-R": ("tokie", "tokie, encode_batch_flat"),
}
LANGUAGES = {"Ukrainian": "uk", "Gujarati": "gu"}
NEWER = "tokenizers1"


@functools.cache
def folder_of(model):
    from huggingface_hub import hf_hub_download

    if model == LLAMA:  # trained on other texts than those that are timed
        names = filter(has_corpus, ["posts", "emotions", "languages"])
        texts = [text for name in names for text in read_texts(name)] or read_texts("comments")
        config = like_llama.train(texts, 32_000) | like_llama.LAYOUTS["Llama 2"]
        (file := scratch_file("tokenizer.json")).write_text(json.dumps(config))
        return str(file.parent)
    for file in ("tokenizer_config.json", "config.json"):
        hf_hub_download(HUB_NAMES[model], file)
    return str(Path(hf_hub_download(HUB_NAMES[model], "tokenizer.json")).parent)


def same_ids(run, other):
    if len(run["digests"]) != len(other["digests"]):
        return "no"
    differing = sum(map(int.__ne__, run["digests"], other["digests"]))
    return f"no, in {differing:,} rows" if differing else "yes"


def against(maker, peer, timer, *arguments, repeat):
    """Compare fastai_fasttok with another library, in total and for the encoding call alone."""
    overlay = NEWER if peer == "library" else None
    own, other = in_turns(
        fresh_call(timer, maker, *arguments),
        fresh_call(timer, peer, *arguments, overlay=overlay),
        repeat=repeat,
    )
    return {
        "ours, s": own["seconds"],
        "peer, s": other["seconds"],
        "times as fast": other["seconds"] / own["seconds"],
        "our call, s": own["call"],
        "its call, s": other["call"],
        "call, times as fast": other["call"] / own["call"],
        "same ids": same_ids(own, other),
    }


def peers(rows, repeat):
    return [row for model in (*RIVALS, "ALBERT", LLAMA) for row in peers_of(model, rows, repeat)]


def peers_of(model, rows, repeat):
    def call(maker, overlay=None):
        return fresh_call(time_corpus, maker, folder_of(model), "comments", rows, overlay=overlay)

    quick = {"encode": call("ours"), "tokenizers 1.0, encode_batch": call("library", NEWER)}
    if model in RIVALS:
        quick[RIVALS[model][1]] = call(RIVALS[model][0])
    timed = dict(zip(quick, in_turns(*quick.values(), repeat=repeat), strict=True))
    timed["tokenizers 0.23, encode_batch_fast"] = call("library")()
    runs = [(name, figures, timed["encode"]) for name, figures in timed.items()]
    if model == "BERT":
        [padded] = in_turns(call("ours_padded"), repeat=repeat)
        runs.append(("encode_padded, length 60", padded, padded))
        runs.append(("transformers, numpy, length 60", call("transformers")(), padded))
    return [
        {
            "model": model,
            "call": call,
            "seconds": figures["seconds"],
            "of which construction": figures["seconds"] - figures["call"],
            "MB/s": figures["MB"] / figures["seconds"],
            "times ours": figures["seconds"] / own["seconds"],
            "same ids": same_ids(figures, own),
        }
        for call, figures, own in runs
    ]


def scripts(rows, repeat):
    def compare(model, code):
        return against("ours", "library", time_language, folder_of(model), code, repeat=repeat)

    return [
        {"model": model, "text": language, **compare(model, code)}
        for model in ("mBERT", "GPT-2", "XLM-R", LLAMA)
        for language, code in LANGUAGES.items()
        if has_corpus("scripts")
    ]


def windows(rows, repeat):
    if not has_corpus("questions"):
        return []
    return [against("ours_padded", "transformers", time_windows, folder_of("BERT"), repeat=repeat)]


TABLES = {table.__name__: table for table in (peers, scripts, windows)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"by default all: {' '.join(TABLES)}")
    parser.add_argument("--rows", type=int, help="a quick run, once, on this many rows")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"No table is called {', '.join(unknown)}. Choose from: {' '.join(TABLES)}")
    for name in options.tables or TABLES:
        if rows := TABLES[name](options.rows, 1 if options.rows else 3):
            report("huggingface" if name == "peers" else f"huggingface-{name}", rows)


if __name__ == "__main__":
    main()
