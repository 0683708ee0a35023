"""`corpus.vocab()` and `vocab=` against stock fastai 1."""

import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import TokenizedCorpus
from fastai_fasttok.v1 import FastTokenizer, databunch_from_corpus
from tests.vocab_cases import MAX_VOCAB, MIN_FREQ, TEXTS, row_choices

from fastai.text import Vocab, defaults

TOKENIZER = FastTokenizer()


@settings(max_examples=100)
@given(TEXTS, MAX_VOCAB, MIN_FREQ, st.data())
def test_the_vocabulary_and_its_ids_are_stocks(texts, max_vocab, min_freq, data):
    whole = TOKENIZER.encode(texts)
    corpus = whole[data.draw(row_choices(texts))]
    stock = Vocab.create(corpus.to_lists(), max_vocab, min_freq)
    assert corpus.vocab(max_vocab, min_freq) == stock.itos
    expected = list(map(stock.numericalize, whole.to_lists()))
    for vocab in (stock, stock.itos, stock.stoi):
        assert [row.tolist() for row in TOKENIZER.encode(texts, vocab=vocab)] == expected
        assert whole.coverage(vocab).known_tokens == sum(i != 0 for row in expected for i in row)


def test_special_tokens_follow_fastais_defaults_if_it_is_loaded(monkeypatch):
    corpus = TOKENIZER.encode(["a b a"])
    before = Vocab.create(corpus.to_lists(), 60000, 2).itos
    monkeypatch.setattr(defaults, "text_spec_tok", [*defaults.text_spec_tok, "xxown"])
    assert corpus.vocab() == Vocab.create(corpus.to_lists(), 60000, 2).itos != before
    monkeypatch.delitem(sys.modules, "fastai.text.transform")
    assert corpus.vocab() == before


def test_a_databunch_keeps_the_ids_of_a_corpus_that_was_encoded_with_a_vocabulary(tmp_path):
    vocab = TOKENIZER.encode(["new dull film film fine a"]).vocab(min_freq=1)
    texts = ["xxbos a fine film", "xxbos a dull film", "xxbos odd"]
    TOKENIZER.encode(texts, vocab=vocab).save(tmp_path / "tokens")
    corpus = TokenizedCorpus.load(tmp_path / "tokens")
    for given_vocab in (None, Vocab(vocab)):
        data = databunch_from_corpus(tmp_path, corpus[:3], corpus, vocab=given_vocab, bs=2, bptt=2)
        assert data.vocab.itos == vocab
        assert [text.data.tolist() for text in data.train_ds.x] == [row.tolist() for row in corpus]
    anew = databunch_from_corpus(tmp_path, corpus, corpus, min_freq=1, bs=2, bptt=2)
    assert anew.vocab.itos == corpus.vocab(min_freq=1) != vocab
