"""Rows and limits on which `corpus.vocab()` is compared with each version of stock fastai."""

from hypothesis import strategies as st

# Few tokens, so that ties, special tokens in the text and a full vocabulary are all frequent.
_WORDS = st.sampled_from([*"abcdefghijklmnopqrstuvwx", "xxunk", "xxup", "xxpad", "xxfake", "Big"])
TEXTS = st.lists(st.lists(_WORDS, max_size=25).map(" ".join), min_size=1, max_size=8)
MAX_VOCAB = st.integers(1, 40)
MIN_FREQ = st.integers(0, 3)


def row_choices(texts):
    return st.lists(st.integers(0, len(texts) - 1), max_size=8)
