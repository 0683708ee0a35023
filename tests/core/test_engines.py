import html
import random
import re

import pytest
import spacy

from fastai_fasttok import FastTokenizer
from tests.awkward import SLOW_UNITS
from tests.core import fuzzing
from tests.insides import limit_cache


def spacy_with(**patterns):
    return spacy.tokenizer.Tokenizer(spacy.vocab.Vocab(), {}, **patterns)


def test_stock_rules_in_any_order_match_the_general_engine():
    rng = random.Random(0)
    for _ in range(300):
        fuzzing.check_rules_and_languages(rng)


@pytest.mark.parametrize("stop", [0x100, 0x10000, 0x110000])
def test_strings_of_every_width_are_encoded_as_python_encodes_them(stop):
    every_character = "".join(map(chr, range(stop)))
    texts = [every_character, *("a" * size + chr(stop - 1) + "b" * 70 for size in range(70))]
    tokenizer = FastTokenizer(spacy_with(), pre_rules=[], post_rules=[], special_cases=[])
    assert "engine: words" in repr(tokenizer)
    texts = [text.replace(" ", "") for text in texts]
    assert list(map("".join, tokenizer.process_all(texts))) == texts


def test_random_patterns_and_exceptions_match_spacy():
    rng = random.Random(0)
    for _ in range(400):
        fuzzing.check_patterns(rng)


def test_every_character_is_classed_and_lowered_as_in_python():
    points = [
        *range(0x3400),
        *range(0xA600, 0xAC00),
        *range(0xFB00, 0x11000),
        *range(0x1D400, 0x1D800),
    ]
    characters = list(map(chr, points))
    column = [
        " ".join(f"{c}{c} A{c}" for c in characters[i : i + 50]) for i in range(0, len(points), 50)
    ]
    fuzzing.assert_same_as_general_engine(FastTokenizer(), column)


def test_more_html_references_than_are_remembered():
    names = [f"&{name}{end}" for name in html.entities.html5 for end in ("", "x;", ".")]
    numbers = [f"&#{n}a;&#x{n:x}g&#00{n};" for n in range(0, 0x120000, 29)]
    tokenizer = FastTokenizer(pre_rules=FastTokenizer().pre_rules[:1], post_rules=[])
    fuzzing.assert_same_as_general_engine(tokenizer, [*names, *numbers, *names])
    # Stock fastai fails here, since Python refuses to read so many digits.
    assert tokenizer.process_all([f"&#{digit * 5000}65;" for digit in "01"]) == [["A"], ["\ufffd"]]


@pytest.mark.parametrize(
    ("infix", "reason"),
    [
        (re.compile(r"(\w)\1").finditer, "a back-reference"),
        (re.compile(r"(?:-?)+x").finditer, "may be empty"),
        (re.compile(r"(?m)^a|l").finditer, "MULTILINE"),
        (lambda text: re.finditer("l", text), "infix_finditer is not a plain regular expression"),
    ],
)
def test_what_cannot_be_compiled_runs_on_the_general_engine(infix, reason):
    nlp = spacy.blank("en")
    nlp.tokenizer.infix_finditer = infix
    tokenizer = FastTokenizer(nlp, pre_rules=[], post_rules=[])
    assert re.search(f"engine: general, because .*{reason}", repr(tokenizer))
    text = "hello, a-x (balloon)"
    assert tokenizer.process_text(text) == [token.text for token in nlp(text)]


@pytest.mark.parametrize("rules", [{}, {"fastai": 2}, {"pre_rules": []}], ids=["v1", "v2", "none"])
def test_unbroken_runs_of_a_million_characters_finish(rules):
    tokenizer, markers = FastTokenizer(**rules), ("xxup", "xxmaj")
    for unit in SLOW_UNITS:
        text = unit * (1_000_000 // len(unit)) + "n"
        tokens = [token for token in tokenizer.process_text(text) if token not in markers]
        # spaCy would take hours, but the tokens must join up to the text that the rules leave.
        for rule in tokenizer.pre_rules:
            text = rule(text)
        words = [word for word in text.split() if word not in markers]
        assert "".join(tokens).replace("▁", "").replace(" ", "") == "".join(words).lower()


def test_the_cache_stays_within_its_bound_with_the_same_tokens():
    bounded, roomy = FastTokenizer(n_cpus=2), FastTokenizer()
    size, roomy_size = limit_cache(bounded, bound := 1 << 20), limit_cache(roomy, 1 << 28)
    for batch in range(20):
        texts = [" ".join(f"(W{batch}x{row}y{i})" for i in range(50)) for row in range(100)]
        assert bounded.process_all(texts) == roomy.process_all(texts)
        assert size() <= bound
    assert roomy_size() > 5 * bound
    # This job outgrows the cache, and needs all of its tokens until it ends.
    texts = [" ".join(f"the (W{row}y{i})" for i in range(50)) for row in range(6000)]
    corpus, wanted = bounded.encode(texts), roomy.encode(texts)
    assert (corpus.itos, corpus.ids.tolist()) == (wanted.itos, wanted.ids.tolist())
    assert size() <= bound


@pytest.mark.parametrize("category", [r"\d", r"\S", r"\w"])
def test_categories_are_those_of_re(category):
    pattern = re.compile(f"^-{category}")
    tokenizer = FastTokenizer(spacy_with(prefix_search=pattern.search), "xx", [], [], [])
    assert "engine: words" in repr(tokenizer)
    words = [f"-{c}-" for c in map(chr, range(0x32400)) if not c.isspace()]
    wanted = [[word[:2], "-"] if pattern.match(word) else [word] for word in words]
    assert tokenizer.process_all(words) == wanted
