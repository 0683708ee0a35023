"""Tokens and batches, against stock fastai 2 run live."""

import inspect

import pandas as pd
import pytest
from hypothesis import given

from fastai_fasttok import FastTokError, FastTokWarning, TokenizedCorpus, v2
from tests import awkward, samples, shared
from tests.insides import done_by

from fastai.text import all as stock


@pytest.fixture(scope="module")
def check():
    ours, reference = (
        v2.FastTokenizer(fastai=2),
        stock.TokenizeWithRules(stock.WordTokenizer()),
    )
    assert "all compiled" in repr(ours)

    def compare(texts):
        for text, got, wanted in zip(texts, ours.process_all(texts), reference(texts), strict=True):
            assert got == list(wanted), repr(text)

    return compare


@pytest.mark.parametrize(
    ("name", "count"), [("comments", 2000), ("posts", 150), ("emotions", 3000), ("languages", 1500)]
)
def test_corpora(check, name, count):
    check(shared.texts(name, count))


def test_cases(check):
    check([case["text"] for case in shared.cases()])


def test_unbroken_runs(check):
    check([unit * (400 // len(unit)) + "n" for unit in awkward.SLOW_UNITS])


@given(awkward.batches)
def test_awkward_texts(check, texts):
    check(texts)


def snapshot(make):
    """All that two epochs would see of the data that `make` builds."""
    stock.set_seed(0)
    dls = make()
    batches = [batch for dl in (dls.train, dls.train, dls.valid) for batch in dl]
    return {
        "vocab": [list(vocab) for vocab in dls.vocab]
        if isinstance(dls.vocab, stock.L)
        else dls.vocab,
        "splits": [list(split) for split in dls.splits],
        "batches": [
            [(type(part), part.dtype, part.tolist()) for part in batch] for batch in batches
        ],
        "shown": str(dls.decode_batch(batches[0], max_n=2)),
    }


def assert_same(factory, *arguments, **options):
    options = {"bs": 16, "seq_len": 30, "num_workers": 0, **options}
    with done_by():
        got = snapshot(lambda: getattr(v2.TextDataLoaders, factory)(*arguments, **options))
    assert got == snapshot(lambda: getattr(stock.TextDataLoaders, factory)(*arguments, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"is_lm": True, "seed": 3},
        {"is_lm": True, "backwards": True, "text_col": ["title", "text"], "num_workers": 2},
        {"is_lm": True, "text_vocab": ["xxunk", "xxpad", "the", "xxbos"], "valid_col": "long"},
        {},
        {
            "backwards": True,
            "label_col": "tags",
            "label_delim": ";",
            "y_block": stock.MultiCategoryBlock,
        },
        {"label_col": 3, "text_col": 1},
    ],
)
def test_from_df(options):
    assert_same("from_df", samples.table(), **{"text_col": "text", "label_col": "label", **options})


@pytest.mark.parametrize("is_lm", [True, False])
def test_from_df_on_windows_with_numpy_1(default_integers_of_32_bits, is_lm):
    assert_same("from_df", samples.table(), text_col="text", label_col="label", is_lm=is_lm)


def test_a_real_corpus():
    assert_same("from_df", pd.DataFrame(shared.records("comments", 600)), is_lm=True, bs=64)


@pytest.mark.parametrize("is_lm", [True, False])
def test_from_csv_and_from_folder(is_lm, tmp_path):
    samples.table().to_csv(tmp_path / "labels.csv", index=False)
    assert_same("from_csv", tmp_path, text_col="text", label_col="label", is_lm=is_lm)
    samples.write_folders(tmp_path / "texts")
    # With workers, stock counts files in the order in which they finish. It reuses this run's.
    stock.tokenize_folder(tmp_path / "texts", n_workers=0)
    assert_same("from_folder", tmp_path / "texts", is_lm=is_lm)


def test_a_data_block_with_transforms_of_the_users_own():
    def make(module, **options):
        text = module.TextBlock.from_df("text", is_lm=True, min_freq=1, max_vocab=200)
        block = stock.DataBlock(text, get_x=stock.ColReader("text"), **options)
        return snapshot(lambda: block.dataloaders(samples.table(), bs=16, seq_len=30))

    for options in ({}, {"item_tfms": lambda ids: ids // 2}):
        with done_by():
            assert make(v2, **options) == make(stock, **options)


def test_signatures_are_fastais():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    pairs = [(v2.tokenize_df, stock.tokenize_df)] + [
        (getattr(getattr(v2, owner), name), getattr(getattr(stock, owner), name))
        for owner in set(v2.__all__) - {"FastTokenizer", "HFModel", "speed_up", "tokenize_df"}
        for name in ("__init__", "from_df", "from_folder", "from_csv")
        if hasattr(getattr(stock, owner), name)
    ]
    for ours, theirs in pairs:
        assert positional(ours)[: len(positional(theirs))] == positional(theirs), ours


def test_a_fast_tokenizer_as_tok():
    wanted = stock.tokenize_df(samples.table(), "text", n_workers=0)[1]
    for module, n_workers in ((v2, 0), (stock, 0), (stock, 2)):
        tok = v2.FastTokenizer()
        with done_by(rows=0 if n_workers else 40):
            counts = module.tokenize_df(samples.table(), "text", n_workers, tok=tok)[1]
        assert list(counts.items()) == list(wanted.items())


def test_protected_strings_reach_the_vocabulary():
    tok = v2.FastTokenizer(protect=["<ENT>"])
    dls = v2.TextDataLoaders.from_df(samples.table(), text_col="text", is_lm=True, tok=tok, bs=8)
    ids = dls.test_dl(["The<ENT>file"]).items[0]
    assert [dls.vocab[i] for i in ids] == ["xxbos", "xxmaj", "the", "<ENT>", "file"]


@pytest.mark.parametrize("is_lm", [True, False])
def test_a_stored_corpus_gives_the_same_data(is_lm, tmp_path):
    table, options = (
        samples.table(),
        {"is_lm": is_lm, "label_col": "label", "bs": 16, "num_workers": 0},
    )
    v2.FastTokenizer(fastai=2).encode(table.text).save(tmp_path / "c", table[["label"]])
    corpus = TokenizedCorpus.load(tmp_path / "c")
    assert snapshot(lambda: v2.TextDataLoaders.from_corpus(corpus, **options)) == snapshot(
        lambda: v2.TextDataLoaders.from_df(table, text_col="text", **options)
    )


class TestStockFaultsAreMended:
    def load(self, table=None, **options):
        options = {"text_col": "text", "label_col": "label", "bs": 8, **options}
        return v2.TextDataLoaders.from_df(samples.table() if table is None else table, **options)

    def test_rules_and_workers_are_used(self):
        dls = self.load(rules=[str.upper], n_workers=1)
        assert "THE" in dls.vocab[0]
        assert dls.tokenizer.tok.n_cpus == 1

    def test_a_transform_as_tok_tfm(self):
        assert self.load(tok_tfm=stock.Tokenizer.from_df("text")).vocab[0] == self.load().vocab[0]

    def test_inference_gets_the_tokens_that_training_got(self):
        table = samples.table().rename(columns={"text": "body"})
        for columns in (["body"], ["title", "body"]):
            dls = self.load(table, text_col=columns)
            rows = table.loc[dls.valid.items.index[:4]]
            wanted = [dls.valid_ds[i][0].tolist() for i in range(4)]
            for items in (
                rows,
                [row for _, row in rows.iterrows()],
                *([list(rows.body)] * (len(columns) == 1)),
            ):
                assert [ids.tolist() for (ids,) in dls.test_dl(items).dataset] == wanted
        with pytest.raises(FastTokError, match="no text column 'title'"):
            dls.test_dl(table[["body"]])

    def test_a_missing_cell(self):
        table = samples.table()
        table.loc[2, "title"] = None
        with pytest.warns(FastTokWarning, match="1 missing .* row 2"):
            tokens = v2.tokenize_df(table, ["title", "text"])[0].text[2]
        assert tokens[:5] == ["xxbos", "xxfld", "1", "xxfld", "2"]
        assert len(tokens) > 5

    def test_an_edited_file_is_read_again(self, tmp_path):
        samples.write_folders(tmp_path)
        assert "zebra" not in v2.TextDataLoaders.from_folder(tmp_path, bs=8).vocab[0]
        next(tmp_path.glob("train/*/*.txt")).write_text("zebra a zebra b zebra")
        assert "zebra" in v2.TextDataLoaders.from_folder(tmp_path, bs=8).vocab[0]

    def test_a_text_over_a_million_characters(self):
        frame = v2.tokenize_df(pd.DataFrame({"text": ["one two " * 200_000]}), "text")[0]
        assert frame.text_length[0] == 400_001
