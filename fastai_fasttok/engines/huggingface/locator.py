"""Finds each token's offsets and word id, with a compiled aligner or else with `tokenizers`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.engines.huggingface.backend import Backend, has_offsets, version
from fastai_fasttok.engines.huggingface.stages import METASPACE, Stages
from fastai_fasttok.engines.huggingface.vocabulary import Tokens
from fastai_fasttok.engines.model_rows import Located
from fastai_fasttok.errors import InputError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.texts import Texts

if TYPE_CHECKING:
    from fastai_fasttok.engines.huggingface._kernel import Aligner

# An `Encoding` takes about a hundred bytes a token, so `tokenizers` gets few rows at a time.
_ROWS_AT_ONCE = 256


class Locator:
    def __init__(
        self, stages: Stages, backend: Backend, tokens: Tokens, unk_id: int | None, alphabet: Any
    ) -> None:
        """`alphabet` is the compiled model's, if there is one, so that its table is reused."""
        self._stages, self._backend = stages, backend
        self._make_aligner = None
        if aligner := _choose_aligner(stages, tokens):
            from fastai_fasttok.engines.huggingface._kernel import Alphabet

            alphabet = alphabet or Alphabet(stages)
            added = {
                number: (token, alphabet.characters.normalize(token.content))
                for number, token in tokens.added.items()
                if not (token.special and backend.splits_special_tokens)
            }
            unk_id = -1 if unk_id is None else unk_id
            self._make_aligner = partial(aligner, stages, alphabet, tokens.itos, added, unk_id)
        is_bytes = stages.last_pre_tokenizer.get("type") == "ByteLevel"
        self._knows_words = not is_bytes or stages.splits_as_gpt2

    def locate(self, texts: Texts, ids: Ids, offsets: Offsets, needs_words: bool) -> Located:
        # For each token: its start, end and word, and the spaces that it starts and ends with.
        found = np.zeros((len(ids), 5), np.int32)
        strings, rows = texts.strings(), list(range(len(texts)))
        if self._make_aligner and (self._knows_words or not needs_words):
            rows = self._make_aligner().run(strings, ids, offsets, found, needs_words)
        if rows and not has_offsets():
            raise InputError(
                f"The offsets of row {texts.first_row + rows[0]} have to come from tokenizers, but "
                f"tokenizers {version()} doesn't give offsets. "
                'Run: pip install "tokenizers<1"'
            )
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            encodings = self._backend.with_offsets([strings[row] for row in some])
            for row, encoding in zip(some, encodings, strict=True):
                if len(encoding):
                    found[offsets[row] : offsets[row + 1]] = _offsets_in(encoding)
        spans = openings = found[:, :2]
        for stage in self._stages.trimmers:
            # Such a post-processor assumes that one space at the start of a text was added.
            adds_space = stage.get("add_prefix_space", True)
            kept = (found[:, 3] == 1) & adds_space
            spans = _trim(spans, found, kept & (spans[:, 0] == 0))
            openings = _trim(openings, found, kept) if adds_space else spans
        return Located(spans, openings, found[:, 2])


def _offsets_in(encoding: Any) -> list[tuple[int, ...]]:
    tokens = (token.replace("Ġ", " ") for token in encoding.tokens)
    return [
        (*span, word, len(token) - len(token.lstrip()), len(token) - len(token.rstrip()))
        for span, word, token in zip(encoding.offsets, encoding.word_ids, tokens, strict=True)
    ]


def _trim(spans: Ids, found: Ids, keeps_leading: NDArray[np.bool_]) -> Ids:
    (starts, ends), trailing = spans.T, found[:, 4]
    starts = np.minimum(starts + np.where(keeps_leading, 0, found[:, 3]), ends)
    ends = np.where(ends >= trailing, np.maximum(ends - trailing, starts), ends)
    return np.stack([starts, ends], axis=1)


def _choose_aligner(stages: Stages, tokens: Tokens) -> "type[Aligner] | None":
    if not (stages.pre_tokenizers and stages.normalizes_locally and compiled.available()):
        return None
    if any(stage["type"] == "Replace" for stage in stages.normalizers[:-1]):
        return None  # a later stage may make new runs of spaces
    normalized = "".join(token.content for token in tokens.added.values() if token.normalized)
    if stages.joins_spaces and any(map(str.isspace, normalized)):
        return None  # such a token may stand for a longer run of spaces than its own
    if stages.normalizers and METASPACE in normalized:
        return None  # a normalizer may make a space of it, which the token then spans
    from fastai_fasttok.engines.huggingface import _kernel

    match stages.model_type, *(stage["type"] for stage in stages.pre_tokenizers):
        case "BPE", *_, "ByteLevel" if stages.keeps_every_character:
            return _kernel.ByteAligner
        case _ if stages.trimmers:
            return None
        case "WordPiece", "BertPreTokenizer" if stages.model["continuing_subword_prefix"] == "##":
            return _kernel.WordPieceAligner
        case ("Unigram", "Metaspace") | ("Unigram", "WhitespaceSplit", "Metaspace"):
            if stages.last_pre_tokenizer.get("split", True):
                return _kernel.MetaspaceAligner
    return None
