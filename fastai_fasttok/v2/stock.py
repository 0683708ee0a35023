"""Stock fastai 2's tokens, for `fasttok verify` to compare ours with."""

import pandas as pd

from fastai.text.core import SpacyTokenizer, TokenizeWithRules, _join_texts


def tokenize(columns: list[list[str]], lang: str, mark_fields: bool) -> list[list[str]]:
    """The steps of `tokenize_df`, on one core."""
    texts = _join_texts(pd.DataFrame(dict(enumerate(columns))), mark_fields)
    return [list(tokens) for tokens in TokenizeWithRules(SpacyTokenizer(lang))(list(texts))]
