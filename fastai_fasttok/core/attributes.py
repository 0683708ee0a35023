"""The attributes that a subclass or a user has added to a tokenizer or a processor."""

import contextlib
from collections.abc import Collection, Mapping
from types import MemberDescriptorType
from typing import Any

from fastai_fasttok import _pickles
from fastai_fasttok.errors import require_version

# A tokenizer keeps what it has built in slots, so that `vars` holds only its public attributes.
OWN_SLOTS = ("_built", "_as_tok", "_routed")


def added_to(owner: object) -> dict[str, Any]:
    attributes = dict(vars(owner))
    for name, slot in _added_slots(owner).items():
        with contextlib.suppress(AttributeError):  # the slot is empty
            attributes[name] = slot.__get__(owner)
    return attributes


def add(owner: object, attributes: Mapping[str, Any]) -> None:
    slots = _added_slots(owner)
    for name, value in attributes.items():
        if name in slots:
            slots[name].__set__(owner, value)
        else:
            vars(owner)[name] = value


def _added_slots(owner: object) -> dict[str, MemberDescriptorType]:
    return {
        name: member
        for kind in type(owner).__mro__
        if vars(kind).get("__slots__") and OWN_SLOTS[0] not in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType)
    }


def state_of(value: object, version: int, leaving_out: Collection[str] = ()) -> dict[str, Any]:
    """The pickled state of an object whose class users may subclass."""
    kept = {k: v for k, v in added_to(value).items() if k not in leaving_out}
    return {"version": version, "attributes": kept}


def restore(value: object, state: dict[str, Any], what: str, newest: int) -> None:
    require_version(what, state.get("version"), newest)
    add(value, _pickles.current_attributes(state))
