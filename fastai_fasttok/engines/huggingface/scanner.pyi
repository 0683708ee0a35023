from collections.abc import Callable

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.huggingface.subword_models import WordModel
from fastai_fasttok.native.tables import IdMap
from fastai_fasttok.texts import Column

class WordScanner:
    def __init__(
        self, cache: IdMap, model: WordModel | None, at_breaks: bool, after_ascii: bool
    ) -> None: ...
    def run(
        self, column: Column, fallback: Callable[[list[str]], tuple[Ids, Offsets]]
    ) -> tuple[Ids, Offsets]: ...
