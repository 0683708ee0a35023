from collections.abc import Sequence

from fastai_fasttok.native.row_buffers import Utf8Rows

class PreRules:
    def __init__(self, names: Sequence[str]) -> None: ...
    def rewrite(self, rows: Utf8Rows) -> list[str]: ...
