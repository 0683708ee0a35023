"""Chooses the way from a column of texts to bare ids, without boundary tokens or truncation."""

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.huggingface.backend import Backend
from fastai_fasttok.engines.huggingface.stages import Dependent, Stages
from fastai_fasttok.native import compiled
from fastai_fasttok.texts import Texts


class BatchEncoder(Engine):
    """Hands whole texts to the library."""

    name = "Hugging Face batches"
    concurrency = "none"
    chunk_size = 1 << 18

    def __init__(self, backend: Backend, reason: str) -> None:
        self.reason = reason
        self._backend = backend
        backend.load()

    def encode(self, texts: Texts) -> Encoded:
        with self._backend.naming_the_row(texts):
            return Encoded(*self._backend.ids(texts.strings()), [])


def choose_encoder(stages: Stages, backend: Backend) -> Engine:
    try:
        cuts = stages.cuts()
    except Dependent as reason:
        return BatchEncoder(backend, str(reason))
    if not compiled.available():
        return BatchEncoder(backend, compiled.MISSING)
    from fastai_fasttok.engines.huggingface.word_encoder import WordEncoder

    return WordEncoder(stages, cuts, backend)
