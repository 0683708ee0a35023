"""The interface of an engine, and the types that engines return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts


class Encoded(NamedTuple):
    """The ids of one chunk's rows. Other chunks may share `itos`, so it may only be appended to.

    No two ids in use stand for the same token, unless `itos` is a pretrained model's.
    """

    ids: Ids
    offsets: Offsets
    itos: Sequence[str]
    # The rows that got tokens but need a warning, by their index in the whole input.
    faulty_rows: Sequence[int] = ()


class Phase(NamedTuple):
    """One part of an engine's work on a chunk. `run` takes the result of the previous phase."""

    run: Callable[[Any], Any]
    # Compiled phases release the GIL and run on threads. The others run on the caller's thread.
    is_compiled: bool


@dataclass(frozen=True)
class ModelVocabulary:
    """A pretrained model's tokens, the ids of its special tokens, and its padding side."""

    itos: list[str]
    pad_id: int
    pad_first: bool = False
    unk_id: int | None = None
    bos_id: int | None = None
    eos_id: int | None = None
    cls_id: int | None = None
    sep_id: int | None = None
    mask_id: int | None = None
    # The most ids that the model takes in a row, if known.
    max_length: int | None = None

    @property
    def end_id(self) -> int | None:
        """The id that ends a document. BERT has no end token, so its separator is used."""
        return self.sep_id if self.eos_id is None else self.eos_id

    @property
    def unknown_or_pad_id(self) -> int:
        """The id used for fastai's `xxunk`. Byte-level models may have no unknown token."""
        return self.pad_id if self.unk_id is None else self.unk_id


class Engine(ABC):
    """Tokenizes as a recipe says. It is never pickled, and threads may call `encode` at once."""

    name: str
    # Why this engine was chosen, for the tokenizer's repr.
    reason: str
    # "threads" if all of `encode` releases the GIL, "processes" if some of it runs Python, and
    # "none" if the engine starts its own threads.
    concurrency: Literal["threads", "processes", "none"] = "processes"
    # The most characters in a chunk of several rows.
    chunk_size = 1 << 20
    # Set for natural language, which gets fastai's rules and has `xxbos` etc. added to the text.
    splitter: Any = None
    # Whether rows can have `xxbos`, `xxeos` and `xxfld`. A model has its own special tokens.
    takes_markers = True
    # Whether `Markers.eos` appends the model's end token to each row.
    takes_eos = False
    # Set if the ids are a pretrained model's. Such ids are never renumbered.
    vocabulary: ModelVocabulary | None = None
    # The versions of the libraries that affect the tokens, where the recipe doesn't record them.
    versions: tuple[str, ...] = ()

    @abstractmethod
    def encode(self, texts: Texts) -> Encoded:
        """Tokenize one chunk. Each engine decides how to treat the columns and the markers."""

    def phases(self) -> list[Phase]:
        """The work of `encode` in parts, so that compiled code can run beside the user's rules."""
        return [Phase(self.encode, self.concurrency == "threads")]

    def stopping_after(self, ids: int, side: str) -> "Engine":
        """An engine that may stop reading a row after `ids` ids, when `side` will be truncated."""
        return self

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        """A hint that a job of about this size runs within the block."""
        return nullcontext()

    def limit_cache(self, max_bytes: int) -> None:  # noqa: B027
        """Keep the word cache, if the engine has one, within this size."""

    def renew(self) -> None:  # noqa: B027
        """Drop the objects that the user's code made, since what it depends on may have changed."""

    def details(self) -> list[tuple[str, str]]:
        """Settings worth showing in the tokenizer's repr."""
        return []

    def describe_faults(self, count: int, first_row: int) -> str:
        return f"{count:,} row(s) could not be tokenized; the first is row {first_row}."


@dataclass(frozen=True, eq=False)
class BuiltRecipe:
    """A recipe, the engine that was built from it, and the version of fastai that it follows."""

    recipe: Recipe
    engine: Engine
    fastai: int = 1

    @property
    def is_natural_language(self) -> bool:
        return self.engine.splitter is not None

    @property
    def vocabulary(self) -> ModelVocabulary | None:
        return self.engine.vocabulary
