"""A SentencePiece model: its stored form, the library's calls, and whether it splits by the word.

A model is a protocol buffer, whose fields `sentencepiece_model.proto` numbers. `protobuf` is not
a dependency of sentencepiece, and the few fields that matter here need only the wire format.
"""

import base64
import functools
import math
import string
import struct
from collections.abc import Iterator
from typing import Any

from fastai_fasttok.errors import MissingDependency

_PIECE, _TRAINER, _NORMALIZER, _TEST_TEXTS, _DENORMALIZER = 1, 2, 3, 4, 5
_PATHS = {_TRAINER: (1, 2, 54), _NORMALIZER: (6,), _DENORMALIZER: (6,)}
_MODEL_TYPE, _BYTE_FALLBACK = 3, 35  # of the trainer
_NAME, _CHARACTER_MAP = 1, 2  # of the normalizer
_TEXT, _SCORE, _ROLE = 1, 2, 3  # of a piece
_UNIGRAM, _BPE = 1, 2
_NORMAL, _USER_DEFINED, _UNUSED = 1, 4, 5
# These replace each whitespace character on its own, and put ▁ nowhere.
_STOCK_NORMALIZERS = (b"nmt_nfkc", b"nfkc", b"nmt_nfkc_cf", b"nfkc_cf", b"identity")
_FIRST_AS_BYTES = 1 << 3 | 2  # the key of field 1, when a size and that many bytes follow
_read_float = struct.Struct("<f").unpack
_PRINTABLE = string.ascii_letters + string.digits + string.punctuation


def library() -> Any:
    try:
        import sentencepiece
    except ImportError as error:
        raise MissingDependency(
            "This tokenizer has a SentencePiece model. Run: pip install sentencepiece"
        ) from error
    return sentencepiece


@functools.lru_cache(maxsize=4)
def stored_form(model: bytes) -> str:
    """The model as text, without the paths and the sample texts that training left in it."""
    kept = []
    for number, value, field in _fields(model):
        if number in _PATHS:
            parts = (part for inner, _, part in _fields(value) if inner not in _PATHS[number])
            kept.append(_field(number, b"".join(parts)))
        elif number != _TEST_TEXTS:
            kept.append(field)
    return base64.b64encode(b"".join(kept)).decode()


class Model:
    """The model that `stored_form` gave. The empty one, which is untrained, splits nothing."""

    def __init__(self, stored: str) -> None:
        self._data = base64.b64decode(stored)
        self.processor = library().SentencePieceProcessor(model_proto=self._data)

    def split(self, texts: list[str]) -> list[list[str]]:
        if not self._data:
            return [[text] for text in texts]
        if len(texts) < 8:  # the library starts a thread for each batch
            return list(map(self.processor.EncodeAsPieces, texts))
        return list(self.processor.EncodeAsPieces(texts, num_threads=1))

    def split_one(self, text: str) -> list[str]:
        # The library refuses a lone surrogate. The kernel replaces it in the same way.
        return self.split([text.encode(errors="surrogatepass").decode(errors="replace")])[0]

    def normalize(self, word: str) -> str | None:
        """A word or a run of whitespace as the model sees it, or None if its neighbours matter."""
        if word.isspace():
            return "" if self.processor.Normalize(f"a{word}a") == "▁a▁a" else None
        # The library drops a ▁ at the end of its text.
        return None if "▁" in word else str(self.processor.Normalize(word))

    @functools.cached_property
    def by_word(self) -> dict[str, Any] | str:
        """The arguments of the kernel's `PieceModel`, or why the model needs whole rows."""
        fields = [(number, value) for number, value, _ in _fields(self._data)]
        trainer, normalizer = (
            _message(b"".join(value for number, value in fields if number == wanted))
            for wanted in (_TRAINER, _NORMALIZER)
        )
        kind = trainer.get(_MODEL_TYPE, _UNIGRAM)
        if not self._data or kind not in (_UNIGRAM, _BPE):
            return "the model is neither Unigram nor BPE"
        if not hasattr(self.processor, "Normalize"):
            return "sentencepiece is older than 0.2"
        if normalizer.get(_CHARACTER_MAP) and normalizer.get(_NAME) not in _STOCK_NORMALIZERS:
            return "the model has its own normalization rules"
        if self.processor.Normalize(" a  a ") != "▁a▁a":
            return "the model doesn't start each word with one ▁"
        scores = {}
        for text, score, role in (_piece(value) for number, value in fields if number == _PIECE):
            if role == _NORMAL and -math.inf < score <= 0:
                scores[text] = score
            elif role == _USER_DEFINED and text.split() == [text]:
                scores[text] = math.inf
            elif role in (_NORMAL, _USER_DEFINED, _UNUSED) or len(text) == 1:
                return f"the model's piece {text!r} is unusual"
        if "▁" not in scores or any("▁" in text[1:] for text in scores):
            return "the model's pieces can span words"
        return {
            "scores": scores,
            "is_bpe": kind == _BPE,
            "has_byte_fallback": bool(trainer.get(_BYTE_FALLBACK)),
            "keeps_ascii": self.processor.Normalize(_PRINTABLE) == "▁" + _PRINTABLE,
        }


# Tokenizers that differ only in their rules share the model, which takes a while to load.
load = functools.lru_cache(maxsize=4)(Model)


def _piece(data: bytes) -> tuple[str, float, int]:
    if data[0] == _FIRST_AS_BYTES and data[1] + 7 == len(data) < 0x80:  # a text and a score
        return data[2:-5].decode(), _read_float(data[-4:])[0], _NORMAL
    piece = _message(data)
    score = _read_float(piece.get(_SCORE, bytes(4)))[0]
    return piece[_TEXT].decode(), score, piece.get(_ROLE, _NORMAL)


def _message(data: bytes) -> dict[int, Any]:
    return {number: value for number, value, _ in _fields(data)}


def _fields(data: bytes) -> Iterator[tuple[int, Any, bytes]]:
    """Each field's number, its value as an integer or as bytes, and all of its bytes."""
    position, end = 0, len(data)
    while (start := position) < end:
        if data[start] == _FIRST_AS_BYTES and (size := data[start + 1]) < 0x80:  # most pieces
            position += size + 2
            yield 1, data[start + 2 : position], data[start:position]
            continue
        key, position = _varint(data, position)
        value: Any
        if key & 7 in (0, 2):
            value, position = _varint(data, position)
        if key & 7:
            size = value if key & 7 == 2 else 4 if key & 7 == 5 else 8
            value, position = data[position : position + size], position + size
        yield key >> 3, value, data[start:position]


def _varint(data: bytes, position: int) -> tuple[int, int]:
    if (byte := data[position]) < 0x80:
        return byte, position + 1
    rest, end = _varint(data, position + 1)
    return byte & 0x7F | rest << 7, end


def _field(number: int, value: bytes) -> bytes:
    header, size = [number << 3 | 2], len(value)
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + value
