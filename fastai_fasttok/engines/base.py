"""What every engine provides, and what it says that it can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.errors import InputError
from fastai_fasttok.reports.explanation import Trace
from fastai_fasttok.texts import Texts

# In characters. Compiled work needs long chunks to hide the cost of handing them out; Python
# work needs short ones, so that timing it, the progress bar and Ctrl-C don't have to wait.
COMPILED_CHUNK_SIZE = 1 << 20
PYTHON_CHUNK_SIZE = 1 << 16
# Has an engine encode a whole column, on all cores.
RunEngine = Callable[["Engine", Texts], tuple[Ids, Offsets]]
_NO_MODEL = "A model's inputs need FastTokenizer.from_hf(), or from_cubert() with a vocabulary."


class Encoded(NamedTuple):
    """One chunk's rows. `itos` may be shared with other chunks, and may grow but not change.

    Unless they are a model's, no two ids in use stand for the same token.
    """

    ids: Ids
    offsets: Offsets
    itos: Sequence[str]
    # Rows, counted in the whole input, that got tokens but deserve a warning.
    faulty_rows: Sequence[int] = ()


@dataclass(frozen=True)
class ModelVocabulary:
    """The ids that a pretrained model expects, and how it wants batches padded."""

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
        """What ends a document. BERT has no end token but its separator."""
        return self.sep_id if self.eos_id is None else self.eos_id

    @property
    def unknown_or_pad_id(self) -> int:
        """What stands in for fastai's `xxunk`. Byte-level models may have no unknown token."""
        return self.pad_id if self.unk_id is None else self.unk_id


class Engine(ABC):
    """Built from a recipe, never pickled. `encode` may be called from several threads at once."""

    name: str
    # Why this engine was chosen, for the tokenizer's repr.
    reason: str
    # Threads if `encode` releases the GIL, processes if it doesn't, none if it has its own.
    concurrency: Literal["threads", "processes", "none"] = "processes"
    chunk_size: int = PYTHON_CHUNK_SIZE
    # Set for prose, which gets fastai's rules and has its markers written into the text.
    splitter: Any = None
    # Whether rows can have `xxbos`, `xxeos` and `xxfld`. A model has boundary tokens of its own.
    takes_markers = True
    # Whether, for a model, `Markers.eos` appends its own end token.
    takes_eos = False
    # Set if the ids are a model's. They are then never renumbered.
    vocabulary: ModelVocabulary | None = None
    # Of the libraries that decide tokens at run time, beyond what the recipe holds.
    versions: tuple[str, ...] = ()

    @abstractmethod
    def encode(self, texts: Texts) -> Encoded:
        """Tokenize one chunk. What its columns and markers mean is the engine's to decide."""

    def encode_padded(self, texts: Texts, run: RunEngine, **options: Any) -> dict[str, Any]:
        """A model's inputs, as arrays."""
        raise InputError(_NO_MODEL)

    def model_inputs(self, ids: NDArray[np.int64]) -> dict[str, Any]:
        """`encode_padded`'s arrays, from a padded batch of ids alone."""
        raise InputError(_NO_MODEL)

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        """A hint that a job of about this size runs within the block."""
        return nullcontext()

    def renew(self) -> None:  # noqa: B027
        """Forget what was made by calling the user's code, whose surroundings may have changed."""

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = False) -> str:
        """Readable text for ids of `vocabulary`."""
        raise NotImplementedError

    def trace(self, text: str) -> Trace:
        """The words of a text that is not prose, each with its tokens."""
        raise NotImplementedError

    def details(self) -> list[tuple[str, str]]:
        """Settings worth showing in the tokenizer's repr."""
        return []

    def describe_faults(self, count: int, first_row: int) -> str:
        return f"{count:,} row(s) could not be tokenized; the first is row {first_row}."
