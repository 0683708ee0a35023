"""Changes that a user may make to fastai 2's data, each written once for stock and this package."""

import copy
import pickle
import random
from collections import defaultdict
from functools import partial

import pandas as pd

from fastai.text import all as stock

WORDS = ["good", "bad", "film", "the", "plot", "was", "Long", "NOT", "dull", "fine", "odd"]
LABELS = ["a", "b", "c"]
_draw = random.Random(0)
TEXTS = [" ".join(_draw.sample(WORDS, _draw.randint(1, 6))) for _ in range(24)]
FRAME = pd.DataFrame({"text": TEXTS[:18], "label": LABELS * 6, "valid": [False] * 13 + [True] * 5})


class SharedSpacy(stock.SpacyTokenizer):
    """Stock's tokenizer, which copies and pickles share because it is slow to make."""

    def __reduce__(self):
        return "SPACY"


SPACY = SharedSpacy("xx")


def text_of(row):
    return row.text


def text_if_labelled(row):
    return row["text"] if len(row.index) else None


def label_at_random(row):
    return row.label if random.random() < 0.8 else "a"


def doubled(ids: stock.TensorText):
    return ids * 2


def masked_at_random(ids: stock.TensorText):
    return ids * (random.random() < 0.7)


def reversed_tokens(tokens):
    return stock.L(list(tokens)[::-1])


def skipping_some(tokens):
    if "odd" in list(tokens):
        raise stock.SkipItemException
    return tokens


def exchanged(text):
    return text.replace("good", "bad")


def reversed_items(items):
    return list(items)[::-1]


def collated_backwards(items):
    return stock.fa_collate(items[::-1])


class Shifted:
    """With `Numericalize`, a subclass with an attribute that its override needs."""

    shift = 0

    def __call__(self, tokens, **options):
        return super().__call__(tokens, **options) + self.shift


class EveryOther:
    def create_item(self, index):
        return super().create_item((index or 0) // self.bs * self.bs)


class Unshuffled:
    def shuffle_fn(self, indices):
        return indices[::-1]


def mixed(mixin, base):
    """A subclass that pickles can find."""
    name = f"{mixin.__name__}_{base.__module__}_{base.__name__}".replace(".", "_")
    if name not in globals():
        bases = base.__bases__[1:] if issubclass(base, mixin) else (base,)
        globals()[name] = type(base)(name, (mixin, *bases), {"__module__": __name__})
    return globals()[name]


class Data:
    """A module's loaders, with one for a list of new texts and one for a table of them."""

    def __init__(self, module, tok, is_lm, backwards, is_mid_level):
        self.module_name, self.is_lm = module.__name__, is_lm
        tokenizer = module.Tokenizer.from_df(
            "text", tok, list(stock.defaults.text_proc_rules), n_workers=0
        )
        block = module.TextBlock(tokenizer, None, is_lm, 3, backwards, min_freq=1)
        splitter, options = stock.ColSplitter("valid"), {"bs": 3, "num_workers": 0}
        if is_mid_level:
            steps = [[text_of, *block.type_tfms], [stock.ColReader("label"), stock.Categorize()]]
            rows = stock.Datasets(FRAME.copy(), steps[: 2 - is_lm], splits=splitter(FRAME))
            self.dls = rows.dataloaders(dl_type=block.dl_type, **block.dls_kwargs, **options)
        else:
            getters = [stock.ColReader("text"), stock.ColReader("label")][: 2 - is_lm]
            blocks = [block, stock.CategoryBlock][: 2 - is_lm]
            data_block = module.DataBlock(blocks, getters=getters, splitter=splitter)
            self.dls = data_block.dataloaders(FRAME.copy(), **options)
        self.new = [self.dls.test_dl(new) for new in (TEXTS[18:], FRAME[:5].copy())]

    @property
    def module(self):
        return __import__(self.module_name, fromlist=["_"])

    @property
    def loaders(self):
        return [*self.dls.loaders, *self.new]

    @property
    def texts(self):
        return self.dls.train_ds.tls[0]

    def step(self, name):
        """The training texts' step of this class."""
        return next(s for s in self.texts.fs if isinstance(s, getattr(stock, name)))

    @property
    def o2i(self):
        return self.step("Numericalize").o2i

    def replace_step(self, old, new):
        self.texts.fs[list(map(id, self.texts.fs)).index(id(old))] = new


# What an edit takes off the fast path: the texts' ids, or whole batches.
IDS, BATCHES = "ids", "batches"
EDITS = {}


def edit(obstacle=None, classifier_only=False):
    """Registers an edit: a function of a `Data`, a word and a small number."""

    def note(function):
        EDITS[function.__name__] = function, obstacle, classifier_only
        return function

    return note


@edit()
def set_an_id(data, word, number):
    data.o2i[word] = number


@edit()
def remove_a_token(data, word, number):
    data.o2i.pop(word, None)


@edit()
def update_the_ids(data, word, number):
    data.o2i.update({word: 9, "xxbos": number})


@edit()
def change_the_unknown_id(data, word, number):
    data.o2i.clear()
    data.o2i.default_factory = partial(int, number)


@edit()
def replace_the_vocabulary(data, word, number):
    step = data.step("Numericalize")
    step.vocab = ["xxunk", "xxpad", word, *WORDS[number:]]
    step.o2i = defaultdict(int, {token: i for i, token in enumerate(step.vocab)})


@edit()
def replace_numericalize(data, word, number):
    new = data.module.Numericalize(["xxunk", "xxpad", *WORDS[number:]])
    data.replace_step(data.step("Numericalize"), new)


@edit(IDS)
def subclass_numericalize(data, word, number):
    old = data.step("Numericalize")
    new = mixed(Shifted, data.module.Numericalize)(old.vocab)
    new.shift = number
    data.replace_step(old, new)


@edit()
def copy_numericalize(data, word, number):
    old = data.step("Numericalize")
    data.replace_step(old, (copy.copy, copy.deepcopy)[number % 2](old))


@edit()
def change_a_token(data, word, number):
    data.texts.items.text.iloc[number][-1] = word


@edit()
def replace_a_cell(data, word, number):
    items = data.texts.items
    position, cells = items.columns.get_loc("text"), list(items.pop("text"))
    cells[number] = stock.L([word] * len(cells[number]))
    items.insert(position, "text", pd.Series(cells, items.index, object))


@edit(classifier_only=True)
def lengthen_a_text(data, word, number):
    data.texts.items.text.iloc[number].append(word)


@edit()
def replace_the_items(data, word, number):
    for lists in data.dls.train_ds.tls:
        lists.items = lists.items.copy()


@edit()
def reorder_the_items(data, word, number):
    for lists in data.dls.train_ds.tls:
        lists.items = lists.items[::-1].copy()
    if data.is_lm:
        data.dls.train = data.dls.train.new(data.dls.train_ds)


@edit(classifier_only=True)
def change_a_label(data, word, number):
    items = data.dls.train_ds.tls[1].items
    items.iat[number, items.columns.get_loc("label")] = "c"


@edit(classifier_only=True)
def renumber_a_class(data, word, number):
    data.dls.train_ds.tls[1].vocab.o2i["a"] = number


@edit(classifier_only=True)
def draw_the_labels(data, word, number):
    data.dls.train_ds.tls[1].fs[0] = stock.Transform(label_at_random)


@edit()
def use_a_getter(data, word, number):
    data.texts.fs[0] = stock.Transform(text_if_labelled)


@edit(IDS)
def add_a_step_for_ids(data, word, number):
    function = (doubled, masked_at_random)[number % 2]
    data.texts.tfms.add(stock.Transform(function, split_idx=(None, 0, 1)[number % 3]))


@edit(IDS)
def add_a_step_for_tokens(data, word, number):
    data.texts.fs.insert(2, stock.Transform(reversed_tokens))


@edit(BATCHES, classifier_only=True)
def skip_some_items(data, word, number):
    # Stock can't measure new texts that a step skips, so this is for training alone.
    data.texts.fs.insert(2, stock.Transform(skipping_some, split_idx=0))


@edit()
def reverse_the_texts(data, word, number):
    """Adds the step, or else removes the last one."""
    if data.texts.fs[-1] is data.step("Numericalize"):
        data.texts.fs.append(stock.Transform(stock.reverse_text))
    else:
        data.texts.fs.pop()


@edit()
def add_a_rule(data, word, number):
    data.step("Tokenizer").rules.insert(0, exchanged)


@edit()
def remove_a_rule(data, word, number):
    rules = data.step("Tokenizer").rules
    if stock.replace_maj in rules:
        rules.remove(stock.replace_maj)
    if data.is_lm:  # the old loaders' lengths are now wrong
        data.new = [loader.new(loader.dataset) for loader in data.new]


@edit()
def change_new_texts(data, word, number):
    texts, table = (loader.dataset.items for loader in data.new)
    texts[number] = " ".join([*texts[number].split()[1:], word])
    table.loc[number, "text"] = " ".join([*table.text[number].split()[1:], word])
    if data.is_lm:
        data.new = [loader.new(loader.dataset) for loader in data.new]


@edit(BATCHES)
def add_an_item_transform(data, word, number):
    data.dls.add_tfms([stock.Transform(masked_at_random)], "after_item", number % 2)


@edit()
def add_a_batch_transform(data, word, number):
    data.dls.add_tfms([stock.Transform(doubled)], "after_batch", number % 2)


@edit(BATCHES)
def add_a_step_before_the_batch(data, word, number):
    data.dls.train.before_batch.add(stock.ItemTransform(reversed_items))


@edit(classifier_only=True)
def pad_otherwise(data, word, number):
    ways = [
        stock.pad_input,
        partial(stock.pad_input, pad_idx=0, pad_first=True),
        stock.pad_input_chunk,
        partial(stock.pad_input_chunk, seq_len=2, pad_idx=4),
        stock.Pad_Chunk(number, pad_first=False),
    ]
    data.dls.train.before_batch = stock.Pipeline([ways[number]])


@edit(BATCHES)
def collate_otherwise(data, word, number):
    data.dls.train.create_batch = collated_backwards


@edit()
def change_the_options(data, word, number):
    loader = data.dls.loaders[number % 2]
    loader.shuffle, loader.drop_last = not loader.shuffle, number > 2


@edit(classifier_only=True)
def change_the_batch_size(data, word, number):
    data.dls.train.bs = number + 1


@edit()
def make_a_new_loader(data, word, number):
    data.dls.train = data.dls.train.new(bs=number + 1)


@edit(BATCHES)
def subclass_the_loader(data, word, number):
    base = data.module.LMDataLoader if data.is_lm else data.module.SortedDL
    data.dls.train = data.dls.train.new(cls=mixed((EveryOther, Unshuffled)[number % 2], base))


@edit()
def copy_everything(data, word, number):
    vars(data).update(copy.deepcopy(vars(data)))


@edit()
def pickle_everything(data, word, number):
    # fastai can't pickle a transform that it has made of a `partial`.
    if not any("partial" in repr(loader.before_batch) for loader in data.loaders):
        vars(data).update(pickle.loads(pickle.dumps(vars(data))))
