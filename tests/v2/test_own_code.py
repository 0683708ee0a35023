"""Subclasses, patches, options and shared objects act as they do in stock."""

import copy
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import spacy

from fastai_fasttok import FastTokError, v2
from tests.insides import done_by
from tests.v2 import edits
from tests.v2.helpers import PER_ITEM, batches, epochs, never_calling, our_tokenizer
from tests.v2.test_fast_paths import ROWS, load, text_block
from tests.v2.test_workflow import classifier

from fastai.callback.data import WeightedDL
from fastai.text import all as stock

CLONES = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


class Prefixing(v2.Tokenizer):
    def __init__(self, prefix):
        super().__init__(our_tokenizer())
        self.prefix = [prefix]
        self.rules.append(self.prefixed)

    def prefixed(self, text):
        return f"{self.prefix[0]} {text}"


class Shifting(v2.Numericalize):
    def encodes(self, o):
        return stock.TensorText([self.o2i[token] + self.shift for token in o])


class Block(v2.TextBlock):
    def __init__(self, tok_tfm, **options):
        super().__init__(tok_tfm, **options)


class OwnDataBlock(v2.DataBlock): ...


class Loaders(v2.TextDataLoaders): ...


class Sorted(v2.SortedDL): ...


class Streaming(v2.LMDataLoader): ...


@pytest.mark.parametrize("clone", CLONES)
def test_a_subclass_keeps_its_overrides(clone):
    assert clone(Prefixing("see"))("it") == ["see", "xxbos", "it"]
    numericalize = Shifting(["a", "b"])
    numericalize.shift = 5
    assert clone(numericalize)(stock.L(["b", "a"])).tolist() == [6, 5]


@pytest.mark.parametrize("clone", CLONES)
def test_a_subclass_keeps_its_attributes(clone):
    dls, block = load(v2), Block.from_df("text", tok=our_tokenizer())
    values = [
        *(Prefixing("see"), Shifting(), block, OwnDataBlock([block]), Loaders(*dls.loaders)),
        *(dls.valid.new(cls=Sorted), load(v2, is_lm=True).valid.new(cls=Streaming)),
    ]
    for value in values:
        value.notes, value.split_idx, value.version = ["own"], 0, "own"
        twin = clone(value)
        assert (type(twin), vars(twin)["notes"], twin.split_idx) == (type(value), ["own"], 0)
        assert vars(twin)["version"] == "own"
        assert (twin.notes is value.notes) == (clone is copy.copy)


def test_a_subclasss_own_tokens_reach_new_texts():
    def new_batches(module):
        class Tokenizer(module.Tokenizer):
            def encodes(self, o: str):
                return stock.L(["the", *o.split()[:3]])

        stock.set_seed(0)
        text = module.TextBlock(Tokenizer.from_df("text", edits.SPACY, n_workers=0))
        block = module.DataBlock(text, get_x=stock.ColReader("text"))
        dls = block.dataloaders(ROWS, bs=6, num_workers=0)
        return batches(dls.test_dl(ROWS), dls.test_dl(list(ROWS.text)))

    assert new_batches(v2) == new_batches(stock)


def test_a_patch_to_one_of_fastais_classes(monkeypatch):
    ours, theirs = load(v2), load(stock)
    before = epochs(ours)
    original = stock.ColReader._do_one

    def first_label_only(self, row, column):
        return ROWS.label[0] if column == "label" else original(self, row, column)

    monkeypatch.setattr(stock.ColReader, "_do_one", first_label_only)
    assert before != epochs(ours) == epochs(theirs)


def test_an_encodes_added_to_a_class():
    def changed(module):
        class ToTensor(stock.ToTensor): ...

        dls = load(module)
        dls.train.after_item = stock.Pipeline([ToTensor()])

        @ToTensor
        def encodes(self, ids: stock.TensorText):
            return ids + 1

        return epochs(dls)

    assert epochs(load(v2)) != changed(v2) == changed(stock)


def test_changes_to_what_a_tokenizer_was_made_of(monkeypatch):
    def tokens(module):
        monkeypatch.setattr(stock.defaults, "text_proc_rules", [*stock.defaults.text_proc_rules])
        rules, spacy, fast = [str.lower], stock.SpacyTokenizer("xx"), v2.FastTokenizer(lang="xx")
        steps = [module.Tokenizer(spacy, rules), module.Tokenizer(fast)]
        seen = [list(step("good a-b")) for step in steps]
        rules.append(edits.exchanged)
        stock.defaults.text_proc_rules.append(edits.exchanged)
        seen += [list(step("good a-b")) for step in steps]
        spacy.pipe.__self__.tokenizer.add_special_case("a-b", [{"ORTH": "a-b"}])
        fast.special_cases.append("a-b")
        monkeypatch.undo()
        return seen + [list(step("good a-b")) for step in steps]

    got = tokens(v2)
    assert got == tokens(stock)
    assert got[-1] == ["xxbos", "bad", "a-b"]


def test_labels_changed_before_the_loaders_are_made():
    def changed(module):
        stock.set_seed(0)
        frame, text = ROWS.copy(), module.TextBlock.from_df("text", tok=edits.SPACY, n_workers=0)
        getters = [stock.ColReader("text"), stock.ColReader("label")]
        rows = module.DataBlock((text, stock.CategoryBlock), getters=getters).datasets(frame)
        frame["label"] = list(frame.label)[::-1]
        del rows.splits[1][1:], rows.tls[1].splits[1][1:]
        return epochs(rows.dataloaders(6, before_batch=stock.pad_input, num_workers=0))

    assert changed(v2) == changed(stock)


@pytest.mark.filterwarnings("ignore:load_learner")
@pytest.mark.parametrize("edited", [lambda rows: rows, lambda rows: rows.valid])
def test_a_dataset_and_its_subsets_share_their_tokens(edited):
    def valid_batches(module):
        getters = {"get_x": stock.ColReader("text"), "get_y": stock.ColReader("label")}
        blocks = text_block(module, min_freq=1), stock.CategoryBlock
        block = module.DataBlock(blocks, splitter=stock.ColSplitter("valid"), **getters)
        rows = block.datasets(edits.FRAME.copy())
        loader = rows.dataloaders(bs=3, num_workers=0, before_batch=stock.pad_input).valid
        before = batches(loader)
        edited(rows).items.text.iloc[-1][0] = "good"
        return before, batches(loader)

    before, after = valid_batches(v2)
    assert before != after
    assert (before, after) == valid_batches(stock)


def test_changes_to_a_loaded_learner_reach_its_predictions(tmp_path):
    def new_ids(module):
        classifier(load(module)).export(tmp_path / "export.pkl")
        dls = stock.load_learner(tmp_path / "export.pkl").dls
        dls.tokenizer.rules = [lambda text: text.replace("name", "the")]
        dls.numericalize.o2i["zebra"] = 7
        dls.train_ds.tls[0].tfms.add(stock.Transform(edits.doubled))
        return batches(dls.test_dl(["the name", "zebra"]))

    assert new_ids(v2) == new_ids(stock)


def test_an_empty_validation_set_shares_the_training_sets_steps():
    steps = [[v2.Tokenizer(our_tokenizer()), v2.Numericalize(min_freq=1)]]
    dls = stock.Datasets(edits.TEXTS, steps).dataloaders(dl_type=v2.SortedDL)
    assert dls.valid_ds.tls[0].fs is dls.train_ds.tls[0].fs


def from_df(module, **options):
    stock.set_seed(0)
    options = {"text_col": "text", "label_col": "label", "bs": 6, "num_workers": 0, **options}
    return module.TextDataLoaders.from_df(ROWS, tok_tfm=edits.SPACY, **options)


class TakesFromKeywords(v2.SortedDL):
    def __init__(self, dataset, **kwargs):
        self.colour = kwargs.pop("colour", None)
        super().__init__(dataset, **kwargs)


@pytest.mark.parametrize(
    "options",
    [
        {"dl_type": WeightedDL, "wgts": range(32), "val_wgts": None},
        {"dl_type": stock.PartialDL, "partial_n": 9},
        {"dl_type": TakesFromKeywords, "colour": "red"},
    ],
)
def test_a_loaders_own_keywords_are_taken_only_with_that_loader(options, monkeypatch):
    # fastai leaves these keywords in the signature if a language model's data is made first.
    signature = inspect.signature(stock.LMDataLoader.__init__)
    monkeypatch.setattr(stock.FilteredBase.dataloaders, "__signature__", signature, raising=False)
    assert isinstance(from_df(v2, **options).train, options["dl_type"])
    for keywords in ({**options, "dl_type": None}, {"lens": range(32)}):
        with pytest.raises(FastTokError, match="would have no effect"):
            from_df(v2, **keywords)


@pytest.mark.parametrize("clone", [stock.noop, *CLONES])
def test_the_transform_keeps_the_users_tok_and_rules(clone):
    rules = [lambda text: text.title()]
    for tok in (stock.BaseTokenizer(), edits.SPACY, our_tokenizer()):
        step = v2.Tokenizer(tok, rules)
        assert step.tok is tok
        assert step.rules is rules
        assert type(clone(step).tok) is type(tok)
        assert clone(step)("a film") == ["A", "Film"]


@pytest.mark.parametrize("is_lm", [False, True])
def test_sentencepiece_gives_stocks_batches_on_the_fast_path(is_lm, tmp_path):
    def make(module):
        stock.set_seed(0)
        tok = stock.SubwordTokenizer(vocab_sz=200, cache_dir=tmp_path / module.__name__)
        text = module.TextBlock.from_df("text", is_lm=is_lm, tok=tok, n_workers=0)
        dls = module.DataBlock(text, get_x=stock.ColReader("text")).dataloaders(ROWS, bs=4)
        assert dls.tok is tok
        return dls

    with done_by():
        ours = make(v2)
    theirs, texts = make(stock), list(ROWS.text)
    with never_calling([*PER_ITEM, "_tokenize1"]):
        got = epochs(ours), batches(ours.test_dl(texts))
    assert got == (epochs(theirs), batches(theirs.test_dl(texts)))
    assert (ours.tok.cache_dir / "spm.model").exists()
    assert v2.FastTokenizer(ours.tok).decode(list(ours.tokenizer("The file"))) == "The file"


FRAME = pd.DataFrame(
    {"text": ["A fine film, I think.", "NOT my kind of film"] * 4, "label": ["a", "b"] * 4}
)


def with_getter(get_x, frame=FRAME, module=v2, **options):
    blocks = (
        module.TextBlock.from_df("text", min_freq=1, n_workers=0, **options),
        stock.CategoryBlock,
    )
    block = module.DataBlock(
        blocks, get_x=get_x, get_y=stock.ColReader("label"), splitter=stock.EndSplitter(0.5)
    )
    return block.dataloaders(frame, bs=4, num_workers=0)


def test_a_getter_of_several_steps_gets_tokens_from_new_rows_too():
    dls = with_getter(stock.Pipeline([stock.ColReader("text"), lambda tokens: tokens[:4]]))
    [(new,)], [(valid, _)] = dls.test_dl(FRAME[4:]), dls.valid
    assert sorted(new.tolist()) == sorted(valid.tolist())
    assert new.shape == (4, 4)


@pytest.mark.parametrize("more", [{}, {7: 0.5}, {f"c{i}": i for i in range(40)}])
def test_a_getter_that_needs_a_whole_series_gets_stocks(more):
    def rows_seen(module):
        def get_x(row):
            seen.append(
                (
                    type(row.copy()),
                    row.name,
                    row.dtype,
                    [(k, type(v), v) for k, v in row.drop("text").items()],
                )
            )
            return row.loc["text"]

        seen = []
        dls = with_getter(get_x, frame, module)
        seen.clear()
        with never_calling(PER_ITEM if module is v2 else ()):
            return batches(dls.valid), seen

    frame = FRAME.assign(
        day=pd.Timestamp(2020, 1, 2), size=np.float32(2), kind=pd.Categorical([*"xy"] * 4)
    )
    frame = frame.join(pd.DataFrame(more, frame.index)).set_axis([*"abcdefgh"])
    assert rows_seen(v2) == rows_seen(stock)


def test_an_edit_to_the_spacy_pipeline_that_is_dls_tok_is_followed():
    dls = with_getter(stock.ColReader("text"), tok=spacy.blank("en"))
    dls.tok.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
    assert dls.tokenizer("gimme") == ["xxbos", "gim", "me"]


@pytest.mark.parametrize("clone", [lambda value: value, *CLONES])
def test_a_default_rule_can_be_removed_from_dls_tok(clone):
    dls = with_getter(stock.ColReader("text"))
    step = clone(dls.tokenizer)
    step.tok.pre_rules.remove(stock.replace_maj)
    assert step("Hi YOU") == clone(step)("Hi YOU") == ["xxbos", "hi", "xxup", "you"]
    step.tok = stock.BaseTokenizer()
    assert step("Hi") == ["xxbos", "xxmaj", "hi"]
