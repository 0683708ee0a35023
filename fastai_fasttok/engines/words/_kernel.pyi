from collections.abc import Sequence

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.words.regex.patterns import Program
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.native.tokens import TokenTable

class PreRules:
    def __init__(self, names: Sequence[str]) -> None: ...
    def rewrite(self, rows: Utf8Rows) -> list[str]: ...

class Patterns:
    def __init__(self, program: Program) -> None: ...

class Grammar:
    def __init__(
        self, patterns: Patterns, exceptions: dict[str, list[str]], spacy2: bool, every_phrase: bool
    ) -> None: ...

def category_ranges(name: str) -> tuple[tuple[int, int], ...]: ...
def encode_rows(
    rows: Utf8Rows,
    pre_rules: PreRules,
    grammar: Grammar,
    post_rules: Sequence[str],
    words: IdMap,
    tokens: TokenTable,
) -> tuple[Ids, Offsets]: ...
