"""Each token's characters and word: by a compiled aligner, or else from the library."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.huggingface.backend import Backend, has_offsets, version
from fastai_fasttok.engines.huggingface.characters import Characters
from fastai_fasttok.engines.huggingface.outline import Tokens
from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.engines.models.layout import Located
from fastai_fasttok.errors import InputError
from fastai_fasttok.native import compiled
from fastai_fasttok.texts import Texts

# The library's encodings take about a hundred bytes a token, so it gets few rows at a time.
_ROWS_AT_ONCE = 256


class Locator:
    def __init__(
        self, stages: Stages, backend: Backend, tokens: Tokens, unk_id: int | None
    ) -> None:
        self._stages, self._backend = stages, backend
        self._make_aligner = _choose_aligner(
            stages, backend, tokens, -1 if unk_id is None else unk_id
        )
        is_bytes = stages.splitters and stages.splitters[-1]["type"] == "ByteLevel"
        self._knows_words = not is_bytes or stages.splits_as_gpt2

    def locate(self, texts: Texts, ids: Ids, offsets: Offsets, needs_words: bool) -> Located:
        # For each token: its start, end and word, and the spaces that it starts and ends with.
        places = np.zeros((len(ids), 5), np.int32)
        strings, rows = texts.strings(), list(range(len(texts)))
        if self._make_aligner and (self._knows_words or not needs_words):
            rows = self._make_aligner().run(strings, ids, offsets, places, needs_words)
        if rows and not has_offsets():
            raise InputError(
                f"The tokens of row {texts.first_row + rows[0]} can't be traced to its text "
                f"without the library, and tokenizers {version()} doesn't trace them. "
                "Run: pip install 'tokenizers<1'"
            )
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            encodings = self._backend.with_offsets([strings[row] for row in some])
            for row, encoding in zip(some, encodings, strict=True):
                if len(encoding):
                    places[offsets[row] : offsets[row + 1]] = _places_in(encoding)
        spans = openings = places[:, :2]
        for stage in self._stages.trimmers:
            # Such a stage takes one space at the start of a text for one that was added.
            adds_space = stage.get("add_prefix_space", True)
            kept = (places[:, 3] == 1) & adds_space
            spans = _trim(spans, places, kept & (spans[:, 0] == 0))
            openings = _trim(openings, places, kept) if adds_space else spans
        return Located(spans, openings, places[:, 2])


def _places_in(encoding: Any) -> list[tuple[int, ...]]:
    tokens = (token.replace("Ġ", " ") for token in encoding.tokens)
    return [
        (*span, word, len(token) - len(token.lstrip()), len(token) - len(token.rstrip()))
        for span, word, token in zip(encoding.offsets, encoding.word_ids, tokens, strict=True)
    ]


def _trim(spans: Ids, places: Ids, keeps_leading: NDArray[np.bool_]) -> Ids:
    (starts, ends), trailing = spans.T, places[:, 4]
    starts = np.minimum(starts + np.where(keeps_leading, 0, places[:, 3]), ends)
    ends = np.where(ends >= trailing, np.maximum(ends - trailing, starts), ends)
    return np.stack([starts, ends], axis=1)


def _choose_aligner(
    stages: Stages, backend: Backend, tokens: Tokens, unk_id: int
) -> Callable[[], Any] | None:
    if not (stages.splitters and stages.normalizes_locally and compiled.available()):
        return None
    if any(stage["type"] == "Replace" for stage in stages.normalizers[:-1]):
        return None  # a later stage may make new runs of spaces
    from fastai_fasttok.engines.huggingface import _kernel

    characters = Characters(stages)
    added = {
        number: (token, characters.normalize(token.content))
        for number, token in tokens.added.items()
        if not (token.special and backend.splits_special_tokens)
    }
    common = _kernel.Alphabet(characters), tokens.itos, added
    kinds = [stage["type"] for stage in stages.splitters]
    match stages.model_type, *kinds:
        case "BPE", *_, "ByteLevel" if stages.keeps_every_character:
            return partial(_kernel.ByteAligner, *common, kinds[0] == "Digits")
        case _ if stages.trimmers:
            return None
        case "WordPiece", "BertPreTokenizer" if stages.model["continuing_subword_prefix"] == "##":
            return partial(_kernel.WordPieceAligner, *common, unk_id)
        case ("Unigram", "Metaspace") | ("Unigram", "WhitespaceSplit", "Metaspace"):
            last, drops = stages.splitters[-1], stages.drops_whitespace
            joins = any(stage["type"] == "Replace" for stage in stages.normalizers)
            if last.get("split", True):
                mark = last["replacement"]
                return partial(_kernel.MetaspaceAligner, *common, unk_id, mark, drops, joins)
    return None
