"""Stock fastai 1's tokens, which `fasttok verify` compares with `FastTokenizer`'s."""

import numpy as np

from fastai.text.data import _join_texts
from fastai.text.transform import Tokenizer


def tokenize(columns: list[list[str]], lang: str, mark_fields: bool) -> list[list[str]]:
    """Tokenize the columns as `from_df` does, on one core."""
    texts = _join_texts(np.array(columns, object).T, mark_fields)
    return list(Tokenizer(lang=lang, n_cpus=1).process_all(texts))
