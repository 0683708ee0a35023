"""The word engine with a SentencePiece model in place of spaCy's patterns."""

from collections.abc import Sequence
from typing import Any

from fastai_fasttok.engines.words import _kernel, sentencepiece_model
from fastai_fasttok.engines.words.engine import WordEngine
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter


class SubwordEngine(WordEngine):
    """`word_rules` are the stock post-rules that fastai 1 runs before the model, or else None."""

    def __init__(
        self,
        settings: WordSettings,
        code: tuple[Any, ...],
        splitter: Splitter,
        word_rules: Sequence[str] | None,
    ) -> None:
        self._word_rules = word_rules
        super().__init__(settings, code, splitter)
        by_word = self._library.by_word
        self.versions = (sentencepiece_model.library().__version__,)
        if isinstance(by_word, str):
            self.reason = (
                f"fastai's rules are compiled; sentencepiece gets whole rows, as {by_word}"
            )
        else:
            self.reason = "fastai's rules and the SentencePiece model are compiled"
        self.reason += "; your own rules run in Python" if code else ""

    def _compile(self, settings: WordSettings, splitter: Splitter) -> None:
        self._library = sentencepiece_model.load(splitter.settings["model"])
        by_word = self._library.by_word
        self._model = None if isinstance(by_word, str) else _kernel.PieceModel(**by_word)

    def _row_encoder(self, *arguments: Any) -> _kernel.PieceEncoder:
        return _kernel.PieceEncoder(self._model, self._library, self._word_rules, *arguments)
