"""`coverage()` of a model's corpus names the words that became its unknown token."""

import pickle
import subprocess
import sys
from collections import Counter

import pandas as pd
import pyarrow as pa
import pytest

from fastai_fasttok import FastTokenizer, TokenizedCorpus
from tests.huggingface.reference import (
    BERT,
    GPT2,
    T5,
    from_transformers,
    needs_transformers,
    ours,
    small,
    small_config,
)
from tests.insides import use_small_shards

TEXTS = ["do it", "do Zebra it", "", "😀 ! Zebra", "it", "undo yak 😀 😀"]
UNKNOWN = [("😀", 3, 3), ("Zebra", 2, 1), ("yak", 1, 5)]


def listed(corpus):
    return [each[:3] for each in corpus.coverage().unknown]


@needs_transformers
@pytest.mark.parametrize("name", [BERT, T5])
def test_the_words_are_those_at_transformers_offsets(name):
    texts = ["Plain.", "a ༼ b༽ {c}", "", "so good🫠 🫠", "༼ [UNK] <unk>"]
    reference = from_transformers(name)
    encoded = reference(texts, return_offsets_mapping=True)
    expected = Counter(
        text[start:stop].strip()
        for text, ids, spans in zip(texts, encoded.input_ids, encoded.offset_mapping, strict=True)
        for number, (start, stop) in zip(ids, spans, strict=True)
        if number == reference.unk_token_id
    )
    coverage = ours(name).encode(texts).coverage()
    assert [each[:2] for each in coverage.unknown] == expected.most_common(10)
    assert coverage.tokens - coverage.known_tokens == expected.total() > 0
    assert coverage.distinct - coverage.known_distinct == len(expected)


@pytest.mark.parametrize(
    "kind", [list, iter, pd.Series, lambda t: pa.chunked_array([t[:2], t[2:]])]
)
def test_any_column_and_any_choice_of_rows(kind):
    corpus = FastTokenizer(small()).encode(kind(TEXTS))
    assert listed(corpus) == UNKNOWN
    assert corpus.coverage().unknown[2].context[1:4] == ["un", "##do", "[UNK]"]
    assert listed(corpus[4:]) == [("😀", 2, 1), ("yak", 1, 1)]
    assert listed(corpus[[5, 0, 1, 1]]) == [("😀", 2, 0), ("Zebra", 2, 2), ("yak", 1, 0)]
    many = FastTokenizer(small()).encode(kind(TEXTS * 11_000))
    assert listed(many) == [(word, 11_000 * count, row) for word, count, row in UNKNOWN]
    assert listed(corpus[:1]) == listed(corpus[:0]) == []


def test_rules_truncation_and_an_unusual_unknown_token():
    config = small_config()
    config["model"]["vocab"]["?!?"] = 11
    source = small(model={**config["model"], "unk_token": "?!?"})
    tokenizer = FastTokenizer.from_hf(source, max_length=4, pre_rules=[lambda text: "it " + text])
    assert listed(tokenizer.encode(TEXTS)) == [("😀", 1, 3)]


def test_a_model_that_encodes_everything_has_no_unknown_words():
    assert ours(GPT2).encode(["🫠<|endoftext|>"]).coverage().token_share == 1


def test_a_stored_corpus_needs_its_texts_as_a_column(tmp_path, monkeypatch):
    use_small_shards(monkeypatch, 6)
    corpus, other = FastTokenizer(small()).encode(TEXTS), {"label": ["what"] * 6, "n": range(6)}
    corpus.save(tmp_path / "with", {**other, "review": TEXTS})
    assert TokenizedCorpus.load(tmp_path / "with").coverage() == corpus.coverage()
    command = [sys.executable, "-m", "fastai_fasttok", "inspect", tmp_path / "with"]
    assert b"Zebra" in subprocess.check_output(command)

    corpus.save(tmp_path / "without", other)
    assert b"Zebra" not in pickle.dumps(corpus)
    for each in (TokenizedCorpus.load(tmp_path / "without"), pickle.loads(pickle.dumps(corpus))):
        assert listed(each) == [("[UNK]", 6, 1)]
        assert "store the texts as a column" in repr(each.coverage())


def test_edited_ids_are_not_blamed_on_a_word():
    corpus = FastTokenizer(small()).encode(["do Zebra it"])
    corpus.ids[1] = 0
    assert listed(corpus) == [("[UNK]", 2, 0)]
