"""`load_corpus` and `save_corpus`, the function forms of a corpus's `load` and `save`."""

import os
from typing import Any

from fastai_fasttok.core.corpus import TokenizedCorpus


def load_corpus(path: str | os.PathLike[str]) -> TokenizedCorpus:
    """Open the stored corpus in the folder `path`, as `TokenizedCorpus.load` does."""
    return TokenizedCorpus.load(path)


def save_corpus(corpus: TokenizedCorpus, path: str | os.PathLike[str], columns: Any = None) -> None:
    """Store `corpus` in the folder `path`, as `TokenizedCorpus.save` does."""
    TokenizedCorpus.save(corpus, path, columns)
