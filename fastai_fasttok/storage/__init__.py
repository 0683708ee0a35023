"""Corpora on disk: the stored format, the cache, and files streamed into shards."""

from fastai_fasttok.storage.cache import cached_corpus
from fastai_fasttok.storage.stored import load_corpus, save_corpus

__all__ = ["cached_corpus", "load_corpus", "save_corpus"]
