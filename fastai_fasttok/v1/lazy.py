"""Delays making an `ItemList`'s `items` array, which costs a Python object for every row.

The fast paths keep a list's items in a compact form. Whoever reads `items` gets the real array,
which is made then, and used from then on since the reader may edit it. The functions that
lead to a batch only count or index the items, so they are hooked to use `peek`.
"""

import inspect
import operator
from abc import ABC, abstractmethod
from typing import Any, TypeVar


class LazyItems(ABC):
    """Items in a compact form."""

    made: Any = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _make(self) -> Any:
        """The items as fastai would hold them."""

    def real(self) -> Any:
        """The real array, which is made once because shallow copies of a list share their items."""
        if self.made is None:
            self.made = self._make()
        return self.made

    def __getitem__(self, index: Any) -> Any:
        return self.real()[index]

    def __reduce__(self) -> tuple[Any, ...]:
        # This unpickles as the real array, and names no class of this package.
        return operator.getitem, ([self._make() if self.made is None else self.made], 0)


Kind = TypeVar("Kind", bound=LazyItems)


def unread(item_list: Any, kind: type[Kind]) -> Kind | None:
    """The list's items if they are of this `kind` and no code can have edited them, else None."""
    items = getattr(item_list, "__dict__", {}).get("items")
    return items if isinstance(items, kind) and items.made is None else None


def peek(item_list: Any) -> Any:
    """The list's items without making the real array, for code that only counts or indexes them."""
    items = unread(item_list, LazyItems)  # type: ignore[type-abstract]
    return item_list.items if items is None else items


def assign(item_list: Any, items: Any) -> None:
    can_be_lazy = inspect.getattr_static(type(item_list), "items", None) is ITEMS
    item_list.items = items if can_be_lazy or not isinstance(items, LazyItems) else items.real()


def _read(item_list: Any) -> Any:
    try:
        items = item_list.__dict__["items"]
    except KeyError:
        raise AttributeError("items") from None
    return items.real() if isinstance(items, LazyItems) else items


def _write(item_list: Any, items: Any) -> None:
    item_list.__dict__["items"] = items


# Installed as `ItemList.items`. The value stays in the instance's `__dict__`, as in pickles.
ITEMS = property(_read, _write, lambda item_list: item_list.__dict__.pop("items"))
