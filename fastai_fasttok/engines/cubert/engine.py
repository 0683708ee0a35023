"""The engine for Python source code."""

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.cubert._kernel import ChunkEncoder, NativeSettings
from fastai_fasttok.engines.cubert.settings import DEFAULT_MAPPINGS, CubertSettings
from fastai_fasttok.engines.cubert.vocabulary import model_vocabulary
from fastai_fasttok.engines.model_rows import SPECIAL, Template
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts


class CubertEngine(Engine):
    """Lexes each column as a separate source file. fastai's markers never reach the lexer."""

    name = "cubert"
    reason = "the texts are Python source code"
    concurrency = "threads"

    def __init__(self, settings: CubertSettings) -> None:
        self._settings = settings
        self._options = NativeSettings(settings)
        self.cache = WordCache()
        if settings.vocabulary is not None:
            self.takes_markers = False
            self.vocabulary = model_vocabulary(settings.vocabulary)

    def limit_cache(self, max_bytes: int) -> None:
        self.cache = WordCache(max_bytes)

    def encode(self, texts: Texts) -> Encoded:
        with self.cache.use() as (pieces, tokens):
            ids, offsets, faulty_rows = ChunkEncoder(self._options, pieces, tokens).encode(texts)
        itos = tokens if self.vocabulary is None else self.vocabulary.itos
        return Encoded(ids, offsets, itos, faulty_rows)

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


class CubertModelEngine(ModelEngine):
    """Without `max_length`, only `encode_padded` adds [CLS] and [SEP]; `encode` doesn't."""

    def __init__(self, encoder: CubertEngine, max_length: int | None) -> None:
        assert encoder.vocabulary is not None
        inputs = ["token_type_ids", "attention_mask"]
        super().__init__(encoder, encoder.vocabulary, inputs, max_length)
        self.takes_eos = max_length is not None

    def special_tokens(self, columns: int) -> Template:
        cls, sep = self.vocabulary.cls_id, self.vocabulary.sep_id
        if cls is None or sep is None:
            raise InputError(
                "This vocabulary lacks [CLS]_ or [SEP]_, which a model's rows start and end with. "
                "Pass the vocabulary file that came with the model."
            )
        if columns == 1:
            return Template([SPECIAL, 0, SPECIAL], [cls, 0, sep], [0, 0, 0])
        return Template([SPECIAL, 0, SPECIAL, 1, SPECIAL], [cls, 0, sep, 0, sep], [0, 0, 0, 1, 1])

    def encode(self, texts: Texts) -> Encoded:
        return self.encoder.encode(texts) if self.max_length is None else super().encode(texts)

    def details(self) -> list[tuple[str, str]]:
        return [*self.encoder.details(), ("max_length", str(self.max_length or ""))]
