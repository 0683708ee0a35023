"""Two ways from a column of texts to bare ids, without boundary tokens or truncation."""

from typing import Any

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.huggingface.library import Library
from fastai_fasttok.texts import Texts


class BatchEncoder(Engine):
    """Hands whole texts to the library."""

    name = "Hugging Face batches"
    concurrency = "none"
    chunk_size = 1 << 18

    def __init__(self, library: Library, reason: str) -> None:
        self.reason = reason
        self._library = library

    def encode(self, texts: Texts) -> Encoded:
        return Encoded(*self._library.ids(texts.strings()), [])


def choose_encoder(config: dict[str, Any], library: Library) -> Engine:
    return BatchEncoder(library, "its words aren't known to encode independently")
