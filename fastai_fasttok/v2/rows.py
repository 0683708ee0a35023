"""The cells that stand for tokenized texts in fastai's items."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.native.collector import collector_paused


# Not Sequence[str]: fastai's dispatch would check a random item, and so disturb seeded shuffles.
class TokenRow(Sequence):  # type: ignore[type-arg]
    """Reads as a list of tokens, but is only a place in a corpus."""

    __slots__ = ("corpus", "row")

    def __init__(self, corpus: TokenizedCorpus, row: int) -> None:
        self.corpus = corpus
        self.row = row

    def __len__(self) -> int:
        return len(self.corpus[self.row])

    def __getitem__(self, index: Any) -> Any:
        return self.corpus.tokens(self.row)[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.corpus.tokens(self.row))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenRow, (self.corpus, self.row)


def token_rows(corpus: TokenizedCorpus) -> NDArray[Any]:
    with collector_paused():
        return np.fromiter(map(TokenRow, repeat(corpus), range(len(corpus))), object, len(corpus))


def counter_of(corpus: TokenizedCorpus) -> Counter[str]:
    counts = corpus.counts().tolist()
    counter: Counter[str] = Counter()
    dict.update(counter, compress(zip(corpus.itos, counts, strict=True), counts))
    return counter
