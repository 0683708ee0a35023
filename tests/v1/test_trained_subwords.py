"""`FastTokenizer` of a trained `SPProcessor`, against stock fastai."""

import pytest
import sentencepiece

from fastai_fasttok.errors import InputError
from fastai_fasttok.v1 import FastTokenizer
from tests import shared

from fastai.text import data as stock


@pytest.mark.parametrize("rules", [{}, {"pre_rules": [str.swapcase], "post_rules": [sorted]}])
def test_the_pieces_are_stocks(rules, tmp_path):
    texts = shared.texts("comments", 300) + [case["text"] for case in shared.cases()]
    texts = [text for text in texts if text == text.encode(errors="replace").decode()]
    with pytest.raises(InputError, match="no model yet"):
        FastTokenizer(stock.SPProcessor())
    folder = stock.train_sentencepiece(texts[:100], tmp_path, vocab_sz=250)
    library = sentencepiece.SentencePieceProcessor(str(folder / "spm.model"))
    wanted = [library.EncodeAsPieces(stock.apply_rules(text, **rules)) for text in texts]
    processor = stock.SPProcessor(sp_model=folder / "spm.model", **rules)
    assert FastTokenizer(processor).process_all(texts) == wanted
