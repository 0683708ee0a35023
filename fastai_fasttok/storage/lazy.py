"""Attributes that are made when first used."""

import functools
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy(functools.cached_property):
        """Before Python 3.12 the original holds one lock for all, which a fork may copy held."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


__all__ = ["lazy"]
