from collections.abc import Iterable
from typing import Any

from fastai_fasttok.engines.huggingface.alphabet import Alphabet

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
