"""The installed `tokenizers`, behind one interface for its 0.2x and 1.x APIs."""

import contextlib
import functools
import importlib
import json
import multiprocessing
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastai_fasttok.corpus import Ids, Offsets, offsets_of
from fastai_fasttok.errors import InputError, MissingDependency
from fastai_fasttok.native.interrupts import interruptibly
from fastai_fasttok.texts import Texts

# For fewer texts than this, waking the library's threads costs more than it saves.
_WORTH_A_BATCH = 32
# Longer texts keep the library busy for so long that Ctrl-C must not wait for it.
_LONG_TEXT = 1 << 18
_SURROGATE = re.compile("[\ud800-\udfff]")
_IMPORTED_BY = os.getpid()


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependency(
            f"Hugging Face tokenizers need {module}. Run: pip install 'fastai_fasttok[hf]'"
        ) from error


@functools.cache
def version() -> str:
    return str(require("tokenizers").__version__)


def has_offsets() -> bool:
    return version().startswith("0.")


def without_surrogates(texts: Sequence[str]) -> list[str]:
    """The library refuses lone surrogates. U+FFFD in their place keeps every offset."""
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return [_SURROGATE.sub("\ufffd", text) for text in texts]
    return list(texts)


class Refused(InputError):
    """The library's own error about a text."""


class Backend:
    """A private instance of the real tokenizer, loaded when first used. It doesn't pad or cut."""

    def __init__(
        self,
        text: str,
        split_special_tokens: bool = False,
        decoder: Any = None,
        post_processes: bool = False,
    ) -> None:
        self.splits_special_tokens = split_special_tokens
        self._text, self._decoder, self._post_processes = text, decoder, post_processes
        self._options = {} if has_offsets() else {"encode_special_tokens": split_special_tokens}
        self._tokenizer: Any = None

    def load(self) -> Any:
        # With no lock, which a fork could inherit: at worst, two threads both load it.
        if self._tokenizer is None:
            self._tokenizer = self._read()
        return self._tokenizer

    def _read(self) -> Any:
        try:
            tokenizer = require("tokenizers").Tokenizer.from_str(self._text)
            if self._decoder is not None:
                tokenizer.decoder = self._decoder
            if not self._post_processes:
                tokenizer.post_processor = None
            if not has_offsets():
                tokenizer.padding = tokenizer.truncation = None
                return tokenizer.compile()
            tokenizer.no_padding()
            tokenizer.no_truncation()
            tokenizer.encode_special_tokens = self.splits_special_tokens
        except MemoryError:
            raise
        except Exception as error:  # 0.2x raises nothing narrower
            newer = has_offsets() and json.loads(self._text).get("version") == "2.0"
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
        [text] = without_surrogates([text])
        return list(self.load().encode(text, add_special_tokens=False, **self._options).ids)

    def ids(self, texts: Sequence[str]) -> tuple[Ids, Offsets]:
        """Each text's ids, without boundary tokens."""
        self.load()  # whose error is not a text's
        try:
            encodings = self.encode(without_surrogates(texts), add_special_tokens=False)
        except MemoryError:
            raise
        except Exception as error:  # 0.2x raises nothing narrower
            raise Refused(error) from error
        rows = [encoding.ids for encoding in encodings]
        offsets = offsets_of([len(row) for row in rows])
        return np.fromiter(chain.from_iterable(rows), np.int32, offsets[-1]), offsets

    @contextlib.contextmanager
    def naming_the_row(self, texts: Texts) -> Iterator[None]:
        """If the library refuses something in `texts` within this block, say which row it was."""
        try:
            yield
        except Refused:
            for row, text in enumerate(texts.strings(), texts.first_row):
                try:
                    self.ids([text])
                except Refused as error:
                    raise InputError(
                        f"tokenizers can't encode row {row} ({error}). Give the tokenizer an "
                        "unknown token that is in its vocabulary, or change that row."
                    ) from error
            raise

    def with_offsets(self, texts: Sequence[str]) -> list[Any]:
        """The encodings of 0.2x, without boundary tokens and untrimmed."""
        return self.encode(without_surrogates(texts), add_special_tokens=False, offsets=True)

    def encode(
        self, rows: Sequence[Any], add_special_tokens: bool = True, offsets: bool = False
    ) -> list[Any]:
        """The library's encodings of texts, or of pairs of them."""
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


def _threads_are_safe() -> bool:
    """Whether a batch call can neither hang now nor make a later fork print a warning."""
    if not has_offsets():
        return True
    if version().startswith(("0.22.0", "0.22.1")):
        return False  # these print a warning at every fork once their threads have run
    # A forked child inherits the library's pool of threads, but none of the threads.
    return os.getpid() == _IMPORTED_BY and multiprocessing.parent_process() is None
