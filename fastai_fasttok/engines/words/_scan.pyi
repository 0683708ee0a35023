from collections.abc import Sequence

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.words._pre_rules import PreRules
from fastai_fasttok.engines.words._splitting import Grammar
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.native.tokens import TokenTable

def encode_rows(
    rows: Utf8Rows,
    pre_rules: PreRules,
    grammar: Grammar,
    post_rules: Sequence[str],
    words: IdMap,
    tokens: TokenTable,
) -> tuple[Ids, Offsets]: ...
