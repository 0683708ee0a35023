"""Data made by stock and by `FastTokenizer` stays the same through any edits between epochs."""

import copy
import pickle
from collections import defaultdict
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from fastai_fasttok.v1 import FastProcessor, FastTokenizer
from tests import own_text, released
from tests.insides import GeneralEngine, done_by
from tests.v1.common import epoch, plain, reloaded

from fastai import text as fastai

pytestmark = pytest.mark.filterwarnings("ignore:You are labelling")

TEXTS = [" ".join(text.split()[: 2 + i % 7]) for i, text in enumerate(own_text.SENTENCES["en"])]
TABLE = pd.DataFrame({"label": list("abcab") * 4, "text": TEXTS, "number": range(20)})
TABLE["tags"] = TABLE.label + [";x", "", ";y;x", ""] * 5
TABLE["odd"], TABLE["even"] = TABLE.number % 2, 1 - TABLE.number % 2
TABLE.loc[0, ["label", "tags"]] = "only in the validation set"
LABELS = {
    "none": None,
    "one": {"cols": "label"},
    "delimited": {"cols": "tags", "label_delim": ";"},
    "columns": {"cols": ["odd", "even"]},
}
LOADING = {"bs": 3, "num_workers": 0}
ITOS = ["xxunk", "xxpad", "xxbos", "[CLS]", "xxmaj", "the", "i", ",", "so"]
NEW_TEXT = "I said the FERN, so"


class MarksStart(fastai.Vocab):
    def numericalize(self, t):
        return [3, *super().numericalize(t)]


def vocab_with(stoi):
    vocab = fastai.Vocab(list(ITOS))
    vocab.stoi = stoi(vocab.stoi)
    return vocab


VOCABS = {
    "counted": lambda: None,
    "given": lambda: fastai.Vocab(list(ITOS)),
    "subclass": lambda: MarksStart(list(ITOS)),
    "another unknown id": lambda: vocab_with(lambda stoi: defaultdict((3).__int__, stoi)),
    "edited": lambda: vocab_with(lambda stoi: defaultdict(int, stoi, the=8, my=3)),
}


class CutsRandomly(fastai.TextList):
    def get(self, i):
        text = super().get(i)
        return fastai.Text(text.data[: np.random.randint(1, 9)], "")


class Shortens:
    """A dataset's transform. fastai's `Text` takes none until `apply_tfms` is replaced."""

    def __call__(self, text):
        return fastai.Text(text.data[: 1 + text.data[-1] % 4], "")


class Reverses(fastai.PreProcessor):
    def process_one(self, item):
        return item[::-1]


def drop_vowels(text):
    return text.replace("e", "")


def build(tokenizer, route, labels, vocab, cols, options):
    ours = isinstance(tokenizer, FastTokenizer)
    limits = {"vocab": VOCABS[vocab](), "min_freq": 2}
    if route == "from_df":
        bunch = fastai.TextClasDataBunch if labels else fastai.TextLMDataBunch
        named = {k.replace("cols", "label_cols"): v for k, v in (labels or {}).items()}
        options = {"tokenizer": tokenizer, "text_cols": cols, **limits, **named, **options}
        return bunch.from_df(".", TABLE[5:], TABLE[:5], TABLE[3:7], **options, **LOADING)
    steps = [fastai.TokenizeProcessor(tokenizer=tokenizer), fastai.NumericalizeProcessor(**limits)]
    if route == "a step between":
        steps.insert(1, Reverses())
    elif route == "FastProcessor" and ours:
        steps = [FastProcessor(tokenizer=tokenizer, **limits)]
    lists = fastai.TextList.from_df(TABLE, cols=cols, processor=steps).split_by_idx([7, 0, 2, 9])
    lists = lists.label_from_df(**labels) if labels else lists.label_for_lm()
    return lists.databunch(**options, **LOADING)


def seeded(work, *arguments):
    """What `work` gives, and how far it has drawn from the same random numbers."""
    np.random.seed(0)
    torch.manual_seed(0)
    return work(*arguments), np.random.random(), torch.rand(1).item()


def rows(data, name):
    dataset = getattr(data, name) or []
    return [(plain(dataset[i]), str(dataset[i])) for i in range(len(dataset))]


def set_row(dataset, row, length):
    items = dataset.x.items
    items[row % len(items)] = np.resize(items[row % len(items)], length)


def set_id(dataset, row, length):
    dataset.x.items[row % len(dataset)][-1] = length


def set_through_a_slice(dataset, row, length):
    dataset.x[:2].items[row % 2] = np.full(length, 2)


def set_through_a_copy(dataset, row, length):
    copy.copy(dataset.x).items[row % len(dataset)] = np.full(length, 2)


def replace_rows(dataset, row, length):
    shorter = [dataset.x[i].data[: length + i % 2] for i in range(len(dataset))]
    dataset.x.items = shorter


def append_rows(dataset, row, length):
    for items in (dataset.x, dataset.y):
        items.add(items[[row % len(items), 1]])


def filter_rows(dataset, row, length):
    dataset.filter_by_func(lambda x, y: len(x) == length + 2)


def set_label(dataset, row, length):
    dataset.y.items[row % len(dataset)] = dataset.y.items[length % len(dataset)]


def edit_a_list_of_labels(dataset, row, length):
    getattr(dataset.y[row % len(dataset)], "raw", [0])[0] = 0


def add_transform(dataset, row, length):
    dataset.transform([Shortens()])


def cut_randomly(dataset, row, length):
    if type(dataset.x) is fastai.TextList:
        dataset.x.__class__ = CutsRandomly


ROW_EDITS = [set_row, set_id, set_through_a_slice, set_through_a_copy, replace_rows, append_rows]
ROW_EDITS += [filter_rows, set_label, edit_a_list_of_labels, add_transform, cut_randomly]


def tokenizer_of(data):
    return data.valid_ds.x.processor[0].tokenizer


def measure_again(data):
    for stream in (loader.dataset for loader in data.dls):
        stream.lengths = stream.ite_len = stream.idx = None


OTHER_EDITS = {
    "renumber a token": lambda data: data.vocab.stoi.update(the=1, said=4),
    "respell a token": lambda data: data.vocab.itos.__setitem__(2, "start"),
    "new vocabulary": lambda data: setattr(data.x.processor[-1], "vocab", MarksStart(ITOS)),
    "end marker": lambda data: setattr(data.x.processor[0], "include_eos", True),
    "pre-rule": lambda data: tokenizer_of(data).pre_rules.append(drop_vowels),
    "no post-rules": lambda data: setattr(tokenizer_of(data), "post_rules", []),
    "no special cases": lambda data: setattr(tokenizer_of(data), "special_cases", None),
    "batch size": lambda data: setattr(data, "batch_size", 2),
    "sampler's size": lambda data: setattr(data.train_dl.sampler, "bs", 1),
    "sampler's key": lambda data: setattr(data.train_dl.sampler, "key", lambda row: row % 3),
    "keep the last": lambda data: setattr(data, "train_dl", data.train_dl.new(drop_last=False)),
    "batch transform": lambda data: data.add_tfm(lambda batch: (batch[0].flip(1), batch[1])),
    "backwards": lambda data: setattr(data.train_dl.dataset, "backwards", True),
    "measure again": measure_again,
    "test set": lambda data: data.add_test(["A new one", "and ANOTHER text"]),
}
COPIES = {
    "copy": copy.copy,
    "new loaders": lambda data: data.label_list.databunch(**LOADING),
    "deepcopy": copy.deepcopy,
    "save": lambda data: reloaded(data, **LOADING),
    "pickle": lambda data: pickle.loads(pickle.dumps(data.label_list)).databunch(**LOADING),
}


class SameAsStock(RuleBasedStateMachine):
    @initialize(
        route=st.sampled_from(["from_df", "FastProcessor", "fastai's steps", "a step between"]),
        labels=st.sampled_from(["none", *LABELS]),
        vocab=st.sampled_from(["counted", *VOCABS]),
        cols=st.sampled_from(["text", ["number", "text"]]),
        options=st.fixed_dictionaries({"backwards": st.booleans(), "no_check": st.booleans()}),
    )
    def make(self, route, labels, vocab, cols, options):
        options = options if LABELS[labels] else {**options, "bptt": 7}
        defaults = fastai.defaults.text_pre_rules
        stock, ours = (
            kind(fastai.BaseTokenizer, pre_rules=list(defaults), n_cpus=1)
            for kind in (fastai.Tokenizer, FastTokenizer)
        )
        arguments = route, LABELS[labels], vocab, cols, options
        self.stock = build(stock, *arguments)
        with done_by(GeneralEngine, rows=len(TABLE) - 1):
            self.ours = build(ours, *arguments)
        self.stocks_error = None
        self.all_is_the_same()
        assert not self.stocks_error
        assert len(self.ours.train_dl), "the batches that are compared must exist"

    def on_both(self, work, *arguments):
        """Some series of edits break stock's own data. Nothing is compared from then on."""
        if self.stocks_error:
            return
        try:
            wanted = seeded(work, self.stock, *arguments)
        except (IndexError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            self.stocks_error = error
            return
        assert seeded(work, self.ours, *arguments) == wanted

    @rule(
        edit=st.sampled_from(ROW_EDITS),
        name=st.sampled_from(["train_ds", "train_ds", "valid_ds"]),
        row=st.integers(0, 20),
        length=st.integers(1, 6),
    )
    def edit_rows(self, edit, name, row, length):
        self.on_both(lambda data: edit(getattr(data, name), row, length))
        if edit in (append_rows, filter_rows):  # stock's loaders count their rows once
            self.replace_with_a_copy("new loaders")
        elif isinstance(self.stock, fastai.TextLMDataBunch):
            self.on_both(measure_again)  # or stock reads the rows with their old lengths

    @rule(name=st.sampled_from(list(OTHER_EDITS)))
    def edit_something_else(self, name):
        self.on_both(OTHER_EDITS[name])

    @rule(name=st.sampled_from(list(COPIES)))
    def replace_with_a_copy(self, name):
        if name == "deepcopy" and isinstance(self.stock, fastai.TextLMDataBunch):
            name = "copy"  # stock can't make that one
        if not self.stocks_error:
            self.stock, self.ours = map(COPIES[name], (self.stock, self.ours))

    @rule(name=st.sampled_from(["train_ds", "valid_ds"]), side=st.sampled_from("xy"))
    def read_items(self, name, side):
        self.on_both(lambda data: plain(getattr(getattr(data, name), side).items))

    @invariant()
    def all_is_the_same(self):
        for name in ("train_ds", "valid_ds", "test_ds"):
            self.on_both(rows, name)
        # Stock can't make batches of a test set that is added to a language model's data.
        is_classifier = isinstance(self.stock, fastai.TextClasDataBunch)
        for name in ("train_dl", "valid_dl", "fix_dl", *["test_dl"] * is_classifier):
            self.on_both(lambda data, name: epoch(getattr(data, name)), name)
        self.on_both(lambda data: (data.vocab.itos, getattr(data, "classes", None)))
        self.on_both(lambda data: plain(data.valid_ds.x.process_one(NEW_TEXT)))


@pytest.fixture
def texts_take_transforms(monkeypatch):
    monkeypatch.setattr(fastai.Text, "apply_tfms", lambda text, tfms: tfms[0](text))


def test_any_series_of_edits(texts_take_transforms):
    # A series is short enough to read as it is, and shrinking one takes minutes.
    options = {"stateful_step_count": 6, "phases": [Phase.generate]}
    short = settings(max_examples=settings().max_examples // 4, **options)
    run_state_machine_as_test(SameAsStock, settings=short)


@pytest.mark.parametrize("labels", ["none", "delimited"])
@pytest.mark.parametrize("edit", [*ROW_EDITS, *OTHER_EDITS, *COPIES])
def test_each_edit(edit, labels, texts_take_transforms):
    """A short random series may miss some of them."""
    machine = SameAsStock()
    machine.make("from_df", labels, "counted", "text", {"no_check": True})
    if edit in COPIES:
        machine.replace_with_a_copy(edit)
    if edit in OTHER_EDITS:
        machine.edit_something_else(edit)
    else:
        machine.edit_rows(set_row if edit in COPIES else edit, "train_ds", 4, 2)
    machine.all_is_the_same()
    assert not machine.stocks_error


@pytest.mark.parametrize("route", ["from_df", "FastProcessor", "fastai's steps"])
def test_a_number_beside_python_strings_keeps_the_fast_path(route, monkeypatch):
    """Before pandas 3, every column of text held Python strings."""
    monkeypatch.setitem(globals(), "TABLE", TABLE.astype({"text": object}))
    machine = SameAsStock()
    machine.make(route, "one", "counted", ["number", "text"], {"no_check": True})
    machine.all_is_the_same()
    assert not machine.stocks_error


@pytest.fixture
def classifier_data():
    frames = TABLE[5:], TABLE[1:5]
    return fastai.TextClasDataBunch.from_df(".", *frames, tokenizer=FastTokenizer(), **LOADING)


def test_the_sampler_measures_edited_rows_without_making_their_text(classifier_data):
    append_rows(classifier_data.train_ds, 3, 0)
    set_row(classifier_data.train_ds, -1, 99)
    classifier_data.vocab.textify = None
    order = list(classifier_data.train_dl.sampler)
    assert order[0] == 16
    assert sorted(order) == list(range(17))


def test_items_are_a_real_array_whoever_reads_them(classifier_data, monkeypatch):
    kinds, fill_row = set(), fastai.LanguageModelPreLoader.fill_row

    def watched(loader, forward, items, *others, **options):
        kinds.add(type(items))
        return fill_row(loader, forward, items, *others, **options)

    monkeypatch.setattr(fastai.LanguageModelPreLoader, "fill_row", watched)
    fastai.TextLMDataBunch.from_df(".", TABLE, TABLE, tokenizer=FastTokenizer(), bs=2).one_batch()
    assert kinds == {np.ndarray}
    for owner in (classifier_data, classifier_data.valid_ds, classifier_data.valid_ds.y):
        assert type(owner.items) is np.ndarray
        assert owner.items is owner.items


@pytest.mark.parametrize("length", [None, 2])
def test_fastais_processors_give_stocks_array_also_when_it_was_saved(length):
    def arrays(kind):
        tokenizer = kind(fastai.BaseTokenizer, post_rules=[itemgetter(slice(length))], n_cpus=1)
        data = build(tokenizer, "fastai's steps", LABELS["one"], "counted", "text", {})
        found = [each.train_ds.x.items for each in (reloaded(data, **LOADING), data)]
        return [(type(items), items.shape, items[0].dtype, plain(items)) for items in found]

    with done_by(GeneralEngine, rows=len(TABLE) - 1):
        assert arrays(FastTokenizer) == arrays(fastai.Tokenizer)


def test_the_processor_refuses_another_kind_of_tokenizer_when_it_is_assigned():
    processor = FastProcessor()
    with pytest.raises(TypeError, match="takes a FastTokenizer"):
        processor.tokenizer = fastai.Tokenizer()
    assert type(processor.tokenizer) is FastTokenizer


def test_edits_to_the_frame_reach_the_texts_only_as_they_do_in_stock():
    def texts(processor):
        frame = TABLE.copy()
        unsplit = fastai.TextList.from_df(frame, cols="text", processor=processor)
        frame.loc[1, "text"] = "too late"
        lists = unsplit.split_by_idx([1, 2])
        lists.valid.items[1] = "in time"
        return plain(lists.valid.items), plain(lists.train.items)

    assert texts(FastProcessor()) == texts(None)


def test_edits_to_a_models_vocabulary_are_followed():
    pytest.importorskip("tokenizers")
    tokenizer = released.small_model()
    data = fastai.TextLMDataBunch.from_df(".", TABLE, TABLE, tokenizer=tokenizer, bs=2)
    before = plain(data.x.process_one("do it"))
    data.vocab.stoi["it"] = 0
    data.add_test(["do it"])
    wanted = [0 if data.vocab.itos[i] == "it" else i for i in before]
    assert before != wanted == plain(data.x.process_one("do it")) == plain(data.test_ds.x[0])
    data.vocab.itos[before[1]] = "make"
    assert "make" in pickle.loads(pickle.dumps(data.vocab)).textify(before)
    assert "make" not in tokenizer.encode([]).itos
