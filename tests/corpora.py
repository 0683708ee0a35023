"""Small corpora, made and read through public names."""

import json
from itertools import accumulate, chain

import numpy as np

from fastai_fasttok import TokenizedCorpus


def corpus_of(rows, kind=TokenizedCorpus):
    """A corpus of these rows of tokens, numbered in the order first seen."""
    tokens = list(chain.from_iterable(rows))
    numbers = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    ids = np.array([numbers[token] for token in tokens], np.int32)
    return kind(ids, np.array([0, *accumulate(map(len, rows))], np.int64), list(numbers))


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())
