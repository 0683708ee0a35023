"""`SPProcessor` on the fast path, against fastai's own code and the sentencepiece library."""

import io
import shutil

import numpy as np
import pytest

from fastai_fasttok.storage import encode_files
from fastai_fasttok.v1 import FastProcessor, FastTokenizer, databunch_from_corpus, speed_up
from tests import samples, shared
from tests.insides import done_by
from tests.v1.common import plain, reloaded, snapshot
from tests.v1.test_workflow import classifier

from fastai import text as fastai

sentencepiece = pytest.importorskip("sentencepiece")
pytestmark = pytest.mark.filterwarnings("error::fastai_fasttok.FastTokWarning")

TABLE = samples.table()
NEW_TEXTS = ["Unseen ☃ 字字 letters, SOOOOO &amp; odd\n\ttoo ", "", "<unk> xxbos ▁"]
NEW_TEXTS += [case["text"][:300] for case in shared.cases() if case["text"].isprintable()]
LOADING = {"bs": 8, "num_workers": 0}


class Stock(fastai.SPProcessor):
    """An override keeps a processor on fastai's code, which calls the library for each text."""

    def _encode_batch(self, texts):
        return super()._encode_batch(texts)


def lists_of(path, processor, cols="text"):
    texts = fastai.TextList.from_df(TABLE, path, cols=cols, processor=processor)
    return texts.split_by_idx(range(16))


def classified(path, processor, cols="text"):
    lists = lists_of(path, processor, cols).label_from_df("label")
    return lists.add_test(NEW_TEXTS).databunch(**LOADING)


def drop_e(text):
    return text.replace("e", "")


@pytest.mark.parametrize(
    ("cols", "options"),
    [
        ("text", {}),
        ("text", {"model_type": "bpe", "n_cpus": 2}),
        (["title", "text"], {"mark_fields": True, "include_eos": True, "include_bos": False}),
        ("text", {"pre_rules": [drop_e, fastai.replace_rep], "post_rules": [sorted]}),
    ],
)
def test_the_model_the_vocabulary_and_the_batches_are_stocks(cols, options, tmp_path):
    def seen(kind):
        processor = kind(**{"vocab_sz": 200, "n_cpus": 1, **options})
        found = snapshot(lambda: classified(tmp_path / kind.__name__, processor, cols))
        new = [plain(processor.process_one(text)) for text in NEW_TEXTS]
        return found, new, processor.sp_vocab.read_bytes()

    with done_by(rows=2 * len(TABLE) - 16):  # for training, and then for the ids
        got = seen(fastai.SPProcessor)
    assert got == seen(Stock)
    assert got[0]["itos"].index("<unk>") in got[1][0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained")
    classified(path, fastai.SPProcessor(vocab_sz=200))
    return path


def test_an_export_is_sped_up_and_stays_fastais_own(folder):
    def answers(learn):
        learn.data.add_test(NEW_TEXTS)
        chances = learn.get_preds(fastai.DatasetType.Test)[0]
        return plain(learn.data.test_ds.x.items), plain(chances), plain(learn.predict("A file")[2])

    data = reloaded(classified(folder, fastai.SPProcessor.load(folder)), **LOADING)
    assert (type(data.x.items), data.x.items[0].dtype) == (np.ndarray, np.int64)
    classifier(data).export(file := io.BytesIO())
    assert b"fasttok" not in file.getvalue()
    ours, stock = (fastai.load_learner(".", io.BytesIO(file.getvalue()), **LOADING) for _ in "ab")
    stock.data.processor[0].__class__ = Stock
    with done_by(rows=len(NEW_TEXTS)):
        assert answers(speed_up(ours)) == answers(stock)


def test_a_changed_rule_or_model_file_takes_effect_in_the_next_call(folder, tmp_path):
    shutil.copytree(folder / "tmp", tmp_path / "tmp")
    both = fastai.SPProcessor.load(tmp_path), Stock.load(tmp_path)

    def ids():
        ours, stock = (plain(each.process_one("Return the NAME")) for each in both)
        assert ours == stock
        return tuple(ours)

    first = ids()
    for each in both:
        each.pre_rules = [drop_e]
    second = ids()
    classified(tmp_path, fastai.SPProcessor(vocab_sz=120))
    assert len({first, second, ids()}) == 3


def test_a_fast_tokenizer_of_the_processor_gives_its_data_by_every_route(folder, tmp_path):
    wanted = snapshot(lambda: classified(folder, Stock.load(folder)))
    tokenizer = FastTokenizer(fastai.SPProcessor.load(folder))
    with done_by():
        assert snapshot(lambda: classified(folder, FastProcessor(tokenizer=tokenizer))) == wanted
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    corpus = encode_files(tmp_path / "a.csv", tmp_path / "c", tokenizer=tokenizer, keep="label")

    def from_corpus():
        return databunch_from_corpus(".", corpus[16:], corpus[:16], "label", **LOADING)

    got = snapshot(from_corpus)
    assert (got["itos"], got["batches"][:3]) == (wanted["itos"], wanted["batches"][:3])
    new = [plain(from_corpus().one_item(text)[0][0]) for text in NEW_TEXTS[:3]]
    assert new == wanted["ids"][2][:3]


def test_a_rows_pieces_decode_to_its_text(folder):
    processor = fastai.SPProcessor.load(folder)
    data = classified(folder, processor)
    row = data.vocab.textify(np.array(processor.process_one("Return the NAME of the file")))
    assert FastTokenizer(processor).decode(row) == "Return the NAME of the file"


def test_a_new_model_refuses_another_models_vocabulary(folder, tmp_path):
    vocab = classified(folder, fastai.SPProcessor.load(folder)).vocab
    texts = fastai.TextList.from_df(
        TABLE, tmp_path, "text", fastai.SPProcessor(vocab_sz=120), vocab=vocab
    )
    with pytest.raises(ValueError, match=r"SPProcessor\.load"):
        texts.split_by_idx(range(16)).label_for_lm()
