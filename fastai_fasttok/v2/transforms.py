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

from fastai_fasttok.adapters.vocabularies import id_lookup, most_common, with_protected
from fastai_fasttok.corpus import Ids, TokenizedCorpus
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.errors import InputError, require_version
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.tokenizer import FastTokenizer
from fastai_fasttok.v2 import frames
from fastai_fasttok.v2.arguments import whole_tokenizer
from fastai_fasttok.v2.models import ModelSeparator, ModelTokens
from fastai_fasttok.v2.rows import TokenRow, counter_of, token_rows

from fastai.data.transforms import get_files
from fastai.text import core, data
from fastai.text.core import L

PICKLE_VERSION = 1


class Tokenizer(core.Tokenizer):  # type: ignore[misc]
    """`tok` is a `FastTokenizer` that includes every rule, so training and inference agree."""

    counter: Any

    def __init__(self, tok: FastTokenizer, mode: str | None = None, sep: str = " ") -> None:
        super().__init__(
            tok, rules=[], mode=mode, sep=ModelSeparator(tok) if tok.pipeline.vocabulary else sep
        )
        self.markers = tok.pipeline.markers(1)
        self.text_cols: Any = None
        self.mark_fields: bool | None = None
        self.tok_text_col = "text"
        self.encoding = "utf8"
        self.train_setup = False
        self.files: dict[Path, TokenRow] = {}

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
    ) -> "Tokenizer":
        transform = cls(whole_tokenizer(tok, rules, n_workers), "df", sep)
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
    ) -> "Tokenizer":
        del output_dir, output_names, skip_if_exists  # no folder of tokens is written
        transform = cls(whole_tokenizer(tok, rules, n_workers), "folder")
        transform.encoding = encoding
        files = get_files(path, extensions=extensions or [".txt"], recurse=True, folders=folders)
        corpus = frames.encode(transform.tok, [map(transform._read, files)], transform.markers)
        transform.files = dict(zip(files, token_rows(corpus), strict=True))
        transform.counter = counter_of(corpus)
        return transform

    def setups(self, dsets):  # type: ignore[no-untyped-def]  # annotations would drive dispatch
        if self.text_cols is not None and isinstance(dsets.items, pandas.DataFrame):
            self.text_cols = frames.column_names(dsets.items, self.text_cols)
            self.markers = self.tok.pipeline.markers(len(self.text_cols), fields=self.mark_fields)
            dsets.items, corpus = self._tokenize_frame(dsets.items, self.text_cols)
            if self.counter is None:
                self.counter, self.lengths = counter_of(corpus), corpus.lengths
        return dsets

    def tokenized(self, items: Any) -> Any:
        """New items, such as `test_dl`'s, with their text columns tokenized as in training."""
        if isinstance(items, list) and items and isinstance(items[0], pandas.Series):
            items = pandas.DataFrame(items)
        if self.mode != "df" or not isinstance(items, pandas.DataFrame) or items.empty:
            return items
        column = self.tok_text_col
        if column in items and isinstance(items[column].iloc[0], TokenRow | L | list):
            return items
        wanted = self.text_cols or [column]
        if column in items and not all(name in items for name in wanted):
            return items  # the one layout that stock accepts: joined already, under that name
        for name in wanted:
            if name not in items:
                raise InputError(f"There is no text column {name!r}. The columns are {[*items]}.")
        return self._tokenize_frame(items, wanted)[0]

    def _tokenize_frame(self, df: Any, names: list[Any]) -> tuple[Any, TokenizedCorpus]:
        corpus = frames.encode(self.tok, [df[name] for name in names], self.markers)
        return frames.with_tokens(df, names, self.tok_text_col, token_rows(corpus), corpus), corpus

    def encodes(self, o: TokenRow):  # type: ignore[no-untyped-def]
        return o

    def encodes(self, o: Path):  # type: ignore[no-untyped-def,no-redef]  # noqa: F811
        return self.files[o] if o in self.files else self._tokenize1(self._read(o))

    def _tokenize1(self, text: str) -> Any:
        marked_by_hand = text.startswith(f"{core.FLD} 1 ")
        markers = self.markers._replace(fields=False) if marked_by_hand else self.markers
        return L(self.tok.pipeline.to_lists(Texts.check([[text]], markers), 1)[0])

    def _read(self, file: Path) -> str:
        try:
            return file.read_text(encoding=self.encoding)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{file} isn't {self.encoding} text ({error}). Save it as UTF-8, or pass "
                "encoding= to TextBlock.from_folder."
            ) from error

    def get_lengths(self, items: Any) -> Any:
        length_column = f"{self.tok_text_col}_length"
        if isinstance(items, pandas.DataFrame):
            return items[length_column].to_numpy() if length_column in items else None
        if self.files and all(isinstance(item, Path) and item in self.files for item in items):
            return [len(self.files[item]) for item in items]
        return None

    def __getstate__(self) -> dict[str, Any]:
        # Without the counts and files of the training data, which an export has no use for.
        fields = ("tok", "mode", "text_cols", "mark_fields", "tok_text_col", "encoding")
        state = {name: getattr(self, name) for name in fields}
        return {
            "version": PICKLE_VERSION,
            "sep": f"{self.sep}",
            "markers": [*self.markers],
            **state,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved tokenizer transform", state.pop("version"), PICKLE_VERSION)
        Tokenizer.__init__(self, state.pop("tok"), state.pop("mode"), state.pop("sep"))
        self.__dict__.update(state, markers=Markers(*state["markers"]))


class Numericalize(data.Numericalize):  # type: ignore[misc]
    """Looks each distinct token of a corpus up once, rather than each token at every access."""

    vocab: Any

    def __init__(self, vocab: Any = None, tok: FastTokenizer | None = None, **kwargs: Any) -> None:
        model = tok.pipeline.vocabulary if tok else None
        self.protected = list(tok.protect) if tok else []
        if vocab is not None and tok:
            tok.pipeline.check_vocab(vocab)
        super().__init__(ModelTokens.of(model) if model else vocab, **kwargs)
        self._lookups: WeakKeyDictionary[TokenizedCorpus, Ids] = WeakKeyDictionary()

    def setups(self, dsets):  # type: ignore[no-untyped-def]
        if dsets is None or self.vocab is not None:
            return
        counter = getattr(dsets, "counter", None) or Counter(chain.from_iterable(dsets))
        specials = self.special_toks
        if specials is None:
            specials = getattr(dsets, "special_toks", core.defaults.text_spec_tok)
        # Ranked here already, which leaves fastai only its special tokens to add.
        counts = np.fromiter(counter.values(), np.int64, len(counter))
        ranked = Counter(most_common(list(counter), counts, self.max_vocab, self.min_freq))
        vocab = data.make_vocab(ranked, self.min_freq, self.max_vocab, specials)
        self.vocab = with_protected(vocab, self.protected, self.max_vocab, len(specials))
        self.o2i = defaultdict(int, {t: i for i, t in enumerate(self.vocab) if t != "xxfake"})

    def lookup(self, corpus: TokenizedCorpus) -> Ids:
        """The vocabulary's id for each of the corpus's."""
        if corpus not in self._lookups:
            self._lookups[corpus] = id_lookup(corpus.itos, self.o2i)
        return self._lookups[corpus]

    def encodes(self, o: TokenRow):  # type: ignore[no-untyped-def]
        ids = self.lookup(o.corpus)[o.corpus[o.row]]
        return data.TensorText(torch.from_numpy(ids.astype(np.int64)))

    def __getstate__(self) -> dict[str, Any]:
        fields = ("vocab", "o2i", "min_freq", "max_vocab", "special_toks", "protected")
        return {"version": PICKLE_VERSION, **{name: getattr(self, name) for name in fields}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved vocabulary", state.pop("version"), PICKLE_VERSION)
        Numericalize.__init__(self)
        self.__dict__.update(state)
