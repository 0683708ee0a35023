"""A corpus is numbered in the order in which its tokens first occur, however the work was split."""

import random
from itertools import chain

import pytest

from fastai_fasttok import FastTokenizer, FastTokError
from tests.core import fuzzing

STOCK_POST_RULES = FastTokenizer().post_rules
TEXTS = [f"Row {i}: w{i * 7919 % 1009} things, (see no.{i % 613})!" for i in range(20_000)]


def assert_first_seen(corpus, rows):
    assert corpus.to_lists() == rows
    assert corpus.itos == list(dict.fromkeys(chain(*rows)))


@pytest.mark.parametrize("n_cpus", [1, 3])
@pytest.mark.parametrize("tok_func", [None, str.split])
def test_the_numbers_ignore_what_the_cache_held(n_cpus, tok_func):
    tokenizer = FastTokenizer(tok_func, n_cpus=n_cpus)
    rows = tokenizer.process_all(TEXTS[::-1])[::-1]
    assert_first_seen(tokenizer.encode(TEXTS), rows)


def test_later_rows_may_have_far_more_tokens_than_the_first():
    texts = ["ab" * 5000] * 30 + ["a b c d e f g " * 700] * 300
    tokenizer = FastTokenizer(n_cpus=2)
    assert_first_seen(tokenizer.encode(texts), [tokenizer.process_text(text) for text in texts])


def test_chunks_of_any_tables_are_numbered_and_counted_in_any_order():
    rng = random.Random(0)
    for _ in range(500):
        fuzzing.check_numbering(rng)


@pytest.mark.parametrize("tok_func", [None, str.split])
@pytest.mark.parametrize("stock_rules_follow", [False, True])
def test_tokens_that_are_not_strings_name_their_row(tok_func, stock_rules_follow):
    def rule(tokens):
        return [None if token == "9000" else token for token in tokens]

    post_rules = [rule, *STOCK_POST_RULES[: 2 * stock_rules_follow]]
    with pytest.raises(FastTokError, match=r"(?i)row 9000 "):
        FastTokenizer(tok_func, post_rules=post_rules).encode(list(map(str, range(20_000))))


def test_stock_rules_take_a_string_from_the_users_rule_as_its_characters():
    tokenizer = FastTokenizer(post_rules=["".join, *STOCK_POST_RULES])
    assert tokenizer.process_text("Hi, u") == ["h", "i", ",", "u"]
