"""What the tests of fastai 2 compare, and how they see which code ran."""

import contextlib
import cProfile
import functools

from fastai_fasttok import v2

from fastai.text import all as stock

PER_ITEM = {"do_item", "do_batch"}


@functools.cache
def our_tokenizer():
    return v2.FastTokenizer(lang="xx", fastai=2)


def batches(*loaders):
    """The types and numbers of an epoch of each loader, from one seed."""
    stock.set_seed(1)
    return [
        [type(batch), *((type(part), part.dtype, part.tolist()) for part in batch)]
        for loader in loaders
        for batch in loader
    ]


def epochs(dls):
    return batches(dls.train, dls.train, dls.valid, dls.valid)


@contextlib.contextmanager
def never_calling(names=PER_ITEM):
    """Fails if the block calls a function with one of these names. It patches nothing."""
    with cProfile.Profile() as profile:
        yield
    called = {getattr(entry.code, "co_name", None) for entry in profile.getstats()}
    assert not called & {*names}, called & {*names}
