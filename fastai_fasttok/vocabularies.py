"""Vocabularies of words: reading the one that a user gives, and building one as fastai does."""

import functools
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.errors import InputError, InputTypeError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.itos import id_lookup

# The usual names of the token that stands in for unknown ones, and of the one that pads rows.
# The first of each is fastai's.
UNKNOWN_TOKENS = ("xxunk", "[UNK]", "<unk>", "<UNK>", "[OOV]", "<oov>", "<OOV>")
PAD_TOKENS = ("xxpad", "[PAD]", "<pad>", "<PAD>")
# What a vocabulary starts with, in each version of fastai.
SPECIAL_TOKENS = {
    1: ("xxunk", "xxpad", "xxbos", "xxeos", "xxfld", "xxmaj", "xxup", "xxrep", "xxwrep"),
    2: ("xxunk", "xxpad", "xxbos", "xxeos", "xxfld", "xxrep", "xxwrep", "xxup", "xxmaj"),
}
# A corpus's `itos` has an entry for every id up to the highest, whether a token has it or not.
_MOST_UNUSED_IDS = 10_000_000

# A server or a loader passes the same vocabulary with every call, or two of them to translate.
_REMEMBERED = 2
# The lists that were read last, each with its dict.
_last_lists: list[tuple[list[str], dict[str, int]]] = []


class Vocabulary:
    """The value of a `vocab=` argument: tokens in id order, a dict of ids, or fastai's object."""

    def __init__(self, vocab: Any) -> None:
        # fastai numbers tokens by these dicts, which the user may have edited.
        own: Any = getattr(vocab, "stoi", None) or getattr(vocab, "o2i", None)
        source = _unwrapped(vocab)
        self._itos: list[str] | None = None
        self._ids_are_indices = False
        self._dict_name = "vocab.key_to_index" if hasattr(vocab, "key_to_index") else "vocab"
        if isinstance(source, Mapping):
            self.stoi: Mapping[str, int] = source
        elif isinstance(source, list | tuple):
            self._itos, stoi = _read_list(source)
            self._ids_are_indices = own is None or not isinstance(own, Mapping)
            self.stoi = stoi if self._ids_are_indices else own
        else:
            raise _not_a_vocabulary(vocab)

    def itos(self) -> list[str]:
        """The tokens in id order, which must not be edited. An unused id has `xxfake`."""
        if self._itos is not None:
            return self._itos
        itos = _slot_for_itos(compiled.arrays.version_of(self.stoi))
        if not itos:
            itos[:] = self._tokens_by_id()
        return itos

    def _tokens_by_id(self) -> list[str]:
        tokens = _strings(list(self.stoi))
        ids = self.ids_of(tokens, 0)
        if (size := int(ids.max(initial=-1)) + 1) > len(ids) + _MOST_UNUSED_IDS:
            raise InputError(
                f"vocab has only {len(ids):,} tokens, but ids up to {size - 1:,}. "
                "Number its tokens from 0."
            )
        # If tokens share an id, the first one wins: fastai's dicts add unknown tokens with id 0.
        named = dict(zip(reversed(ids.tolist()), reversed(tokens), strict=True))
        if (unknown := self.find(UNKNOWN_TOKENS)) is not None:
            named[int(self.stoi[unknown])] = unknown
        return [named.get(number, "xxfake") for number in range(size)]

    def find(self, names: Sequence[str]) -> str | None:
        """The one of `names` with the lowest id. The others may be ordinary words of a text."""
        ids = {name: self._id_of(name) for name in names if name in self.stoi}
        return min(ids, key=ids.__getitem__, default=None)

    def unknown_id(self) -> int:
        return self._special_id(UNKNOWN_TOKENS, "token for unknown words")

    def pad_id(self) -> int:
        if "" in self.stoi and self._id_of("") == 0:  # as in Keras's `get_vocabulary()`
            return 0
        return self._special_id(PAD_TOKENS, "pad token")

    def ids_of(self, tokens: Sequence[str], default: int) -> NDArray[np.int32]:
        try:
            ids = id_lookup(tokens, self.stoi, default)
            if self._ids_are_indices or ids.min(initial=0) >= 0:
                return ids
        except (TypeError, OverflowError):
            pass
        for token in self.stoi:
            self._id_of(token)
        raise _not_a_vocabulary(self.stoi)

    def one_row(self, tokens: list[str]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The ids and the offsets of a corpus whose only row has these tokens."""
        return self.ids_of(tokens, self.unknown_id()), np.array([0, len(tokens)], np.int64)

    def _special_id(self, names: Sequence[str], role: str) -> int:
        if (name := self.find(names)) is not None:
            return self._id_of(name)
        if self._itos is None:
            used = set(map(self._id_of, _strings(list(self.stoi))))
            free = max(used) + 1 if 0 in used else 0
            example = f"{{**{self._dict_name}, {names[0]!r}: {free}}}"
        else:
            example = f"[*vocab, {names[0]!r}]"
        raise InputError(
            f"vocab has no {role}: it has none of {', '.join(names)}. "
            f"Add one, as in vocab={example}."
        )

    def _id_of(self, token: str) -> int:
        number: Any = self.stoi[token]
        if not (isinstance(number, (int, Integral)) and 0 <= int(number) < 2**31):
            raise InputTypeError(
                f"vocab must give each token an id, a whole number from 0, but {token!r} has "
                f"{number!r:.40}. For a dict of word vectors, pass "
                "vocab=['xxunk', 'xxpad', *vectors]."
            )
        return int(number)


def known_tokens(vocab: Any) -> list[str]:
    """The tokens of a vocabulary that needn't have ids, such as a set or a dict of word vectors."""
    source = _unwrapped(vocab)
    if not isinstance(source, Iterable) or isinstance(source, str):
        raise _not_a_vocabulary(vocab)
    if isinstance(source, defaultdict) and isinstance(source.get("xxunk"), int):
        # fastai's `stoi` and `o2i` also keep every unknown token that was looked up, with id 0.
        source = [token for token, number in source.items() if number or token == "xxunk"]
    return _strings(list(source))


def most_common(
    itos: Sequence[str],
    counts: NDArray[np.int64],
    limit: int,
    min_freq: int,
    order: NDArray[np.int32] | None = None,
) -> dict[str, int]:
    """The `limit` most common tokens seen `min_freq` times or more.

    Equally common tokens keep the order of `itos`, or else that of their ids in `order`.
    """
    is_frequent = counts >= max(min_freq, 1)
    frequent = np.flatnonzero(is_frequent) if order is None else order[is_frequent[order]]
    ranked = frequent[np.argsort(-counts[frequent], kind="stable")[:limit]]
    return dict(zip(map(itos.__getitem__, ranked.tolist()), counts[ranked].tolist(), strict=True))


def with_protected(itos: list[str], protected: Sequence[str], limit: int, keep: int) -> list[str]:
    """`itos` with every protected string added. If it is full, its rarest tokens make room.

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


def as_fastai_builds(
    ranked: Iterable[str], limit: int, fastai: int, protected: Sequence[str]
) -> list[str]:
    """The vocabulary that this version of fastai makes of the most common tokens."""
    # If fastai is loaded, the user may have added to its special tokens.
    module = sys.modules.get("fastai.text.transform" if fastai == 1 else "fastai.text.core")
    specials = module.defaults.text_spec_tok if module else SPECIAL_TOKENS[fastai]
    itos = list(dict.fromkeys([*specials, *ranked]))[:limit]
    # Both versions fill the size up to a multiple of 8. fastai 1 leaves a full vocabulary alone,
    # and fastai 2 always adds at least one entry.
    fakes = 8 - len(itos) % 8 if fastai == 2 else -len(itos) % 8 if len(itos) < limit else 0
    return with_protected(itos + ["xxfake"] * fakes, protected, limit, len(specials))


def _unwrapped(vocab: Any) -> Any:
    """The list, dict or set of tokens within one of fastai's or gensim's objects."""
    holders = (getattr(vocab, name, None) for name in ("itos", "key_to_index", "vocab"))
    source: Any
    source = next((it for it in holders if it is not None and isinstance(it, Iterable)), vocab)
    if type(source) not in (list, tuple):
        if not isinstance(source, Iterable) or isinstance(source, str | Mapping | set | frozenset):
            return source
        source = list(source)
    # A fastai 2 classifier's `dls.vocab` has the tokens first, and then the classes.
    return source[0] if source and isinstance(source[0], list) else source


def _read_list(tokens: Sequence[Any]) -> tuple[list[str], dict[str, int]]:
    for read in _last_lists:
        if compiled.arrays.has_items(tokens, read[0]):
            return read
    itos = _strings(tokens)
    read = itos, dict(zip(itos, range(len(itos)), strict=True))
    _last_lists[:] = [read, *_last_lists][:_REMEMBERED]
    return read


@functools.lru_cache(_REMEMBERED)
def _slot_for_itos(version_of_dict: object) -> list[str]:
    return []


def _strings(tokens: Sequence[Any]) -> list[str]:
    if not all(issubclass(kind, str) for kind in set(map(type, tokens))):
        other = next(token for token in tokens if not isinstance(token, str))
        raise InputTypeError(
            "vocab takes a list of strings, or a dict whose keys are strings, but it holds the "
            f"{type(other).__name__} {other!r:.40}."
        )
    return list(map(str, tokens))


def _not_a_vocabulary(vocab: Any) -> InputTypeError:
    return InputTypeError(
        "vocab takes a list of strings in id order, a dict from strings to ids, or fastai's "
        f"data.vocab or dls.vocab, not {vocab!r:.60}."
    )
