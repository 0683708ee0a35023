from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.texts import Column

class Utf8Rows:
    def __init__(self, column: Column, prefix: str = "", suffix: str = "") -> None: ...

class IdRows:
    def arrays(self) -> tuple[Ids, Offsets]: ...
