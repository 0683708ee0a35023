"""The kinds of call in the fastai book's two chapters on text, with the star import and without."""

import importlib
from functools import partial
from types import SimpleNamespace

import pytest

from fastai_fasttok import v2
from tests import samples
from tests.insides import done_by
from tests.v2.helpers import batches

from fastai.text import all as stock

REVIEWS = [f"{text}<br /><br />It's GREAT... 10/10!!!" for text in samples.table().text[:60]]
NEW = "I didn't OPEN the file, e.g. in the U.S."
SUBFOLDERS = ["train/pos", "train/neg", "test/pos", "test/neg", "unsup"]
LOADING = {"bs": 8, "num_workers": 0}


def names_after(*modules):
    names = {}
    for module in modules:
        exec(f"from {module} import *", names)
    return names


STOCK = SimpleNamespace(**names_after("fastai.text.all"))
OURS = SimpleNamespace(**names_after("fastai.text.all", "fastai_fasttok.v2"))


@pytest.fixture(scope="module")
def imdb(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "imdb"
    for i, review in enumerate(REVIEWS):
        (path / SUBFOLDERS[i % 5] / f"{i}_7.txt").mk_write(review, encoding="utf-8")
    (path / "README").write_text("Not a review.")
    (path / "tmp_lm/classes.txt").mk_write("neg\npos\n")
    # With workers, stock counts files in the order in which they finish. It reuses this run's.
    stock.tokenize_folder(path, n_workers=0)
    return path


@pytest.fixture
def tables(monkeypatch):
    """The HTML that a notebook would show."""
    pages = []
    monkeypatch.setattr("IPython.display.display", lambda page: pages.append(page.data))
    return pages


def assert_same(steps, *arguments, **engine):
    stock.set_seed(0)
    with done_by(**engine):
        got = list(steps(OURS, *arguments))
    stock.set_seed(0)
    assert got == list(steps(STOCK, *arguments))


def reviews_in(path):
    return stock.get_text_files(path, folders=["train", "test", "unsup"])


def test_the_star_import_replaces_only_what_it_stands_in_for():
    replaced = {name for name, value in vars(STOCK).items() if getattr(OURS, name) is not value}
    added = vars(OURS).keys() - vars(STOCK).keys()
    assert replaced | added == set(v2.__all__)
    assert added <= {"FastTokenizer", "HFModel", "speed_up"}
    for name in replaced:
        ours, theirs = getattr(OURS, name), getattr(STOCK, name)
        assert issubclass(ours, theirs) if isinstance(theirs, type) else "tokenize" in name
    for module in ("fastai.tabular.all", "fastai.collab", "builtins"):
        assert added.isdisjoint(vars(importlib.import_module(module)))


def test_a_block_without_texts_is_stocks():
    def loaders(f):
        block = f.DataBlock((f.RegressionBlock, f.CategoryBlock), get_y=lambda number: number % 2)
        f.set_seed(0)
        dls = block.dataloaders(list(range(40)), **LOADING)
        return type(dls), batches(*dls)

    assert loaders(OURS) == loaders(STOCK)


def test_tokenizing_and_numericalizing_by_hand(imdb):
    def steps(f):
        words = f.WordTokenizer()
        texts = f.L(file.read_text() for file in reviews_in(imdb))
        yield f.coll_repr(f.first(words([texts[0]])), 30)
        transform = f.Tokenizer(words)
        yield f.coll_repr(transform("&copy; Fast.ai www.fast.ai/INDEX"), 31)
        yield list(transform.rules) == f.defaults.text_proc_rules
        tokens = texts.map(transform)
        yield tokens, repr(tokens[0])
        numericalize = f.Numericalize()
        numericalize.setup(tokens)
        yield f.coll_repr(numericalize.vocab, 20), numericalize.vocab
        numbers = tokens.map(numericalize)
        yield repr(numbers[0][:20]), " ".join(numericalize.vocab[i] for i in numbers[0])
        yield transform.decode(numericalize.decode(numbers[0])), transform((texts[0], texts[1]))
        yield batches(f.LMDataLoader(numbers), f.LMDataLoader(numbers, bs=4, shuffle=True))
        pipeline = f.Pipeline([transform, numericalize])
        yield pipeline(NEW).tolist(), pipeline.decode(pipeline(NEW))

    assert_same(steps)


def test_subwords(imdb, tmp_path):
    def steps(f):
        subwords = f.SubwordTokenizer(vocab_sz=150, cache_dir=tmp_path)
        transform = f.Tokenizer(subwords)
        subwords.setup(f.L(REVIEWS))
        yield f.first(subwords([NEW])), f.L(REVIEWS).map(transform)

    assert_same(steps)


def test_a_language_model_and_then_a_classifier(imdb, tmp_path, tables, capsys):
    def steps(f):
        reviews = partial(f.get_text_files, folders=["train", "test", "unsup"])
        block = f.DataBlock(
            blocks=f.TextBlock.from_folder(imdb, is_lm=True),
            get_items=reviews,
            splitter=f.RandomSplitter(0.1),
        )
        lm_dls = block.dataloaders(imdb, path=tmp_path, bs=16, seq_len=40)
        capsys.readouterr()
        lm_dls.show_batch(max_n=2)
        yield lm_dls.vocab, batches(*lm_dls), capsys.readouterr().out, tables[:]
        tables.clear()
        config = f.awd_lstm_lm_config | samples.TINY_LSTM
        lm = f.language_model_learner(
            lm_dls, f.AWD_LSTM, config, 0.3, pretrained=False, metrics=[f.accuracy, f.Perplexity()]
        )
        lm.fit_one_cycle(1, 2e-2)
        lm.save("one epoch")
        lm.load("one epoch").save_encoder("encoder")
        yield list(lm.recorder.values[0]), lm.predict("Return the", 5, temperature=0.75)
        block = f.DataBlock(
            blocks=(f.TextBlock.from_folder(imdb, vocab=lm_dls.vocab), f.CategoryBlock),
            get_items=partial(f.get_text_files, folders=["train", "test"]),
            get_y=f.parent_label,
            splitter=f.GrandparentSplitter(valid_name="test"),
        )
        dls = block.dataloaders(imdb, path=tmp_path, seq_len=72, **LOADING)
        dls.show_batch(max_n=3)
        yield list(dls.vocab[1]), batches(*dls), tables.pop()
        config = f.awd_lstm_clas_config | samples.TINY_LSTM
        learn = f.text_classifier_learner(dls, f.AWD_LSTM, config=config, pretrained=False)
        learn.load_encoder("encoder").freeze_to(-2)
        learn.fit_one_cycle(1, slice(1e-3, 1e-2))
        yield list(learn.recorder.values[0]), learn.predict(NEW)[2].tolist()
        learn.export()
        yield f.load_learner(tmp_path / "export.pkl").predict(NEW)[2].tolist()
        if f is OURS:
            assert "fast path cuts" in lm_dls.train.explain()
            assert "fast path cuts" in dls.train.explain()
            f.Interpretation.from_learner(learn).show_results([0, 1])
            assert tables.pop().count("<td>") == 6

    assert_same(steps, rows=120)


def test_the_mid_level_api(imdb, capsys):
    def steps(f):
        yield batches(*f.TextDataLoaders.from_folder(imdb, valid="test", **LOADING))
        files = f.get_text_files(imdb, folders=["train", "test"])
        # Given as a string, a text with indented lines meets one of stock's faults.
        texts = f.L(" ".join(file.read_text().split()) for file in files)
        transform = f.Tokenizer.from_folder(imdb)
        transform.setup(texts)
        yield texts.map(transform), transform((texts[0], texts[1]))
        splits = f.GrandparentSplitter(valid_name="test")(files)
        lists = f.TfmdLists(files, [f.Tokenizer.from_folder(imdb), f.Numericalize], splits=splits)
        lists.show(lists.valid[0])
        yield lists[0].tolist(), lists.decode(lists.train[1]), capsys.readouterr().out
        inputs = [f.Tokenizer.from_folder(imdb), f.Numericalize]
        rows = f.Datasets(files, [inputs, [f.parent_label, f.Categorize()]], splits=splits)
        yield rows.decode(rows.valid[0])
        yield batches(*rows.dataloaders(before_batch=f.pad_input, **LOADING))
        yield batches(*rows.dataloaders(dl_type=f.SortedDL, before_batch=f.pad_input, **LOADING))

    assert_same(steps, rows=240)


def test_files_of_tokens_that_a_getter_reads(imdb, tmp_path):
    def read_tokenized_file(file):
        return stock.L(file.read_text("utf-8").split(" "))

    def steps(f):
        folder = f.tokenize_files(reviews_in(imdb), imdb, tmp_path / str(id(f)), n_workers=0)
        files = [folder / file.relative_to(imdb) for file in reviews_in(imdb)]
        block = f.DataBlock(f.TextBlock.from_folder(imdb, is_lm=True), get_x=read_tokenized_file)
        yield batches(*block.dataloaders(files, **LOADING))

    assert_same(steps, rows=120)
