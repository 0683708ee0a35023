"""An engine whose rows are a pretrained model's inputs."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from fastai_fasttok.engines.base import Encoded, Engine, ModelVocabulary, Phase
from fastai_fasttok.engines.model_rows import Located, Spans, Template, Truncation
from fastai_fasttok.errors import InputError
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of
from fastai_fasttok.texts import Texts


class ModelEngine(Engine):
    """Truncates the ids that `encoder` gives, and adds special tokens. Two columns are a pair."""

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
            self._truncation.room(self.special_tokens(1))

    @abstractmethod
    def special_tokens(self, columns: int) -> Template:
        """The model's own template for one column, or for two."""

    def limit_cache(self, max_bytes: int) -> None:
        self.encoder.limit_cache(max_bytes)

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self.encoder.expecting(characters)

    def describe_faults(self, count: int, first_row: int) -> str:
        return self.encoder.describe_faults(count, first_row)

    def after_rules(self, texts: Texts) -> Texts:
        """The texts as `encoder` is to get them."""
        return texts

    def locate(self, texts: Texts, ids: Ids, offsets: Offsets, needs_words: bool) -> Located:
        """The offsets and word ids of one column's tokens. `ids` has no special tokens."""
        raise InputError(
            "This tokenizer can't tell where its tokens are in the text. Leave out "
            "return_offsets_mapping= and return_word_ids=."
        )

    def encoder_after(
        self, earlier: Sequence[Spans], columns: int, truncation: Truncation | None
    ) -> Engine:
        """The encoder for the column after `earlier`. It may skip text that will be truncated."""
        if truncation is None:
            return self.encoder
        enough = truncation.max_length
        if columns == 2:
            if truncation.strategy == ("only_first" if earlier else "only_second"):
                return self.encoder
            if truncation.strategy == "longest_first":
                # How a pair is cut depends on which of its texts has more ids.
                if not earlier:
                    return self.encoder
                enough = max(enough, int(earlier[0].lengths.max(initial=0)))
        return self.encoder.stopping_after(enough, truncation.side)

    def encode(self, texts: Texts) -> Encoded:
        return self._encode_columns(self.after_rules(texts))

    def phases(self) -> list[Phase]:
        if self.concurrency != "processes":
            return super().phases()
        is_compiled = self.encoder.concurrency == "threads"
        return [Phase(self.after_rules, False), Phase(self._encode_columns, is_compiled)]

    def _encode_columns(self, texts: Texts) -> Encoded:
        if len(texts.columns) > 2:
            raise InputError(
                f"A model's tokenizer takes one text column or a pair, not {len(texts.columns)}. "
                "Join some of the columns first."
            )
        columns: list[Spans] = []
        faulty_rows: set[int] = set()
        for column in texts.columns:
            encoder = self.encoder_after(columns, len(texts.columns), self._truncation)
            result = encoder.encode(Texts([column], first_row=texts.first_row))
            columns.append(Spans.of(result.ids, result.offsets))
            faulty_rows.update(result.faulty_rows)
        template = self.template(len(columns), texts.markers.eos)
        if self._truncation:
            columns = self._truncation.cut(columns, template)
        ids, offsets = template.fill(columns)
        if template != self.special_tokens(len(columns)):
            # A text that already ends in the end token doesn't get a second one.
            lengths, last = np.diff(offsets), offsets[1:] - 1
            twice = (lengths > 1) & (ids[last - 1] == ids[last])
            ids, offsets = np.delete(ids, last[twice]), offsets_of(lengths - twice)
        return Encoded(ids, offsets, self.vocabulary.itos, sorted(faulty_rows))

    def template(self, columns: int, eos: bool) -> Template:
        """The template for rows of so many columns. With `eos`, it ends in the end token."""
        template, end_id = self.special_tokens(columns), self.vocabulary.end_id
        return template.ending_in(end_id) if eos and end_id is not None else template


def require_model_inputs(engine: Engine) -> None:
    """Raises unless the rows that `engine` encodes can be given to a transformers model."""
    if not isinstance(engine, ModelEngine):
        raise InputError(
            "A model's inputs need FastTokenizer.from_hf(), or from_cubert() with a vocabulary."
        )
    if engine.name == "cubert" and engine.max_length is None:
        raise InputError(
            "This tokenizer's rows lack [CLS] and [SEP], which the model expects. "
            "Pass max_length= to from_cubert()."
        )
