from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.huggingface.alphabet import Alphabet

_Added = dict[int, tuple[Any, str]]

class Aligner:
    def __init__(self, alphabet: Alphabet, itos: list[str], added: _Added, unk_id: int) -> None: ...
    def run(
        self,
        texts: list[str],
        ids: Ids,
        offsets: Offsets,
        out: NDArray[np.int32],
        needs_words: bool,
    ) -> list[int]: ...

class WordPieceAligner(Aligner): ...

class MetaspaceAligner(Aligner):
    def __init__(
        self,
        alphabet: Alphabet,
        itos: list[str],
        added: _Added,
        unk_id: int,
        mark: str,
        drops_whitespace: bool,
        joins_spaces: bool,
    ) -> None: ...

class ByteAligner(Aligner):
    def __init__(
        self, alphabet: Alphabet, itos: list[str], added: _Added, isolates_digits: bool
    ) -> None: ...
