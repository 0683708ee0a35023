"""`TokenizedCorpus`: tokenized texts as flat arrays of ids."""

from __future__ import annotations

import functools
import inspect
import operator
import os
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.checks import row_numbers, whole_number
from fastai_fasttok.errors import InputError, require_version, warn
from fastai_fasttok.inspection import display
from fastai_fasttok.inspection.coverage import Coverage, measure
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of, to_strings
from fastai_fasttok.native.itos import BorrowedTokens, is_packed
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import NO_MARKERS, Column, Markers
from fastai_fasttok.vocabularies import as_fastai_builds, known_tokens, most_common

# Version 2 adds the class. For `TokenizedCorpus` itself, 1 is written.
PICKLE_VERSION = 2
# The attributes that every corpus has.
FIELDS = frozenset({"ids", "offsets", "_itos", "recipe", "columns", "markers"})


class KeptTexts(NamedTuple):
    """The texts of some rows of a corpus. `indices` has each row's index in `texts`, or -1."""

    indices: Ids
    texts: Column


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
        columns: Labels or other values for each row, as a `pyarrow.Table`, or None.
        markers: Whether `xxbos`, `xxeos` and `xxfld` were added, as `bos`, `eos` and `fields`.
    """

    __module__ = "fastai_fasttok"

    # How many tokens have been made into strings one at a time.
    _strings_made = 0
    # For a model's corpus, the texts of the rows with an unknown token. They are never stored.
    _kept_texts: KeptTexts | None = None

    def __init__(
        self,
        ids: Ids,
        offsets: Offsets,
        itos: Sequence[str] | BorrowedTokens,
        recipe: Recipe | None = None,
        columns: Any = None,
        markers: Markers = NO_MARKERS,
    ) -> None:
        self.ids = ids
        self.offsets = offsets
        self._itos: Any = itos
        self.recipe = recipe
        self.columns = columns
        self.markers = markers

    @property
    def itos(self) -> list[str]:
        is_lazy = is_packed(self._itos) or type(self._itos) is BorrowedTokens
        return self._itos.as_list() if is_lazy else self._itos  # type: ignore[no-any-return]

    @itos.setter
    def itos(self, itos: list[str]) -> None:
        self._itos = itos

    @property
    def lazy_itos(self) -> Sequence[str]:
        """`itos` for internal use. Its tokens stay packed as bytes until the user reads `itos`."""
        packed = getattr(self, "_itos", None)
        if type(packed) is BorrowedTokens:
            return packed.tokens
        return packed if is_packed(packed) and packed.strings is None else self.itos  # type: ignore[return-value, union-attr]

    def __len__(self) -> int:
        return len(self.offsets) - 1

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
            return self._row(self._position(index))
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
        start, stop = self.offsets[0], self.offsets[-1]
        # The user may have cut `offsets` short, which leaves some ids in no row.
        yield self.ids[start:stop], self.offsets - start if start else self.offsets

    @property
    def lengths(self) -> Offsets:
        """The number of tokens in each row."""
        return np.diff(self.offsets)

    def take(self, positions: NDArray[np.int64]) -> Ids:
        """Get `ids[positions]` without joining the shards of a stored corpus.

        Args:
            positions: An array of indices into `ids`. To choose rows, use `corpus[rows]` instead.
        """
        positions, size = np.asarray(positions), self._size()
        if positions.size == 0:
            return np.empty(positions.shape, np.int32)
        if positions.dtype.kind not in "iu":
            raise IndexError(f"Positions are whole numbers, not {positions.dtype}.")
        least, most = int(positions.min()), int(positions.max())
        if least < -size or most >= size:
            position = least if least < -size else most
            raise IndexError(f"Position {position} is out of range for {size:,} tokens.")
        flat = positions.astype(np.int64, copy=False).ravel()
        return self._take(flat % size if least < 0 else flat).reshape(positions.shape)

    def tokens(self, row: int) -> list[str]:
        """The tokens of row number `row`, as strings."""
        ids = self[row].tolist()
        return list(map(self._itos_for(len(ids)).__getitem__, ids))

    def to_lists(self) -> list[list[str]]:
        """The tokens of every row, as strings. Equal tokens share one string, to save memory."""
        itos = self._itos_for(self._size())
        if is_packed(itos):
            token = functools.cache(itos.__getitem__)
            return [list(map(token, row.tolist())) for row in self]
        return to_strings((*part, itos) for part in self.parts())

    def counts(self) -> NDArray[np.int64]:
        """How often each token of `itos` occurs, as an array in the order of `itos`."""
        counts = np.zeros(len(self.lazy_itos), np.int64)
        for ids, _ in self.parts():
            compiled.arrays.add_counts(ids, counts)
        return counts

    def vocab(self, max_vocab: int = 60000, min_freq: int | None = None) -> list[str]:
        """The vocabulary that fastai would build from these rows, as a list of tokens in id order.

        The list has fastai's special tokens, then the most common tokens, and last `xxfake` up to a
        multiple of 8. It follows the same version of fastai as the tokenizer did.

        Args:
            max_vocab: The most tokens to keep, special tokens included.
            min_freq: Leave out tokens that occur fewer times than this. The default is 2 for
                fastai 1 and 3 for fastai 2, as in their `from_df`.
        """
        recipe = self.recipe
        if recipe is None:
            warn(
                "This corpus doesn't hold its tokenizer's settings, so its vocabulary is built as "
                "fastai 1 builds it, with no protected strings. To follow your tokenizer, first "
                "assign corpus.recipe = tokenizer.encode([]).recipe."
            )
        elif recipe.kind == "huggingface" or recipe.settings.get("vocabulary"):
            raise InputError(
                "This corpus has a pretrained model's ids, so it needs no new vocabulary. "
                "The model's vocabulary is corpus.itos."
            )
        fastai = (recipe and (recipe.fastai or recipe.rules_version)) or 1
        limit = whole_number("max_vocab", max_vocab, 1)
        least = {1: 2, 2: 3}[fastai] if min_freq is None else whole_number("min_freq", min_freq, 0)
        ranked = most_common(self.lazy_itos, self.counts(), limit, least, first_seen(self))
        protected = recipe.settings.get("protect", ()) if recipe else ()
        return as_fastai_builds(ranked, limit, fastai, protected)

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
            from fastai_fasttok.inspection.unknown_words import model_coverage

            return model_coverage(self)
        itos = self.lazy_itos
        known = itos if vocab is None else known_tokens(vocab)
        return measure(itos, self.counts(), self.lengths, self.parts, known)

    def save(self, path: str | os.PathLike[str], columns: Any = None) -> None:
        """Store the corpus on disk, for `TokenizedCorpus.load` to open.

        Args:
            path: The folder to write. A corpus that is stored there already is replaced.
            columns: Labels to store with the rows, as a DataFrame, a dict of columns or a
                `pyarrow.Table`. The default is the corpus's `columns`.
        """
        from fastai_fasttok.storage import save_corpus

        save_corpus(self, path, columns)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> TokenizedCorpus:
        """Open the corpus stored in the folder `path`. Its ids are memory-mapped."""
        from fastai_fasttok.storage import load_corpus

        return load_corpus(path)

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

    def _size(self) -> int:
        return len(self.ids)

    def _take(self, positions: NDArray[np.int64]) -> Ids:
        return self.ids[positions]

    def _row(self, row: int) -> Ids:
        return self.ids[self.offsets[row] : self.offsets[row + 1]]

    def _slice(self, start: int, stop: int) -> TokenizedCorpus:
        offsets = self.offsets[start : stop + 1]
        columns = None if self.columns is None else self.columns.slice(start, stop - start)
        ids = self.ids[offsets[0] : offsets[-1]]
        return self._with_rows(slice(start, stop), ids, offsets - offsets[0], columns)

    def _select(self, rows: NDArray[np.int64]) -> TokenizedCorpus:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = offsets_of(lengths)
        ids = np.empty(offsets[-1], np.int32)
        self._copy_runs(starts, lengths, ids, offsets[:-1])
        columns = None if self.columns is None else self.columns.take(rows)
        return self._with_rows(rows, ids, offsets, columns)

    def _with_rows(self, rows: Any, ids: Ids, offsets: Offsets, columns: Any) -> TokenizedCorpus:
        """A corpus of these `rows`, whose ids, offsets and columns are given."""
        part = TokenizedCorpus(ids, offsets, self._itos, self.recipe, columns, self.markers)
        # The user may have assigned new offsets, which the kept texts no longer match.
        if (kept := self._kept_texts) and len(kept.indices) == len(self):
            part._kept_texts = kept._replace(indices=kept.indices[rows])
        return part

    def _copy_runs(self, starts: Offsets, lengths: Offsets, out: Ids, places: Offsets) -> None:
        compiled.arrays.copy_runs(self.ids, starts, lengths, out, places)

    def __reduce__(self) -> tuple[Any, ...]:
        recipe = self.recipe and self.recipe.to_state()
        fields = self.ids, self.offsets, self.itos, recipe, self.columns, tuple(self.markers)
        if type(self) is TokenizedCorpus:
            return unpickle_corpus, (1, *fields), self._state()
        return unpickle_corpus, (PICKLE_VERSION, *fields, type(self)), self._state()

    def __getstate__(self) -> Any:
        """What `object` gives from Python 3.11 on: the attributes, and any slots beside them."""
        members = inspect.getmembers(type(self), inspect.ismemberdescriptor)
        slots = {name: getattr(self, name) for name, _ in members if hasattr(self, name)}
        return (dict(vars(self)), slots) if slots else dict(vars(self))

    def _state(self, *private: str) -> Any:
        """What `__getstate__` gives, without the attributes that `__reduce__` deals with itself."""
        handled = FIELDS | {"_strings_made", "_kept_texts", *private}

        def without_handled(state: Any) -> Any:
            if type(state) is dict:
                return {name: value for name, value in state.items() if name not in handled}
            return tuple(map(without_handled, state)) if type(state) is tuple else state

        state = without_handled(self.__getstate__())
        # A subclass's `__setstate__` is called even if there is nothing to set.
        return None if state == {} and not hasattr(self, "__setstate__") else state

    def __repr__(self) -> str:
        return (
            f"TokenizedCorpus({len(self):,} rows, {self._size():,} tokens, "
            f"{len(self.lazy_itos):,} in itos)"
        )

    def _repr_html_(self) -> str:
        shown = range(min(len(self), display.ROWS))
        starts = [[self.lazy_itos[i] for i in self[row][: display.TOKENS + 1]] for row in shown]
        return display.token_table(repr(self), starts, [len(self[row]) for row in shown], len(self))


@_pickles.named
def unpickle_corpus(version: int, *fields: Any) -> TokenizedCorpus:
    require_version("This pickled corpus", version, PICKLE_VERSION)
    ids, offsets, itos, recipe, columns, markers = fields[:6]
    kind = fields[6] if version > 1 else TokenizedCorpus
    recipe = recipe and Recipe.from_state(recipe)
    # A subclass's constructor may take other arguments.
    corpus: TokenizedCorpus = object.__new__(kind)
    TokenizedCorpus.__init__(corpus, ids, offsets, itos, recipe, columns, Markers(*markers))
    return corpus


def first_seen(corpus: TokenizedCorpus) -> Ids:
    """The corpus's distinct ids in the order first seen. That order breaks a vocabulary's ties.

    Rows chosen from a larger corpus keep its `itos`, so the order of `itos` can't be used.
    """
    is_seen = np.zeros(len(corpus.lazy_itos), np.uint8)
    parts = (np.ascontiguousarray(part, np.int32) for part, _ in corpus.parts())
    new = (compiled.arrays.mark_numbered(part, is_seen) for part in parts)
    return np.frombuffer(b"".join(new), np.int32)
