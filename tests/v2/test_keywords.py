"""No argument about tokens is swallowed, and a mistake either works or names the remedy."""

import re
from operator import attrgetter

import pytest
import spacy
import transformers

from fastai_fasttok import FastTokenizer, FastTokError, v2
from fastai_fasttok.storage import encode_files
from tests import samples
from tests.insides import done_by
from tests.v2.test_routes import LOADING, TABLE, seen

from fastai.text import all as stock

pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")


def load(**options):
    stock.set_seed(0)
    options = {"text_col": "text", "is_lm": True, "seq_len": 72, **LOADING, **options}
    return v2.TextDataLoaders.from_df(TABLE, **options)


def stock_block(text_cols="text", **options):
    """Stock's blocks do take what its `TextDataLoaders` drops."""
    stock.set_seed(0)
    text = stock.TextBlock.from_df(text_cols, is_lm=True, n_workers=0, **options)
    return stock.DataBlock(text, get_x=stock.ColReader("text")).dataloaders(TABLE, **LOADING)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_vocab": 30, "min_freq": 1, "sep": "|", "rules": [str.title]},) * 2,
        ({"lang": "de"}, {"tok": stock.SpacyTokenizer("de")}),
        ({"tok": v2.FastTokenizer(lang="de"), "lang": "de"}, {"tok": stock.SpacyTokenizer("de")}),
        ({"tok": v2.FastTokenizer}, {}),
        ({"tok": v2.FastTokenizer(fastai=2)}, {}),
        ({"tok": v2.FastTokenizer(pre_rules=stock.defaults.text_proc_rules)}, {}),
        ({"tok": v2.FastTokenizer(pre_rules=[str.title], fastai=2)}, {"rules": [str.title]}),
        ({"tok": spacy.blank("en").tokenizer}, {}),
        ({"tok_tfm": v2.Tokenizer.from_df(0, rules=[str.title])}, {"rules": [str.title]}),
        (
            {"text_col": ["title", "text"], "mark_fields": False},
            {"text_cols": ["title", "text"], "mark_fields": False},
        ),
    ],
    ids=lambda options: ",".join(options),
)
def test_from_df_and_from_csv_honour_it(ours, theirs, tmp_path):
    def comparable(dls):
        return {name: value for name, value in seen(dls).items() if name != "rules"}

    wanted = comparable(stock_block(**theirs))
    with done_by():
        assert comparable(load(**ours)) == wanted
    TABLE.to_csv(tmp_path / "labels.csv", index=False)
    stock.set_seed(0)
    with done_by():
        options = {"text_col": "text", "is_lm": True, **LOADING, **ours}
        assert comparable(v2.TextDataLoaders.from_csv(tmp_path, **options)) == wanted


def test_from_csv_keeps_a_lone_column_whole(tmp_path):
    (tmp_path / "labels.csv").write_text("text\n" + "not this; that\n" * 50)
    dls = v2.TextDataLoaders.from_csv(tmp_path, is_lm=True, **LOADING)
    assert dls.train_ds.items.text.iloc[0] == ["xxbos", "not", "this", ";", "that"]


@pytest.mark.parametrize("version", [1, 2])
def test_rules_added_to_a_tokenizer_run_where_they_stand(version):
    tok = v2.FastTokenizer(fastai=version)
    tok.pre_rules.insert(0, str.title)
    tok.pre_rules.append(lambda text: text.replace("the", "that"))
    rules = [tok.pre_rules[0], *stock.defaults.text_proc_rules, tok.pre_rules[-1]]
    with done_by():
        assert load(tok=tok).counter == stock_block(rules=rules).counter


def test_a_rule_taken_out_of_a_tokenizer():
    tok = v2.FastTokenizer(fastai=2)
    tok.pre_rules.remove(stock.replace_maj)
    with done_by():
        assert load(tok=tok).counter == stock_block(rules=tok.pre_rules).counter
    with pytest.raises(FastTokError, match="Leave rules= out"):
        load(tok=tok, rules=[str.title])
    tok = FastTokenizer()
    del tok.pre_rules[1]
    with pytest.raises(FastTokError, match=r"FastTokenizer\(fastai=2\)"):
        load(tok=tok)


def test_from_folder_reads_other_files(tmp_path):
    path = tmp_path / "texts"
    samples.write_folders(path)
    for file in list(path.rglob("*.txt")):
        file.with_suffix(".md").write_text("Café " + file.read_text("utf-8"), "utf-16")
    options = {"extensions": [".md"], "folders": ["train", "valid"], "encoding": "utf-16"}
    with done_by():
        dls = v2.TextDataLoaders.from_folder(path, **options, **LOADING, max_vocab=20)
    out = stock.tokenize_folder(path, n_workers=0, rules=[str.lower], **options)
    assert set(dls.lengths) == set(stock.load_pickle(out / "lengths.pkl"))
    assert {file.suffix for file in dls.train_ds.items} == {".md"}
    assert dls.valid_ds.decode(dls.valid_ds[0])[0].startswith("xxbos xxmaj café")
    assert len(dls.vocab[0]) == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab": ["a"]}, "vocab= would have no effect here. Write text_vocab="),
        ({"label_cols": "label"}, "Write label_col="),
        ({"splitter": stock.EndSplitter()}, "Write valid_col="),
        ({"tokenizer": v2.FastTokenizer}, "Write tok="),
        ({"chunksize": 100}, "chunksize= would have no effect here. Leave it out"),
        ({"tok": stock.BaseTokenizer, "lang": "de"}, r"Write tok=FastTokenizer\(lang"),
        ({"tok": stock.BaseTokenizer, "tok_tfm": stock.BaseTokenizer}, "Write only tok="),
    ],
)
def test_what_nothing_reads_is_refused(options, message):
    with pytest.raises(FastTokError, match=message):
        load(**options)


def test_the_other_ways_to_a_loader_refuse_it_too(tmp_path):
    block = v2.DataBlock(v2.TextBlock.from_df("text"), get_x=stock.ColReader("text"))
    for name, call in {
        "valid_pct": lambda: block.dataloaders(TABLE, valid_pct=0.1),
        "with_label": lambda: load().test_dl(TABLE, with_label=True),
        "vocab": lambda: v2.TextDataLoaders.from_folder(tmp_path, is_lm=True, vocab=["a"]),
        "output_dir": lambda: v2.TextBlock.from_folder(tmp_path, output_dir=tmp_path),
    }.items():
        with pytest.raises(FastTokError, match=f"{name}="):
            call()


def test_the_loaders_own_arguments_are_taken():
    load(val_bs=4, val_shuffle=True, drop_last=False, pin_memory=False, after_iter=print, cache=3)


def test_a_transformers_tokenizer_as_tok():
    reference = transformers.AutoTokenizer.from_pretrained(samples.MODEL)
    dls = load(tok=reference, is_lm=False, label_col="label")
    texts = list(TABLE.text.loc[dls.valid_ds.items.index])
    wanted = reference(texts)["input_ids"]
    assert [ids.tolist() for ids, _ in dls.valid_ds] == wanted
    assert dls.valid.one_batch()[0][-1, -1] == reference.pad_token_id
    steps = [v2.Tokenizer(reference), v2.Numericalize()]
    assert [ids.tolist() for ids in stock.TfmdLists(texts, steps)] == wanted


@pytest.mark.parametrize("reader", [stock.ColReader("title"), attrgetter("title")])
def test_reading_the_column_that_was_replaced(reader):
    block = stock.DataBlock(v2.TextBlock.from_df("title"), get_x=reader)
    with pytest.raises(FastTokError, match=re.escape("Write get_x=ColReader('text')")):
        block.dataloaders(TABLE)


def test_a_name_as_tok():
    with pytest.raises(FastTokError, match=re.escape("tok=FastTokenizer.from_hf(name)")):
        load(tok="bert-base-cased")


def from_corpus(corpus, **options):
    stock.set_seed(0)
    return v2.TextDataLoaders.from_corpus(corpus, is_lm=True, **LOADING, **options)


def test_python_can_ask_for_fastai_2s_corpus(tmp_path):
    source, out = tmp_path / "a.csv", tmp_path / "tokens"
    TABLE.to_csv(source, index=False)
    wanted = seen(stock_block())
    with done_by():
        assert seen(from_corpus(v2.FastTokenizer(fastai=2).encode(TABLE.text))) == wanted
    for tokenizer in (None, FastTokenizer(), v2.FastTokenizer(fastai=2)):
        with done_by():
            corpus = encode_files(source, out, tokenizer, fastai=2)
        assert seen(from_corpus(corpus)) == wanted
    assert seen(from_corpus(corpus, tokenizer=tokenizer)) == wanted
    two_columns = encode_files(source, out, text=["title", "text"], fastai=2)
    assert two_columns.to_lists() == list(stock.tokenize_df(TABLE, ["title", "text"], 0)[0].text)


def test_another_corpus_or_tokenizer_is_refused():
    with pytest.raises(FastTokError, match=r"fastai 1's tokens.*again with fastai=2"):
        from_corpus(FastTokenizer().encode(TABLE.text))
    with pytest.raises(FastTokError, match="not the one that made this corpus"):
        from_corpus(FastTokenizer(fastai=2).encode(TABLE.text), tokenizer=FastTokenizer())


def test_two_columns_of_one_name():
    with pytest.raises(FastTokError, match="2 columns 'text'"):
        v2.tokenize_df(TABLE.rename(columns={"title": "text"}), "text")
