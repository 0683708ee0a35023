"""Arrays of row indices in place of fastai's lists, and fastai's shuffles computed on them."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.native import compiled

from fastai.data.core import L, mask2idxs

Indices = NDArray[np.int64]
_BATCHES_SORTED_TOGETHER = 50


class LazyIndices(L):  # type: ignore[misc]
    """An `L` of indices or of lists of indices, held as `arrays` until its `items` are needed."""

    arrays: Any = None

    def __init__(self, arrays: Indices | list[Indices]) -> None:
        self.arrays = arrays

    def _as_lists(self) -> Any:
        if (arrays := self.arrays) is None:
            return vars(self)["items"]
        return [each.tolist() for each in arrays] if type(arrays) is list else arrays.tolist()

    @property
    def items(self) -> Any:
        self.items = items = self._as_lists()
        return items

    @items.setter
    def items(self, items: Any) -> None:
        self.__dict__.update(items=items, arrays=None)

    def __len__(self) -> int:
        return len(self.items if self.arrays is None else self.arrays)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.arrays, np.ndarray) and isinstance(index, int | np.integer):
            return self.arrays[index].tolist()
        return super().__getitem__(index)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.arrays.data if isinstance(self.arrays, np.ndarray) else self.items)

    def _new(self, items: Any, *args: Any, **kwargs: Any) -> Any:
        return L(items, *args, use_list=None, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return L, (self._as_lists(),)


def arrays_of(indices: Any) -> Any:
    """The arrays of a `LazyIndices` that still has them, or else None."""
    return indices.arrays if type(indices) is LazyIndices else None


def as_array(indices: Any) -> Indices:
    """A mask or a sequence of indices, as an array of indices."""
    if (array := arrays_of(indices)) is not None:
        return array  # type: ignore[no-any-return]
    if isinstance(indices, np.ndarray) and indices.dtype.kind in "bi":
        return np.flatnonzero(indices) if indices.dtype.kind == "b" else indices.astype(np.int64)
    indices = indices if hasattr(indices, "__len__") else list(indices)
    first = next(iter(indices), None)
    is_number = type(first) is int or isinstance(first, np.integer)
    return np.fromiter(indices if is_number else mask2idxs(indices), np.int64)


def ranges(starts: Indices, sizes: Indices, step: int = 1) -> Indices:
    """For each start and size, that many numbers counted from the start, all in one array."""
    ends = sizes.cumsum()
    numbers: Indices = (starts - step * (ends - sizes)).repeat(sizes)
    numbers += np.arange(0, step * len(numbers), step)
    return numbers


def shuffle(order: Any) -> None:
    """Shuffle exactly as `random.shuffle(order)` does, drawing the same random numbers."""
    if not isinstance(order, L):
        random.shuffle(order)
        return
    array = as_array(order)
    remaining = len(array)
    while remaining > 1:
        # Each swap needs at least one draw, so none of these draws is left over.
        draws = np.frombuffer(random.randbytes(4 * (remaining - 1)), "<u4")
        draws = draws.astype(np.uint32, copy=False)
        remaining = compiled.arrays.swap_down(array[:remaining], draws)
    if arrays_of(order) is None:
        order.items[:] = array.tolist()


def integer_keys(keys: Any, size: int) -> Any:
    """A loader's sort keys as an array. None unless they are `size` integers."""
    if not 0 < size == len(keys) or not isinstance(keys, np.ndarray | list | range | L):
        return None
    if not isinstance(keys[0], int | np.integer):
        return None
    array = np.asarray(keys.items if isinstance(keys, L) else keys)
    if array.dtype.kind != "i":
        return None
    # numpy sorts 16-bit numbers in linear time.
    return array.astype(np.uint16) if 0 <= array.min() <= array.max() < 1 << 16 else array


def longest_first(keys: Any) -> Indices:
    """The indices that sort `keys` in descending order, stably, along the last axis."""
    return np.argsort(~keys, kind="stable")


def sorted_shuffle(keys: Any, first: int, bs: int) -> Indices:
    """`SortedDL`'s order: random groups, each sorted, whose batches are then shuffled."""
    order = np.random.permutation(len(keys))
    position = np.flatnonzero(order == first)[0]
    order[[0, position]] = order[[position, 0]]
    group = bs * _BATCHES_SORTED_TOGETHER
    whole = len(order) - len(order) % group
    for groups in (order[:whole].reshape(-1, group), order[whole:][None]):
        ranks = longest_first(keys.take(groups))
        ranks += np.arange(len(groups))[:, None] * group
        groups[:] = groups.take(ranks)
    # The first and the last batch stay where they are.
    inner = max((len(order) - 1) // bs - 1, 0)
    batches = order[bs : bs * (inner + 1)].reshape(inner, bs)
    batches[:] = batches.take(np.random.permutation(inner), 0)
    return order
