"""`TokenizedCorpus`: tokenized texts as flat arrays of ids."""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, starmap
from multiprocessing.reduction import ForkingPickler
from typing import Any, overload

import numpy as np
from joblib.externals.loky.backend import reduction as loky
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.checks import row_numbers, whole_number
from fastai_fasttok.errors import InputError, require_version
from fastai_fasttok.inspection import display
from fastai_fasttok.inspection.coverage import Coverage, measure
from fastai_fasttok.inspection.unknown_words import KeptTexts, model_coverage
from fastai_fasttok.native.id_arrays import Ids, Offsets, to_strings
from fastai_fasttok.native.itos import BorrowedTokens, is_packed
from fastai_fasttok.recipe import Origin, Recipe
from fastai_fasttok.store.files import absolute
from fastai_fasttok.store.flat_rows import Rows
from fastai_fasttok.texts import NO_MARKERS, Markers
from fastai_fasttok.vocabularies import (
    PAD_TOKENS,
    UNKNOWN_TOKENS,
    as_fastai_builds,
    known_tokens,
    most_common,
)

PICKLE_VERSION = 3
# Where a corpus doesn't record whether its `itos` is a vocabulary, one with both of these is.
_VOCAB_TOKENS = UNKNOWN_TOKENS, PAD_TOKENS
# Checking this much takes a few hundredths of a second. A larger corpus is checked as it is used.
CHECK_AT_ONCE_BYTES = 128 << 20
# The attributes that are the corpus's own, and not a subclass's or the user's.
_OWN = {"_rows", "_stored", "_itos", "_columns", "recipe", "markers", "_origin", "_is_part"}
_OWN |= {"_strings_made", "_kept_texts"}


class TokenizedCorpus:
    """Tokenized texts, held as one flat array of ids. `FastTokenizer.encode` returns one.

    Row `i` is `ids[offsets[i]:offsets[i + 1]]`. `len(corpus)` is the number of rows, and iterating
    gives each row's ids. The constructor takes the attributes below as its arguments.

    Attributes:
        ids: The ids of all rows, one row after another, as int32.
        offsets: The index in `ids` where each row starts, and then where the last row ends.
        itos: The token of each id. This is the model's vocabulary, or the `vocab` given to
            `encode`, or else the corpus's tokens in the order first seen.
        recipe: The tokenizer's settings, so that new texts can be tokenized the same way, or None.
        columns: Labels or other values for each row, as a `pyarrow.Table`, or None. A DataFrame or
            a dict of columns is converted.
        markers: Whether `xxbos`, `xxeos` and `xxfld` were added, as `bos`, `eos` and `fields`.
    """

    _rows = Rows(np.empty(0, np.int32), np.zeros(1, np.int64))
    # A loaded corpus's rows as they were stored. They supply `_itos` and `_columns` on first use.
    _stored: Any = None
    _itos: Any = ...
    _columns: Any = ...
    _origin = Origin()
    # Whether these rows were chosen from a corpus whose other rows' tokens are still in `itos`.
    _is_part = False
    # How many tokens have been made into strings one at a time.
    _strings_made = 0
    # For a model's corpus, the texts of the rows with an unknown token. They are never stored.
    _kept_texts: KeptTexts | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _keep_ids_for_workers(cls)

    def __init__(
        self,
        ids: Ids,
        offsets: Offsets,
        itos: Sequence[str] | BorrowedTokens,
        recipe: Recipe | None = None,
        columns: Any = None,
        markers: Markers = NO_MARKERS,
    ) -> None:
        self._rows, self._itos, self.columns = Rows(ids, offsets), itos, columns
        self.recipe, self.markers = recipe, markers

    @property
    def ids(self) -> Ids:
        return self._rows.ids

    @ids.setter
    def ids(self, ids: Ids) -> None:
        self._rows = Rows(ids, self.offsets)

    @property
    def offsets(self) -> Offsets:
        return self._rows.offsets

    @offsets.setter
    def offsets(self, offsets: Offsets) -> None:
        self._rows = Rows(self.ids, offsets)

    @property
    def columns(self) -> Any:
        return self._stored.columns if self._columns is ... else self._columns

    @columns.setter
    def columns(self, columns: Any) -> None:
        if columns is not None and not hasattr(columns, "combine_chunks"):  # as Arrow's tables have
            from fastai_fasttok.store.tables import as_table  # it loads pyarrow

            columns = as_table(columns, len(self))
        self._columns = columns

    @property
    def itos(self) -> list[str]:
        tokens = self._tokens()
        is_lazy = is_packed(tokens) or type(tokens) is BorrowedTokens
        return tokens.as_list() if is_lazy else tokens  # type: ignore[no-any-return]

    @itos.setter
    def itos(self, itos: list[str]) -> None:
        self._itos = itos

    @property
    def lazy_itos(self) -> Sequence[str]:
        """`itos` for internal use. Its tokens stay packed as bytes until the user reads `itos`."""
        tokens = self._tokens()
        if type(tokens) is BorrowedTokens:
            return tokens.tokens
        return tokens if is_packed(tokens) and tokens.strings is None else self.itos

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Ids: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> TokenizedCorpus: ...
    def __getitem__(self, index: Any) -> Ids | TokenizedCorpus:
        """Get one row's ids, or several rows as a corpus.

        A new corpus has the same `itos`, `recipe` and `markers`, and the chosen rows of `columns`.

        Args:
            index: A row number gives a view of `ids`. A slice gives a corpus that shares `ids`.
                Row numbers or a boolean mask, as a list, range, array, Series or tensor, give a
                corpus with a copy of those rows in memory.
        """
        if isinstance(index, int | np.integer) or getattr(index, "ndim", None) == 0:
            return self._rows.row(self._position(index))
        if not isinstance(index, slice):
            return self._select(row_numbers(index, len(self)))
        start, stop, step = index.indices(len(self))
        if step != 1:
            raise ValueError(
                "A slice of a corpus is a view, so it can't have a step. For a copy of those rows, "
                f"use corpus[range({start}, {stop}, {step})]."
            )
        return self._slice(start, max(start, stop))

    def __iter__(self) -> Iterator[Ids]:
        return chain.from_iterable(
            map(ids.__getitem__, starmap(slice, pairwise(offsets.tolist())))
            for ids, offsets in self.parts()
        )

    def parts(self) -> Iterator[tuple[Ids, Offsets]]:
        """Iterate over the corpus as pairs of `ids` and `offsets`, without copying the ids.

        A corpus in memory has one pair, and a stored corpus has one for each shard.
        """
        return self._rows.parts()

    @property
    def lengths(self) -> Offsets:
        """The number of tokens in each row."""
        return np.diff(self.offsets)

    def take(self, positions: NDArray[np.int64]) -> Ids:
        """Get `ids[positions]` without joining the shards of a stored corpus.

        Args:
            positions: An array of indices into `ids`. To choose rows, use `corpus[rows]` instead.
        """
        positions, size = np.asarray(positions), self._rows.size
        if positions.size == 0:
            return np.empty(positions.shape, np.int32)
        if positions.dtype.kind not in "iu":
            raise IndexError(f"Positions are whole numbers, not {positions.dtype}.")
        least, most = int(positions.min()), int(positions.max())
        if least < -size or most >= size:
            position = least if least < -size else most
            raise IndexError(f"Position {position} is out of range for {size:,} tokens.")
        flat = positions.astype(np.int64, copy=False).ravel()
        return self._rows.take(flat % size if least < 0 else flat).reshape(positions.shape)

    def tokens(self, row: int) -> list[str]:
        """The tokens of row number `row`, as strings."""
        ids = self._rows.row(self._position(row)).tolist()
        return list(map(self._itos_for(len(ids)).__getitem__, ids))

    def to_lists(self) -> list[list[str]]:
        """The tokens of every row, as strings. Equal tokens share one string, to save memory."""
        itos = self._itos_for(self._rows.size)
        if is_packed(itos):
            token = functools.cache(itos.__getitem__)
            return [list(map(token, row.tolist())) for row in self]
        return to_strings((*part, itos) for part in self.parts())

    def counts(self) -> NDArray[np.int64]:
        """How often each token of `itos` occurs, as an array in the order of `itos`."""
        return self._rows.counts(len(self.lazy_itos))

    def vocab(self, max_vocab: int = 60000, min_freq: int | None = None) -> list[str]:
        """The vocabulary that fastai would build from these rows, as a list of tokens in id order.

        The list has fastai's special tokens, then the most common tokens, and last `xxfake` up to a
        multiple of 8. It follows the same version of fastai as the tokenizer did.

        Args:
            max_vocab: The most tokens to keep, special tokens included.
            min_freq: Leave out tokens that occur fewer times than this. The default is 2 for
                fastai 1 and 3 for fastai 2, as in their `from_df`.
        """
        if (recipe := recorded_recipe(self)) is None:
            raise InputError(
                "This corpus doesn't record its version of fastai or its protected strings, which "
                "decide the vocabulary. First assign corpus.recipe = tokenizer.encode([]).recipe."
            )
        if recipe.is_for_a_model:
            raise InputError(
                "This corpus has a pretrained model's ids, so it needs no new vocabulary. "
                "The model's vocabulary is corpus.itos."
            )
        fastai = recipe.fastai_version
        limit = whole_number("max_vocab", max_vocab, 1)
        least = {1: 2, 2: 3}[fastai] if min_freq is None else whole_number("min_freq", min_freq, 0)
        ranked = most_common(self.lazy_itos, self.counts(), limit, least, first_seen(self))
        return as_fastai_builds(ranked, limit, fastai, recipe.settings.get("protect", ()))

    def coverage(self, vocab: Any = None) -> Coverage:
        """Measure how many of the corpus's tokens are in a vocabulary, and list those that aren't.

        The result prints as tables. It has `token_share`, `distinct_share`, `unknown`, `lengths`
        and `by_size` as attributes.

        Args:
            vocab: A list, set or dict of tokens (such as word vectors), or fastai's vocabulary.
                The default is the corpus's `itos`. For a Hugging Face model's corpus, the default
                lists the words or characters that became the model's unknown token.
        """
        if vocab is None and self.recipe and self.recipe.kind == "huggingface":
            return model_coverage(self, self._kept_texts)
        itos = self.lazy_itos
        known = itos if vocab is None else known_tokens(vocab)
        return measure(itos, self.counts(), self.lengths, self.parts, known)

    def save(self, path: str | os.PathLike[str], columns: Any = None) -> None:
        """Store the corpus on disk, for `TokenizedCorpus.load` to open.

        Rows that were chosen from a larger corpus are stored with their own tokens only, and so
        with new ids, unless their ids are those of a model or of a `vocab`.

        Args:
            path: The folder to write. A corpus that is stored there already is replaced, but never
                by one with no rows.
            columns: Labels to store with the rows, as a DataFrame, a dict of columns or a
                `pyarrow.Table`. The default is the corpus's `columns`.
        """
        from fastai_fasttok.store import folder, saving, tables  # they load pyarrow

        if len(self) == 0 and (absolute(path) / folder.MANIFEST).exists():
            raise InputError(
                f"This corpus has no rows, so the corpus in {path} is left as it is. "
                "To replace it anyway, delete that folder first."
            )
        table = tables.as_table(self.columns if columns is None else columns, len(self))
        parts, itos, counts = self.parts(), self.lazy_itos, self.counts()
        if renumbering := self._renumbering():
            kept, lookup = renumbering
            parts = ((lookup[ids], offsets) for ids, offsets in parts)
            itos, counts = [itos[i] for i in kept.tolist()], counts[kept]
        table = None if table is None else tables.with_own_values(table, self._is_part)
        about = self.recipe, self.markers, self._origin
        saving.write_corpus(absolute(path), parts, itos, counts, table, *about)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> TokenizedCorpus:
        """Open the corpus stored in the folder `path`. Its ids are memory-mapped."""
        return open_corpus(path, CHECK_AT_ONCE_BYTES)

    def _tokens(self) -> Any:
        return self._stored.store.vocabulary.tokens if self._itos is ... else self._itos

    def _position(self, index: int) -> int:
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"Row {row} is out of range for a corpus of {len(self):,} rows.")
        return row % len(self)

    def _itos_for(self, count: int) -> Sequence[str]:
        """The `itos` to look up `count` tokens in: packed, until building the list costs less."""
        tokens = self.lazy_itos
        if not is_packed(tokens):
            return tokens
        self._strings_made += count
        return tokens if self._strings_made < len(tokens) else self.itos

    def _slice(self, start: int, stop: int) -> TokenizedCorpus:
        part = self._part(self._rows.slice(start, stop), slice(start, stop))
        if part._stored is not None and self._columns is ...:
            part._columns = ...
        elif self.columns is not None:
            part._columns = self.columns.slice(start, stop - start)
        return part

    def _select(self, rows: NDArray[np.int64]) -> TokenizedCorpus:
        part = self._part(self._rows.select(rows), rows)
        if self.columns is not None:
            from fastai_fasttok.store.tables import choose_rows

            part._columns = choose_rows(self.columns, rows)
        return part

    def _part(self, rows: Rows, index: Any) -> TokenizedCorpus:
        """A corpus of these `rows`, which are `self[index]`, without columns."""
        part = object.__new__(TokenizedCorpus)
        part._rows, part._columns = rows, None
        if type(rows) is Rows:
            part._itos = self._tokens()
        else:
            part._stored, part._itos = rows, self._itos
        part.recipe, part.markers, part._origin = self.recipe, self.markers, self._origin
        part._is_part = self._is_part or not isinstance(index, slice) or len(rows) < len(self)
        # The user may have assigned new offsets, which the kept texts no longer match.
        if (kept := self._kept_texts) and len(kept.indices) == len(self):
            part._kept_texts = kept._replace(indices=kept.indices[index])
        return part

    def _renumbering(self) -> tuple[Ids, Ids] | None:
        """The ids to keep and each old id's new one, if `itos` would give other rows away."""
        recipe, has_vocab = recorded_recipe(self), self._origin.has_vocab
        if not self._is_part or has_vocab or (recipe and recipe.is_for_a_model):
            return None
        if has_vocab is None and all(map(set(self.itos).intersection, _VOCAB_TOKENS)):
            return None
        kept = first_seen(self)
        lookup = np.zeros(len(self.lazy_itos), np.int32)
        lookup[kept] = np.arange(len(kept), dtype=np.int32)
        return kept, lookup

    def __reduce__(self) -> tuple[Any, ...]:
        ids, itos, columns = self.ids, self.lazy_itos, self.columns
        if renumbering := self._renumbering():
            kept, lookup = renumbering
            ids, itos = lookup[ids], [itos[i] for i in kept.tolist()]
        if columns is not None:
            from fastai_fasttok.store.tables import with_own_values

            columns = with_own_values(columns, self._is_part)
        return self._reduce(rows=(ids, self.offsets), itos=list(itos), columns=columns)

    def _reduce_exactly(self) -> tuple[Any, ...]:
        """For a worker process or a copy, which needs the same ids and may map the same files."""
        fields: dict[str, Any] = {"is_part": self._is_part}
        if self._rows is not self._stored:
            fields |= {"rows": (self.ids, self.offsets), "itos": self.itos, "columns": self.columns}
            return self._reduce(**fields)
        stored: Any = self._stored
        if self._itos is not ... or stored.store.vocabulary.is_edited():
            fields["itos"] = self.itos
        if self._columns is not ...:
            fields["columns"] = self._columns
        return self._reduce(stored=stored, **fields)

    def _reduce(self, **fields: Any) -> tuple[Any, ...]:
        fields["recipe"] = self.recipe and self.recipe.to_state()
        fields |= {"markers": tuple(self.markers), "origin": self._origin.to_state()}
        return unpickle_corpus, (PICKLE_VERSION, type(self), fields), self._added_state()

    def __copy__(self) -> TokenizedCorpus:
        return copy._reconstruct(self, None, *self._reduce_exactly())  # type: ignore[attr-defined, no-any-return]

    def __deepcopy__(self, memo: dict[int, Any]) -> TokenizedCorpus:
        twin = copy._reconstruct(self, memo, *self._reduce_exactly())  # type: ignore[attr-defined]
        if twin._itos is ...:
            twin._itos = list(twin.lazy_itos)  # the files' list is shared
        return twin  # type: ignore[no-any-return]

    def __getstate__(self) -> Any:
        """What `object` gives from Python 3.11 on: the attributes, and any slots beside them."""
        members = inspect.getmembers(type(self), inspect.ismemberdescriptor)
        slots = {name: getattr(self, name) for name, _ in members if hasattr(self, name)}
        return (dict(vars(self)), slots) if slots else dict(vars(self))

    def _added_state(self) -> Any:
        """What `__getstate__` gives, without the attributes that `__reduce__` deals with itself."""

        def without_own(state: Any) -> Any:
            if type(state) is dict:
                return {name: value for name, value in state.items() if name not in _OWN}
            return tuple(map(without_own, state)) if type(state) is tuple else state

        state = without_own(self.__getstate__())
        # A subclass's `__setstate__` is called even if there is nothing to set.
        return None if state == {} and not hasattr(self, "__setstate__") else state

    def __repr__(self) -> str:
        return (
            f"TokenizedCorpus({len(self):,} rows, {self._rows.size:,} tokens, "
            f"{len(self.lazy_itos):,} in itos)"
        )

    def _repr_html_(self) -> str:
        return display.as_html([display.first_rows(self)], repr(self))


def _keep_ids_for_workers(kind: type[TokenizedCorpus]) -> None:
    # A subclass that says how it is pickled is sent to workers that way.
    if kind.__reduce__ is TokenizedCorpus.__reduce__:
        for register in (ForkingPickler.register, loky.register):
            register(kind, TokenizedCorpus._reduce_exactly)


_keep_ids_for_workers(TokenizedCorpus)


@_pickles.named
def unpickle_corpus(version: int, kind: type, fields: dict[str, Any]) -> TokenizedCorpus:
    require_version("This pickled corpus", version, PICKLE_VERSION)
    # A subclass's constructor may take other arguments.
    corpus: TokenizedCorpus = object.__new__(kind)
    if (stored := fields.get("stored")) is not None:
        _attach(corpus, stored)
    if "rows" in fields:
        corpus._rows = Rows(*fields["rows"])
    corpus._itos, corpus._columns = fields.get("itos", ...), fields.get("columns", ...)
    corpus._is_part = fields.get("is_part", False)
    if "recipe" in fields:
        corpus.recipe = fields["recipe"] and Recipe.from_state(fields["recipe"])
    if "markers" in fields:
        corpus.markers = Markers(*fields["markers"])
    if "origin" in fields:
        corpus._origin = Origin.from_state(fields["origin"])
    return corpus


def open_corpus(path: str | os.PathLike[str], check_up_to: float) -> TokenizedCorpus:
    """Open a stored corpus, and verify its checksums now unless it has more bytes than this."""
    from fastai_fasttok.store.rows import Store, StoredRows  # they load pyarrow

    store = Store(absolute(path))
    if store.nbytes <= check_up_to:
        store.check()
    return _attach(object.__new__(TokenizedCorpus), StoredRows(store))


def _attach(corpus: TokenizedCorpus, rows: Any) -> TokenizedCorpus:
    corpus._rows = corpus._stored = rows
    store = rows.store
    corpus.recipe, corpus.markers, corpus._origin = store.recipe, store.markers, store.origin
    return corpus


def with_origin(corpus: TokenizedCorpus, columns: int, has_vocab: bool) -> TokenizedCorpus:
    """Record that `corpus` was just made of this many text columns, which have no names."""
    corpus._origin = Origin((None,) * columns, has_vocab)
    return corpus


def recorded_text_columns(corpus: TokenizedCorpus) -> tuple[str | None, ...] | None:
    return corpus._origin.text_columns


def recorded_vocab(corpus: TokenizedCorpus) -> list[str] | None:
    """The vocabulary that the corpus was encoded with, if it is one of fastai's."""
    is_fastais = corpus._origin.has_vocab and [*islice(corpus.lazy_itos, 2)] == ["xxunk", "xxpad"]
    return list(corpus.lazy_itos) if is_fastais else None


def recorded_recipe(corpus: TokenizedCorpus) -> Recipe | None:
    """The corpus's recipe or, if it was stored without its code, that recipe's outline."""
    return corpus.recipe or corpus._origin.outline


def first_seen(corpus: TokenizedCorpus) -> Ids:
    """The corpus's distinct ids in the order first seen. That order breaks a vocabulary's ties.

    Rows chosen from a larger corpus keep its `itos`, so the order of `itos` can't be used.
    """
    return corpus._rows.first_seen(len(corpus.lazy_itos))
