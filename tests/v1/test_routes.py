"""Every public way into fastai 1's text API, with every argument, against stock run live."""

import contextlib
import functools
import pickle
import re

import numpy as np
import pytest
import spacy

from fastai_fasttok import FastTokError, FastTokWarning
from fastai_fasttok.storage import encode_files
from fastai_fasttok.v1 import FastProcessor, FastTokenizer, databunch_from_corpus
from tests import released, samples
from tests.helpers import route_id, uncovered
from tests.insides import GeneralEngine, done_by
from tests.v1.common import snapshot

from fastai import text as fastai

TABLE = samples.table()[:80]
LOADING = {"bs": 8, "num_workers": 0}
VOCAB = fastai.Vocab(["xxunk", "xxpad", "the", "xxbos", "xxmaj", "."])
CLASSES = ["tarfile", "logging", "configparser"]
MARKS = {"mark_fields": True, "include_bos": False, "include_eos": True}
LIMITS = {"max_vocab": 50, "min_freq": 1}


class BertRecipe(fastai.BaseTokenizer):
    """How BERT is usually wired into fastai 1: an instance that stands in for its class."""

    def __init__(self, longest):
        self.longest = longest

    def __call__(self, *args, **kwargs):
        return self

    def tokenizer(self, t):
        return ["[CLS]", *t.split()[: self.longest], "[SEP]"]


class SetsItsMethod:
    def __init__(self, lang):
        self.tokenizer = re.compile(r"\w+").findall


def without_infixes(lang):
    tok = fastai.SpacyTokenizer(lang)
    tok.tok.tokenizer.infix_finditer = None
    return tok


GENERAL = [BertRecipe(9), SetsItsMethod, fastai.BaseTokenizer, lambda lang: BertRecipe(5)]
ROUTES = [
    ("Tokenizer", {"lang": "de", "n_cpus": 1, "special_cases": ["i.e.,", "xxbos"]}),
    ("Tokenizer", {"pre_rules": [fastai.replace_rep, str.title], "post_rules": [sorted]}),
    ("Tokenizer", {"tok_func": without_infixes}),
    ("Tokenizer", {"tok_func": functools.partial(fastai.SpacyTokenizer), "lang": "fr"}),
    *(("Tokenizer", {"tok_func": tok_func, "special_cases": []}) for tok_func in GENERAL),
    ("TokenizeProcessor", {"chunksize": 7, **MARKS}),
    ("NumericalizeProcessor", LIMITS),
    ("NumericalizeProcessor", {"vocab": VOCAB}),
    ("TextList", {"pad_idx": 0, "sep": "|", "vocab": VOCAB}),
    ("TextList.from_df", {"cols": ["title", "text"], "vocab": VOCAB}),
    ("TextList.from_csv", {"cols": 1, "delimiter": ";", "header": None, "csv_name": "bare.csv"}),
    ("TextList.from_csv", {"cols": "text", "csv_name": "all.csv"}),
    ("TextList.from_folder", {"extensions": [".txt"], "vocab": VOCAB}),
]
for bunch in ("TextLMDataBunch", "TextClasDataBunch"):
    shared = {"chunksize": 7, "classes": CLASSES, **MARKS, **LIMITS}
    columns = {"text_cols": ["title", "text"], "label_cols": "tags", "label_delim": ";"}
    ROUTES += [
        (f"{bunch}.from_df", {"test_df": TABLE[:9], **shared}),
        (f"{bunch}.from_df", {"vocab": VOCAB, **columns}),
        (f"{bunch}.from_csv", {"valid_pct": 0.4, "test": "all.csv", **shared}),
        (f"{bunch}.from_csv", {"vocab": VOCAB, **columns}),
        (f"{bunch}.from_csv", {"csv_name": "bare.csv", "delimiter": ";", "header": None}),
        (f"{bunch}.from_folder", {"train": "valid", "valid": "test", "test": "train", **shared}),
        (f"{bunch}.from_folder", {"vocab": VOCAB}),
    ]
# What `build` always passes.
FIXED = {
    "TokenizeProcessor": "ds tokenizer",
    "NumericalizeProcessor": "ds",
    "TextList": "items",
    "TextList.from_df": "df path processor",
    "TextList.from_csv": "path processor",
    "TextList.from_folder": "path processor",
    **{
        f"{bunch}.{method}": "path tokenizer train_df valid_df"
        for bunch in ("TextLMDataBunch", "TextClasDataBunch")
        for method in ("from_df", "from_csv", "from_folder")
    },
}
UNRELATED = {
    # These get ids, tokens or labels, never text. The routes' batches come through them.
    *("LanguageModelPreLoader", "SortSampler", "SortishSampler", "pad_collate", "Text", "Vocab"),
    "LMLabelList",
    *(f"Text{k}DataBunch.from_{m}" for k in ("LM", "Clas") for m in ("ids", "tokens")),
    # The routes' classes inherit all that these have, or call them.
    *("TextDataBunch", "LMTextList", "OpenFileProcessor", "open_text"),
    # Arguments of `Tokenizer`, which test_tokens.py tries in every order.
    *("BaseTokenizer", "SpacyTokenizer", "deal_caps", "fix_html", "replace_all_caps"),
    *("replace_rep", "replace_wrep", "rm_useless_spaces", "spec_add_spaces"),
    # It takes no tokenizer. See test_subwords.py.
    "SPProcessor",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("texts")
    samples.write_folders(path)
    TABLE.to_csv(path / "all.csv", index=False)
    TABLE.to_csv(path / "bare.csv", index=False, header=False, sep=";")
    return path


def build(route, options, path, ours):
    """The data that `route` gives, with our change to the call or without it."""
    owner, _, method = route.partition(".")
    if owner == "Tokenizer":
        tokenizer = (FastTokenizer if ours else fastai.Tokenizer)(**{"n_cpus": 1, **options})
        return from_df(tokenizer)
    if owner.endswith("DataBunch"):
        tokenizer = FastTokenizer() if ours else fastai.Tokenizer(n_cpus=1)
        inputs = {"from_df": {"train_df": TABLE[24:], "valid_df": TABLE[:24]}}
        inputs["from_csv"] = {"csv_name": "all.csv"}
        options = {**inputs.get(method, {}), **options, **LOADING}
        return getattr(getattr(fastai, owner), method)(path, tokenizer=tokenizer, **options)
    if owner.endswith("Processor"):
        steps = {name: getattr(fastai, name)() for name in FIXED if name.endswith("Processor")}
        steps[owner] = getattr(fastai, owner)(**options)
        options = {"processor": FastProcessor(**options) if ours else list(steps.values())}
    elif ours:
        options = {"processor": FastProcessor(), **options}
    source = {"": TABLE.text.to_numpy(object), "from_df": TABLE}.get(method, path)
    texts = (getattr(fastai.TextList, method) if method else fastai.TextList)(source, **options)
    return texts.split_by_idx(range(24)).label_for_lm().databunch(**LOADING)


def from_df(tokenizer, table=TABLE, **options):
    frames = table[24:], table[:24]
    return fastai.TextLMDataBunch.from_df(".", *frames, tokenizer=tokenizer, **LOADING, **options)


def seen(make):
    """All that training and a prediction would see."""
    made = []
    result = snapshot(lambda: made.append(make()) or made[0])
    return result, made[0].one_item("The FILE,  i.e., a-b\n isn't open")[0].tolist()


@pytest.mark.filterwarnings("ignore:Your generator is empty")
@pytest.mark.parametrize(("route", "options"), ROUTES, ids=route_id)
def test_route(route, options, folder):
    with done_by(GeneralEngine) if options.get("tok_func") in GENERAL else done_by():
        got = seen(lambda: build(route, options, folder, ours=True))
    assert got == seen(lambda: build(route, options, folder, ours=False))


def test_the_table_has_every_public_name_and_argument():
    names = [*fastai.data.__all__, *fastai.transform.__all__]
    missing = uncovered(fastai, names, ROUTES, FIXED, UNRELATED)
    # A bunch's own constructor takes loaders; only its factory methods see text.
    assert [name for name in missing if not re.match(r"Text\w+DataBunch(\(|$)", name)] == []


def test_fastais_own_processors_take_our_tokenizer():
    def make(tokenizer):
        steps = [fastai.TokenizeProcessor(tokenizer=tokenizer), fastai.NumericalizeProcessor()]
        texts = fastai.TextList.from_df(TABLE, cols="text", processor=steps)
        return texts.split_by_idx(range(24)).label_for_lm().databunch(**LOADING)

    with done_by():
        got = seen(lambda: make(FastTokenizer()))
    assert got == seen(lambda: make(fastai.Tokenizer(n_cpus=1)))


@pytest.mark.parametrize("kind", samples.odd_columns())
@pytest.mark.parametrize("text_cols", [["odd"], ["odd", "text"], ["text", "odd"], ["long", "odd"]])
def test_values_become_the_same_strings_as_in_stock(kind, text_cols, stock_on_spaces):
    table = TABLE[:48].assign(odd=samples.odd_columns()[kind])

    def texts(tokenizer):
        data = from_df(tokenizer, table, text_cols=text_cols, min_freq=1)
        row = table[text_cols].iloc[30]
        new = data.one_item(row.iloc[0] if len(row) == 1 else row)[0][0]
        return [row.text for row in data.train_ds.x], data.vocab.textify(new)

    with done_by(GeneralEngine):
        assert texts(FastTokenizer(fastai.BaseTokenizer)) == texts(stock_on_spaces)


@pytest.fixture
def stock_on_spaces():
    return fastai.Tokenizer(fastai.BaseTokenizer, n_cpus=1)


def test_a_missing_date_leaves_the_others_as_they_are():
    table = TABLE[:48].assign(odd=samples.odd_columns()["date"].mask(lambda d: d.index == 24))
    with pytest.warns(FastTokWarning, match="1 missing"):
        data = from_df(FastTokenizer(str.split), table, text_cols="odd", min_freq=1)
    assert [data.train_ds.x[i].text for i in (0, 1)] == ["xxbos", "xxbos 2020-01-27"]


class Reverses:
    def process_text(self, t, tok):
        return super().process_text(t, tok)[::-1][: self.longest]


class UsesSpacy:
    def process_text(self, t, tok):
        tok.add_special_cases(["a-b"])
        return [word.text for word in tok.tok(t) if not word.is_stop] + super().process_text(t, tok)


class CallsTok:
    def process_text(self, t, tok):
        return tok.tokenizer(self.pre_rules[0](t))


class CutsAll:
    def process_all(self, texts):
        return [row[: self.longest] for row in super().process_all(texts)]


class CutsOnOneCore:
    def _process_all_1(self, texts):
        return [row[: self.longest] for row in super()._process_all_1(texts)]


@pytest.mark.parametrize("mixin", [Reverses, UsesSpacy, CallsTok, CutsAll, CutsOnOneCore])
def test_a_subclass_is_honoured(mixin):
    import cloudpickle

    ours, stock = (
        type("Mine", (mixin, b), {})(n_cpus=1) for b in (FastTokenizer, fastai.Tokenizer)
    )
    ours.longest = stock.longest = 6
    wanted = seen(lambda: from_df(stock))
    assert wanted != seen(lambda: from_df(FastTokenizer()))
    # Once a subclass has used spaCy's own tokenizer, that one splits its texts.
    with contextlib.nullcontext() if mixin is UsesSpacy else done_by():
        assert seen(lambda: from_df(ours)) == wanted
    copy = pickle.loads(cloudpickle.dumps(ours))
    assert copy.process_all(TABLE.text) == stock.process_all(TABLE.text)
    if hasattr(mixin, "process_text"):
        assert copy.encode(TABLE.text).to_lists() == stock.process_all(TABLE.text)


def test_a_subclass_whose_process_text_takes_no_tok():
    class Shouts(FastTokenizer):
        def process_text(self, t):
            return [token.upper() for token in super().process_text(t)]

    assert Shouts().process_all(["Hi, you"]) == [["XXMAJ", "HI", ",", "YOU"]]


def test_the_class_in_place_of_an_instance():
    with done_by():
        assert seen(lambda: from_df(FastTokenizer)) == seen(lambda: from_df(FastTokenizer()))
    assert FastProcessor(tokenizer=FastTokenizer).tokenizer.process_text("Hi") == ["xxmaj", "hi"]


@pytest.mark.parametrize(
    ("mistake", "line"),
    [
        (lambda: fastai.Tokenizer(spacy.blank("en").tokenizer), "FastTokenizer(tok_func=nlp.tok"),
        (lambda: fastai.Tokenizer(tok_func=spacy.blank("en")), "FastTokenizer(tok_func=nlp.tok"),
        (lambda: fastai.Tokenizer(tok_func=FastTokenizer), "tokenizer=FastTokenizer()"),
        (lambda: from_df(spacy.blank("en").tokenizer), "tokenizer=FastTokenizer()"),
        (lambda: FastTokenizer(fastai.BaseTokenizer("en")), "tok_func=lambda lang: yours"),
        (lambda: fastai.TextList(["a"], processor=FastProcessor), "processor=FastProcessor("),
        (lambda: fastai.TextList(["a"], processor=[FastTokenizer()]), "processor=FastProcessor("),
        (lambda: fastai.TokenizeProcessor(None, FastTokenizer(fastai=2)), "processor=FastProc"),
    ],
)
def test_the_error_for_a_mistake_says_what_to_write(mistake, line):
    with pytest.raises(FastTokError, match=re.escape(line)):
        mistake()


def test_fastai_2s_tokens_get_one_xxbos():
    assert from_df(FastTokenizer(fastai=2)).valid_ds.x[0].text.count("xxbos") == 1


def test_a_corpus_for_fastai_2_needs_its_tokenizer(folder, tmp_path):
    corpus = encode_files(folder / "all.csv", tmp_path / "tokens", fastai=2)
    with pytest.raises(FastTokError, match="again with fastai=1"):
        databunch_from_corpus(".", corpus, corpus, bs=8)
    data = databunch_from_corpus(".", corpus, corpus, tokenizer=FastTokenizer(fastai=2), bs=8)
    assert np.array_equal(data.one_item(TABLE.text[0])[0][0], data.train_ds.x.items[0])


@pytest.mark.parametrize("options", [{"mark_fields": True}, {"max_vocab": 99}, {"min_freq": 9}])
def test_options_that_a_model_ignores_are_refused(options):
    pytest.importorskip("tokenizers")
    with pytest.raises(FastTokError, match=f"{next(iter(options))}=.* out"):
        from_df(released.small_model(), **options)


def test_a_lists_vocabulary_must_be_the_models():
    pytest.importorskip("tokenizers")
    processor = FastProcessor(tokenizer=released.small_model())
    with pytest.raises(FastTokError, match="Leave vocab= out"):
        fastai.TextList(["a"], VOCAB, processor=processor).split_none().label_for_lm()


@pytest.mark.parametrize(
    ("separator", "given"), [(";", None), ("\t", None), (":", ":"), (" ", " ")]
)
def test_other_delimiters(separator, given, tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False, sep=separator)
    texts = fastai.TextList.from_csv(tmp_path, "a.csv", cols="text", delimiter=given)
    assert list(texts.items) == list(TABLE.text)
