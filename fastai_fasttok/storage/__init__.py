"""Stores corpora and arrays on disk. `cache_dir` keeps its results in the same format."""

from typing import TYPE_CHECKING, Any

from fastai_fasttok import _pickles
from fastai_fasttok.core.stored_corpus import load_corpus, save_corpus
from fastai_fasttok.store.arrays import load_arrays, save_arrays

if TYPE_CHECKING:
    from fastai_fasttok.files.streaming import encode_files

__all__ = ["encode_files", "load_arrays", "load_corpus", "save_arrays", "save_corpus"]
_pickles.publish(globals())


def __getattr__(name: str) -> Any:
    # `encode_files` is imported lazily: pyarrow's readers take longer to load than a corpus does.
    if name == "encode_files":
        from fastai_fasttok.files.streaming import encode_files

        _pickles.publish({**globals(), name: encode_files})
        return encode_files
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
