"""Runs stock fastai 2's tokenizer, whose tokens `fasttok verify` compares with this package's."""

import pandas as pd

from fastai.text.core import SpacyTokenizer, TokenizeWithRules, _join_texts


def tokenize(columns: list[list[str]], lang: str, mark_fields: bool) -> list[list[str]]:
    """Tokenize as stock's `tokenize_df` does, on one core."""
    texts = _join_texts(pd.DataFrame(dict(enumerate(columns))), mark_fields)
    return [list(tokens) for tokens in TokenizeWithRules(SpacyTokenizer(lang))(list(texts))]
