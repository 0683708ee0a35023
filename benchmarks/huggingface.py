"""Hugging Face tokenizers, against tokenizers, transformers, tokie and gigatoken.

Every run is cold, in a fresh process, and includes making the tokenizer from a local file.
"""

import argparse
import functools
from itertools import product
from pathlib import Path

from benchmarks.harness import (
    fresh_call,
    has_corpus,
    in_fresh_process,
    in_turns,
    read_texts,
    report,
)
from benchmarks.subword_calls import (
    CUT_LENGTH,
    time_corpus,
    time_documents,
    time_first_call,
    time_language,
    time_making,
    time_windows,
)

HUB_NAMES = {
    "BERT": "google-bert/bert-base-cased",
    "mBERT": "google-bert/bert-base-multilingual-cased",
    "GPT-2": "openai-community/gpt2",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}
MODELS = ("BERT", "GPT-2", "XLM-R")
LANGUAGES = {
    "Ukrainian": ("scripts", "uk"),
    "Gujarati": ("scripts", "gu"),
    "Armenian": ("scripts", "hy"),
    "Russian": ("languages", "ru"),
    "Hindi": ("languages", "hi"),
    "Chinese": ("languages", "zh"),
}
NEWER = "tokenizers1"


@functools.cache
def folder_of(model):
    from huggingface_hub import hf_hub_download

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
    return [row for model in MODELS for row in peers_of(model, rows, repeat)]


def peers_of(model, rows, repeat):
    def call(maker, overlay=None):
        return fresh_call(time_corpus, maker, folder_of(model), "comments", rows, overlay=overlay)

    if model == "GPT-2":
        last_name, last = "tokenizers 1.0, encode_batch and its ids", call("library_lists", NEWER)
    else:
        last_name, last = "tokie, encode_batch_flat", call("tokie")
    quick = call("ours"), call("ours_padded"), call("library", NEWER), last
    flat, padded, newer, last_run = in_turns(*quick, repeat=repeat)
    runs = [
        ("encode", flat, flat),
        ("tokenizers 0.23, encode_batch_fast", call("library")(), flat),
        ("tokenizers 1.0, encode_batch", newer, flat),
        (last_name, last_run, flat),
        ("encode_padded, length 60", padded, padded),
        ("transformers, numpy, length 60", call("transformers")(), padded),
    ]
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


def first_call(rows, repeat):
    table = []
    for model in MODELS:
        run = in_fresh_process(time_first_call, folder_of(model), repeat=repeat)
        first, later = run["seconds"] * 1e6, run["later"] * 1e6
        table.append({"model": model, "first µs": first, "later µs": later, "ratio": first / later})
    return table


def making(rows, repeat):
    return [making_of(model, repeat) for model in MODELS]


def making_of(model, repeat):
    peer, own, loaded = (
        in_fresh_process(time_making, maker, folder_of(model), decodes, repeat=repeat)["seconds"]
        for maker, decodes in [("library", False), ("ours", False), ("ours", True)]
    )
    return {
        "model": model,
        "tokenizers, s": peer,
        "ours, s": own,
        "ours / tokenizers": own / peer,
        "ours with the tokenizers model loaded, s": loaded,
        "that / tokenizers": loaded / peer,
    }


def scripts(rows, repeat):
    cases = [
        (model, language, time_language, folder_of(model), corpus, code)
        for model in ("mBERT", "GPT-2", "XLM-R")
        for language, (corpus, code) in LANGUAGES.items()
        if has_corpus(corpus)
    ]
    cases.append(("SmolLM2", "English", time_corpus, folder_of("SmolLM2"), "comments", rows))
    return [
        {"model": model, "text": text, **against("ours", "library", *job, repeat=repeat)}
        for model, text, *job in cases
    ]


def gigatoken(rows, repeat):
    count, job = len(read_texts("comments")[:rows]), (folder_of("GPT-2"), "comments", rows)
    return [
        {
            "rows": f"{count * copies:,}",
            **against("ours", "gigatoken", time_corpus, *job, copies, repeat=repeat),
        }
        for copies in (1, 10)
    ]


def windows(rows, repeat):
    if not has_corpus("questions"):
        return []
    return [against("ours_padded", "transformers", time_windows, folder_of("BERT"), repeat=repeat)]


def truncation(rows, repeat):
    cases = product((1, 10), MODELS) if has_corpus("posts") else ()
    return [truncation_of(model, posts, rows, repeat) for posts, model in cases]


def truncation_of(model, posts, rows, repeat):
    job = folder_of(model), posts, rows
    whole, cut, peer = in_turns(
        fresh_call(time_documents, "ours", *job),
        fresh_call(time_documents, "ours_cut", *job),
        fresh_call(time_documents, "library_cut", *job, overlay=NEWER),
        repeat=repeat,
    )
    return {
        "model": model,
        "posts in a row": posts,
        "all ids, s": whole["seconds"],
        f"{CUT_LENGTH} ids, s": cut["seconds"],
        "share": cut["seconds"] / whole["seconds"],
        "share, the call alone": cut["call"] / whole["call"],
        f"tokenizers 1.0, {CUT_LENGTH} ids, s": peer["seconds"],
        "same ids": same_ids(cut, peer),
    }


TABLES = {
    table.__name__.replace("_", "-"): table
    for table in (peers, first_call, making, scripts, gigatoken, windows, truncation)
}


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
