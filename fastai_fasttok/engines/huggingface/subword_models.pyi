from collections.abc import Iterable
from typing import Any

class WordModel:
    def __init__(self, added_tokens: Iterable[str], lowercases: bool) -> None: ...

class WordPiece(WordModel):
    def __init__(
        self,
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
        added_tokens: Iterable[str],
        vocab: dict[str, int],
        merges: list[Any],
        adds_space: bool,
    ) -> None: ...

class Unigram(WordModel):
    def __init__(
        self,
        added_tokens: Iterable[str],
        lowercases: bool,
        vocab: list[Any],
        mark: str,
        drops_whitespace: bool,
    ) -> None: ...
