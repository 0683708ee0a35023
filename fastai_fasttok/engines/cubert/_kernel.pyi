from fastai_fasttok.engines.cubert.settings import CubertSettings
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.native.tokens import TokenTable
from fastai_fasttok.texts import Texts

class NativeSettings:
    def __init__(self, settings: CubertSettings) -> None: ...

class ChunkEncoder:
    def __init__(self, options: NativeSettings, pieces: IdMap, tokens: TokenTable) -> None: ...
    def encode(self, texts: Texts) -> tuple[Ids, Offsets, list[int]]: ...
