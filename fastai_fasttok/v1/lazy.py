"""Delays making an `ItemList`'s `items` array, which costs a Python object for every row.

The fast paths keep a list's items in a compact form, which is valid only while no other code can
have edited them. Reading `items` therefore makes the real array and ends the fast path. The
exceptions are the fastai functions in `_READERS`, which only count or index the items.
"""

import inspect
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from fastai.basic_data import DataBunch
from fastai.data_block import (
    CategoryList,
    ItemList,
    ItemLists,
    LabelList,
    LabelLists,
    MultiCategoryList,
)
from fastai.text.data import LanguageModelPreLoader

ROW_NUMBER = (int, np.integer)
_READERS = frozenset(
    inspect.unwrap(getattr(member, "fget", member)).__code__
    for owner, names in {
        ItemList: "__len__ __repr__ __getitem__ get split_by_idx split_subsets",
        CategoryList: "get",
        MultiCategoryList: "get",
        ItemLists: "__init__",
        LabelList: "__repr__",
        LabelLists: "add_test",
        DataBunch: "sanity_check empty_val is_empty",
        LanguageModelPreLoader: "allocate_buffers on_epoch_begin __getitem__",
    }.items()
    for member in map(vars(owner).get, names.split())
    if member
)
# `LabelList` forwards `items` to its inputs, so the real reader is the caller of this function.
_FORWARDER = LabelList.__getattr__.__code__


class LazyItems(ABC):
    """Items in a compact form. Anything but `len` and indexing makes the real array."""

    _real: Any = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _make(self) -> Any:
        """The items as fastai would hold them."""

    def _pick(self, index: Any) -> Any:
        return self.real()[index]

    def _pickled(self) -> tuple[Any, ...]:
        return _reduce_to(self._make())

    @property
    def is_unread(self) -> bool:
        return self._real is None

    def real(self) -> Any:
        """The real array, which is made once because shallow copies of a list share their items."""
        if self._real is None:
            self._real = self._make()
        return self._real

    def __getitem__(self, index: Any) -> Any:
        return self._pick(index) if self._real is None else self._real[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.real()[index] = value

    def __iter__(self) -> Iterator[Any]:
        yield from self.real()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.real(), dtype) if copy else np.asarray(self.real(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._pickled() if self._real is None else _reduce_to(self._real)


def _reduce_to(value: Any) -> tuple[Any, ...]:
    """A result for `__reduce__` that unpickles as `value` and names no class of this package."""
    return operator.getitem, ([value], 0)


Kind = TypeVar("Kind", bound=LazyItems)


def peek(item_list: Any) -> Any:
    """`item_list.items` without ending the fast path, for code that only counts or indexes them."""
    items = vars(item_list).get("items")
    return items if isinstance(items, LazyItems) and items.is_unread else item_list.items


def unread(item_list: Any, kind: type[Kind]) -> Kind | None:
    """The list's items if they are of this `kind` and no code can have edited them, else None."""
    items = vars(item_list).get("items")
    return items if isinstance(items, kind) and items.is_unread else None


def assign(item_list: Any, items: Any) -> None:
    can_be_lazy = inspect.getattr_static(type(item_list), "items", None) is ITEMS
    item_list.items = items if can_be_lazy or not isinstance(items, LazyItems) else items.real()


def _read(item_list: Any) -> Any:
    try:
        items = item_list.__dict__["items"]
    except KeyError:
        raise AttributeError("items") from None
    if type(items) is np.ndarray or not isinstance(items, LazyItems):
        return items
    reader: Any = sys._getframe(1)  # noqa: SLF001
    reader = reader.f_back if reader.f_code is _FORWARDER else reader
    if reader.f_code not in _READERS or not items.is_unread:
        items = item_list.items = items.real()
    return items


def _write(item_list: Any, items: Any) -> None:
    item_list.__dict__["items"] = items


def _delete(item_list: Any) -> None:
    del item_list.__dict__["items"]


# Installed as `ItemList.items`. The value stays in the instance's `__dict__`, as in pickles.
ITEMS = property(_read, _write, _delete)
