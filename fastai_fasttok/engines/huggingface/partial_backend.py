"""Lets `tokenizers` encode a few texts without loading its whole model.

A model only ever uses tokens that are part of the text that it is given. A model of those tokens
alone, with the same scores or merges, therefore gives the same result, ties included. Such a
partial model loads in milliseconds, where all of XLM-R takes a second and 500 MB.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

import msgspec
import numpy as np

from fastai_fasttok.engines.huggingface import probes
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.stages import Stage, Stages
from fastai_fasttok.engines.huggingface.vocabulary import Tokens
from fastai_fasttok.native.id_arrays import Ids, Offsets

if TYPE_CHECKING:
    from fastai_fasttok.engines.huggingface._kernel import ByteLevelBPE, Unigram, WordModel

# The unit of cost is the time that `tokenizers` takes to load one token, which is also about the
# cost of one character of text. Making any tokenizer, however small, has this fixed cost.
_FIXED_COST = 1000
_LEAST_BUDGET = 20 * _FIXED_COST


class PartialBackend(Backend):
    """Uses partial models until they have cost as much as the whole one, and then loads that."""

    _models: _PartialModels | None = None

    def find_tokens_with(self, model: WordModel, stages: Stages, tokens: Tokens) -> None:
        with_model = functools.partial(
            probes.with_model,
            stages,
            split_special_tokens=self.splits_special_tokens,
            exact_scores=self.exact_scores,
        )
        self._models = _PartialModels(model, stages, tokens, self._text, with_model)

    def ids(self, texts: Sequence[str]) -> tuple[Ids, Offsets]:
        if (partial := self._partial_for(texts)) is None:
            return super().ids(texts)
        backend, whole_ids = partial
        ids, offsets = backend.ids(texts)
        return whole_ids[ids], offsets

    def with_offsets(self, texts: Sequence[str]) -> list[Any]:
        """Like `Backend.with_offsets`, but the encodings' ids may be those of a partial model."""
        partial = self._partial_for(texts)
        return super().with_offsets(texts) if partial is None else partial[0].with_offsets(texts)

    def _partial_for(self, texts: Sequence[str]) -> tuple[Backend, Ids] | None:
        # If the file's ids aren't simply 0, 1, 2..., `read_tokens` has loaded the whole model.
        if self._tokenizer is not None or self._models is None:
            return None
        return self._models.for_texts(texts)


class _Scored(msgspec.Struct):
    vocab: list[msgspec.Raw]


class _UnigramFile(msgspec.Struct):
    model: _Scored


class _PartialModels:
    def __init__(
        self,
        model: WordModel,
        stages: Stages,
        tokens: Tokens,
        text: str,
        with_model: Callable[[Stage], Backend],
    ) -> None:
        self._model, self._stages, self._tokens, self._text = model, stages, tokens, text
        self._with_model = with_model
        self._budget = max(len(tokens.itos), _LEAST_BUDGET)
        # These are made when first needed. There is no lock, since a fork could inherit it, so two
        # threads may both make them.
        self._bytes_tokenizer: Backend | None = None
        self._scored: tuple[list[msgspec.Raw], set[int]] | None = None

    def for_texts(self, texts: Sequence[str]) -> tuple[Backend, Ids] | None:
        """A partial tokenizer for `texts` and a map from its ids to the whole model's, or None."""
        self._budget -= _FIXED_COST + sum(map(len, texts))
        if self._budget < 0:
            return None
        choose = {"WordPiece": self._word_piece, "BPE": self._byte_pairs, "Unigram": self._unigram}
        if (chosen := choose[self._stages.model_type](self._model_input(texts))) is None:
            return None
        ids, changes = chosen
        self._budget -= len(ids)
        backend = self._with_model(self._stages.model | changes)
        # `tokenizers` numbers the added tokens that its model lacks.
        added_ids = {token.content: i for i, token in self._tokens.added.items()}
        added = {i: added_ids[token.content] for i, token in backend.added_tokens().items()}
        whole_ids = np.zeros(max(len(ids), max(added, default=0) + 1), np.int32)
        whole_ids[: len(ids)] = ids
        whole_ids[list(added)] = list(added.values())
        return backend, whole_ids

    def _model_input(self, texts: Sequence[str]) -> str:
        """The texts as the model gets them: normalized, pre-tokenized, and joined end to end."""
        is_bytes = self._stages.model_type == "BPE"
        if self._bytes_tokenizer is None:
            model = probes.byte_level(self._stages) if is_bytes else probes.BYTES_AS_IDS
            self._bytes_tokenizer = self._with_model(model)
        ids = self._bytes_tokenizer.ids(texts)[0]
        data = ids[ids < 256].astype(np.uint8).tobytes()  # the others are added tokens
        if is_bytes:
            return data.decode("latin-1").translate(probes.BYTE_CHARACTERS)
        return data.decode(errors="ignore")  # an added token may look like <0x80>

    def _word_piece(self, text: str) -> tuple[list[int], Stage]:
        model = self._stages.model
        first = self._model.tokens.ids_within(text)
        later = self._model.tokens.ids_within(text, model["continuing_subword_prefix"])
        ids = sorted({*first, *later, model["vocab"][model["unk_token"]]})
        return ids, {"vocab": self._numbered(ids)}

    def _byte_pairs(self, text: str) -> tuple[list[int], Stage] | None:
        model, vocab = self._stages.model, self._stages.model["vocab"]
        found = self._model.tokens.ids_within(text)
        if missing := {character for character in set(text) if character not in vocab}:
            if model.get("unk_token") or model.get("byte_fallback"):
                return None
            # `tokenizers` drops a byte that has no token, and its neighbours may then merge.
            found |= self._model.tokens.ids_within("".join(c for c in text if c not in missing))
        required = (*probes.BYTE_CHARACTERS, model.get("unk_token"))
        ids = sorted(found.union(vocab[token] for token in required if token in vocab))
        merged_ids = np.frombuffer(cast("ByteLevelBPE", self._model).ids_by_rank(), np.int32)
        is_found = np.zeros(len(vocab), bool)
        is_found[list(found)] = True
        merges = [model["merges"][rank] for rank in np.flatnonzero(is_found[merged_ids])]
        return ids, {"vocab": self._numbered(ids), "merges": merges}

    def _unigram(self, text: str) -> tuple[list[int], Stage]:
        if self._scored is None:
            self._scored = self._read_scores()
        entries, always = self._scored
        ids = sorted(always | self._model.tokens.ids_within(text))
        unk_id = self._stages.model.get("unk_id")
        unk_id = None if unk_id is None else ids.index(unk_id)
        return ids, {"vocab": [entries[i] for i in ids], "unk_id": unk_id}

    def _read_scores(self) -> tuple[list[msgspec.Raw], set[int]]:
        """Each token's entry, and the ids that every partial model needs."""
        # The JSON is kept verbatim, since `tokenizers` may round a reformatted score differently.
        entries = msgspec.json.decode(self._text, type=_UnigramFile).model.vocab
        model = self._stages.model
        # An unknown character's score is derived from the lowest score.
        always = {cast("Unigram", self._model).rarest_id, model.get("unk_id") or 0}
        if model.get("byte_fallback"):
            always |= self._model.tokens.ids_within("".join(probes.BYTE_TOKENS))
        return entries, always

    def _numbered(self, ids: list[int]) -> dict[str, int]:
        return {self._tokens.itos[whole_id]: i for i, whole_id in enumerate(ids)}
