"""Chooses the way from a column of texts to bare ids, without boundary tokens or truncation."""

from fastai_fasttok import compiled
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.huggingface.library import Library
from fastai_fasttok.engines.huggingface.pipeline import Dependent, Pipeline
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
        with self._library.naming_the_row(texts):
            return Encoded(*self._library.ids(texts.strings()), [])


def choose_encoder(pipeline: Pipeline, library: Library) -> Engine:
    try:
        cuts = pipeline.cuts()
    except Dependent as reason:
        return BatchEncoder(library, str(reason))
    if not compiled.available():
        return BatchEncoder(library, compiled.MISSING)
    from fastai_fasttok.engines.huggingface.words import WordEncoder

    return WordEncoder(pipeline, cuts, library)
