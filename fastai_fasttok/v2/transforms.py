"""fastai 2's text transforms, on flat corpora.

They keep fastai's class names because a pipeline offers each transform under its name, and the
learners ask for `tokenizer` and `numericalize`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas
import torch

from fastai_fasttok.adapters.vocabularies import most_common, with_protected
from fastai_fasttok.corpus import Ids, TokenizedCorpus
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.engines.stock_rules import PRE_RULES
from fastai_fasttok.errors import InputError, require_version
from fastai_fasttok.spellings import id_lookup
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.v2 import frames
from fastai_fasttok.v2.arguments import whole_tokenizer
from fastai_fasttok.v2.models import ModelSeparator, ModelTokens
from fastai_fasttok.v2.pending import FrameView, is_pending
from fastai_fasttok.v2.rows import TokenRow, counter_of, token_rows
from fastai_fasttok.v2.steps import columns_read_by

from fastai.data.transforms import get_files
from fastai.text import core, data
from fastai.text.core import L

TOKENIZER_VERSION = 2
NUMERICALIZE_VERSION = 1
_FIRST_FIELD = f"{core.FLD} 1 "
# fastai's own function for each of ours, so that `rules` can be compared and edited as in stock.
_STOCK_RULES = {rule: getattr(core, name[3:]) for name, rule in PRE_RULES.items() if "v2" in name}


class Tokenizer(core.Tokenizer):  # type: ignore[misc]
    """Whatever `tok` is given becomes a `FastTokenizer` that does the work of `rules` too."""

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
        self._start(
            whole_tokenizer(tok, rules, None if mode in ("df", "folder") else []), mode, sep
        )
        self.counter, self.lengths = counter, lengths

    @classmethod
    def around(cls, tok: FastTokenizer, mode: str | None = None) -> "Tokenizer":
        """For a tokenizer that has all its rules already."""
        transform = cls.__new__(cls)
        transform._start(tok, mode, " ")  # noqa: SLF001
        return transform

    def _start(self, tok: FastTokenizer, mode: str | None, sep: str) -> None:
        self.mode, self.sep = mode, sep
        self._use(tok)
        self.markers = tok.pipeline.markers(1)
        self.counter = self.lengths = None
        self.text_cols: Any = None
        self.mark_fields: bool | None = None
        self.tok_text_col = "text"
        self.encoding = "utf8"
        self.files: dict[Path, TokenRow] = {}
        # Whether a loader has warned that the rows don't suit the model, which one is enough to do.
        self.has_warned = False
        if mode == "df":
            self.train_setup = False

    def _use(self, tok: FastTokenizer) -> None:
        self._tok, outer = tok, tok.pipeline.outer_rules("pre_rules")
        self.rules = [
            next((f for r, f in _STOCK_RULES.items() if r is rule), rule) for rule in outer
        ]
        self._rules_in_tok = list(self.rules)
        self.sep = ModelSeparator(tok) if tok.pipeline.vocabulary else f"{self.sep}"

    @property
    def counter(self) -> Any:
        """Made when it is first asked for, since it takes a string of every token."""
        if self.uncounted is not None:
            self.counter = counter_of(self.uncounted)
        return self._counter

    @counter.setter
    def counter(self, counter: Any) -> None:
        self._counter = counter
        self.uncounted: TokenizedCorpus | None = None

    @property
    def tok(self) -> FastTokenizer:
        if list(self.rules) != self._rules_in_tok:
            self.tok = self._tok
        return self._tok

    @tok.setter
    def tok(self, tok: Any) -> None:
        self._use(whole_tokenizer(tok, self.rules, self._tok.pipeline.outer_rules("post_rules")))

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
        del output_dir, output_names, skip_if_exists  # no folder of tokens is written
        transform = cls(tok, rules, mode="folder")
        transform._set_options(tok, n_workers, include_eos)
        transform.path, transform.encoding = Path(path), encoding
        files = get_files(path, extensions=extensions or [".txt"], recurse=True, folders=folders)
        corpus = frames.encode(transform.tok, [map(transform._read, files)], transform.markers)
        transform.files = dict(zip(files, token_rows(corpus), strict=True))
        transform.uncounted = corpus
        names = (str(file.relative_to(path)) for file in files)
        transform.lengths = dict(zip(names, corpus.lengths.tolist(), strict=True))
        return transform

    def _set_options(self, tok: Any, n_workers: int | None, include_eos: bool | None) -> None:
        if n_workers is not None:
            self.tok.n_cpus = n_workers
        if include_eos is None:
            include_eos = isinstance(tok, Tokenizer) and tok.markers.eos
        self.markers = self.tok.pipeline.markers(1, eos=include_eos)

    def setups(self, dsets):  # type: ignore[no-untyped-def]  # annotations would drive dispatch
        if self.text_cols is None or not (is_pending(dsets) or hasattr(dsets, "items")):
            return None
        is_first = self.uncounted is None and self._counter is None
        df = dsets.view.table() if is_pending(dsets) else dsets.items
        if not isinstance(df, pandas.DataFrame):
            if is_first:
                self._use(whole_tokenizer(self.tok, self.rules, []))  # no frame, so no post-rules
            return dsets
        self.text_cols = frames.column_names(df, self.text_cols)
        self._check_readers(getattr(dsets, "fs", ()))
        self.markers = self.tok.pipeline.markers(
            len(self.text_cols), eos=self.markers.eos, fields=self.mark_fields
        )
        view = self._tokenize_frame(df, self.text_cols)
        if is_pending(dsets):
            dsets.view = view
        else:
            dsets.items = view.table()
        if is_first and view.corpus is not None:
            self.uncounted, self.lengths = view.corpus, view.corpus.lengths
        return dsets

    def _check_readers(self, earlier_steps: Iterable[Any]) -> None:
        for name in chain.from_iterable(map(columns_read_by, earlier_steps)):
            if isinstance(name, str) and name in self.text_cols and name != self.tok_text_col:
                raise InputError(
                    f"Tokenizing replaces the column {name!r} by one named {self.tok_text_col!r}. "
                    f"Write get_x=ColReader({self.tok_text_col!r})."
                )

    def tokenized_texts(self, items: Any) -> list[TokenRow] | None:
        """Strings, all at once. None where they are better taken one by one, or are no strings."""
        # The user's own rules may be meant to give other tokens at each epoch.
        if len(items) < 2 or self.tok.pipeline.recipe.code or hasattr(items, "columns"):
            return None
        if not all(type(item) is str for item in items):
            return None
        if self.markers.fields and any(text.startswith(_FIRST_FIELD) for text in items):
            return None
        return list(token_rows(self.tok.pipeline.compute(Texts.check([items], self.markers))))

    def tokenized_table(self, items: Any) -> Any:
        """New rows, such as `test_dl`'s, tokenized as in training. None if that isn't needed."""
        if isinstance(items, list) and items and isinstance(items[0], pandas.Series):
            items = pandas.DataFrame(items)
        if self.mode != "df" or not isinstance(items, pandas.DataFrame) or items.empty:
            return None
        column = self.tok_text_col
        if column in items and isinstance(items[column].iloc[0], L | list):
            return None
        wanted = self.text_cols or [column]
        if list(items) == list(range(len(wanted))) and not any(name in items for name in wanted):
            items = items.set_axis(wanted, axis=1)  # a Series without names
        if column in items and not all(name in items for name in wanted):
            return None  # the one layout that stock accepts: joined already, under that name
        for name in wanted:
            if name not in items:
                raise InputError(f"There is no text column {name!r}. The columns are {[*items]}.")
        return self._tokenize_frame(items, wanted).table()

    def _tokenize_frame(self, df: Any, names: list[Any]) -> FrameView:
        corpus = frames.encode(self.tok, frames.text_columns(df, names), self.markers)
        return frames.tokenized_view(df, names, self.tok_text_col, corpus)

    def encodes(self, o: Path):  # type: ignore[no-untyped-def]
        return self.files[o] if o in self.files else self._tokenize1(self._read(o))

    def _tokenize1(self, text: str) -> Any:
        marked_by_hand = text.startswith(_FIRST_FIELD)
        markers = self.markers._replace(fields=False) if marked_by_hand else self.markers
        return L(self.tok.pipeline.to_lists(Texts.check([[text]], markers), 1)[0])

    def _read(self, file: Path) -> str:
        try:
            return file.read_text(encoding=self.encoding)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{file} isn't {self.encoding} text ({error}). Save it as UTF-8, or pass "
                "encoding= to from_folder."
            ) from error

    def get_lengths(self, items: Any) -> Any:
        length_column = f"{self.tok_text_col}_length"
        if isinstance(items, pandas.DataFrame):
            return items[length_column].to_numpy() if length_column in items else None
        if len(items) and all(type(item) is TokenRow for item in items):
            return list(map(len, items))
        if self.files and all(isinstance(item, Path) and item in self.files for item in items):
            return [len(self.files[item]) for item in items]
        return None

    def without_training_data(self) -> "Tokenizer":
        twin = type(self).__new__(type(self))
        twin.__dict__.update(vars(self), _counter=None, uncounted=None, lengths=None, files={})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # Without the tokens of `files`, which can be read again.
        fields = "tok", "mode", "text_cols", "mark_fields", "tok_text_col", "encoding"
        state = {name: getattr(self, name) for name in (*fields, "counter", "lengths")}
        plain = {"sep": f"{self.sep}", "markers": [*self.markers]}
        return {"version": TOKENIZER_VERSION, **plain, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved tokenizer transform", state.pop("version"), TOKENIZER_VERSION)
        self._start(state.pop("tok"), state.pop("mode"), state.pop("sep"))
        self.counter = state.pop("counter", None)  # which version 1 left out
        self.__dict__.update(state, markers=Markers(*state["markers"]))


def tokenizer_in(lists: Any) -> Tokenizer | None:
    return next((step for step in getattr(lists, "fs", ()) if isinstance(step, Tokenizer)), None)


class Numericalize(data.Numericalize):  # type: ignore[misc]
    """Looks each distinct token of a corpus up once, rather than each token at every access."""

    vocab: Any

    def __init__(
        self,
        vocab: Any = None,
        min_freq: int = 3,
        max_vocab: int = 60000,
        special_toks: Any = None,
    ) -> None:
        super().__init__(vocab, min_freq, max_vocab, special_toks)
        self.protected: list[str] = []
        self._lookups: WeakKeyDictionary[TokenizedCorpus, Ids] = WeakKeyDictionary()
        self._followed: object = None

    def follow(self, tok: FastTokenizer) -> None:
        """Take on what the tokenizer before this step decides about the vocabulary."""
        if self._followed is tok:
            return
        pipeline = tok.pipeline
        pipeline.check_vocab(self.vocab, self.max_vocab, self.min_freq)
        self.protected, self._followed = pipeline.protected, tok
        if pipeline.vocabulary:
            self.vocab = ModelTokens.of(pipeline.vocabulary)
            self.o2i = defaultdict(int, {token: i for i, token in enumerate(self.vocab)})

    def setups(self, dsets):  # type: ignore[no-untyped-def]
        tokenizers = [step for step in getattr(dsets, "fs", ()) if isinstance(step, Tokenizer)]
        for step in tokenizers:
            self.follow(step.tok)
        if dsets is None or self.vocab is not None:
            return
        if len(tokenizers) == 1 and (corpus := tokenizers[0].uncounted) is not None:
            tokens, counts = corpus.spellings, corpus.counts()
        else:
            counter = getattr(dsets, "counter", None) or Counter(chain.from_iterable(dsets))
            tokens, counts = list(counter), np.fromiter(counter.values(), np.int64, len(counter))
        specials = self.special_toks
        if specials is None:
            specials = getattr(dsets, "special_toks", core.defaults.text_spec_tok)
        # Ranked here already, which leaves fastai only its special tokens to add.
        ranked = Counter(most_common(tokens, counts, self.max_vocab, self.min_freq))
        vocab = data.make_vocab(ranked, self.min_freq, self.max_vocab, specials)
        self.vocab = with_protected(vocab, self.protected, self.max_vocab, len(specials))
        self.o2i = defaultdict(int, {t: i for i, t in enumerate(self.vocab) if t != "xxfake"})

    def lookup(self, corpus: TokenizedCorpus) -> Ids:
        """The vocabulary's id for each of the corpus's."""
        if corpus not in self._lookups:
            self._lookups[corpus] = id_lookup(corpus.spellings, self.o2i)
        return self._lookups[corpus]

    def encodes(self, o: L):  # type: ignore[no-untyped-def]
        if place := isinstance(o, TokenRow) and o.place():
            ids = self.lookup(place[0])[place[0][place[1]]].astype(np.int64)
        else:
            ids = np.fromiter(map(self.o2i.__getitem__, o), np.int64, len(o))
        return data.TensorText(torch.from_numpy(ids))

    def __getstate__(self) -> dict[str, Any]:
        fields = ("vocab", "o2i", "min_freq", "max_vocab", "special_toks", "protected")
        return {"version": NUMERICALIZE_VERSION, **{name: getattr(self, name) for name in fields}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved vocabulary", state.pop("version"), NUMERICALIZE_VERSION)
        Numericalize.__init__(self)
        self.__dict__.update(state)
