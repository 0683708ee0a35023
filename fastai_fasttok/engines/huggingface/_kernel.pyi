from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.huggingface.characters import Characters
from fastai_fasttok.engines.huggingface.stages import Cuts
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.native.trie import Trie
from fastai_fasttok.texts import Column

START_MARK: str
_Added = dict[int, tuple[Any, str]]

class Alphabet:
    characters: Characters
    def __init__(self, characters: Characters) -> None: ...

class WordModel:
    alphabet: Alphabet | None
    tokens: Trie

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

class ByteLevelBPE(WordModel):
    def __init__(
        self,
        alphabet: Alphabet,
        added_tokens: Iterable[str],
        model: dict[str, Any],
        adds_space: bool,
        isolates_digits: bool,
        most_digits: int,
    ) -> None: ...
    def ids_by_rank(self) -> bytes: ...

class CharacterBPE(WordModel):
    def __init__(
        self,
        model: dict[str, Any],
        plain_tokens: dict[str, int],
        other_tokens: Iterable[str],
        spaces: tuple[bool, bool, bool],
    ) -> None: ...
    def joins(self, lasts: bytes, firsts: bytes) -> bytes: ...

class Unigram(WordModel):
    rarest_id: int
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

class PunctuationCuts:
    def __init__(self, cuts_after: bool, fragile_tokens: list[str]) -> None: ...

class WordScanner:
    def __init__(
        self, cache: IdMap, model: WordModel | None, punctuation: PunctuationCuts | None, cuts: Cuts
    ) -> None: ...
    def run(
        self,
        column: Column,
        fallback: Callable[[list[str]], tuple[Ids, Offsets]],
        enough: int = 0,
        from_end: bool = False,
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
