"""Vocabularies: a model's own, and the look-up that turns a corpus's ids into a vocabulary's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError, warn


@dataclass(frozen=True)
class ModelVocabulary:
    """The ids that a pretrained model expects, and how it wants batches padded."""

    itos: list[str]
    pad_id: int
    pad_first: bool = False
    unk_id: int | None = None

    @property
    def unknown_or_pad_id(self) -> int:
        """What stands in for fastai's `xxunk`. Byte-level models have no unknown token."""
        return self.pad_id if self.unk_id is None else self.unk_id

    def refuse_other(self, itos: Sequence[str], argument: str) -> None:
        if list(itos) != self.itos:
            raise InputError(
                f"{argument}= differs from this tokenizer's own vocabulary, whose ids the model "
                f"expects. Leave {argument}= out."
            )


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


def warn_if_unlisted(protected: Sequence[str], itos: Sequence[str], argument: str) -> None:
    """A given vocabulary is a pretrained model's, so it is not ours to extend."""
    absent = sorted(set(protected).difference(itos)) if protected else []
    if absent:
        warn(f"{argument}= lacks the protected {absent}, which will become xxunk. Add them to it.")


def id_lookup(tokens: Sequence[str], stoi: dict[str, int]) -> NDArray[np.int32]:
    """For each of `tokens` its id in `stoi`, or 0, which is `xxunk`."""
    return np.fromiter(map(stoi.get, tokens, repeat(0)), np.int32, len(tokens))
