"""Corpora whose pickles are kept in `stored/pinned-*`. See `tests.released`."""

from fastai_fasttok import TokenizedCorpus
from tests.corpora import corpus_of
from tests.released import stored_corpus


class Annotated(TokenizedCorpus):
    pass


def subclass():
    corpus = corpus_of([["a", "b"], ["b"]], Annotated)
    corpus.note = "mine"
    return corpus


def edited_stored_corpus():
    corpus = stored_corpus()[1:]
    corpus.itos[0], corpus.recipe, corpus.note = "start", None, "mine"
    return corpus


def describe(corpus):
    is_mapped = not corpus.ids.flags.writeable
    return (
        "StoredCorpus" if is_mapped else type(corpus).__name__,
        corpus.to_lists(),
        corpus.recipe,
        corpus.note,
    )


CASES = {
    "subclass": (subclass, describe),
    "edited-stored-corpus": (edited_stored_corpus, describe),
}
