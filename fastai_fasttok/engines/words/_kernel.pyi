from collections.abc import Callable, Sequence

from fastai_fasttok.engines.words.patterns import Program
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.native.tables import IdMap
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
    def __init__(
        self,
        language: LanguageRules,
        pre_rules: PreRules,
        case_rules: PreRules,
        post_rules: Sequence[str],
        cache: IdMap,
        tokens: TokenTable,
    ) -> None: ...
    def encode(self, rows: Utf8Rows) -> tuple[Ids, Offsets]: ...

class PieceModel:
    def __init__(
        self, scores: dict[str, float], is_bpe: bool, has_byte_fallback: bool, keeps_ascii: bool
    ) -> None: ...

class PieceEncoder(RowEncoder):
    def __init__(
        self,
        model: PieceModel | None,
        library: object,
        pre_rules: PreRules,
        case_rules: PreRules,
        word_rules: Sequence[str] | None,
        post_rules: Sequence[str],
        cache: IdMap,
        tokens: TokenTable,
    ) -> None: ...

def strip_spaces(rows: Utf8Rows) -> Utf8Rows: ...

class TokenRewriter:
    def __init__(self, post_rules: Sequence[str], cache: IdMap, tokens: TokenTable) -> None: ...
    def rewrite(self, ids: Ids, offsets: Offsets) -> tuple[Ids, Offsets]: ...

class ProtectedStrings:
    def __init__(self, strings: Sequence[str]) -> None: ...
    def cut(self, rows: Utf8Rows) -> Pieces | None: ...

class Pieces:
    texts: Utf8Rows
    def row_of(self, piece: int) -> int: ...
    def join(
        self, ids: Ids, offsets: Offsets, table: TokenTable, adds_bos: int, adds_eos: int
    ) -> tuple[Ids, Offsets]: ...

def call_on_rows(
    ids: Ids,
    offsets: Offsets,
    table: TokenTable,
    function: Callable[[list[str], int], list[str]],
    refuse: Callable[[int], Exception],
) -> tuple[Ids, Offsets]: ...
def category_ranges(name: str) -> tuple[tuple[int, int], ...]: ...
