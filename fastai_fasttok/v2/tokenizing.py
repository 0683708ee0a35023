"""The `Tokenizer` transform, which tokenizes a whole DataFrame or folder into one corpus.

The class has fastai's name, because learners find the transform as `dls.tokenizer`.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from fastai_fasttok.core.corpus import TokenizedCorpus, first_seen
from fastai_fasttok.core.editing import EditableList
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.engines.stock_rules import PRE_RULES
from fastai_fasttok.errors import InputError, require_version
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.getters import columns_read_by, constants_of, uses_only_data
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.overrides import adopt_additions, is_patched
from fastai_fasttok.v2.pickling import pickled_attributes, restore_attributes
from fastai_fasttok.v2.rows import TokenRow, counter_of, token_rows
from fastai_fasttok.v2.text_io import column_names, column_texts, read_text, relative_names
from fastai_fasttok.v2.tok_and_rules import GivenTokenizer, build_tokenizer, encode_counted
from fastai_fasttok.v2.vocabulary import ModelSeparator

from fastai.data.transforms import get_files
from fastai.text import core
from fastai.text.core import L

PICKLE_VERSION = 3
_FIRST_FIELD = f"{core.FLD} 1 "
# fastai's function for each built-in rule, so that `rules` can be compared and edited as in stock.
_STOCK_RULES = {rule: getattr(core, name[3:]) for name, rule in PRE_RULES.items() if "v2" in name}


class Tokenizer(core.Tokenizer):  # type: ignore[misc]
    """The transform that turns texts into tokens, as fastai's `Tokenizer` does.

    `tok` is one of fastai's tokenizers, a spaCy or Hugging Face tokenizer, or a `FastTokenizer`.
    `rules` replaces fastai's default rules. The attribute `tok` is always a `FastTokenizer`, which
    runs the rules too. As in fastai, the post-rules run only with `from_df` and `from_folder`.
    """

    __module__ = "fastai_fasttok.v2"

    def __init__(
        self,
        tok: Any,
        rules: Iterable[Rule] | None = None,
        counter: Any = None,
        lengths: Any = None,
        mode: str | None = None,
        sep: str = " ",
    ) -> None:
        # fastai runs its post-rules only where it tokenizes a whole frame or folder.
        post_rules: list[Rule] | None = None if mode in ("df", "folder") else []
        self._start(build_tokenizer(tok, rules, post_rules), mode, sep)
        self.counter, self.lengths = counter, lengths
        self._given = GivenTokenizer.of(tok)
        # Stock keeps the list itself, not a copy, and so follows later changes to it.
        source = core.defaults.text_proc_rules if rules is None else rules
        if isinstance(source, list | L) and list(source) == self.rules:
            self._rules = (
                EditableList(self.rules, source) if rules is None else EditableList(source)
            )

    @classmethod
    def around(cls, tok: FastTokenizer, mode: str | None = None) -> "Tokenizer":
        """Wrap a tokenizer that already has all its rules."""
        transform = cls.__new__(cls)
        transform._start(tok, mode, " ")  # noqa: SLF001
        return transform

    def _start(self, tok: FastTokenizer, mode: str | None, sep: str) -> None:
        self.mode, self.sep = mode, sep
        self.rules = []
        self._given = None
        self._use(tok)
        self.markers = tok.pipeline.markers(1)
        self.counter = self.lengths = None
        self.text_cols: Any = None
        self.mark_fields: bool | None = None
        self.tok_text_col = "text"
        self.encoding = "utf8"
        self.files: dict[Path, TokenRow] = {}
        # The copy of this transform that exports use, and the last pipeline made for it.
        self._exported: tuple[Tokenizer, Any] | None = None
        # Set once a loader has warned that the rows don't suit the model, so that others don't.
        self.has_warned = False
        if mode == "df":
            self.train_setup = False

    def _use(self, tok: FastTokenizer) -> None:
        self._tok, outer = tok, tok.pipeline.outer_rules("pre_rules")
        self._rules_in_tok = [
            next((f for r, f in _STOCK_RULES.items() if r is rule), rule) for rule in outer
        ]
        if list(self.rules) != self._rules_in_tok:
            self.rules = list(self._rules_in_tok)
        self.sep = ModelSeparator(tok) if tok.pipeline.vocabulary else f"{self.sep}"

    @property
    def counter(self) -> Any:
        """The tokens' counts. Made on first use, since it needs a string for every token."""
        if counted := self.counted_corpus():
            self.counter = counter_of(*counted, self.token_order())
        return self._counter

    @counter.setter
    def counter(self, counter: Any) -> None:
        self._counter = counter
        self._uncounted: tuple[TokenizedCorpus, NDArray[np.int64] | None] | None = None

    def count_later(self, corpus: TokenizedCorpus, counts: NDArray[np.int64] | None = None) -> None:
        """Remember the corpus from which to make `counter` when it is needed."""
        self._uncounted = corpus, counts

    def counted_corpus(self) -> tuple[TokenizedCorpus, NDArray[np.int64]] | None:
        """The training corpus and its counts. None once `counter` has been made or set."""
        if self._uncounted is None:
            return None
        corpus, counts = self._uncounted
        return corpus, corpus.counts() if counts is None else counts

    def token_order(self) -> Ids | None:
        """The ids in order of first use. None for a corpus made here, which has that order."""
        if self._uncounted is None or self._uncounted[1] is not None:
            return None
        return first_seen(self._uncounted[0])

    def constants(self) -> list[Any] | None:
        """The constants that the user's rules read. None if their results may vary."""
        constants = list(map(constants_of, self.tok.pipeline.recipe.code))
        return None if None in constants else constants

    @property
    def may_be_random(self) -> bool:
        """Whether the user's code may be random, and so must run in stock's order and workers."""
        return not all(map(uses_only_data, self.tok.pipeline.recipe.code))

    @property
    def text_columns(self) -> list[Any]:
        return list(L(self.text_cols)) or [self.tok_text_col]

    @property
    def rules(self) -> Any:
        return self._rules.read()

    @rules.setter
    def rules(self, rules: Any) -> None:
        self._rules = EditableList(rules)

    @property
    def tok(self) -> FastTokenizer:
        if self._given and self._given.has_changed():
            self.tok = self._given.tok
        elif list(self.rules) != self._rules_in_tok:
            self._use(self._with_rules(self._tok, self.rules))
        return self._tok

    @tok.setter
    def tok(self, tok: Any) -> None:
        self._use(self._with_rules(tok, self.rules))
        self._given = GivenTokenizer.of(tok)

    @property
    def fast_tokenizer(self) -> FastTokenizer:
        return self.tok

    def _with_rules(self, tok: Any, rules: Any) -> FastTokenizer:
        return build_tokenizer(tok, rules, self._tok.pipeline.outer_rules("post_rules"))

    @classmethod
    def from_df(
        cls,
        text_cols: Any,
        tok: Any = None,
        rules: Iterable[Rule] | None = None,
        sep: str = " ",
        n_workers: int | None = None,
        mark_fields: bool | None = None,
        tok_text_col: str = "text",
        include_eos: bool | None = None,
    ) -> "Tokenizer":
        """A transform that tokenizes a DataFrame's `text_cols` all at once, when it is set up.

        The tokens go to the column `tok_text_col`. `include_eos` ends each row in `xxeos`.
        """
        transform = cls(tok, rules, mode="df", sep=sep)
        transform._set_options(tok, n_workers, include_eos)
        if mark_fields is None and isinstance(tok, core.Tokenizer):
            mark_fields = vars(tok).get("kwargs", vars(tok)).get("mark_fields")
        transform.text_cols, transform.tok_text_col = text_cols, tok_text_col
        transform.mark_fields = mark_fields
        return transform

    @classmethod
    def from_folder(
        cls,
        path: str | Path,
        tok: Any = None,
        rules: Iterable[Rule] | None = None,
        extensions: Sequence[str] | None = None,
        folders: Sequence[str] | None = None,
        n_workers: int | None = None,
        encoding: str = "utf8",
        output_dir: object = None,
        output_names: object = None,
        skip_if_exists: object = None,
        include_eos: bool | None = None,
    ) -> "Tokenizer":
        """A transform that tokenizes the text files in `path` at once, and keeps their tokens.

        Unlike fastai's, it writes no `_tok` folder, so `output_dir`, `output_names` and
        `skip_if_exists` have no effect. `include_eos` ends each text in `xxeos`.
        """
        del output_dir, output_names, skip_if_exists
        transform = cls(tok, rules, mode="folder")
        transform._set_options(tok, n_workers, include_eos)
        transform.path, transform.encoding = Path(path), encoding
        files = get_files(path, extensions=extensions or [".txt"], recurse=True, folders=folders)
        texts = Texts.check([(read_text(file, encoding) for file in files)], transform.markers)
        corpus, counts = encode_counted(transform.tok, texts)
        transform.files = dict(zip(files, token_rows(corpus), strict=True))
        transform.count_later(corpus, counts)
        names = relative_names(files, transform.path)
        transform.lengths = dict(zip(names, corpus.lengths.tolist(), strict=True))
        return transform

    def _set_options(self, tok: Any, n_workers: int | None, include_eos: bool | None) -> None:
        if n_workers is not None:
            self.tok.n_cpus = n_workers
        if include_eos is None:
            include_eos = isinstance(tok, Tokenizer) and tok.markers.eos
        self.markers = self.tok.pipeline.markers(1, eos=include_eos)

    def setups(self, dsets):  # type: ignore[no-untyped-def]  # annotations would drive dispatch
        if self.text_cols is None or not (is_lazy(dsets) or hasattr(dsets, "items")):
            return None
        is_first = self._uncounted is None and self._counter is None
        df = dsets.view.table() if is_lazy(dsets) else dsets.items
        if not isinstance(df, pandas.DataFrame):
            if is_first:
                self._use(build_tokenizer(self.tok, self.rules, []))  # no frame, so no post-rules
            return dsets
        self.text_cols = column_names(df, self.text_cols)
        self._check_readers(getattr(dsets, "fs", ()))
        self.markers = self.tok.pipeline.markers(
            len(self.text_cols), eos=self.markers.eos, fields=self.mark_fields
        )
        texts = column_texts(df, self.text_cols, self.markers, self.tok.n_cpus)
        corpus, counts = encode_counted(self.tok, texts)
        view = FrameView(df.drop(columns=self.text_cols), None, corpus, self.tok_text_col)
        if is_lazy(dsets):
            dsets.view = view
        else:
            dsets.items = view.table()
        if is_first:
            self.count_later(corpus, counts)
            self.lengths = view.lengths()
        return dsets

    def _check_readers(self, earlier_steps: Iterable[Any]) -> None:
        for name in chain.from_iterable(map(columns_read_by, earlier_steps)):
            if isinstance(name, str) and name in self.text_cols and name != self.tok_text_col:
                raise InputError(
                    f"Tokenizing replaces the column {name!r} by one named {self.tok_text_col!r}. "
                    f"Write get_x=ColReader({self.tok_text_col!r})."
                )

    def has_files(self, items: list[Any]) -> bool:
        """Whether all `items` are files that `from_folder` has tokenized."""
        files = self.files
        return bool(files) and all(isinstance(item, Path) and item in files for item in items)

    def tokenize_together(self, items: list[Any]) -> TokenizedCorpus | None:
        """Tokenize texts and new files all at once. None if each must be tokenized alone."""
        if self.may_be_random or self.has_files(items):
            return None
        if not all(type(item) is str or isinstance(item, Path) for item in items):
            return None
        texts = [item if type(item) is str else read_text(item, self.encoding) for item in items]
        if self.markers.fields and any(text.startswith(_FIRST_FIELD) for text in texts):
            return None
        return self.tok.pipeline.compute(Texts.check([texts], self.markers))

    def encode_all(self, items: list[Any]) -> list[Any]:
        """This transform's result for each item. The caller must not edit the results."""
        if self.has_files(items):
            return list(map(self.files.__getitem__, items))
        corpus = self.tokenize_together(items)
        return list(map(self, items) if corpus is None else token_rows(corpus))

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        adopt_additions(Tokenizer, name)
        return super()._call(name, *args, **kwargs)

    def encodes(self, o: Path):  # type: ignore[no-untyped-def]
        # A new cell each time, as in stock, since a later step may change it.
        if o in self.files:
            return self.files[o].fresh()
        return self._tokenize1(read_text(o, self.encoding))

    def _tokenize1(self, text: str) -> Any:
        if is_patched(self, Tokenizer, "_tokenize1"):
            return L(super()._tokenize1(text))
        marked_by_hand = text.startswith(_FIRST_FIELD)
        markers = self.markers._replace(fields=False) if marked_by_hand else self.markers
        return L(self.tok.pipeline.to_lists(Texts.check([[text]], markers), 1)[0])

    def get_lengths(self, items: Any) -> Any:
        length_column = f"{self.tok_text_col}_length"
        if isinstance(items, pandas.DataFrame):
            return items[length_column].to_numpy() if length_column in items else None
        if self.mode == "folder" and self.has_files(items):
            return [len(self.files[item]) for item in items]
        return None

    def _is_own_method(self, rule: Any) -> bool:
        return type(rule) is MethodType and getattr(rule.__self__, "__dict__", None) is vars(self)

    def __copy__(self) -> "Tokenizer":
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self), _exported=None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # The tokens of `files` are left out, since the files can be read again.
        state = {"tok": self.tok, **pickled_attributes(self), "version": PICKLE_VERSION}
        state |= {"sep": f"{self.sep}", "markers": [*self.markers]}
        if any(map(self._is_own_method, self.rules)):
            # The tokenizer pickles its rules separately, which would recurse into this transform.
            state["tok"] = self._with_rules(self.tok, [])
            state["rules"] = [
                MethodType(rule.__func__, self) if self._is_own_method(rule) else rule
                for rule in self.rules
            ]
        if self._exported and self._exported[0] is self:
            return {**state, "counter": None, "lengths": None}
        return {**state, "counter": self.counter}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved tokenizer transform", state.pop("version"), PICKLE_VERSION)
        self._start(state.pop("tok"), state.pop("mode"), state.pop("sep"))
        self.counter = state.pop("counter", None)  # version 1 had no counter
        self.rules = state.pop("rules", self.rules)
        restore_attributes(self, {**state, "markers": Markers(*state["markers"])})


def tokenizer_in(lists: Any) -> Tokenizer | None:
    return next((step for step in getattr(lists, "fs", ()) if isinstance(step, Tokenizer)), None)
