"""The `Tokenizer` transform, which tokenizes a whole DataFrame or folder into one corpus.

The class has fastai's name, because learners find the transform as `dls.tokenizer`.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from numpy.typing import NDArray

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus, first_seen
from fastai_fasttok.core.tokenizer import FastTokenizer, follow_attributes
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.engines.stock_rules import PRE_RULES
from fastai_fasttok.engines.words.splitters import is_hugging_face, is_spacy
from fastai_fasttok.errors import InputError, InputTypeError, require_version
from fastai_fasttok.native.id_arrays import Ids
from fastai_fasttok.recipe import WithCode
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.training.frames import as_frame
from fastai_fasttok.v2.column_readers import columns_read_by
from fastai_fasttok.v2.frame_views import FrameView
from fastai_fasttok.v2.lazy_lists import is_lazy
from fastai_fasttok.v2.model_tokens import ModelSeparator
from fastai_fasttok.v2.overrides import adopt_additions, has_additions, overridden
from fastai_fasttok.v2.row_order import Indices
from fastai_fasttok.v2.rows import TokenRow, counter_of, token_rows
from fastai_fasttok.v2.subwords import record_rules
from fastai_fasttok.v2.text_io import column_names, column_texts, read_text, relative_names
from fastai_fasttok.v2.tok_and_rules import build_tokenizer, encode_counted, settings_of, unwrapped

from fastai.data.transforms import get_files
from fastai.text import core
from fastai.text.core import L

PICKLE_VERSION = 4
# These tell of the training texts. The training loader pickles them, so that exports lack them.
TRAINING_ATTRIBUTES = ("counter", "lengths", "path")
_NOT_PICKLED = {"__signature__", "_built", "_defaults", "_counter", "_uncounted", "_files"}
_NOT_PICKLED |= {*TRAINING_ATTRIBUTES}
# fastai's function for each built-in rule, so that `rules` can be compared and edited as in stock.
_STOCK_RULES = {rule: getattr(core, name[3:]) for name, rule in PRE_RULES.items() if "v2" in name}


class Tokenizer(core.Tokenizer):  # type: ignore[misc]
    """The transform that turns texts into tokens, as fastai's `Tokenizer` does.

    `tok` is one of fastai's tokenizers, a spaCy or Hugging Face tokenizer, or a `FastTokenizer`.
    `rules` replaces fastai's default rules. As in fastai, both are attributes that you can change,
    and the post-rules run only with `from_df` and `from_folder`.
    """

    # The settings when the tokenizer was last built, and that tokenizer.
    _built: tuple[list[Any], FastTokenizer] | None = None
    # fastai's default rules, which `rules` follows until it is edited, and a copy of them.
    _defaults: tuple[Any, list[Rule]] = ((), [])
    _uncounted: tuple[TokenizedCorpus, NDArray[np.int64] | None] | None = None
    # The training files' corpus, and for each file its row and the hash of its text.
    _files: tuple[Any, dict[Any, tuple[int, int]]] = (None, {})
    _n_workers: int | None = None
    include_eos: bool | None = None
    mark_fields: bool | None = None
    _counter = lengths = None
    _is_set_up = has_warned = train_setup = False
    tok: Any
    text_cols: Any = None
    tok_text_col, encoding = "text", "utf8"

    def __init__(
        self,
        tok: Any,
        rules: Iterable[Rule] | None = None,
        counter: Any = None,
        lengths: Any = None,
        mode: str | None = None,
        sep: str = " ",
    ) -> None:
        tok, rules = unwrapped(tok, rules)
        rules = rules if rules is None or isinstance(rules, list | L) else list(L(rules))
        self.counter, self.lengths, self.mode, self.sep = counter, lengths, mode, sep
        # fastai runs its post-rules only where it tokenizes a whole frame or folder.
        self._use(build_tokenizer(tok, rules, None if mode in ("df", "folder") else []))
        built = self.tok
        self.markers = built.pipeline.markers(1)
        self.tok = built if tok is None else tok
        if rules is not None:
            self.rules = rules
        elif self.rules:
            self._defaults = core.defaults.text_proc_rules, list(self.rules)
        self._keep(built)

    @classmethod
    def around(cls, tokenizer: FastTokenizer) -> "Tokenizer":
        """The transform for rows that `tokenizer` has tokenized. It is internal to this package."""
        transform = cls.__new__(cls)
        transform.mode, transform.sep = "df", " "
        transform._use(tokenizer)  # noqa: SLF001
        return transform

    def _use(self, tokenizer: FastTokenizer) -> None:
        """Use a tokenizer that already has all its rules, just as it is."""
        outer = tokenizer.pipeline.outer_rules
        self.tok, self._post_rules = tokenizer, outer("post_rules")
        self.rules = [
            next((stock for own, stock in _STOCK_RULES.items() if own is rule), rule)
            for rule in outer("pre_rules")
        ]
        self._keep(tokenizer)

    def _keep(self, tokenizer: FastTokenizer) -> None:
        if self._n_workers is not None:
            tokenizer.n_cpus = self._n_workers
        self._built = settings_of(self), tokenizer
        record_rules(self.tok, self.rules)
        self.sep = ModelSeparator(tokenizer) if tokenizer.pipeline.vocabulary else f"{self.sep}"

    @property
    def fast_tokenizer(self) -> FastTokenizer:
        """The `FastTokenizer` that does the work of `rules`, `tok` and the post-rules."""
        defaults, copied = self._defaults
        if copied and list(L(self.rules)) == copied != list(defaults):
            self.rules[:] = defaults
            self._defaults = defaults, list(defaults)
        if self._built is None or self._built[0] != settings_of(self):
            tok, rules = self.tok, self.rules
            has_own = isinstance(tok, FastTokenizer) and tok.pipeline.owns("pre_rules")
            if has_own and list(L(rules)) == list(core.defaults.text_proc_rules):
                rules = None  # the user has edited the default rules within `tok`
            if self._built and self._built[0][0] is tok and is_hugging_face(tok):
                tok = self._built[1]  # it may have gained tokens that the vocabulary lacks
            self._keep(build_tokenizer(tok, rules, self._post_rules))
        assert self._built is not None
        if isinstance(self.tok, FastTokenizer) and self.tok is not self._built[1]:
            follow_attributes(self._built[1], self.tok)
        return self._built[1]

    @property
    def counter(self) -> Any:
        """The tokens' counts. Made on first use, since it needs a string for every token."""
        if counted := self.counted_corpus():
            self.counter = counter_of(*counted)
        return self._counter

    @counter.setter
    def counter(self, counter: Any) -> None:
        self._counter, self._uncounted = counter, None

    def count_later(self, corpus: TokenizedCorpus, counts: NDArray[np.int64] | None = None) -> None:
        """Remember the corpus for `counter`. With `counts`, its ids are in order of first use."""
        self._uncounted = corpus, counts

    def counted_corpus(self) -> tuple[TokenizedCorpus, NDArray[np.int64], Ids | None] | None:
        """The training corpus, its counts and its ids' order. None once there is a `counter`."""
        if self._uncounted is None:
            return None
        corpus, counts = self._uncounted
        return (
            (corpus, corpus.counts(), first_seen(corpus))
            if counts is None
            else (corpus, counts, None)
        )

    @property
    def text_columns(self) -> list[Any]:
        return list(L(self.text_cols)) or [self.tok_text_col]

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

        The tokens go to the column `tok_text_col`. `include_eos` ends each row in `xxeos`, or in
        a model's end token. By default, only a language model's rows that need it get it.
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

        Unlike fastai's, it writes no `_tok` folder: it refuses `output_dir` and `output_names`,
        and has nothing to skip. `include_eos` is as for `from_df`.
        """
        del skip_if_exists
        if output_dir is not None or output_names is not None:
            raise InputTypeError(
                "from_folder keeps the tokens in memory, so leave output_dir= and output_names= "
                "out. To write files of tokens, call tokenize_folder."
            )
        if _is_patched("tokenize_folder", "_tokenize_files"):
            raise InputError(
                "fastai's tokenize_folder has been patched, and this Tokenizer doesn't call it. "
                "Write the change as one of rules=, or use fastai.text.core.Tokenizer."
            )
        transform = cls(tok, rules, mode="folder")
        transform._set_options(tok, n_workers, include_eos)
        transform.path, transform.encoding = Path(path), encoding
        files = get_files(path, extensions=extensions or [".txt"], recurse=True, folders=folders)
        texts = [read_text(file, encoding) for file in files]
        checked = Texts.check([texts], transform.markers)
        corpus, counts = encode_counted(transform.fast_tokenizer, checked)
        transform._files = (
            corpus,
            dict(zip(map(str, files), enumerate(map(hash, texts)), strict=True)),
        )
        transform.count_later(corpus, counts)
        names = relative_names(files, transform.path)
        transform.lengths = dict(zip(names, corpus.lengths.tolist(), strict=True))
        return transform

    def _set_options(self, tok: Any, n_workers: int | None, include_eos: bool | None) -> None:
        if include_eos is None and isinstance(tok, Tokenizer) and tok.markers.eos:
            include_eos = True
        self._n_workers, self.include_eos = n_workers, include_eos
        self._keep(self.fast_tokenizer)
        self.markers = self.fast_tokenizer.pipeline.markers(1, eos=bool(include_eos))

    def separate_rows(self) -> None:
        """Give texts that are yet to be tokenized an end token, if a language model needs one."""
        is_open = self.include_eos is None and self._uncounted is None and self._counter is None
        if is_open and self.fast_tokenizer.pipeline.needs_end_token:
            self.markers = self.fast_tokenizer.pipeline.markers(1, eos=True)

    # cloudpickle stores a notebook's subclass with the code of the `setups` and `encodes` that it
    # inherits. So each only calls a method, whose name must stay.
    def setups(self, dsets):  # type: ignore[no-untyped-def]  # annotations would drive dispatch
        return self._set_up_frame(dsets)

    def _set_up_frame(self, dsets: Any) -> None:
        self._is_set_up, lazy = True, is_lazy(dsets)
        if self.mode != "df" and has_additions(core.Tokenizer, "setups"):
            super().setups(dsets)
        if self.mode != "df" or (dsets.view.corpus is not None if lazy else dsets is None):
            return
        is_first = self._uncounted is None and self._counter is None
        df = dsets.view.table() if lazy else as_frame(getattr(dsets, "items", None))
        if not isinstance(df, pandas.DataFrame):
            if is_first:  # no frame, so no post-rules
                self._post_rules, self._built = [], None
            return
        if any(type(cell) is TokenRow for cell in df.get(self.tok_text_col, [])[:1]):
            return
        self.text_cols = column_names(df, self.text_cols)
        self._check_readers(getattr(dsets, "fs", ()))
        tokenizer, eos = self.fast_tokenizer, self.markers.eos
        self.markers = tokenizer.pipeline.markers(len(self.text_cols), None, eos, self.mark_fields)
        if _is_patched("tokenize_df", "_join_texts") or has_additions(core.Tokenizer, "setups"):
            self._set_up_as_stock(dsets, df)
            return
        texts = column_texts(df, self.text_cols, self.markers, tokenizer.pipeline.cores)
        corpus, counts = encode_counted(tokenizer, texts)
        view = FrameView(df.drop(columns=self.text_cols), None, corpus, self.tok_text_col)
        if lazy:
            dsets.view = view
        else:
            dsets.items = view.table()
        if is_first:
            self.count_later(corpus, counts)
            self.lengths = view.lengths()

    def _set_up_as_stock(self, dsets: Any, df: Any) -> None:
        pipeline = self.fast_tokenizer.pipeline
        if self.markers.eos or pipeline.protected or not pipeline.is_natural_language:
            raise InputError(
                "fastai's tokenizing has been patched, but it can't add a model's special tokens "
                "or xxeos, or protect strings. Undo the patch, and write the change as a rule."
            )
        self.kwargs: Any = {"mark_fields": self.mark_fields, "tok_text_col": self.tok_text_col}
        self.kwargs |= {"tok": self.tok, "n_workers": self._n_workers or 0}
        dsets.items = df
        super().setups(dsets)
        del self.kwargs

    def _check_readers(self, earlier_steps: Iterable[Any]) -> None:
        for name in chain.from_iterable(map(columns_read_by, earlier_steps)):
            if isinstance(name, str) and name in self.text_cols and name != self.tok_text_col:
                raise InputError(
                    f"Tokenizing replaces the column {name!r} by one named {self.tok_text_col!r}. "
                    f"Write get_x=ColReader({self.tok_text_col!r})."
                )

    def kept_rows(self, files: Any, check: bool = True) -> tuple[TokenizedCorpus, Indices] | None:
        """The files' rows from `from_folder`, if all have one. `check` compares their texts too."""
        corpus, known = self._files
        rows = []
        for file in files if known else ():
            row, digest = known.get(isinstance(file, Path) and str(file), (None, None))
            if row is None or (check and hash(read_text(file, self.encoding)) != digest):
                return None
            rows.append(row)
        return (corpus, np.array(rows, np.int64)) if rows else None

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        adopt_additions(Tokenizer, name)
        return super()._call(name, *args, **kwargs)

    def encodes(self, o: Path):  # type: ignore[no-untyped-def]
        return self._tokenize_file(o)

    def _tokenize_file(self, file: Path) -> Any:
        if kept := self.kept_rows([file]):
            return token_rows(*kept)[0]
        return self._tokenize1(read_text(file, self.encoding))

    def _tokenize1(self, text: str) -> Any:
        if overridden(core.Tokenizer, "_tokenize1"):
            return L(super()._tokenize1(text))
        texts = Texts.check([[text]], self.markers_for(text))
        return L(self.fast_tokenizer.pipeline.to_lists(texts, 1)[0])

    def markers_for(self, text: str) -> Markers:
        is_marked = text.startswith(f"{core.FLD} 1 ")
        # A corpus's `xxbos` may have been written into its texts, as it may be into this one.
        bos = self.markers.bos and not text.startswith(f"{core.BOS} ")
        return Markers(bos, self.markers.eos, self.markers.fields and not is_marked)

    def get_lengths(self, items: Any, check: bool = True) -> Any:
        if overridden(core.Tokenizer, "get_lengths"):
            return super().get_lengths(items)
        length_column = f"{self.tok_text_col}_length"
        if isinstance(items, pandas.DataFrame):
            return items[length_column].to_numpy() if length_column in items else None
        kept = self.kept_rows(items, check)
        return kept and kept[0].lengths[kept[1]].tolist()

    def training_attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TRAINING_ATTRIBUTES if hasattr(self, name)}

    def __copy__(self) -> Any:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: each for name, each in vars(self).items() if name not in _NOT_PICKLED}
        attributes |= {"sep": f"{self.sep}", "markers": [*self.markers]}
        if not self._is_set_up:
            attributes |= self.training_attributes()
        tokenizer, whole = self.fast_tokenizer, None
        # The pickles of transformers and spaCy don't outlast their releases.
        if self.tok is tokenizer or is_hugging_face(self.tok) or is_spacy(self.tok):
            whole, attributes["tok"], attributes["rules"] = tokenizer, None, None
        else:
            attributes["tok"] = (
                self.tok if isinstance(self.tok, FastTokenizer) else WithCode(self.tok)
            )
            attributes["rules"] = [
                rule if getattr(rule, "__self__", None) is self else WithCode(rule)
                for rule in L(self.rules)
            ]
        attributes["_post_rules"] = WithCode(self._post_rules)
        return {"version": PICKLE_VERSION, "attributes": attributes, "whole": whole}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved tokenizer transform", state["version"], PICKLE_VERSION)
        state = _pickles.current_transform(self, state)
        attributes = state["attributes"]
        self.counter = attributes.pop("counter", None)
        self.__dict__.update(attributes, markers=Markers(*attributes["markers"]))
        if state["whole"] is None:
            self._keep(self.fast_tokenizer)
        else:
            self._use(state["whole"])


def _is_patched(*functions: str) -> bool:
    """Whether the user has patched these functions of fastai's, or the code that they call."""
    in_rules = overridden(core.TokenizeWithRules, "__init__", "__call__")
    return bool(in_rules or overridden(core, *functions, "parallel_tokenize"))


def tokenizer_in(lists: Any) -> Tokenizer | None:
    return next((step for step in getattr(lists, "fs", ()) if isinstance(step, Tokenizer)), None)
