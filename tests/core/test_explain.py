"""`explain`: a text's steps, words and reasons, with the tokens that the engine really gives."""

import html
import re

import pytest
from hypothesis import given, settings

from fastai_fasttok import FastTokenizer, FastTokError
from tests import awkward
from tests.insides import without_compiled_modules


def swap_neighbours(tokens):
    return [*tokens[1:2], *tokens[:1], *tokens[2:]]


class Reversing(FastTokenizer):
    def process_text(self, t, tok=None):
        return super().process_text(t, tok)[::-1]


STOCK = {
    "fastai 1": {},
    "fastai 2": {"fastai": 2},
    "protected": {"protect": ["no", ":)", "Hello"]},
    "protected, fastai 2": {"protect": ["no", ":)", "Hello"], "fastai": 2},
    "French": {"lang": "fr"},
}


@pytest.fixture(scope="module", params=STOCK)
def stock(request):
    return FastTokenizer(**STOCK[request.param])


@pytest.fixture(
    scope="module",
    params=[
        lambda: FastTokenizer(post_rules=[swap_neighbours]),
        lambda: FastTokenizer(lambda text: [f"_{word}" for word in text.split()]),
        lambda: FastTokenizer(re.compile(r"\w+").findall),
        Reversing,
        FastTokenizer.from_cubert,
    ],
)
def other(request):
    return request.param()


def reasons(explanation):
    return [(token.text, token.reason) for word in explanation.words for token in word.tokens]


@settings(max_examples=50)
@given(text=awkward.texts)
def test_the_trace_accounts_for_every_token(stock, text):
    explanation = stock.explain(text)
    assert explanation.tokens == stock.process_text(text)
    assert "your own code" not in dict(reasons(explanation)).values()
    assert repr(explanation).replace("\n", "").isprintable()


@pytest.mark.filterwarnings("ignore:.*can't be lexed")
@settings(max_examples=50)
@given(text=awkward.texts)
def test_the_tokens_are_the_engines_whatever_runs(other, text):
    assert other.explain(text).tokens == other.process_text(text)


def test_steps_name_the_rules_that_changed_the_text():
    explanation = FastTokenizer().explain("Loooove R&amp;D", ["xxunk", "xxrep", "4", "o"])
    assert [step.rule for step in explanation.steps] == [
        "fix_html",
        "replace_rep",
        "replace_all_caps",
        "deal_caps",
    ]
    assert explanation.steps[1].text == "L xxrep 4 o ve R&&D"
    tokens = [token for word in explanation.words for token in word.tokens]
    assert [token.text for token in tokens if token.is_unknown] == [
        token for token in explanation.tokens if token not in ("xxrep", "4", "o")
    ]
    assert [token.id for token in tokens[:4]] == [0, 1, 2, 3]


@pytest.mark.parametrize("is_compiled", [True, False])
def test_each_kind_of_cut(is_compiled, monkeypatch):
    if not is_compiled:
        without_compiled_modules(monkeypatch)
    tokenizer = FastTokenizer(special_cases=["a+b"], protect=["<X>"])
    explanation = tokenizer.explain("(Well-known) can't www.a-b.com a+b<X>")
    assert [word.text for word in explanation.words] == [
        "(Well-known)",
        "can't",
        "www.a-b.com",
        "a+b",
        "<X>",
    ]
    assert reasons(explanation) == [
        *[("(", "prefix"), ("xxmaj", "deal_caps"), ("well", ""), ("-", "infix"), ("known", "")],
        *[(")", "suffix"), ("ca", "exception"), ("n't", "exception"), ("www.a-b.com", "URL")],
        *[("a+b", "special case"), ("<X>", "protected")],
    ]


def test_source_code_is_grouped_by_its_words():
    [word, *_] = FastTokenizer.from_cubert().explain("getValue").words
    assert (word.text, [token.text for token in word.tokens]) == ("getValue", ["get^", "Value"])


def test_users_text_stays_text():
    explanation = FastTokenizer().explain("<script>\x1b[2J $a$")
    assert "<script>" not in explanation._repr_html_()
    assert "<script>\\x1b[2J $a$" in html.unescape(explanation._repr_html_())
    assert "\x1b" not in repr(explanation)


@pytest.mark.parametrize("vocab", ["itos.pkl", [1, 2], {"a": 0}, 5])
def test_what_is_no_vocabulary(vocab):
    with pytest.raises(FastTokError, match="vocab takes a list of strings"):
        FastTokenizer().explain("a", vocab)
