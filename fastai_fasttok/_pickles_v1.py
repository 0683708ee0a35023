"""fastai 1's part of `_pickles`."""

import importlib
from typing import Any

import numpy as np

from fastai_fasttok.errors import require_version

HOMES = {
    "_pickles_v1": "FrameRows NumberedRows SortishSampler unpack_rows",
    "v1.processor": "FastProcessor",
    "v1.rows": "CorpusRows unpickle_rows",
    "v1.sampling": "RowLength",
    "v1.vocab": "ModelVocab",
}
RELEASED = {
    "v1.frames": "FrameRows",
    "v1.processor": "FastProcessor",
    "v1.rows": "_unpickle=unpickle_rows",
    "v1.sampling": "RowLength SortishSampler",
    "v1.saving": "_unpack=unpack_rows",
    "v1.steps": "StockInputTokenizer=FastTokenizer",
    "v1.vocab": "ModelVocab",
}


def find(name: str) -> Any:
    return importlib.import_module("fastai_fasttok._pickles").find(name)


FrameRows = np.ndarray  # row numbers that nothing reads


class NumberedRows:
    """Rows of a corpus that were pickled by reference."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved data", state["version"], 1)
        self.__class__ = find("CorpusRows")
        vars(self).update({name: state[name] for name in ("corpus", "lookup", "rows")})


class SortishSampler:
    """A subclass of fastai's sampler that gave the same order."""

    def __new__(cls) -> Any:
        return object.__new__(importlib.import_module("fastai.text.data").SortishSampler)


def unpack_rows(version: int, ids: Any, lengths: Any) -> Any:
    return find("unpickle_rows")(version, ids, lengths, False)


def add_processor_defaults(processor: Any) -> None:
    """The attributes that versions 1 and 2 of a pickled `FastProcessor` may lack."""
    vars(processor).update(chunksize=10000, made_pairs=True, takes_written_bos=False, n_fields=None)
