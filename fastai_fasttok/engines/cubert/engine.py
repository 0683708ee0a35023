"""The engine for Python source code."""

from collections.abc import Sequence
from itertools import chain

from fastai_fasttok.engines.base import COMPILED_CHUNK_SIZE, Encoded, Engine
from fastai_fasttok.engines.cubert import decoding
from fastai_fasttok.engines.cubert.encoder import ChunkEncoder, NativeSettings
from fastai_fasttok.engines.cubert.settings import DEFAULT_MAPPINGS, SENTINEL, CubertSettings
from fastai_fasttok.engines.cubert.vocabulary import model_vocabulary
from fastai_fasttok.errors import InputError
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.reports.explanation import Token, Trace, Word
from fastai_fasttok.texts import Texts


class CubertEngine(Engine):
    """Lexes each column as a source of its own. fastai's markers never reach the lexer."""

    name = "cubert"
    reason = "the texts are Python source code"
    concurrency = "threads"
    chunk_size = COMPILED_CHUNK_SIZE

    def __init__(self, settings: CubertSettings, cache: WordCache | None = None) -> None:
        self._settings = settings
        self._options = NativeSettings(settings)
        self.cache = cache or WordCache()
        if settings.vocabulary is not None:
            self.takes_markers = False
            self.vocabulary = model_vocabulary(settings.vocabulary)

    def encode(self, texts: Texts) -> Encoded:
        with self.cache.use() as (pieces, tokens):
            ids, offsets, faulty_rows = ChunkEncoder(self._options, pieces, tokens).encode(texts)
        itos = tokens if self.vocabulary is None else self.vocabulary.itos
        return Encoded(ids, offsets, itos, faulty_rows)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = False) -> str:
        model = self.vocabulary
        assert model is not None
        itos = model.itos
        if skip_special_tokens:
            special = {model.pad_id, model.cls_id, model.sep_id, model.mask_id}
            ids = [number for number in ids if number not in special]
        for number in ids:
            if not 0 <= number < len(itos):
                raise InputError(f"{number} is not an id of this vocabulary of {len(itos):,}.")
        pieces = decoding.join_subwords(itos[number] for number in ids)
        return decoding.lay_out(decoding.join_pieces(pieces, self._settings.mappings))

    def trace(self, text: str) -> Trace:
        ids, _, itos, _ = self.encode(Texts([[text]]))
        has_subwords = self.vocabulary is not None
        # How a token ends if the next belongs to the same word.
        goes_on = SENTINEL + "_" * has_subwords
        words, tokens = [], []
        for token in map(itos.__getitem__, ids.tolist()):
            tokens.append(token)
            if "".join(tokens[-2:]).endswith(goes_on) or (has_subwords and token[-1:] != "_"):
                continue
            pieces = decoding.join_subwords(tokens) if has_subwords else tokens
            word = "".join(chain(*decoding.join_pieces(pieces, self._settings.mappings)))
            reason = ("subword" if has_subwords else "piece") * (len(tokens) > 1)
            words.append(Word(word, [Token(each, reason) for each in tokens]))
            tokens = []
        return Trace([], words, "boundary")

    def details(self) -> list[tuple[str, str]]:
        vocabulary, skip_kinds, reserved_words, max_piece_length, mappings = self._settings
        return [
            ("vocabulary", "" if vocabulary is None else f"{len(vocabulary):,} subwords"),
            ("skipped kinds", ", ".join(skip_kinds)),
            ("reserved words", " ".join(reserved_words)),
            ("longest piece", str(max_piece_length)),
            ("mappings", "" if mappings == DEFAULT_MAPPINGS else repr(mappings)),
        ]

    def describe_faults(self, count: int, first_row: int) -> str:
        return (
            f"{count:,} row(s) can't be lexed as Python and give CuBERT's error token in place of "
            f"their code; the first is row {first_row}. Look there for an unbalanced bracket, an "
            "unclosed string or inconsistent indentation, or drop these rows."
        )
