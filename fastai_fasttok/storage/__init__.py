"""Corpora on disk: the stored format, the cache, and files streamed into shards."""

from typing import TYPE_CHECKING, Any

from fastai_fasttok.storage.cache import cached_corpus
from fastai_fasttok.storage.stored import load_corpus, save_corpus

if TYPE_CHECKING:
    from fastai_fasttok.storage.streaming import encode_files

__all__ = ["cached_corpus", "encode_files", "load_corpus", "save_corpus"]


def __getattr__(name: str) -> Any:
    # Importing pyarrow's readers takes longer than opening a corpus does.
    if name == "encode_files":
        from fastai_fasttok.storage.streaming import encode_files

        return encode_files
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
