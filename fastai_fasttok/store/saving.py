"""Writes rows of ids, their tokens and their columns as a stored corpus."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.recipe import Origin, Recipe
from fastai_fasttok.store import arrow_files, files, folder
from fastai_fasttok.texts import Markers

SHARD_TOKENS = 1 << 26


def write_corpus(
    path: Path,
    parts: Iterable[tuple[Ids, Offsets]],
    itos: Sequence[str],
    counts: NDArray[np.int64],
    columns: Any,
    recipe: Recipe | None,
    markers: Markers,
    origin: Origin,
) -> None:
    for field in () if columns is None else columns.schema:
        if pa.types.is_dictionary(field.type) and "extension" in str(field.type):
            raise InputTypeError(
                f"Column {field.name!r} has categories that Arrow can't read back, such as the "
                "intervals of pd.cut. Convert it with astype(str)."
            )
    with folder.writing(path) as unfinished:
        try:
            shards, row = [], 0
            for number, (ids, offsets) in enumerate(_shards_of(parts)):
                labels = None if columns is None else columns.slice(row, len(offsets) - 1)
                shards.append(arrow_files.write_shard(unfinished, number, ids, offsets, labels))
                row += len(offsets) - 1
            vocabulary = arrow_files.write_vocabulary(unfinished, itos, counts)
            folder.commit(path, shards, vocabulary, recipe, markers, origin)
        finally:
            # Nothing here is worth resuming from, and the disk may be full.
            files.delete(unfinished)


def _shards_of(parts: Iterable[tuple[Ids, Offsets]]) -> Iterator[tuple[Ids, Offsets]]:
    for ids, offsets in parts:
        cuts = np.searchsorted(offsets, np.arange(SHARD_TOKENS, len(ids), SHARD_TOKENS))
        for start, stop in pairwise([0, *sorted({*cuts.tolist(), len(offsets) - 1})]):
            yield ids[offsets[start] : offsets[stop]], offsets[start : stop + 1] - offsets[start]
