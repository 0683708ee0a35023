"""The attributes through which users read, assign and edit a tokenizer's settings.

Stock fastai reads its lists of rules again for every text, so edits in place must take effect too.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, MutableSequence, MutableSet
from typing import Any, NamedTuple

from fastai_fasttok.checks import as_list
from fastai_fasttok.core.settings import LISTS, Settings

_NAMES = frozenset({"tok_func", "lang", "n_cpus", "cache_dir", *LISTS})
# The value in `vars` of a deleted setting. `mock.patch.object` deletes before it restores a value.
_DELETED = NotImplemented
_FASTAI_1_DEFAULTS = {
    "pre_rules": "text_pre_rules",
    "post_rules": "text_post_rules",
    "special_cases": "text_spec_tok",
}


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


class EditableSettings(NamedTuple):
    """The settings and their editable lists, in one tuple so that they change together."""

    settings: Settings
    lists: Mapping[str, EditableList]

    @classmethod
    def of(cls, settings: Settings, given: Mapping[str, Any] | None = None) -> EditableSettings:
        """`given` has the constructor's arguments, if the settings were made from them."""
        return cls(settings, {name: _editable(settings, name, given or {}) for name in LISTS})

    def read(self, name: str) -> Any:
        return self.lists[name].read() if name in LISTS else getattr(self.settings, name)

    def edits(self) -> dict[str, list[Any]]:
        """The lists that have been changed in place since the settings were made."""
        settings = self.settings
        return {
            name: items
            for name, editable in self.lists.items()
            if tuple(items := editable.read()) != getattr(settings, name)
        }

    def changed(self, assigned: Mapping[str, Any], keep_class: bool) -> EditableSettings:
        """A copy with the edits and the `assigned` values. If one is invalid, nothing changes."""
        settings = self.settings.changed({**self.edits(), **assigned}, keep_class)
        lists = {
            name: editable
            if name not in assigned and tuple(editable.read()) == getattr(settings, name)
            else _editable(settings, name, assigned)
            for name, editable in self.lists.items()
        }
        return EditableSettings(settings, lists)


def _editable(settings: Settings, name: str, given: Mapping[str, Any]) -> EditableList:
    items, value = list(getattr(settings, name)), given.get(name, ())
    if isinstance(value, list):
        return EditableList(value)
    if value is None and settings.pipeline.is_natural_language and settings.pipeline.fastai == 1:
        defaults = getattr(sys.modules.get("fastai.text.transform"), "defaults", None)
        value = getattr(defaults, _FASTAI_1_DEFAULTS.get(name, ""), None)
    return EditableList(items, value if isinstance(value, MutableSequence | MutableSet) else None)


class SettingAttribute:
    """A descriptor for one setting. `defaults` has a subclass's class attribute of that name."""

    def __init__(self, name: str, *defaults: Any) -> None:
        self.name, self.defaults = name, defaults

    def __get__(self, tokenizer: Any, kind: type | None = None) -> Any:
        if self.defaults and not hasattr(tokenizer, "_editable"):
            return self.defaults[0]
        if tokenizer is None:
            return self
        if self.name in vars(tokenizer):
            if vars(tokenizer)[self.name] is _DELETED:
                raise AttributeError(self.name)
            return vars(tokenizer)[self.name]
        return tokenizer._editable.read(self.name)  # noqa: SLF001

    def __set__(self, tokenizer: Any, value: Any) -> None:
        tokenizer._change({self.name: value})  # noqa: SLF001
        vars(tokenizer).pop(self.name, None)

    def __delete__(self, tokenizer: Any) -> None:
        vars(tokenizer)[self.name] = _DELETED


def written_to_vars(tokenizer: object) -> dict[str, Any]:
    """The settings that the user has put in `__dict__`, which no descriptor sees."""
    attributes = vars(tokenizer)
    names = _NAMES.intersection(attributes)
    return {name: attributes[name] for name in names if attributes[name] is not _DELETED}


def uncover_settings(subclass: type) -> tuple[str, ...]:
    """Replace class attributes such as `lang = "de"`, which would hide a setting's descriptor.

    Returns the names of the settings that the subclass defines as a property or a slot.
    """
    for name in _NAMES:
        if not inspect.isdatadescriptor(inspect.getattr_static(subclass, name)):
            setattr(subclass, name, SettingAttribute(name, getattr(subclass, name)))
    return tuple(
        n for n in _NAMES if not isinstance(inspect.getattr_static(subclass, n), SettingAttribute)
    )


def snapshot(read: Callable[[str], Any], names: Iterable[str]) -> dict[str, Any]:
    """These settings' values, with each list copied so that later edits can be detected."""
    values = {name: read(name) for name in names}
    return {n: [*value] if isinstance(value, list) else value for n, value in values.items()}
