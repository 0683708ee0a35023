"""An engine whose rows are a pretrained model's inputs."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from fastai_fasttok.corpus import Ids, Offsets, offsets_of
from fastai_fasttok.engines.base import Encoded, Engine, ModelVocabulary, RunEngine
from fastai_fasttok.engines.models import masks, padding
from fastai_fasttok.engines.models.layout import Counts, Located, Spans, Template, Truncation
from fastai_fasttok.errors import InputError
from fastai_fasttok.texts import Texts


class ModelEngine(Engine):
    """Lays out the bare ids that `encoder` gives for each column. Two columns are a pair."""

    takes_markers = False
    vocabulary: ModelVocabulary

    def __init__(
        self,
        encoder: Engine,
        vocabulary: ModelVocabulary,
        input_names: list[str],
        max_length: int | None,
        truncation_side: str = "right",
    ) -> None:
        self.encoder, self.vocabulary = encoder, vocabulary
        self.input_names = input_names
        self.max_length, self.truncation_side = max_length, truncation_side
        self.name, self.reason = encoder.name, encoder.reason
        self.concurrency, self.chunk_size = encoder.concurrency, encoder.chunk_size
        self.takes_eos = vocabulary.end_id is not None
        self._truncation = None
        if max_length is not None:
            self._truncation = Truncation(max_length, side=truncation_side)
            self._truncation.room(self.boundaries(1))

    @abstractmethod
    def boundaries(self, columns: int) -> Template:
        """The model's own template for one column, or for two."""

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self.encoder.expecting(characters)

    def describe_faults(self, count: int, first_row: int) -> str:
        return self.encoder.describe_faults(count, first_row)

    def columns_of(self, texts: Texts) -> list[Texts]:
        """Each column alone, as `encoder` is to get it."""
        if len(texts.columns) > 2:
            raise InputError(
                f"A model's tokenizer takes one text column or a pair, not {len(texts.columns)}. "
                "Join some of the columns first."
            )
        return [Texts([column], first_row=texts.first_row) for column in texts.columns]

    def locate(self, texts: Texts, ids: Ids, offsets: Offsets, needs_words: bool) -> Located:
        """Where one column's bare tokens stand in it."""
        raise InputError(
            "This tokenizer doesn't trace its tokens to the text. Leave return_offsets_mapping= "
            "and return_word_ids= out."
        )

    def encode(self, texts: Texts) -> Encoded:
        results = [self.encoder.encode(column) for column in self.columns_of(texts)]
        columns = [Spans.of(result.ids, result.offsets) for result in results]
        template = self._template(len(columns), texts.markers.eos)
        if self._truncation:
            columns = self._truncation.cut(columns, template)
        ids, offsets = template.fill(columns)
        if template != self.boundaries(len(columns)):
            # A text that spells the end token itself doesn't get a second.
            lengths, last = np.diff(offsets), offsets[1:] - 1
            twice = (lengths > 1) & (ids[last - 1] == ids[last])
            ids, offsets = np.delete(ids, last[twice]), offsets_of(lengths - twice)
        faulty_rows = sorted({row for result in results for row in result.faulty_rows})
        return Encoded(ids, offsets, self.vocabulary.itos, faulty_rows)

    def encode_padded(self, texts: Texts, run: RunEngine, **options: Any) -> dict[str, Any]:
        return padding.encode_padded(self, texts, run, **options)

    def model_inputs(self, ids: Counts) -> dict[str, Counts]:
        single, pair = self.boundaries(1), self.boundaries(2)
        mask = masks.attention_mask(ids, self.vocabulary, single)
        inputs = {"input_ids": ids}
        if "token_type_ids" in self.input_names:
            inputs["token_type_ids"] = masks.token_types(ids, mask, single, pair)
        if "attention_mask" in self.input_names:
            inputs["attention_mask"] = mask.astype(np.int64)
        return inputs

    def _template(self, columns: int, eos: bool) -> Template:
        template, end_id = self.boundaries(columns), self.vocabulary.end_id
        return template.ending_in(end_id) if eos and end_id is not None else template
