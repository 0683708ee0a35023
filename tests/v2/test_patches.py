"""A patch to fastai's own functions and classes reaches our loaders as it reaches stock's."""

import functools
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest

from fastai_fasttok import FastTokError, v2
from tests.v2.helpers import batches
from tests.v2.test_changes import Pair, epoch

from fastai.data import load
from fastai.text import all as stock
from fastai.text import core, data


def with_other_ids(original):
    def patched(*args, **kwargs):
        return original(*args, **kwargs) + 1

    return patched


def backwards(original):
    def patched(*args, **kwargs):
        return list(original(*args, **kwargs))[::-1]

    return patched


def with_changed_tensors(original):
    def patched(*args, **kwargs):
        result = original(*args, **kwargs)
        return result + 1 if isinstance(result, stock.TensorText) else result

    return patched


def with_fewer_tokens(original):
    return lambda *args, **kwargs: original(*args, **kwargs)[:2]


def with_short_sequences(original):
    return lambda self, *args, **kwargs: original(self, *args, **{**kwargs, "seq_len": 2})


def without_shuffling(_):
    return lambda self, indices: indices


def with_chunks_in_reverse(_):
    def make_chunks(self):
        self.chunks = stock.Chunks(list(self.items)[::-1])

    return make_chunks


def by_first_word(_):
    return lambda item: int(item[0][-2])


CLASSIFIER, LANGUAGE_MODEL = False, True
PATCHES = [
    (CLASSIFIER, data, "pad_chunk", with_other_ids),
    (CLASSIFIER, data, "reverse_text", with_other_ids),
    (CLASSIFIER, data, "_default_sort", by_first_word),
    (CLASSIFIER, load, "fa_collate", with_changed_tensors),
    (CLASSIFIER, load, "chunked", backwards),
    (CLASSIFIER, stock.SortedDL, "shuffle_fn", backwards),
    (CLASSIFIER, stock.SortedDL, "get_idxs", backwards),
    (CLASSIFIER, stock.DataLoader, "get_idxs", backwards),
    (CLASSIFIER, stock.DataLoader, "create_batches", backwards),
    (CLASSIFIER, stock.TfmdLists, "__getitem__", with_changed_tensors),
    (CLASSIFIER, stock.TfmdLists, "_after_item", with_changed_tensors),
    (CLASSIFIER, stock.Pipeline, "__call__", with_changed_tensors),
    (CLASSIFIER, stock.Tokenizer, "_tokenize1", with_fewer_tokens),
    (LANGUAGE_MODEL, data, "reverse_text", with_other_ids),
    (LANGUAGE_MODEL, data, "_maybe_first", with_other_ids),
    (LANGUAGE_MODEL, load, "fa_collate", with_changed_tensors),
    (LANGUAGE_MODEL, stock.Chunks, "getslice", with_other_ids),
    (LANGUAGE_MODEL, stock.LMDataLoader, "__init__", with_short_sequences),
    (LANGUAGE_MODEL, stock.LMDataLoader, "shuffle_fn", without_shuffling),
    (LANGUAGE_MODEL, stock.LMDataLoader, "make_chunks", with_chunks_in_reverse),
    (LANGUAGE_MODEL, stock.DataLoader, "get_idxs", backwards),
    (LANGUAGE_MODEL, stock.DataLoader, "create_batches", backwards),
]


def epochs(side):
    # The first two loaders have tokenized tables, and the third has new texts.
    return [epoch(loader) for loader in side.loaders[:3]]


@pytest.mark.parametrize(
    ("is_lm", "owner", "name", "patch"), PATCHES, ids=lambda each: getattr(each, "__name__", None)
)
def test_a_patch_is_followed(is_lm, owner, name, patch, monkeypatch):
    options = is_lm, name == "reverse_text", False
    earlier = Pair(*options)
    unpatched, _ = (epochs(side) for side in reversed(earlier.sides))
    monkeypatch.setattr(owner, name, patch(getattr(owner, name)))
    for pair in (earlier, Pair(*options)):
        got, wanted = map(epochs, pair.sides)
        assert got == wanted
    assert wanted != unpatched


def test_an_encodes_added_to_fastais_class_is_followed(monkeypatch):
    for kind in (stock.Numericalize, v2.Numericalize):
        # A subclass has a table of its own, which keeps the addition from the other tests.
        monkeypatch.setattr(kind, "encodes", vars(type(kind)("Twin", (kind,), {}))["encodes"])
    pair = Pair(CLASSIFIER, False, False)

    @stock.Numericalize
    def encodes(self, tokens: stock.L | list):
        return stock.TensorText([self.o2i[token] + 1 for token in tokens])

    got, wanted = map(epochs, pair.sides)
    assert got == wanted
    ours = pair.sides[0]
    assert ours.dls.train_ds[0][0][0] == ours.o2i["xxbos"] + 1


def test_a_patched_make_vocab_gets_every_token(monkeypatch):
    monkeypatch.setattr(data, "make_vocab", lambda count, *_, **__: sorted(count))
    step = v2.Numericalize(min_freq=2, max_vocab=1)
    step.setup([["c", "a", "c"], ["b"]])
    assert step.vocab == ["a", "b", "c"]


def test_a_patched_tokenize_df_is_called(monkeypatch, tmp_path):
    @functools.wraps(original := core.tokenize_df)
    def redacting(df, text_cols, **options):
        return original(df.assign(text=df.text.str.replace("good", "xxname")), text_cols, **options)

    monkeypatch.setattr(core, "tokenize_df", redacting)
    ours, theirs = Pair(CLASSIFIER, False, False).sides
    assert "xxname" in ours.o2i
    assert epochs(ours) == epochs(theirs)
    monkeypatch.setattr(core, "tokenize_folder", redacting)
    with pytest.raises(FastTokError, match="tokenize_folder has been patched"):
        v2.TextBlock.from_folder(tmp_path)


def commonest_class_first(self, dsets):
    self.vocab = stock.CategoryMap([name for name, _ in Counter(dsets).most_common()], sort=False)
    self.c = len(self.vocab)


def three_tokens(self, dsets):
    self.vocab = ["xxunk", "xxpad", "film"]
    self.o2i = defaultdict(int, {token: i for i, token in enumerate(self.vocab)})


def shouted(self, dsets):
    frame = dsets.items.assign(text=dsets.items.text.str.upper())
    dsets.items, self.counter = core.tokenize_df(frame, self.text_cols, **self.kwargs)


def first_tokens(self, batch):
    return (stock.L(tokens)[:2] for tokens in self.tok(stock.maps(*self.rules, batch)))


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (stock.Categorize, "setups", commonest_class_first),
        (stock.Numericalize, "setups", three_tokens),
        (stock.Tokenizer, "setups", shouted),
        (stock.Tokenizer, "get_lengths", lambda self, items: np.arange(len(items))),
        (stock.TokenizeWithRules, "__call__", first_tokens),
        (stock.SpacyTokenizer, "__call__", lambda self, texts: (stock.L(t.split()) for t in texts)),
        (core, "WordTokenizer", stock.BaseTokenizer),
    ],
)
def test_a_patch_to_how_the_data_is_set_up_is_followed(owner, name, patch, monkeypatch):
    def contents(module):
        blocks = module.TextBlock.from_df("text", n_workers=0, min_freq=1), stock.CategoryBlock
        getters = [stock.ColReader("text"), stock.ColReader("label")]
        block = module.DataBlock(blocks, getters=getters, splitter=stock.EndSplitter(0.5))
        dls = block.dataloaders(frame, bs=3, num_workers=0)
        return [*map(list, dls.vocab)], batches(dls.valid)

    texts = ["a fine film, too.", "dull", "no film"]
    frame = pd.DataFrame({"text": texts * 4, "label": ["a", "b", "b"] * 4})
    unpatched = contents(v2)
    monkeypatch.setattr(owner, name, patch)
    assert contents(v2) == contents(stock) != unpatched


def test_a_patched_setups_loses_no_protected_string(monkeypatch):
    def loaders():
        tok, frame = v2.FastTokenizer(protect=["<A>"]), pd.DataFrame({"text": ["a b"] * 9})
        return v2.TextDataLoaders.from_df(frame, is_lm=True, tok=tok, bs=2)

    monkeypatch.setattr(stock.Numericalize, "setups", three_tokens)
    assert loaders().vocab[:4] == ["xxunk", "xxpad", "film", "<A>"]
    monkeypatch.setattr(stock.Tokenizer, "setups", shouted)
    with pytest.raises(FastTokError, match="protect strings"):
        loaders()


def test_a_patched_setups_is_called_for_a_folder_too(monkeypatch, tmp_path):
    modes = []
    monkeypatch.setattr(stock.Tokenizer, "setups", lambda self, dsets: modes.append(self.mode))
    (file := tmp_path / "a.txt").write_text("A film.")
    stock.Datasets([file], [[v2.Tokenizer.from_folder(tmp_path)]])
    assert modes == ["folder"]
