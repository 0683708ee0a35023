from collections.abc import Callable
from typing import Any

from fastai_fasttok.engines.huggingface.characters import Characters
from fastai_fasttok.engines.huggingface.stages import Cuts, Stages
from fastai_fasttok.engines.huggingface.unsplit import AddedSpaces
from fastai_fasttok.engines.huggingface.word_encoder import SoughtTexts
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.native.trie import Trie
from fastai_fasttok.texts import Column

START_MARK: str

class Alphabet:
    characters: Characters
    def __init__(self, stages: Stages) -> None: ...

class WordModel:
    alphabet: Alphabet | None
    tokens: Trie
    def __init__(self, stages: Stages, sought: SoughtTexts) -> None: ...

class WordPiece(WordModel): ...
class ByteLevelBPE(WordModel): ...

class CharacterBPE(WordModel):
    def __init__(self, stages: Stages, sought: SoughtTexts, spaces: AddedSpaces) -> None: ...
    def joins(self, lasts: bytes, firsts: bytes) -> bytes: ...

class Unigram(WordModel):
    rarest_id: int

class PunctuationCuts:
    def __init__(self, cuts_after: bool, fragile_tokens: list[str]) -> None: ...

class WordScanner:
    def __init__(
        self, cache: IdMap, model: WordModel | None, punctuation: PunctuationCuts | None, cuts: Cuts
    ) -> None: ...
    def run(
        self,
        column: Column,
        fallback: Callable[[list[str]], tuple[Ids, Offsets]],
        enough: int,
        from_end: bool,
    ) -> tuple[Ids, Offsets] | None: ...

class Aligner:
    def __init__(
        self,
        stages: Stages,
        alphabet: Alphabet,
        itos: list[str],
        added: dict[int, tuple[Any, str]],
        unk_id: int,
    ) -> None: ...
    def run(
        self, texts: list[str], ids: Ids, offsets: Offsets, out: Ids, needs_words: bool
    ) -> list[int]: ...

class WordPieceAligner(Aligner): ...
class MetaspaceAligner(Aligner): ...
class ByteAligner(Aligner): ...
