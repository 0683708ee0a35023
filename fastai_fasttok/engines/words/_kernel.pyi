from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fastai_fasttok.engines.words.patterns import Program
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.native.tokens import TokenTable

class PreRules:
    def rewrite(self, rows: Utf8Rows) -> Utf8Rows: ...

def compile_pre_rules(names: Sequence[str]) -> PreRules: ...
def split_off_case_rules(names: Sequence[str]) -> tuple[PreRules, PreRules]: ...

class Patterns:
    def __init__(self, program: Program) -> None: ...

class LanguageRules:
    def __init__(
        self, patterns: Patterns, exceptions: dict[str, list[str]], spacy2: bool, every_phrase: bool
    ) -> None: ...

class RowEncoder:
    def encode(self, rows: Utf8Rows) -> tuple[Ids, Offsets]: ...

class SpacyEncoder(RowEncoder):
    def __init__(self, language: LanguageRules, *arguments: Any) -> None: ...

class PieceModel:
    def __init__(
        self, scores: dict[str, float], is_bpe: bool, has_byte_fallback: bool, keeps_ascii: bool
    ) -> None: ...

class PieceEncoder(RowEncoder):
    def __init__(
        self,
        model: PieceModel | None,
        library: object,
        word_rules: Sequence[str] | None,
        *arguments: Any,
    ) -> None: ...

class TokenRows:
    def __init__(self, table: TokenTable) -> None: ...
    def add_results(
        self,
        function: Callable[[list[str], int], list[str]],
        ids: Ids,
        offsets: Offsets,
        row_numbers: Iterable[int],
    ) -> int | None: ...
    def encode(self, post_rules: Sequence[str]) -> tuple[Ids, Offsets]: ...

class ProtectedStrings:
    def __init__(self, strings: Sequence[str]) -> None: ...
    def cut(self, rows: Utf8Rows) -> Pieces | None: ...

class Pieces:
    texts: Utf8Rows
    def row_of(self, piece: int) -> int: ...
    def join(
        self, ids: Ids, offsets: Offsets, table: TokenTable, adds_bos: int, adds_eos: int
    ) -> tuple[Ids, Offsets]: ...

def category_ranges(name: str) -> tuple[tuple[int, int], ...]: ...
