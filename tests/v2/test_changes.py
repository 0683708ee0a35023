"""After any series of changes, the items, batches and new texts are stock's."""

import contextlib
import functools
import random
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from fastai_fasttok import v2
from fastai_fasttok.v2.lazy_lists import is_lazy
from tests.v2.edits import BATCHES, EDITS, IDS, SPACY, TEXTS, WORDS, Data

from fastai.text import all as stock


@functools.cache
def our_tokenizer():
    return v2.FastTokenizer(lang="xx", fastai=2)


def outcome(make_rows):
    """The tensors of some items or batches, any error that ends them, and the random state."""
    stock.set_seed(0)
    seen = []
    try:
        seen += ([(type(t), t.dtype, t.tolist()) for t in row] for row in make_rows())
    except (IndexError, RuntimeError, TypeError, ValueError, stock.SkipItemException) as error:
        seen.append(type(error))
    return seen, random.random(), np.random.random()


def forget_texts(loader):
    """Stock remembers the last two texts that it read, and so misses a change to them."""
    if isinstance(loader, stock.LMDataLoader):
        getattr(loader.items._get, "cache_clear", bool)()


def epoch(loader):
    forget_texts(loader)
    seen = outcome(lambda: loader)
    vars(loader).pop("it", None)  # an error leaves this generator, which can't be copied
    return seen


def forbidding(*methods):
    stack = contextlib.ExitStack()
    for owner, name in methods:
        stack.enter_context(mock.patch.object(owner, name, None))
    return stack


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
        forbidden = []
        if BATCHES not in self.obstacles and not (self.is_lm and IDS in self.obstacles):
            forbidden += [(v2.SortedDL, "do_item"), (v2.LMDataLoader, "do_item")]
        if not self.obstacles & {IDS, BATCHES}:
            forbidden += [(v2.Numericalize, "__call__"), (stock.Categorize, "__call__")]
            forbidden += [(v2.SortedDL, "do_batch"), (v2.Tokenizer, "_tokenize1")]
        return forbidding(*forbidden)

    def compare(self):
        ours, theirs = self.sides
        for our_loader, their_loader in zip(ours.loaders, theirs.loaders, strict=True):
            with self.only_fast_paths():
                got = epoch(our_loader)
            assert got == epoch(their_loader)
            # Reading a later item would make all of them, and end the lazy state under test.
            count = 1 if is_lazy(our_loader.dataset.tls[0]) else 5
            got, wanted = (
                outcome(lambda rows=loader.dataset, n=count: map(rows.__getitem__, range(n)))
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
TestChanges.settings = settings(max_examples=settings().max_examples // 10, stateful_step_count=8)


@pytest.mark.parametrize("is_lm", [False, True])
def test_every_edit_in_the_middle_of_an_epoch(is_lm):
    # Stock can't be copied in the middle of an epoch.
    for name in (name for name in EDITS if not name.endswith("everything")):
        pair = Pair(is_lm, False, False)
        epochs = [iter(side.dls.train) for side in pair.sides]
        got, wanted = (outcome(lambda e=each: [next(e)]) for each in epochs)
        assert got == wanted
        pair.edit(name, "good", 3)
        forget_texts(pair.sides[1].dls.train)
        got, wanted = (outcome(lambda e=each: e) for each in epochs)
        assert got == wanted, name
