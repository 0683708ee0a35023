"""Texts to lists of tokens on one core, beside stock fastai and its peers.

Imports are left out of the times. Construction is included, and also shown separately.
"""

import argparse
import gc
import time
import zlib
from functools import partial

from benchmarks.harness import has_corpus, in_fresh_process, measure, read_texts, report

OURS = "FastTokenizer.process_all"
STOCK = "stock fastai 1"


def ours():
    from fastai_fasttok import FastTokenizer

    return lambda: FastTokenizer(n_cpus=1).process_all


def stock_v1():
    import fastai_fasttok.v1  # noqa: F401

    from fastai.text import Tokenizer

    return lambda: Tokenizer(n_cpus=1).process_all


def stock_v2():
    import spacy  # noqa: F401

    from fastai.text.core import WordTokenizer, tokenize_texts

    return lambda: partial(tokenize_texts, n_workers=0, tok=WordTokenizer())


def bare_spacy():
    import spacy

    return lambda: _each(lambda doc: [token.text for token in doc], spacy.blank("en").tokenizer)


def blingfire():
    from blingfire import text_to_words

    return lambda: _each(str.split, text_to_words)


def hugging_face():
    from tokenizers.pre_tokenizers import BertPreTokenizer

    return lambda: _each(lambda spans: [s[0] for s in spans], BertPreTokenizer().pre_tokenize_str)


def split():
    return lambda: lambda texts: [text.split() for text in texts]


def _each(second, first):
    return lambda texts: [second(first(text)) for text in texts]


PEERS = {
    STOCK: (stock_v1, "v1", 1),
    "stock fastai 2": (stock_v2, "v2", 1),
    "spaCy alone": (bare_spacy, None, 1),
    "tokenizers (BERT's word splitter)": (hugging_face, None, 1),
    "blingfire": (blingfire, None, 1),
    "str.split": (split, None, 3),
    OURS: (ours, None, 3),
}


def time_peer(peer, corpus, rows):
    texts, construct = read_texts(corpus)[:rows], PEERS[peer][0]()
    marks = []

    def work():
        marks.append(time.perf_counter())
        tokenize = construct()
        marks.append(time.perf_counter())
        return tokenize(texts)

    # Off for every tokenizer: scanning the results for garbage would outlast the fastest ones.
    gc.disable()
    tokens, figures = measure(work)
    digest = zlib.crc32("\1".join(map("\0".join, tokens)).encode())
    return {**figures, "construction": marks[1] - marks[0], "digest": digest}


def compare_peers(corpus, peers, rows):
    runs = {}
    for peer in peers:
        _, overlay, repeat = PEERS[peer]
        where = {"overlay": overlay, "cores": 1, "repeat": repeat}
        runs[peer] = in_fresh_process(time_peer, peer, corpus, rows, **where)
    assert runs[OURS]["digest"] == runs[STOCK]["digest"], f"Our tokens differ on {corpus}."
    return [
        {
            "corpus": corpus,
            "tokenizer": peer,
            "seconds": run["seconds"],
            "of which construction": round(run["construction"], 2),
            "times stock 1": runs[STOCK]["seconds"] / run["seconds"],
        }
        for peer, run in runs.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="only the first rows, to try the script")
    rows = parser.parse_args().rows
    table = compare_peers("comments", PEERS, rows)
    for corpus in filter(has_corpus, ("posts", "emotions", "languages")):
        table += compare_peers(corpus, [STOCK, "str.split", OURS], rows)
    report("words", table)


if __name__ == "__main__":
    main()
