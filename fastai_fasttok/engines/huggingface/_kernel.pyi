from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.huggingface.characters import Characters
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.texts import Column

_Added = dict[int, tuple[Any, str]]

class Alphabet:
    def __init__(self, characters: Characters) -> None: ...

class WordModel:
    def __init__(
        self, alphabet: Alphabet, added_tokens: Iterable[str], lowercases: bool
    ) -> None: ...

class WordPiece(WordModel):
    def __init__(
        self,
        alphabet: Alphabet,
        added_tokens: Iterable[str],
        lowercases: bool,
        vocab: dict[str, int],
        prefix: str,
        unk_id: int,
        longest: int,
    ) -> None: ...

class BytePairs(WordModel):
    def __init__(
        self,
        alphabet: Alphabet,
        added_tokens: Iterable[str],
        model: dict[str, Any],
        adds_space: bool,
        isolates_digits: bool,
        most_digits: int,
    ) -> None: ...

class Unigram(WordModel):
    def __init__(
        self,
        alphabet: Alphabet,
        added_tokens: Iterable[str],
        lowercases: bool,
        model: dict[str, Any],
        mark: str,
        drops_whitespace: bool,
        only_at_start: bool,
        precision: float,
    ) -> None: ...

class WordScanner:
    def __init__(
        self, cache: IdMap, model: WordModel | None, at_breaks: bool, after_ascii: bool
    ) -> None: ...
    def run(
        self, column: Column, fallback: Callable[[list[str]], tuple[Ids, Offsets]]
    ) -> tuple[Ids, Offsets]: ...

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
