"""After any series of changes between epochs, the items, batches and new texts are stock's."""

import random

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from fastai_fasttok import v2
from tests.v2.edits import BATCHES, EDITS, IDS, SPACY, TEXTS, WORDS, Data
from tests.v2.helpers import PER_ITEM, never_calling, our_tokenizer

from fastai.text import all as stock


def outcome(make_rows):
    """The tensors of some items or batches, and the random state after them."""
    stock.set_seed(0)
    seen = [[(type(t), t.dtype, t.tolist()) for t in row] for row in make_rows()]
    return seen, random.random(), np.random.random()


def items_of(dataset, count):
    for index in range(count):
        try:
            yield dataset[index]
        except stock.SkipItemException:
            yield ()


def forget_texts(loader):
    """Stock remembers the last two texts that it read, and so misses a change to them."""
    if isinstance(loader, stock.LMDataLoader):
        getattr(loader.items._get, "cache_clear", bool)()


def epoch(loader):
    forget_texts(loader)
    return outcome(lambda: loader)


class Pair:
    """The same data in stock and in this package."""

    def __init__(self, *options):
        self.sides, self.obstacles = [], set()
        for module, tok in ((v2, our_tokenizer()), (stock, SPACY)):
            stock.set_seed(0)
            self.sides.append(Data(module, tok, *options))
        self.is_lm = self.sides[0].is_lm

    def edit(self, name, word, number):
        function, obstacle, classifier_only = EDITS[name]
        if not (classifier_only and self.is_lm):
            self.obstacles.add(obstacle)
            for side in self.sides:
                stock.set_seed(0)
                function(side, word, number)

    def only_fast_paths(self):
        """In this context, a loader fails if it falls back to fastai where it shouldn't."""
        names = set()
        if BATCHES not in self.obstacles and not (self.is_lm and IDS in self.obstacles):
            names |= {"do_item"}
        if not self.obstacles & {IDS, BATCHES}:
            names |= {*PER_ITEM, "_tokenize1"}
        return never_calling(names)

    def compare(self):
        ours, theirs = self.sides
        for our_loader, their_loader in zip(ours.loaders, theirs.loaders, strict=True):
            with self.only_fast_paths():
                got = epoch(our_loader)
            assert got == epoch(their_loader)
            # Reading a later item would make all of them, and end the lazy state under test.
            count = 5 if "items" in vars(our_loader.dataset.tls[0]) else 1
            got, wanted = (
                outcome(lambda rows=loader.dataset, n=count: items_of(rows, n))
                for loader in (our_loader, their_loader)
            )
            assert got == wanted
        got, wanted = (outcome(lambda s=side: s.dls.test_dl(TEXTS[:4])) for side in self.sides)
        assert got == wanted


class Changes(RuleBasedStateMachine):
    @initialize(options=st.tuples(st.booleans(), st.booleans(), st.booleans()))
    def make(self, options):
        self.pair = Pair(*options)
        self.pair.compare()

    @rule(name=st.sampled_from(list(EDITS)), word=st.sampled_from(WORDS), number=st.integers(0, 4))
    def edit(self, name, word, number):
        self.pair.edit(name, word, number)
        self.pair.compare()


TestChanges = Changes.TestCase
TestChanges.settings = settings(
    max_examples=settings().max_examples // 10, stateful_step_count=8, phases=[Phase.generate]
)


@pytest.mark.parametrize("is_lm", [False, True])
def test_every_edit_takes_effect_in_the_next_epoch(is_lm):
    for name in EDITS:
        pair = Pair(is_lm, False, False)
        for side in pair.sides:
            stock.set_seed(0)
            next(iter(side.dls.train))
            vars(side.dls.train).pop("it", None)  # stock's generator, which can't be copied
        pair.edit(name, "good", 3)
        got, wanted = ([epoch(loader) for loader in side.loaders] for side in pair.sides)
        assert got == wanted, name
