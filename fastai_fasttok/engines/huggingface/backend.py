"""The installed `tokenizers`, behind one interface for its 0.2x and 1.x APIs."""

import contextlib
import functools
import importlib
import json
import multiprocessing
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from fastai_fasttok.errors import InputError, MissingDependency
from fastai_fasttok.native.id_arrays import Ids, Offsets, offsets_of
from fastai_fasttok.native.threads import interruptibly
from fastai_fasttok.texts import Texts

# For fewer texts than this, waking the threads of `tokenizers` costs more than it saves.
_WORTH_A_BATCH = 32
# Longer texts keep `tokenizers` busy for so long that Ctrl-C must not wait for it.
_LONG_TEXT = 1 << 18
_SURROGATE = re.compile("[\ud800-\udfff]")
_IMPORTED_BY = os.getpid()


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependency(
            f"Hugging Face tokenizers need {module}. Run: pip install tokenizers huggingface_hub"
        ) from error


@functools.cache
def version() -> str:
    return str(require("tokenizers").__version__)


def has_offsets() -> bool:
    return version().startswith("0.")


def without_surrogates(texts: Sequence[str]) -> list[str]:
    """`tokenizers` refuses lone surrogates. Replacing each by U+FFFD keeps every offset."""
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return [_SURROGATE.sub("\ufffd", text) for text in texts]
    return list(texts)


class EncodeError(InputError):
    """An error that `tokenizers` raised while it encoded a text."""


class Backend:
    """A private `tokenizers.Tokenizer`, loaded when first used. It doesn't pad or truncate."""

    def __init__(
        self,
        text: str,
        split_special_tokens: bool = False,
        choose_decoder: Callable[[], Any] | None = None,
        post_processes: bool = False,
        exact_scores: bool = False,
    ) -> None:
        """`exact_scores` is for the JSON of a live tokenizer, whose scores must not change."""
        self.splits_special_tokens, self.exact_scores = split_special_tokens, exact_scores
        self.text, self._post_processes = text, post_processes
        self._choose_decoder = choose_decoder
        self._options = {} if has_offsets() else {"encode_special_tokens": split_special_tokens}
        self._tokenizer: Any = None
        # Until this one is loaded, it may give a smaller one for some texts, and a map of its ids.
        self.stand_in: Callable[[Sequence[str]], tuple[Backend, Ids] | None] = lambda texts: None

    def load(self) -> Any:
        # There is no lock, since a fork could inherit it. At worst, two threads both load.
        if self._tokenizer is None:
            self._tokenizer = self._read()
        return self._tokenizer

    def _read(self) -> Any:
        try:
            tokenizer = require("tokenizers").Tokenizer.from_str(self.text)
            if self._choose_decoder and tokenizer.decoder is None:
                tokenizer.decoder = self._choose_decoder()
            if not self._post_processes:
                tokenizer.post_processor = None
            if not has_offsets():
                tokenizer.padding = tokenizer.truncation = None
                return tokenizer.compile()
            if self.exact_scores and type(tokenizer.model).__name__ == "Unigram":
                tokenizer.model = _exact_unigram(self.text)
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = self.splits_special_tokens
        except MemoryError:
            raise
        except Exception as error:  # 0.2x raises nothing narrower
            newer = has_offsets() and json.loads(self.text).get("version") == "2.0"
            remedy = (
                "It was saved by tokenizers 1.x: install that, or use the model's original file."
                if newer
                else "Save or fetch it again."
            )
            raise InputError(
                f"tokenizers {version()} can't load this tokenizer.json ({error}). {remedy}"
            ) from error
        return tokenizer

    def added_tokens(self) -> dict[int, Any]:
        tokenizer = self.load()
        return dict(
            tokenizer.get_added_tokens_decoder() if has_offsets() else tokenizer.added_tokens
        )

    def ids_of(self, text: str) -> list[int]:
        text = _SURROGATE.sub("\ufffd", text)
        ids: list[int] = self.load().encode(text, add_special_tokens=False, **self._options).ids
        return ids

    def ids(self, texts: Sequence[str]) -> tuple[Ids, Offsets]:
        """Each text's ids, without special tokens."""
        if self._tokenizer is None and (found := self.stand_in(texts)):
            smaller, own_ids = found
            ids, offsets = smaller.ids(texts)
            return own_ids[ids], offsets
        self.load()  # outside the `try`, since no text is to blame if loading fails
        try:
            encodings = self.encode(without_surrogates(texts), add_special_tokens=False)
        except MemoryError:
            raise
        except Exception as error:  # 0.2x raises nothing narrower
            raise EncodeError(error) from error
        rows = [encoding.ids for encoding in encodings]
        offsets = offsets_of([len(row) for row in rows])
        return np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1]), offsets

    @contextlib.contextmanager
    def naming_the_row(self, texts: Texts) -> Iterator[None]:
        """If `tokenizers` fails on `texts` within this block, raise an error that names the row."""
        try:
            yield
        except EncodeError:
            for row, text in enumerate(texts.strings(), texts.first_row):
                try:
                    self.ids([text])
                except EncodeError as error:
                    raise InputError(
                        f"tokenizers can't encode row {row} ({error}). Give the tokenizer an "
                        "unknown token that is in its vocabulary, or change that row."
                    ) from error
            raise

    def with_offsets(self, texts: Sequence[str]) -> list[Any]:
        """Encodings with untrimmed offsets and no special tokens. Only tokenizers 0.2x has them.

        Their ids may be those of a stand-in.
        """
        if self._tokenizer is None and (found := self.stand_in(texts)):
            return found[0].with_offsets(texts)
        return self.encode(without_surrogates(texts), add_special_tokens=False, offsets=True)

    def encode(
        self, rows: Sequence[Any], add_special_tokens: bool = True, offsets: bool = False
    ) -> list[Any]:
        """The `Encoding` of each text, or of each pair of texts."""
        tokenizer = self.load()
        options = {"add_special_tokens": add_special_tokens, **self._options}
        texts = chain.from_iterable(rows) if rows and isinstance(rows[0], tuple) else rows
        is_long = max(map(len, texts), default=0) > _LONG_TEXT
        if (is_long or len(rows) >= _WORTH_A_BATCH) and _threads_are_safe():
            fast = has_offsets() and not offsets
            batch = tokenizer.encode_batch_fast if fast else tokenizer.encode_batch
            return list(
                interruptibly(batch, rows, **options) if is_long else batch(rows, **options)
            )
        if rows and isinstance(rows[0], tuple) and has_offsets():
            return [tokenizer.encode(*row, **options) for row in rows]
        return [tokenizer.encode(row, **options) for row in rows]


class _Unigram(msgspec.Struct):
    vocab: list[tuple[str, float]]
    unk_id: int | None = None
    byte_fallback: bool = False


def _exact_unigram(text: str) -> Any:
    """`tokenizers` misreads the last digit of some scores in JSON, and that digit decides ties."""
    section = msgspec.json.decode(text, type=dict[str, msgspec.Raw])["model"]
    model = msgspec.json.decode(section, type=_Unigram)
    return require("tokenizers.models").Unigram(model.vocab, model.unk_id, model.byte_fallback)


def _threads_are_safe() -> bool:
    """Whether a batch call can neither hang now nor make a later fork print a warning."""
    if not has_offsets():
        return True
    if version().startswith(("0.22.0", "0.22.1")):
        return False  # these print a warning at every fork once their threads have run
    # A forked child inherits the thread pool of `tokenizers`, but none of the threads.
    return os.getpid() == _IMPORTED_BY and multiprocessing.parent_process() is None
