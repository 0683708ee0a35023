"""The `o2i` and `vocab` of `Numericalize`, and the mapping from a corpus's ids to its ids."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.base import ModelVocabulary
from fastai_fasttok.inspection.decode import decode_ids
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.native.itos import id_lookup, is_packed
from fastai_fasttok.v2.row_order import Indices

_NOT_LOOKED_UP = -1
# Looking up all tokens at once is far cheaper per token, so do that once 1 in 100 has been missed.
_ALL_AFTER_ONE_IN = 100


@dataclass
class _IdCache:
    """The vocabulary's id for each id of a corpus, filled in as batches need them."""

    ids: Ids
    misses: int = 0


def _clearing_caches(change: Callable[..., Any]) -> Any:
    def method(self: "TokenIds", /, *args: Any, **kwargs: Any) -> Any:
        self.caches.clear()
        return change(self, *args, **kwargs)

    return method


@_pickles.named
class TokenIds(defaultdict[str, int]):
    """fastai's `o2i`, with a cache for each corpus, which any change to the mapping clears."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.caches: WeakKeyDictionary[TokenizedCorpus, _IdCache] = WeakKeyDictionary()

    def __missing__(self, token: str) -> int:
        if self.default_factory is not int:
            return super().__missing__(token)
        return dict.setdefault(self, token, 0)  # the caches have 0 for it already

    def __reduce__(self) -> tuple[Any, ...]:
        return TokenIds, (self.default_factory, dict(self))  # quicker than setting each item

    __setitem__ = _clearing_caches(dict.__setitem__)
    __delitem__ = _clearing_caches(dict.__delitem__)
    __ior__ = _clearing_caches(dict.__ior__)
    clear = _clearing_caches(dict.clear)
    pop = _clearing_caches(dict.pop)
    popitem = _clearing_caches(dict.popitem)
    setdefault = _clearing_caches(dict.setdefault)
    update = _clearing_caches(dict.update)


def vocabulary_ids(o2i: Mapping[str, int], corpus: TokenizedCorpus, ids: Ids) -> Indices:
    """`o2i[token]` for each token that these `ids` of `corpus` stand for."""
    tokens = corpus.lazy_itos
    if type(o2i) is not TokenIds or o2i.default_factory is not int:
        # A user's mapping may change unnoticed, so its ids aren't cached.
        codes, distinct = pandas.factorize(ids)
        return np.array([o2i[tokens[i]] for i in distinct.tolist()], np.int64)[codes]  # type: ignore[no-any-return]
    if (cache := o2i.caches.get(corpus)) is None:
        cache = o2i.caches[corpus] = _IdCache(np.full(len(tokens), _NOT_LOOKED_UP, np.int32))
    found = cache.ids.take(ids)
    if len(new := ids[found == _NOT_LOOKED_UP]):
        cache.misses += len(new)
        if is_packed(tokens) and cache.misses * _ALL_AFTER_ONE_IN > len(tokens):
            cache.ids, cache.misses = id_lookup(tokens, o2i), 0
        else:
            new = pandas.unique(new)
            cache.ids[new] = [o2i.get(tokens[i], 0) for i in new.tolist()]
        found = cache.ids.take(ids)
    return found.astype(np.int64)


@_pickles.named
class ModelTokens(list[str]):
    """A model's tokens. `index("xxunk")`, which `predict` calls, finds its unknown token."""

    unknown_id = 0

    @classmethod
    def of(cls, model: ModelVocabulary) -> "ModelTokens":
        tokens = cls(model.itos)
        tokens.unknown_id = model.unknown_or_pad_id
        return tokens

    def index(self, token: str, *bounds: Any) -> int:
        return self.unknown_id if token == "xxunk" else super().index(token, *bounds)


class ModelSeparator(str):
    """A `sep` whose `join` runs the model's decoder, since fastai shows `sep.join(tokens)`."""

    _tokenizer: FastTokenizer
    _stoi: dict[str, int]

    def __new__(cls, tokenizer: FastTokenizer) -> "ModelSeparator":
        separator = super().__new__(cls, " ")
        model = tokenizer.pipeline.vocabulary
        assert model is not None
        separator._tokenizer = tokenizer
        separator._stoi = {token: i for i, token in enumerate(model.itos)}
        return separator

    def __format__(self, spec: str) -> str:
        return " "

    def join(self, tokens: Iterable[str], /) -> str:
        return decode_ids(self._tokenizer.pipeline, [self._stoi[token] for token in tokens])
