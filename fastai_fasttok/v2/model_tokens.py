"""Stand-ins for the `vocab` and `sep` of fastai's transforms, when the tokens are a model's."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from fastai_fasttok import _pickles
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.inspection.decode import decode_ids


@_pickles.named
class ModelTokens(list[str]):
    """A model's tokens. `index("xxunk")`, which `predict` calls, finds its unknown token."""

    unknown_id = 0

    def index(self, token: str, *bounds: Any) -> int:
        return self.unknown_id if token == "xxunk" else super().index(token, *bounds)


class ModelSeparator(str):
    """A `sep` whose `join` runs the model's decoder, since fastai shows `sep.join(tokens)`."""

    def __new__(cls, tokenizer: FastTokenizer) -> "ModelSeparator":
        return super().__new__(cls, " ")

    def __init__(self, tokenizer: FastTokenizer) -> None:
        self._pipeline: Any = tokenizer.pipeline

    @cached_property
    def _stoi(self) -> dict[str, int]:
        return {token: i for i, token in enumerate(self._pipeline.vocabulary.itos)}

    def __format__(self, spec: str) -> str:
        return " "

    def join(self, tokens: Iterable[str], /) -> str:
        return decode_ids(self._pipeline, [self._stoi[token] for token in tokens])
