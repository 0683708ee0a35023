"""`FastTokenizer` of a trained `SubwordTokenizer`, against stock fastai."""

import pandas as pd
import pytest

from fastai_fasttok import FastTokenizer
from fastai_fasttok.errors import InputError
from fastai_fasttok.v2 import TextDataLoaders
from tests import shared

import fastai.text.all as stock


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_the_pieces_are_stocks(kind, tmp_path):
    texts = shared.texts("comments", 300) + [case["text"] for case in shared.cases()]
    texts = [text for text in texts if text == text.encode(errors="replace").decode()]
    subwords = stock.SubwordTokenizer(vocab_sz=500, model_type=kind, cache_dir=tmp_path)
    with pytest.raises(InputError, match="no model yet"):
        FastTokenizer(subwords)
    subwords.setup([text for text in texts[:100] if text.isascii()], stock.defaults.text_proc_rules)
    wanted = list(map(list, stock.TokenizeWithRules(subwords)(texts)))
    assert FastTokenizer(subwords).process_all(texts) == wanted


def test_a_subclass_that_splits_otherwise_is_refused(tmp_path):
    class Reversing(stock.SubwordTokenizer):
        def __call__(self, items):
            return (pieces[::-1] for pieces in super().__call__(items))

    subwords = Reversing(vocab_sz=30, cache_dir=tmp_path)
    subwords.setup(["a fine film"] * 9)
    with pytest.raises(InputError, match="Reversing overrides"):
        FastTokenizer(subwords)


def test_the_tok_of_loaders_decodes_its_pieces(tmp_path):
    subwords = stock.SubwordTokenizer(vocab_sz=30, cache_dir=tmp_path)
    with pytest.raises(InputError, match="no model yet"):
        subwords.process_text("A text to train on by mistake.")
    df = pd.DataFrame({"text": ["A fine film, I felt."] * 40})
    dls = TextDataLoaders.from_df(df, text_col="text", is_lm=True, bs=2, tok=subwords)
    pieces = dls.tok.process_text("Fine FILM!!!")
    assert pieces == list(dls.tokenizer("Fine FILM!!!"))
    assert dls.tok.decode(pieces) == "Fine FILM!!!"
    dls = TextDataLoaders.from_df(df, is_lm=True, bs=2, tok=subwords, rules=[str.lower])
    assert dls.tok.process_text("Fine FILM") == subwords.tok.EncodeAsPieces("fine film")
