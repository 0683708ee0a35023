"""A tokenizer's settings are checked and followed, however they were set."""

import copy
import functools
import pickle
import subprocess
import sys
import threading
from unittest import mock

import pytest
import spacy

from fastai_fasttok import FastTokenizer, FastTokError
from tests.shared import ROOT

COPIERS = {"pickle": lambda value: pickle.loads(pickle.dumps(value)), "deepcopy": copy.deepcopy}
each_copier = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("protect", "<ent>"),
        ("protect", [""]),
        ("special_cases", "xxbos"),
        ("special_cases", [1]),
        ("pre_rules", str.lower),
        ("post_rules", ["lower"]),
        ("tok_func", "spacy"),
        ("lang", "klingon"),
        ("n_cpus", "2"),
        ("cache_dir", 5),
    ],
)
def test_an_assignment_is_refused_as_the_argument_is(name, value, tokenizer):
    with pytest.raises(FastTokError) as in_constructor:
        FastTokenizer(**{name: value})
    twin = copy.copy(tokenizer)
    setattr(twin, name, value)
    with pytest.raises(FastTokError) as in_call:
        twin.process_text("Ten")
    assert str(in_call.value) == str(in_constructor.value)
    setattr(twin, name, getattr(tokenizer, name))
    assert twin.process_text("Ten") == ["xxmaj", "ten"]


def test_a_bad_edit_is_refused_until_it_is_undone():
    tokenizer = FastTokenizer(str.split)
    tokenizer.protect.append(7)
    for use in (repr, pickle.dumps, copy.copy, lambda t: t.encode(["a"]), lambda t: t(["a"])):
        with pytest.raises(FastTokError, match="protect must hold non-empty strings, not 7"):
            use(tokenizer)
    tokenizer.protect[0] = "b"
    assert tokenizer.process_text("abc") == ["a", "b", "c"]


def test_a_list_is_followed_through_every_reference_to_it():
    given, assigned = [], []
    tokenizer = FastTokenizer(str.split, pre_rules=given)
    tokenizer.post_rules, read = assigned, tokenizer.protect
    assert tokenizer.process_text("b a-c") == ["b", "a-c"]
    given.append(str.upper)
    assert tokenizer.process_text("b a-c") == ["B", "A-C"]
    assigned.append(sorted)
    assert tokenizer.process_text("b a-c") == ["A-C", "B"]
    read.append("-")
    assert "-" in tokenizer.process_text("b a-c")


def test_no_special_cases():
    tokenizer = FastTokenizer(special_cases=["a-b"])
    assert tokenizer.process_text("a-b") == ["a-b"]
    tokenizer.special_cases = None
    assert tokenizer.process_text("a-b") == ["a", "-", "b"]


def test_a_model_assigned_as_tok_func_is_the_model_passed_as_tok_func():
    tokenizers = pytest.importorskip("tokenizers")
    model = tokenizers.models.WordLevel({"[PAD]": 0, "do": 1, "it": 2}, "[PAD]")
    source = tokenizers.Tokenizer(model)
    source.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = FastTokenizer(str.split, protect=["x"])
    tokenizer.tok_func = source
    with pytest.raises(FastTokError, match="protect would change"):
        tokenizer.process_text("do")
    tokenizer.protect.clear()
    assert tokenizer.encode(["do"]).recipe == FastTokenizer(source).encode(["do"]).recipe
    assert tokenizer.tok_func is FastTokenizer.from_hf(source).tok_func is source
    tokenizer.pre_rules.append(lambda text: text + " it")
    tokenizer.n_cpus = 1
    assert tokenizer.process_text("do") == ["do", "it"]
    for name, value in {"lang": "de", "post_rules": [sorted], "tok_func": str.split}.items():
        refusal = pytest.raises(FastTokError, match=f"{name} can't be changed")
        with mock.patch.object(tokenizer, name, value), refusal:
            tokenizer.process_text("do")
        assert tokenizer.process_text("do") == ["do", "it"]


@pytest.mark.parametrize(
    "name", ["padding_side", "do_lower_case", "truncation", "pad_token", "fastai"]
)
def test_an_assignment_that_would_do_nothing_is_refused(name, tokenizer):
    with pytest.raises(FastTokError, match=f"Assigning {name}"):
        setattr(tokenizer, name, "left")


def test_the_settings_are_plain_attributes_that_hold_what_was_given():
    cases, rules = {"a-b"}, (str.lower,)
    tokenizer = FastTokenizer(pre_rules=rules, special_cases=cases)
    assert vars(tokenizer)["pre_rules"] is rules
    assert vars(tokenizer)["special_cases"] is cases
    cases.add("c-d")
    assert tokenizer.process_text("C-D e-f") == ["c-d", "e", "-", "f"]


@pytest.mark.parametrize("again", [copy.copy, *COPIERS.values()])
def test_a_set_is_still_a_set_in_a_copy(again):
    twin = again(FastTokenizer(special_cases={"a-b"}, protect={"<x>"}))
    assert (twin.special_cases, twin.protect) == ({"a-b"}, {"<x>"})
    twin.special_cases.add("c-d")
    assert next(twin(["a-b c-d<x>"])) == ["a-b", "c-d", "<x>"]
    twin.special_cases = cases = sorted(twin.special_cases)
    assert next(twin(["c-d"])) == ["c-d"]
    assert twin.special_cases is cases


def test_rules_that_were_set_to_none_are_refused():
    tokenizer = FastTokenizer(str.split, pre_rules=[str.upper])
    tokenizer.pre_rules = tokenizer.pre_rules.append(str.strip)
    with pytest.raises(FastTokError, match=r"pre_rules has been set to None.*\[\]"):
        tokenizer.process_text("a")


def test_another_lang_never_drops_stored_rules_of_the_users_own():
    (nlp := spacy.blank("en")).tokenizer.add_special_case("a-b", [{"ORTH": "a-b"}])
    usual, own = (COPIERS["pickle"](FastTokenizer(each)) for each in (None, nlp))
    usual.lang = own.lang = "de"
    assert usual.process_text("z.B.") == FastTokenizer(lang="de").process_text("z.B.")
    with pytest.raises(FastTokError, match="other rules than spaCy's for 'en'"):
        own.process_text("z.B.")
    own.tok_func = None
    assert own.process_text("z.B.") == usual.process_text("z.B.")


@pytest.mark.parametrize("again", [lambda t: t, *COPIERS.values()])
def test_tok_func_can_be_called_as_stocks_can(again):
    tokenizer = again(FastTokenizer(protect=["</ent>"]))
    splitter = tokenizer.tok_func(tokenizer.lang)
    assert splitter.tokenizer("It's OK") == ["It", "'s", "OK"]
    assert tokenizer.process_text("OK</ent>", splitter) == ["xxup", "ok", "</ent>"]
    assert again(FastTokenizer(str.split)).tok_func is str.split


def test_a_subclass_may_set_the_attributes_itself():
    class Bare(FastTokenizer):
        def __init__(self):
            self.tok_func, self.pre_rules, self.post_rules = str.split, [str.upper], []

    assert Bare().process_all(["a b"]) == [["A", "B"]]


@pytest.mark.parametrize("again", [lambda t: t, copy.copy, copy.deepcopy])
def test_a_change_to_a_given_spacy_tokenizer_takes_effect(again):
    tokenizer = again(FastTokenizer(spacy.blank("en")))
    nlp = tokenizer.tok_func
    assert tokenizer.process_text("gimme") == ["gimme"]
    nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    assert tokenizer.process_text("gimme") == ["gim", "me"]
    nlp.tokenizer = spacy.blank("en").tokenizer
    assert tokenizer.process_text("gimme") == ["gimme"]


def test_a_class_is_instantiated_for_each_call_as_in_stock():
    separators = [","]

    class Splits:
        def __init__(self, lang):
            self.separator = separators[-1]

        def tokenizer(self, text):
            return text.split(self.separator)

    tokenizer = FastTokenizer(Splits, special_cases=[])
    for texts in (["a,b;c"], ["a,b;c"] * 2):
        for separator in ",;":
            separators.append(separator)
            assert tokenizer.process_all(texts)[0] == "a,b;c".split(separator)


class Suffix:
    def __init__(self, text):
        self.text = text

    def __call__(self, text):
        return text + self.text


class HasOwnRules(FastTokenizer):
    __slots__ = ("first",)

    def __init__(self):
        self.tok_func = str.split
        super().__init__(str.split, pre_rules=[], post_rules=[])
        self.first, self.last, self.version = ["a"], Suffix(" z"), "mine"
        self.unused = {"rule": lambda text: text}
        self.pre_rules += [self.begin, functools.partial(HasOwnRules.begin, self), self.last]

    def begin(self, text):
        return f"{self.first[0]} {text}"


@each_copier
def test_a_copy_has_its_own_attributes_and_its_rules_use_them(copier):
    tokenizer = HasOwnRules()
    twin = copier(tokenizer)
    assert twin.process_text("m") == ["a", "a", "m", "z"]
    twin.first[0], twin.last.text = "b", " y"
    assert twin.process_text("m") == next(twin(["m"])) == ["b", "b", "m", "y"]
    assert tokenizer.process_text("m") == ["a", "a", "m", "z"]
    assert (twin.version, twin.unused["rule"]("x")) == ("mine", "x")


def test_a_rule_that_is_a_method_opens_in_another_process():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).process_text('m'))"
    pickled = pickle.dumps(HasOwnRules())
    output = subprocess.check_output([sys.executable, "-c", program], input=pickled, cwd=ROOT)
    assert output.decode().strip() == "['a', 'a', 'm', 'z']"


@each_copier
def test_tokenizers_that_refer_to_each_other(copier):
    one, other = FastTokenizer(str.split), FastTokenizer(str.split)
    one.partner, other.partner = other, one
    twin = copier(one)
    assert twin.partner.partner is twin is not one


def test_a_rule_that_cannot_be_copied_is_shared():
    rule = Suffix("!")
    rule.lock = threading.Lock()
    assert copy.deepcopy(FastTokenizer(str.split, pre_rules=[rule])).process_text("a") == ["a!"]


class Cuts(FastTokenizer):
    longest, calls = 1, 0

    def process_text(self, t, tok):
        self.calls += 1
        return super().process_text(t, tok)[: self.longest]


def test_a_call_reads_and_writes_a_subclasss_attributes():
    tokenizer = Cuts(str.split)
    assert list(tokenizer(["a b c"])) == [["a"]]
    tokenizer.longest = 2
    assert list(tokenizer(["a b c"])) == [["a", "b"]]
    assert tokenizer.calls == 2


def test_methods_replaced_on_an_instance_are_followed():
    tokenizer = FastTokenizer(str.split)
    for word in ("one", "two"):
        tokenizer.process_text = lambda t, tok, word=word: [word]
        assert tokenizer.process_all(["a"]) == [[word]]
    tokenizer._process_all_1 = lambda texts: [["three"]]
    assert tokenizer.process_all(["a"]) == [["three"]]


def test_a_class_attribute_does_not_hide_a_setting():
    class Shouting(FastTokenizer):
        pre_rules = (str.upper,)

        def __init__(self):
            super().__init__(pre_rules=self.pre_rules, post_rules=[])

    tokenizer = Shouting()
    assert tokenizer.process_all(["Go"]) == [["GO"]]
    tokenizer.pre_rules = [str.lower]
    assert tokenizer.process_all(["Go"]) == [["go"]]
    assert Shouting.pre_rules == (str.upper,)


class Switched(FastTokenizer):
    reverses = True

    @property
    def pre_rules(self):
        return self.given + [backwards] * self.reverses

    @pre_rules.setter
    def pre_rules(self, rules):
        self.given = rules


def backwards(text):
    return text[::-1]


@pytest.mark.parametrize(
    "again", [lambda t: t, copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_property_in_place_of_a_setting_is_followed(again):
    tokenizer = again(Switched(pre_rules=[str.strip]))
    tokenizer.reverses = False
    assert tokenizer.process_text(" ab c") == ["ab", "c"]
    tokenizer.reverses = True
    assert tokenizer.process_text(" ab c") == ["c", "ba"]
    tokenizer.pre_rules = []
    assert tokenizer.process_text("ab  c") == ["c", " ", "ba"]
    assert list(tokenizer(["ab c"])) == [["c", "ba"]]


def test_a_setting_can_be_patched_for_a_while_or_written_to_vars():
    tokenizer = FastTokenizer(post_rules=[])
    with mock.patch.object(tokenizer, "pre_rules", [str.upper]):
        assert tokenizer.process_all(["Go"]) == [["GO"]]
    assert tokenizer.process_all(["Go"]) == [["Go"]]
    vars(tokenizer).update(pre_rules=[str.lower])
    assert tokenizer.process_all(["Go"]) == [["go"]]
    assert tokenizer.pre_rules == [str.lower]
