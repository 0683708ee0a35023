"""A corpus is numbered in the order in which its tokens first occur, however the work was split."""

from collections import Counter
from itertools import chain

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer, FastTokError
from fastai_fasttok.core.numbering import Numbering
from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.engines.rules import stock
from fastai_fasttok.native.compiled import token_table
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts

TEXTS = [f"Row {i}: w{i * 7919 % 1009} things, (see no.{i % 613})!" for i in range(20_000)]


def assert_first_seen(corpus, rows):
    assert corpus.to_lists() == rows
    assert corpus.itos == list(dict.fromkeys(chain(*rows)))


@pytest.mark.parametrize("n_cpus", [1, 3])
@pytest.mark.parametrize("tok_func", [None, str.split])
def test_the_numbers_and_counts_ignore_what_the_cache_held(n_cpus, tok_func):
    tokenizer = FastTokenizer(tok_func, n_cpus=n_cpus)
    rows = tokenizer.process_all(TEXTS[::-1])[::-1]
    corpus, counts = tokenizer.pipeline.encode_counted(Texts([TEXTS]))
    assert_first_seen(corpus, rows)
    assert dict(zip(corpus.itos, counts.tolist(), strict=True)) == Counter(chain(*rows))


def test_later_rows_may_have_far_more_tokens_than_the_first():
    texts = ["ab" * 5000] * 30 + ["a b c d e f g " * 700] * 300
    tokenizer = FastTokenizer(n_cpus=2)
    assert_first_seen(tokenizer.encode(texts), [tokenizer.process_text(text) for text in texts])


def test_one_numbering_serves_jobs_whose_cache_starts_again():
    tokenizer, numbering = FastTokenizer(n_cpus=2), Numbering()
    rows, ids = tokenizer.process_all(TEXTS), []
    for start, stop in ((0, 9000), (9000, 9001), (9001, 20_000)):
        texts = Texts([TEXTS[start:stop]])
        ids += tokenizer.pipeline.compute(texts, numbering=numbering).ids.tolist()
        tokenizer.pipeline.engine.cache = WordCache()
    itos = list(numbering.tokens())
    assert itos == list(dict.fromkeys(chain(*rows)))
    assert [itos[number] for number in ids] == list(chain(*rows))
    assert numbering.counts().tolist() == list(Counter(chain(*rows)).values())


@given(st.lists(st.tuples(st.integers(0, 1), st.lists(st.sampled_from("abcdefghij")))), st.data())
def test_threads_may_look_for_new_ids_at_any_time_before_a_chunks_turn(parts, data):
    tables, numbering = [token_table(), token_table()], Numbering()
    tables[1].add_all("jihg")
    chunks = [Encoded(tables[i].add_all(tokens), None, tables[i]) for i, tokens in parts]
    found, numbers = [], []
    for turn, chunk in enumerate(chunks):
        ahead = turn + data.draw(st.integers(1, 4))
        found += map(numbering.find_new, chunks[len(found) : ahead])
        numbers += numbering.number_new(chunk, found[turn])[chunk.ids].tolist()
    tokens = [token for _, part in parts for token in part]
    itos = list(dict.fromkeys(tokens))
    assert (list(numbering.tokens()), numbers) == (itos, list(map(itos.index, tokens)))


@pytest.mark.parametrize("tok_func", [None, str.split])
@pytest.mark.parametrize("stock_rules_follow", [False, True])
def test_tokens_that_are_not_strings_name_their_row(tok_func, stock_rules_follow):
    def rule(tokens):
        return [None if token == "9000" else token for token in tokens]

    post_rules = [rule, *stock(1, "post_rules")[: 2 * stock_rules_follow]]
    with pytest.raises(FastTokError, match=r"(?i)row 9000 "):
        FastTokenizer(tok_func, post_rules=post_rules).encode(list(map(str, range(20_000))))


def test_stock_rules_take_a_string_from_the_users_rule_as_its_characters():
    tokenizer = FastTokenizer(post_rules=["".join, *stock(1, "post_rules")])
    assert tokenizer.process_text("Hi, u") == ["h", "i", ",", "u"]
