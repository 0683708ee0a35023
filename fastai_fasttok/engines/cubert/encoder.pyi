from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.cubert.settings import Settings
from fastai_fasttok.engines.native.tables import IdMap, TokenTable
from fastai_fasttok.texts import Texts

class Options:
    def __init__(self, settings: Settings) -> None: ...

class ChunkEncoder:
    def __init__(self, options: Options, pieces: IdMap, tokens: TokenTable) -> None: ...
    def encode(self, texts: Texts) -> tuple[Ids, Offsets, list[int]]: ...
