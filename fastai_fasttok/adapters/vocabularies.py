"""Choosing a vocabulary's tokens."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def most_common(
    itos: Sequence[str], counts: NDArray[np.int64], limit: int, min_freq: int
) -> dict[str, int]:
    """The `limit` most common tokens seen `min_freq` times or more; ties keep their order."""
    frequent = np.flatnonzero(counts >= max(min_freq, 1))
    ranked = frequent[np.argsort(-counts[frequent], kind="stable")[:limit]]
    return dict(zip(map(itos.__getitem__, ranked.tolist()), counts[ranked].tolist(), strict=True))


def with_protected(itos: list[str], protected: Sequence[str], limit: int, keep: int) -> list[str]:
    """`itos` with every protected string in it, at the cost of its rarest tokens if it is full.

    The first `keep` entries are fastai's special tokens. As in fastai, `xxfake` fills the size up
    to a multiple of 8.
    """
    present = set(itos)
    absent = [token for token in protected if token not in present]
    if not absent:
        return itos
    fixed = {*itos[:keep], *protected}
    tokens = [token for token in itos if token != "xxfake"] + absent
    excess = max(len(tokens) - limit, 0)
    dropped = set([token for token in reversed(tokens) if token not in fixed][:excess])
    tokens = [token for token in tokens if token not in dropped]
    return tokens + ["xxfake"] * (-len(tokens) % 8 if len(tokens) < limit else 0)
