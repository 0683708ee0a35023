"""Helpers for an `itos`, which is a list of strings or a compiled `PackedTokens` of bytes."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray


class BorrowedTokens:
    """A model's list of tokens, which a corpus copies before it lets anyone edit the list."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens, self._is_copy = tokens, False

    def as_list(self) -> list[str]:
        if not self._is_copy:
            self.tokens, self._is_copy = list(self.tokens), True
        return self.tokens


def is_packed(tokens: object) -> bool:
    return type(tokens).__name__ == "PackedTokens"


def id_lookup(
    tokens: Sequence[str], stoi: Mapping[str, int], default: int = 0
) -> NDArray[np.int32]:
    """For each of `tokens` its id in `stoi`, or else `default`. In fastai, 0 is `xxunk`."""
    if is_packed(tokens) and len(tokens) > 2 * len(stoi):
        known = [token for token in stoi if isinstance(token, str)]
        return tokens.look_up(known, id_lookup(known, stoi), default)  # type: ignore[attr-defined, no-any-return]
    # numpy would silently round an id that isn't a whole number.
    return np.frombuffer(array("i", map(stoi.get, tokens, repeat(default))), np.int32)
