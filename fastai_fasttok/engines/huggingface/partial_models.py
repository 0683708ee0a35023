"""Lets `tokenizers` encode a few texts without loading its whole Unigram model.

A model only ever uses tokens that are part of the text that it is given. A model of those tokens
alone, with the same scores, therefore gives the same result, ties included. Such a partial model
loads in milliseconds, where all of XLM-R takes a second and 500 MB. Ordinary texts have ties, which
only `tokenizers` can decide; the other kinds of model seldom need it, and load much sooner.
"""

from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from fastai_fasttok.engines.huggingface import _kernel, probes
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.engines.huggingface.vocabulary import Tokens
from fastai_fasttok.native.id_arrays import Ids

# The unit of cost is the time that `tokenizers` takes to load one token, which is also about the
# cost of one character of text. Making any tokenizer, however small, has this fixed cost.
_FIXED_COST = 1000
_LEAST_BUDGET = 20 * _FIXED_COST


class _Scored(msgspec.Struct):
    # The JSON is kept verbatim, since `tokenizers` may round a reformatted score differently.
    vocab: list[msgspec.Raw]


class _UnigramFile(msgspec.Struct):
    model: _Scored


class PartialModels:
    """Makes partial models until they have cost as much as loading `whole` would."""

    def __init__(
        self, whole: Backend, model: _kernel.Unigram, stages: Stages, tokens: Tokens
    ) -> None:
        self._text, self._model, self._stages = whole.text, model, stages
        self._with_model = partial(
            probes.with_model,
            stages,
            split_special_tokens=whole.splits_special_tokens,
            exact_scores=whole.exact_scores,
        )
        self._bytes_tokenizer = self._with_model(probes.BYTES_AS_IDS)
        self._budget = max(len(tokens.itos), _LEAST_BUDGET)
        # Read when first needed. There is no lock, since a fork could inherit it.
        self._entries: list[msgspec.Raw] = []
        size = len(stages.model["vocab"])
        # `tokenizers` numbers the added tokens that its model lacks after the model's own.
        self._later_ids = range(size, len(tokens.itos))
        # An unknown character's score is derived from the lowest score.
        self._always = {model.rarest_id, stages.model.get("unk_id") or 0}
        self._always.update(number for number in tokens.added if number < size)
        if stages.model.get("byte_fallback"):
            self._always |= model.tokens.ids_within("".join(probes.BYTE_TOKENS))

    def for_texts(self, texts: Sequence[str]) -> tuple[Backend, Ids] | None:
        """A partial tokenizer for `texts` and a map from its ids to the whole model's, or None."""
        self._budget -= _FIXED_COST + sum(map(len, texts))
        if self._budget < 0:
            return None
        ids = sorted(self._always | self._model.tokens.ids_within(self._model_input(texts)))
        self._budget -= len(ids)
        if not self._entries:
            self._entries = msgspec.json.decode(self._text, type=_UnigramFile).model.vocab
        model = self._stages.model | {"vocab": [self._entries[number] for number in ids]}
        if model.get("unk_id") is not None:
            model["unk_id"] = ids.index(model["unk_id"])
        return self._with_model(model), np.array([*ids, *self._later_ids], np.int32)

    def _model_input(self, texts: Sequence[str]) -> str:
        """The texts as the model gets them: normalized, pre-tokenized, and joined end to end."""
        ids = self._bytes_tokenizer.ids(texts)[0]
        data = ids[ids < 256].astype(np.uint8).tobytes()  # the others are added tokens
        return data.decode(errors="ignore")  # an added token may look like <0x80>
