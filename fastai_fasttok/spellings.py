"""Tables of tokens: lists of strings, or the kernel's, which are still bytes."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray


def is_packed(tokens: object) -> bool:
    return type(tokens).__name__ == "PackedTokens"


def id_lookup(tokens: Sequence[str], stoi: dict[str, int]) -> NDArray[np.int32]:
    """For each of `tokens` its id in `stoi`, or 0, which is `xxunk`."""
    if is_packed(tokens) and len(tokens) > 2 * len(stoi):
        return tokens.look_up(stoi)  # type: ignore[attr-defined, no-any-return]
    return np.fromiter(map(stoi.get, tokens, repeat(0)), np.int32, len(tokens))
