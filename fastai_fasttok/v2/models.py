"""What lets fastai 2's language model predict with a pretrained model's vocabulary."""

from collections.abc import Iterable
from typing import Any

from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.tokenizer import FastTokenizer


class ModelTokens(list[str]):
    """A model's tokens. `predict` looks for `xxunk`, and finds the model's own unknown token."""

    unknown_id = 0

    @classmethod
    def of(cls, model: ModelVocabulary) -> "ModelTokens":
        tokens = cls(model.itos)
        tokens.unknown_id = model.unknown_or_pad_id
        return tokens

    def index(self, token: str, *bounds: Any) -> int:
        return self.unknown_id if token == "xxunk" else super().index(token, *bounds)


class ModelSeparator(str):
    """fastai shows tokens with `sep.join(tokens)`. This `join` runs the model's decoder."""

    _tokenizer: FastTokenizer
    _stoi: dict[str, int]

    def __new__(cls, tokenizer: FastTokenizer) -> "ModelSeparator":
        separator = super().__new__(cls, " ")
        model = tokenizer.pipeline.vocabulary
        assert model is not None
        separator._tokenizer = tokenizer
        separator._stoi = {token: i for i, token in enumerate(model.itos)}
        return separator

    def __format__(self, spec: str) -> str:
        return " "

    def join(self, tokens: Iterable[str], /) -> str:
        return self._tokenizer.pipeline.decode([self._stoi[token] for token in tokens])
