"""Every public way into fastai 2's text API, with every argument, against stock run live."""

import csv
import shutil
from functools import partial
from operator import attrgetter

import pandas as pd
import pytest
from spacy.language import Language

from fastai_fasttok import v2
from tests import samples
from tests.helpers import route_id, uncovered
from tests.insides import GeneralEngine, done_by

import fastai
from fastai.text import all as stock
from fastai.text import core, data

TABLE = samples.table()[:80].assign(held_out=[False] * 70 + [True] * 10)
TEXTS = list(TABLE.text)
SPLITS = [list(range(24, 80)), list(range(24))]
NEW = "The FILE, i.e., a-b isn't open"
LOADING = {"bs": 8, "num_workers": 0}
VOCAB = ["xxunk", "xxpad", "the", "xxbos", "xxmaj", "."]
RULES = [stock.fix_html, str.title, stock.replace_maj, partial(stock.lowercase, add_eos=True)]
LIMITS = {"min_freq": 1, "max_vocab": 50}
AS_LM = {"is_lm": True, "seq_len": 9, "backwards": True}


def merge_first_two(doc):
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    return doc


def with_a_component():
    tok = stock.SpacyTokenizer()
    component = merge_first_two
    if hasattr(Language, "component"):  # spaCy 3 takes them by name
        Language.component(component := "merges_the_first_two", func=merge_first_two)
    tok.pipe.__self__.add_pipe(component)
    return tok


class German(stock.SpacyTokenizer):
    def __init__(self):
        super().__init__("de", ["i.e.,"])


def with_another_pipe():
    tok = stock.SpacyTokenizer()
    pipe = tok.pipe
    tok.pipe = lambda texts, **options: pipe(map(str.upper, texts), **options)
    return tok


ON_THE_GENERAL_ENGINE = [with_a_component(), with_another_pipe(), stock.BaseTokenizer("e")]
GERMAN = stock.SpacyTokenizer("de", special_toks=["i.e.,", "xxbos"], buf_sz=3)
FOLDER = {"extensions": [".md"], "folders": ["train", "valid"], "encoding": "utf-16"}
ROUTES = [
    ("tokenize_df", {}),
    ("tokenize_df", {"text_cols": [2, -6], "tok_text_col": "tokens"}),
    ("tokenize_df", {"mark_fields": True, "rules": RULES}),
    ("tokenize_df", {"text_cols": ["title", "text"], "mark_fields": False, "rules": str.upper}),
    *(("tokenize_df", {"tok": tok}) for tok in (GERMAN, German(), *ON_THE_GENERAL_ENGINE)),
    # Stock's own functions, with `tok=FastTokenizer()` as the change. test_functions.py has ours.
    ("TokenizeWithRules", {"rules": RULES, "post_rules": [str.upper]}),
    ("tokenize1", {"rules": RULES, "post_rules": [str.upper]}),
    ("parallel_tokenize", {"rules": RULES, "progress": True}),
    ("tokenize_texts", {"rules": RULES}),
    ("tokenize_csv", {"rules": RULES, "mark_fields": True, "header": "infer", "chunksize": 30}),
    ("tokenize_folder", {"rules": RULES, "skip_if_exists": False, **FOLDER}),
    ("tokenize_files", {"rules": RULES, "skip_if_exists": False, "encoding": "utf-16"}),
    # The mid-level API.
    ("Tokenizer", {"tok": stock.WordTokenizer}),
    ("Tokenizer", {"tok": GERMAN, "rules": RULES, "sep": "|", "mode": "other", "lengths": [1]}),
    ("Tokenizer", {"tok": GERMAN, "counter": stock.Counter(a=9, the=3, of=2)}),
    ("Tokenizer.from_df", {"text_cols": 1}),
    ("Tokenizer.from_df", {"tok": GERMAN, "rules": RULES, "sep": "|", "mark_fields": False}),
    ("Tokenizer.from_df", {"tok_text_col": "tokens"}),
    ("Tokenizer.from_folder", {}),
    ("Tokenizer.from_folder", {"tok": GERMAN, "rules": RULES}),
    ("Numericalize", {**LIMITS, "special_toks": ["xxunk", "xxpad", "<x>"]}),
    ("Numericalize", {"vocab": VOCAB}),
    ("LMDataLoader", {"seq_len": 9, "cache": 3}),
    ("SortedDL", {"before_batch": stock.pad_input}),
    ("SortedDL", {"sort_func": lambda row: int(row[0].sum()), "before_batch": stock.pad_input}),
    # Blocks and factory methods.
    ("TextBlock", {**AS_LM, **LIMITS, "special_toks": ["xxunk", "xxpad", "<x>"]}),
    ("TextBlock", {"vocab": VOCAB}),
    ("TextBlock.from_df", {**AS_LM, **LIMITS, "tok": GERMAN, "rules": RULES, "sep": "|"}),
    ("TextBlock.from_df", {"vocab": VOCAB, "tok_text_col": "tokens", "mark_fields": False}),
    ("TextBlock.from_folder", {**AS_LM, **LIMITS, "tok": GERMAN, "rules": RULES}),
    ("TextBlock.from_folder", {"vocab": VOCAB}),
    ("TextDataLoaders.from_folder", {**AS_LM, "valid_pct": 0.3, "seed": 1, "tok_tfm": GERMAN}),
    ("TextDataLoaders.from_folder", {"train": "test", "valid": "valid", "text_vocab": VOCAB}),
    (
        "TextDataLoaders.from_folder",
        {"vocab": ["tarfile", "logging", "configparser"], "splitter": stock.EndSplitter(0.3)},
    ),
    ("TextDataLoaders.from_csv", {"csv_fname": "bare.csv", "header": None, "delimiter": ";"}),
    ("TextDataLoaders.from_csv", {"quoting": csv.QUOTE_ALL}),
]
for method in ("from_df", "from_csv"):
    several = {"label_col": "tags", "label_delim": ";", "y_block": stock.MultiCategoryBlock}
    ROUTES += [
        (f"TextDataLoaders.{method}", options)
        for options in (
            {**AS_LM, "valid_pct": 0.3, "seed": 1, "tok_tfm": GERMAN, "tok_text_col": "text"},
            {"text_col": "text", "text_vocab": VOCAB, "valid_col": "held_out", **several},
        )
    ]
# What `run` always passes, and the arguments that only say where or how fast the work is done.
FOR_FILES = "path output_dir output_names skip_if_exists n_workers tok"
FOR_LOADERS = (
    "bs val_bs num_workers shuffle device verbose do_setup pin_memory timeout batch_size "
    "drop_last indexed n persistent_workers pin_memory_device "
    + " ".join(stock.DataLoader._methods)
)
FIXED = {
    "TokenizeWithRules": "tok",
    "tokenize1": "text tok",
    "parallel_tokenize": "items tok n_workers",
    "tokenize_texts": "texts tok n_workers",
    "tokenize_df": "df n_workers",
    "tokenize_csv": "fname text_cols outname n_workers tok",
    "tokenize_folder": FOR_FILES,
    "tokenize_files": f"files {FOR_FILES}",
    "Tokenizer.from_df": "n_workers",
    "TextBlock": "tok_tfm",
    "TextBlock.from_df": "text_cols n_workers",
    # Stock can't train on other encodings; test_keywords.py holds ours to its `tokenize_folder`.
    "Tokenizer.from_folder": f"{FOR_FILES} extensions folders encoding",
    "TextBlock.from_folder": f"{FOR_FILES} extensions folders encoding",
    "LMDataLoader": f"dataset lens {FOR_LOADERS}",
    "SortedDL": f"dataset res {FOR_LOADERS}",
    **{f"TextDataLoaders.from_{m}": f"df path {FOR_LOADERS}" for m in ("df", "csv", "folder")},
}
UNRELATED = {
    # These get ids, tokens or loaders, never text.
    *("reverse_text", "make_vocab", "TensorText", "LMTensorText", "show_batch", "Pad_Input"),
    *("pad_input", "pad_chunk", "pad_input_chunk", "Pad_Chunk", "load_tokenized_csv"),
    *("TextDataLoaders.from_dblock", "TextDataLoaders.from_dsets"),
    # The routes take these as `tok=` and `rules=`.
    *("BaseTokenizer", "SpacyTokenizer", "WordTokenizer"),
    *("SentencePieceTokenizer", "SubwordTokenizer", "replace_space"),
    *(rule.__name__ for rule in stock.defaults.text_proc_rules),
}


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "texts"
    samples.write_folders(path)
    for file in list(path.rglob("*.txt")):
        file.with_suffix(".md").write_text(file.read_text("utf-8")[::-1], "utf-16")
    TABLE.to_csv(path / "labels.csv", index=False)
    TABLE.to_csv(path / "bare.csv", index=False, header=False, sep=";")
    return path


def call_with_tok(route, tok, options, path):
    function, out = getattr(stock, route), path.with_name("out")
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    if route == "TokenizeWithRules":
        return list(function(tok, **options)(TEXTS))
    if route == "tokenize1":
        return [function(text, tok, **options) for text in TEXTS]
    options = {"tok": tok, "n_workers": 0, **options}
    if route == "tokenize_csv":
        function(path / "labels.csv", ["title", "text"], out / "a.csv", **options)
    elif route == "tokenize_folder":
        out = function(path, **options)
    elif route == "tokenize_files":
        function(stock.get_files(path, [".md"]), path, out, **options)
    else:
        return list(function(TEXTS, **options))
    return {file: file.read_bytes() for file in out.rglob("*.*") if file.suffix != ".pkl"}


def mid_level(module, route, options, path):
    def made(name, *arguments, **defaults):
        function = attrgetter(name)(module)
        return function(*arguments, **{**defaults, **(options if name == route else {})})

    items, splits = TABLE, SPLITS
    if route == "Tokenizer":
        items, steps = TEXTS, [made("Tokenizer")]
    elif route == "Tokenizer.from_folder":
        items, steps = stock.get_text_files(path)[:80], [made(route, path, n_workers=0)]
    else:  # as in the wikitext tutorial
        column = attrgetter(options.get("tok_text_col", "text"))
        steps = [column, made("Tokenizer.from_df", text_cols="text", n_workers=0)]
    datasets = stock.Datasets(items, [[*steps, made("Numericalize")]], splits=splits)
    loader = route if route.endswith(("DL", "Loader")) else "LMDataLoader"
    options = options if loader == route else {}
    return datasets.dataloaders(dl_type=getattr(module, loader), **LOADING, **options)


def from_block(module, route, options, path):
    source, get_x = TABLE, stock.ColReader(options.get("tok_text_col", "text"))
    if route == "TextBlock":
        block = module.TextBlock(module.Tokenizer.from_df("text", n_workers=0), **options)
    elif route == "TextBlock.from_df":
        block = module.TextBlock.from_df("text", n_workers=0, **options)
    else:
        source, get_x = stock.get_text_files(path), None
        block = module.TextBlock.from_folder(path, n_workers=0, **options)
    return stock.DataBlock(block, get_x=get_x).dataloaders(source, **LOADING)


def run(module, route, options, path):
    owner, _, method = route.partition(".")
    if route == "tokenize_df":
        frame, counts = module.tokenize_df(
            TABLE, **{"text_cols": "text", "n_workers": 0, **options}
        )
        return list(frame.to_dict("list").items()), list(counts.items())
    if "tokenize" in owner.lower() and owner != "Tokenizer":
        tok = v2.FastTokenizer() if module is v2 else stock.WordTokenizer()
        return call_with_tok(route, tok, options, path)
    if route == "TextDataLoaders.from_folder" and module is stock:
        # With workers, stock counts files in the order in which they finish. It reuses this run's.
        stock.tokenize_folder(path, n_workers=0, tok=options.get("tok_tfm"))
    stock.set_seed(0)
    if owner == "TextDataLoaders":
        columns = {} if method == "from_folder" else {"text_col": 1, "label_col": 0}
        factory = getattr(module.TextDataLoaders, method)
        return seen(factory(TABLE if method == "from_df" else path, **LOADING, **columns | options))
    return seen((from_block if owner == "TextBlock" else mid_level)(module, route, options, path))


def seen(dls):
    """All that two epochs and a prediction would see."""
    batches = [batch for dl in (dls.train, dls.train, dls.valid) for batch in dl]
    return {
        "vocab": list(dls.numericalize.vocab),
        "counter": list((dls.tokenizer.counter or {}).items()),
        "rules": list(dls.tokenizer.rules),
        "batches": [[(type(part), part.dtype, part.tolist()) for part in b] for b in batches],
        "shown": str(dls.decode_batch(batches[0], max_n=2)),
        "new": dls.test_dl([NEW] * 9).dataset[0][0].tolist(),
    }


@pytest.mark.filterwarnings("ignore::pandas.errors.ParserWarning", "ignore:Some special cases")
@pytest.mark.parametrize(("route", "options"), ROUTES, ids=route_id)
def test_route(route, options, folder):
    if "progress" in options and fastai.__version__.startswith("2.7."):
        pytest.skip("stock 2.7 hands this argument to its tokenizer")
    with done_by(GeneralEngine) if options.get("tok") in ON_THE_GENERAL_ENGINE else done_by():
        got = run(v2, route, options, folder)
    assert got == run(stock, route, options, folder)


def test_the_table_has_every_public_name_and_argument():
    missing = uncovered(stock, [*core.__all__, *data.__all__], ROUTES, FIXED, UNRELATED)
    # Its own constructor takes loaders; only its factory methods see text.
    assert [name for name in missing if name.partition("(")[0] != "TextDataLoaders"] == []


def test_sentencepiece_is_trained_on_what_stock_trains_it_on(tmp_path):
    def tokens(module):
        tok = stock.SentencePieceTokenizer(vocab_sz=200, cache_dir=tmp_path / module.__name__)
        return list(module.tokenize_df(TABLE, "text", 0, tok=tok)[0].text)

    with done_by():
        assert tokens(v2) == tokens(stock)


@pytest.mark.parametrize("kind", samples.odd_columns())
def test_values_become_the_same_text_as_in_stock(kind):
    table = pd.DataFrame({"odd": samples.odd_columns()[kind], "text": TEXTS[:48]})
    for columns in (["odd"], ["text", "odd"]):
        with done_by(GeneralEngine):
            got, wanted = (
                list(module.tokenize_df(table, columns, 0, tok=stock.BaseTokenizer())[0].text)
                for module in (v2, stock)
            )
        assert got == wanted


@pytest.mark.parametrize("first", [{}, {"rules": RULES}, {"tok": GERMAN}], ids=route_id)
@pytest.mark.parametrize("reused", [["tok"], ["tok", "rules"]], ids="+".join)
@pytest.mark.filterwarnings("ignore:Some special cases")
def test_the_language_models_tokenizer_serves_the_classifier(first, reused):
    def second(module):
        lm = from_block(module, "TextBlock.from_df", {"is_lm": True, **first}, None)
        stock.set_seed(0)
        options = {name: getattr(lm, name) for name in reused}
        return seen(from_block(module, "TextBlock.from_df", options, None)), [*lm.tok([NEW])]

    with done_by(rows=160):
        got = second(v2)
    assert got == second(stock)


def test_rules_can_be_changed_on_the_transform():
    def tokens(module):
        transform = module.Tokenizer(stock.WordTokenizer(), list(stock.defaults.text_proc_rules))
        transform.rules.remove(stock.replace_maj)
        transform.rules.append(str.title)
        first = [transform(text) for text in TEXTS]
        transform.tok = stock.BaseTokenizer()
        return first, transform(NEW)

    with done_by():
        assert tokens(v2) == tokens(stock)


def test_from_df_on_a_list_of_texts():
    def rows(module):
        return list(stock.TfmdLists(TEXTS, module.Tokenizer.from_df(0)))

    with done_by():
        assert rows(v2) == rows(stock)


def test_lengths_that_are_given_to_a_loader():
    def first_parts(module):
        steps = [attrgetter("text"), module.Tokenizer.from_df("text", n_workers=0)]
        rows = stock.Datasets(TABLE, [[*steps, module.Numericalize()]])
        loaders = (
            module.LMDataLoader(rows, [len(row) for (row,) in rows], bs=8),
            module.SortedDL(rows, None, range(80), before_batch=stock.pad_input, **LOADING),
        )
        return [batch[0].tolist() for loader in loaders for batch in loader]

    with done_by():
        assert first_parts(v2) == first_parts(stock)
