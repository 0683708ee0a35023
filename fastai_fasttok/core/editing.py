"""A list of rules that follows its source."""

from collections.abc import Collection
from typing import Any

from fastai_fasttok.checks import as_list


class EditableList:
    """The list that an attribute returns. As in stock fastai, the user's list is not copied.

    Any other `source`, such as one of fastai's defaults, is copied, so that editing the attribute
    changes no other tokenizer. The copy follows its source until the copy itself is edited.
    """

    def __init__(self, items: list[Any], source: Collection[Any] | None = None) -> None:
        self._items, self._source, self._copied = items, source, list(items)

    def read(self) -> list[Any]:
        source = None if self._source is None else as_list("source", self._source)
        if source is not None and self._items == self._copied != source:
            self._items[:] = self._copied = source
        return self._items
