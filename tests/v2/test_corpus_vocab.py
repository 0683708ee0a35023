"""`corpus.vocab()` and `vocab=` against stock fastai 2."""

import sys
from collections import Counter
from itertools import chain

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok.v2 import FastTokenizer, TextDataLoaders
from tests.vocab_cases import MAX_VOCAB, MIN_FREQ, TEXTS, row_choices

from fastai.text.data import Numericalize, make_vocab

TOKENIZER = FastTokenizer(fastai=2)


@settings(max_examples=100)
@given(TEXTS, MAX_VOCAB, MIN_FREQ, st.data())
def test_the_vocabulary_and_its_ids_are_stocks(texts, max_vocab, min_freq, data):
    whole = TOKENIZER.encode(texts)
    corpus = whole[data.draw(row_choices(texts))]
    itos = make_vocab(Counter(chain.from_iterable(corpus.to_lists())), min_freq, max_vocab)
    assert corpus.vocab(max_vocab, min_freq) == itos
    stock = Numericalize(itos)
    expected = [stock(tokens).tolist() for tokens in whole.to_lists()]
    for vocab in (stock, itos, stock.o2i):
        assert [row.tolist() for row in TOKENIZER.encode(texts, vocab=vocab)] == expected


def test_the_defaults_are_fastais_when_it_is_not_loaded(monkeypatch):
    corpus = TOKENIZER.encode(["a b a b a"])
    expected = make_vocab(Counter(corpus.tokens(0)))
    monkeypatch.delitem(sys.modules, "fastai.text.core")
    assert corpus.vocab() == expected


def test_a_classifiers_vocab_gives_its_own_ids():
    table = pd.DataFrame({"text": ["A fine film.", "A DULL film!"] * 5, "label": ["p", "n"] * 5})
    dls = TextDataLoaders.from_df(table, text_col="text", label_col="label", bs=2)
    [(batch,)] = dls.test_dl(["A fine, new film."])
    arrays = TOKENIZER.encode_padded(["A fine, new film."], vocab=dls.vocab)
    assert arrays["input_ids"].tolist() == batch.tolist()


def test_loaders_keep_the_ids_of_a_corpus_that_was_encoded_with_a_vocabulary():
    def loaders(corpus, **options):
        return TextDataLoaders.from_corpus(corpus, is_lm=True, valid_pct=0, bs=2, **options)

    texts = ["a fine film", "a dull film", "odd", "a film"]
    vocab = TOKENIZER.encode(["new dull film film fine a"]).vocab(min_freq=1)
    corpus = TOKENIZER.encode(texts, vocab=vocab)
    for dls in (loaders(corpus), loaders(corpus, text_vocab=vocab)):
        assert dls.vocab == vocab
        assert sorted(ids.tolist() for (ids,) in dls.train_ds) == sorted(map(list, corpus))
    assert loaders(corpus, min_freq=1).vocab == corpus.vocab(min_freq=1) != vocab
    for_keras = TOKENIZER.encode(texts, vocab=["", "[UNK]", "xxbos", "a", "film"])
    assert loaders(for_keras).vocab == for_keras.vocab()
