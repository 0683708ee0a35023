"""Tokens, against stock fastai run live."""

import functools
import pickle
import pkgutil
import re

import pytest
import spacy
import spacy.lang
from hypothesis import given, settings
from hypothesis import strategies as st

from fastai_fasttok import FastTokenizer
from tests import awkward, shared

from fastai.text import BaseTokenizer, SpacyTokenizer, Tokenizer, defaults, transform


class Pair:
    """A `FastTokenizer` and a stock `Tokenizer`, made with the same arguments."""

    def __init__(self, engine="words", **arguments):
        self.ours, self.stock = FastTokenizer(**arguments), Tokenizer(**arguments)
        assert f"engine: {engine}," in repr(self.ours)
        self.splitter = self.stock.tok_func(self.stock.lang)
        self.splitter.add_special_cases(self.stock.special_cases)

    def check(self, texts):
        for text, tokens in zip(texts, self.ours.process_all(texts), strict=True):
            assert tokens == self.stock.process_text(text, self.splitter), repr(text)


@pytest.fixture(scope="module")
def pair():
    return Pair()


@pytest.mark.parametrize(
    ("name", "count"), [("comments", 4000), ("posts", 300), ("emotions", 5000)]
)
def test_corpora(pair, name, count):
    pair.check(shared.texts(name, count))


def test_cases(pair):
    pair.check([case["text"] for case in shared.cases()])


@given(awkward.batches)
def test_awkward_texts(pair, texts):
    pair.check(texts)


@given(awkward.batches)
def test_the_general_engine_applies_the_same_rules(general_pair, texts):
    general_pair.check(texts)


@pytest.fixture(scope="module")
def general_pair():
    splitter = Shouts("en")  # making spaCy for each call would take most of the time
    splitter.add_special_cases(defaults.text_spec_tok)
    return Pair("general", tok_func=lambda lang: splitter, special_cases=[])


def test_a_word_depends_on_its_neighbours_whichever_came_first(pair):
    pair.check(["nice:)", "nice:) )", "nice:)", ") nice:) ) ) nice:)"])


@pytest.mark.parametrize("unit", awkward.SLOW_UNITS)
def test_unbroken_runs(pair, unit):
    pair.check([unit * (600 // len(unit)) + end for end in ("", "n", ".com")])


def drop_digits(text):
    return re.sub(r"\d", "", text)


def join_first_two(tokens):
    return ["+".join(tokens[:2]), *tokens[2:]]


@functools.wraps(transform.replace_rep)
def disguised(text):
    return text.replace("e", "3")


@settings(max_examples=50)
@given(
    st.lists(st.sampled_from([*defaults.text_pre_rules, drop_digits, disguised]), max_size=5),
    st.lists(st.sampled_from([*defaults.text_post_rules, join_first_two]), max_size=3),
    awkward.batches,
)
def test_rules_in_any_order(pair, pre_rules, post_rules, texts):
    ours = FastTokenizer(pair.splitter.tok, pre_rules=pre_rules, post_rules=post_rules)
    stock = Tokenizer(pre_rules=pre_rules, post_rules=post_rules)
    assert "engine: words" in repr(ours)
    assert ours.process_all(texts) == [stock.process_text(text, pair.splitter) for text in texts]


def test_rules_appended_to_the_defaults(monkeypatch):
    monkeypatch.setattr(defaults, "text_pre_rules", [*defaults.text_pre_rules, drop_digits])
    pair = Pair()
    pair.check(["R2D2 waits 10000 years"])
    assert pair.ours.process_text("R2D2") == ["xxup", "rd"]


def test_a_patched_stock_rule_is_called_rather_than_imitated(monkeypatch):
    monkeypatch.setattr(transform, "TK_REP", "xxagain")
    assert FastTokenizer().process_text("sooooo") == ["s", "xxagain", "5", "o"]


@pytest.mark.filterwarnings("ignore:Some special cases")
@pytest.mark.parametrize("special_cases", [[], ["[CLS]", "<ent>", "</ent>", "a-b", "x y"]])
def test_special_cases(special_cases):
    Pair(special_cases=special_cases).check(["xxbos [CLS] <ent>a-b</ent> (a-b) x y xxup."])


class KeepsHyphens(SpacyTokenizer):
    def __init__(self, lang):
        super().__init__(lang)
        self.tok.tokenizer.infix_finditer = re.compile("~").finditer


class Shouts(SpacyTokenizer):
    def tokenizer(self, t):
        return [token.upper() for token in super().tokenizer(t)]


@pytest.mark.parametrize(
    ("tok_func", "engine"),
    [
        (SpacyTokenizer, "words"),
        (KeepsHyphens, "words"),
        (Shouts, "general"),
        (BaseTokenizer, "general"),
    ],
)
def test_tokenizer_classes(tok_func, engine):
    Pair(engine, tok_func=tok_func).check(["xxbos A well-known  a~b, isn't it?", ""])


def test_a_spacy_tokenizer_is_honoured_and_left_unchanged():
    nlp = spacy.blank("en")
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    nlp.tokenizer.infix_finditer = re.compile("~").finditer
    before = nlp.tokenizer.to_bytes()
    for tok_func in (nlp, nlp.tokenizer):
        ours = FastTokenizer(tok_func)
        assert "engine: words" in repr(ours)
        assert ours.process_text("gimme a-b~c") == ["gim", "me", "a-b", "~", "c"]
    assert nlp.tokenizer.to_bytes() == before


class Respells(SpacyTokenizer):
    def __init__(self, lang):
        super().__init__(lang)
        self.tok.tokenizer.add_special_case("gimme", [{"ORTH": "give"}, {"ORTH": "me"}])


@pytest.mark.skipif(not spacy.__version__.startswith("2."), reason="spaCy 3 refuses such a case")
def test_a_special_case_whose_tokens_join_up_to_another_string():
    Pair("general", tok_func=Respells).check(["Oh, gimme (gimme) that!"])


def test_a_plain_function_and_process_text_with_a_splitter():
    assert FastTokenizer(str.split).process_text("Hi, you") == ["xxmaj", "hi,", "you"]
    assert FastTokenizer().process_text("Hi, you", BaseTokenizer("en")) == ["xxmaj", "hi,", "you"]


SEGMENTED = {"ja", "ko", "th", "vi", "zh"}
LANGUAGES = [m.name for m in pkgutil.iter_modules(spacy.lang.__path__) if m.ispkg]


@functools.cache
def sentences():
    return shared.records("languages")


@pytest.mark.parametrize("lang", sorted(set(LANGUAGES) - SEGMENTED))
def test_languages(lang):
    try:
        stock, splitter = Tokenizer(), SpacyTokenizer(lang)
    except ImportError as error:  # spaCy 2's Russian and Ukrainian
        pytest.skip(str(error))
    ours = FastTokenizer(splitter.tok, lang)
    assert "engine: words" in repr(ours)
    splitter.add_special_cases(stock.special_cases)
    rules = list(splitter.tok.tokenizer.rules)
    exceptions = [rule for rule in rules if " " in rule][:40] + rules[:: len(rules) // 40 + 1]
    texts = [f"{text} ({text}), x{text}." for text in exceptions] + [" ".join(awkward.PIECES)]
    texts += [record["text"] for record in sentences() if record["label"] == lang][::3]
    texts += [record["text"] for record in sentences()[::500]]
    wanted = [stock.process_text(text, splitter) for text in texts]
    assert ours.process_all(texts) == FastTokenizer(lang=lang).process_all(texts) == wanted


def test_the_language_argument():
    Pair(lang="de").check(["Das gibt's z.B. in Baden-Württemberg."])


def test_chinese_keeps_the_special_tokens_whole():
    ours, splitter = FastTokenizer(lang="zh"), SpacyTokenizer("zh")
    assert ours.process_text("xxbos 好！！！！") == ["xxbos", "好", "xxrep", "4", "！"]
    texts = [record["text"] for record in shared.records("languages") if record["label"] == "zh"]
    plain = [text for text in texts if not re.search(r"(\S)\1{3}|^\s|^[/#]", text)][:300]
    assert len(plain) == 300
    wanted = [["xxbos", *Tokenizer().process_text(text, splitter)] for text in plain]
    assert ours.process_all([f"xxbos {text}" for text in plain]) == wanted


def test_defaults_edited_after_the_tokenizer_was_made(monkeypatch):
    monkeypatch.setattr(defaults, "text_pre_rules", list(defaults.text_pre_rules))
    pair = Pair()
    defaults.text_pre_rules.append(drop_digits)
    pair.check(["R2D2"])
    assert pair.ours.process_text("R2D2") == ["xxup", "rd"]
    pair.ours.pre_rules.clear()
    assert drop_digits in defaults.text_pre_rules


def test_an_unpickled_tokenizer_has_fastais_own_functions(pair):
    ours = pickle.loads(pickle.dumps(pair.ours))
    assert (ours.pre_rules, ours.post_rules) == (pair.stock.pre_rules, pair.stock.post_rules)


def test_an_edit_to_the_defaults_is_there_when_the_list_is_read(monkeypatch):
    monkeypatch.setattr(defaults, "text_spec_tok", list(defaults.text_spec_tok))
    tokenizers = FastTokenizer(), Tokenizer(n_cpus=1)
    defaults.text_spec_tok.append("<tag>")
    for each in tokenizers:
        each.special_cases = [*each.special_cases, "e-mail"]
        assert each.process_all(["<tag> e-mail"]) == [["<tag>", "e-mail"]]


def without_infixes(self, lang):
    self.tok = spacy.blank(lang)
    self.tok.tokenizer.infix_finditer = None


class Inherits(SpacyTokenizer): ...


@pytest.mark.parametrize("tok_func", [SpacyTokenizer, Inherits])
@pytest.mark.parametrize(
    ("name", "patch"),
    [
        ("__init__", without_infixes),
        ("tokenizer", lambda self, t: t.split()),
        ("add_special_cases", lambda self, cases: None),
    ],
)
def test_a_patch_to_fastais_spacy_tokenizer_is_followed(tok_func, name, patch, monkeypatch):
    texts, arguments = (
        ["a-b, e-mail"],
        {"tok_func": tok_func, "special_cases": ["a-b"], "n_cpus": 1},
    )
    earlier = FastTokenizer(**arguments)
    unpatched = earlier.process_all(texts)
    monkeypatch.setattr(SpacyTokenizer, name, patch)
    wanted = Tokenizer(**arguments).process_all(texts)
    assert earlier.process_all(texts) == FastTokenizer(**arguments).process_all(texts) == wanted
    assert wanted != unpatched


def test_an_edit_to_the_pipeline_that_a_tok_func_gives_is_followed():
    made = SpacyTokenizer("en")

    class Shares(SpacyTokenizer):
        def __init__(self, lang):
            self.tok = made.tok

    tokenizers = FastTokenizer(lambda lang: made), FastTokenizer(Shares)
    made.add_special_cases(["e-mail"])
    for each in tokenizers:
        assert each.process_all(["e-mail"]) == [["e-mail"]]
        assert "engine: words" in repr(each)
