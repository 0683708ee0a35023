"""Stores a model's padded inputs in one Arrow IPC file, which is memory-mapped when loaded."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from fastai_fasttok.errors import FormatError, InputError, InputTypeError, require_version
from fastai_fasttok.store.arrow_files import map_file, write_batch
from fastai_fasttok.store.files import absolute, flush, replace_mapped, scratch_file

FORMAT_VERSION = 1
_KEY = b"fastai_fasttok.arrays"
Arrays = dict[str, NDArray[Any]]


def save_arrays(arrays: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Store named arrays, such as the result of `encode_padded`, in one Arrow IPC file.

    Args:
        arrays: Arrays of integers or floats, by name. All must have the same number of rows.
        path: The file to write. An existing file is replaced, and missing folders are made.
    """
    checked = {str(name): _checked(name, values) for name, values in arrays.items()}
    if len({len(array) for array in checked.values()}) != 1:
        rows = {name: len(array) for name, array in checked.items()}
        raise InputError(f"The arrays must have the same number of rows, not {rows}.")
    about = json.dumps({"version": FORMAT_VERSION, "checksum": _checksum(checked)})
    columns = {name: _as_column(array) for name, array in checked.items()}
    batch = pa.RecordBatch.from_pydict(columns, metadata={_KEY: about})
    path = absolute(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_file(path.parent) as scratch:
        write_batch(scratch, batch)
        flush(scratch)
        replace_mapped(scratch, path)


def load_arrays(path: str | os.PathLike[str]) -> Arrays:
    """Open the file that `save_arrays` wrote at `path`, and return its numpy arrays by name.

    The arrays are memory-mapped and read-only. The file is read once, to verify its checksum.
    """
    path = absolute(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Pass the path that save_arrays was given.")
    damaged = FormatError(f"{path} is damaged, or is not from save_arrays. Store the arrays again.")
    try:
        batch = pa.ipc.open_file(map_file(path)).get_batch(0)
        about = json.loads(batch.schema.metadata[_KEY])
        version, checksum = about["version"], about["checksum"]
        batch.validate()
        arrays = {name: _as_array(batch[name]) for name in batch.schema.names}
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise damaged from error
    require_version(str(path), version, FORMAT_VERSION)
    if _checksum(arrays) != checksum:
        raise damaged
    return arrays


def _checked(name: str, values: Any) -> NDArray[Any]:
    array = np.asarray(values)
    if array.ndim == 0 or array.dtype.kind not in "iuf":
        raise InputTypeError(f"{name!r} is not an array of integers or floats. Convert it.")
    return np.ascontiguousarray(array)


def _as_column(array: NDArray[Any]) -> Any:
    column = pa.array(array.ravel())
    for axis in reversed(range(1, array.ndim)):
        kind = pa.list_(column.type, array.shape[axis])
        length = math.prod(array.shape[:axis])
        column = pa.Array.from_buffers(kind, length, [None], children=[column])
    return column


def _as_array(column: Any) -> NDArray[Any]:
    shape = [len(column)]
    while pa.types.is_fixed_size_list(column.type):
        shape.append(column.type.list_size)
        column = column.values
    array: NDArray[Any] = column.to_numpy().reshape(shape)
    return array


def _checksum(arrays: Arrays) -> str:
    digest = xxhash.xxh3_64()
    for name, array in arrays.items():
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()
