"""CuBERT's subwords as a BERT model's inputs."""

from collections.abc import Sequence
from typing import Any

from fastai_fasttok.engines.base import Encoded
from fastai_fasttok.engines.cubert.engine import CubertEngine
from fastai_fasttok.engines.models.engine import ModelEngine
from fastai_fasttok.engines.models.layout import BOUNDARY, Counts, Template
from fastai_fasttok.errors import InputError
from fastai_fasttok.reports.explanation import Trace
from fastai_fasttok.texts import Texts


class CubertModelEngine(ModelEngine):
    """Without `max_length`, `encode` gives the bare sentences, and only `encode_padded` more."""

    def __init__(self, encoder: CubertEngine, max_length: int | None) -> None:
        assert encoder.vocabulary is not None
        inputs = ["token_type_ids", "attention_mask"]
        super().__init__(encoder, encoder.vocabulary, inputs, max_length)
        self.takes_eos = max_length is not None

    def boundaries(self, columns: int) -> Template:
        cls, sep = self.vocabulary.cls_id, self.vocabulary.sep_id
        if cls is None or sep is None:
            raise InputError(
                "This vocabulary lacks [CLS]_ or [SEP]_, which stand around a model's inputs. "
                "Pass the vocabulary file that came with the model."
            )
        if columns == 1:
            return Template([BOUNDARY, 0, BOUNDARY], [cls, 0, sep], [0, 0, 0])
        return Template(
            [BOUNDARY, 0, BOUNDARY, 1, BOUNDARY], [cls, 0, sep, 0, sep], [0, 0, 0, 1, 1]
        )

    def encode(self, texts: Texts) -> Encoded:
        return self.encoder.encode(texts) if self.max_length is None else super().encode(texts)

    def model_inputs(self, ids: Counts) -> dict[str, Any]:
        if self.max_length is None:
            raise InputError(
                "This tokenizer's rows lack [CLS] and [SEP], which the model expects. "
                "Pass max_length= to from_cubert()."
            )
        return super().model_inputs(ids)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = False) -> str:
        return self.encoder.decode(ids, skip_special_tokens)

    def trace(self, text: str) -> Trace:
        return self.encoder.trace(text)

    def details(self) -> list[tuple[str, str]]:
        return [*self.encoder.details(), ("max_length", str(self.max_length or ""))]
