"""What every engine provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.texts import Texts
from fastai_fasttok.vocab import ModelVocabulary

# In characters. Compiled work needs long chunks to hide the cost of handing them out; Python
# work needs short ones, so that timing it, the progress bar and Ctrl-C don't have to wait.
COMPILED_CHUNK_SIZE = 1 << 20
PYTHON_CHUNK_SIZE = 1 << 16


class Encoded(NamedTuple):
    """One chunk's rows. `itos` may be shared with other chunks, and may grow but not change.

    Unless they are a model's, no two ids in use stand for the same token.
    """

    ids: Ids
    offsets: Offsets
    itos: list[str]
    # Rows, counted in the whole input, that got tokens but deserve a warning.
    faulty_rows: Sequence[int] = ()


class Engine(ABC):
    """Built from a recipe, never pickled. `encode` may be called from several threads at once."""

    name: str
    # Why this engine was chosen, for the tokenizer's repr.
    reason: str
    # Threads if `encode` releases the GIL, processes if it doesn't, none if it has its own.
    concurrency: Literal["threads", "processes", "none"] = "processes"
    chunk_size: int = PYTHON_CHUNK_SIZE
    # Set if the ids are a model's. They are then never renumbered.
    vocabulary: ModelVocabulary | None = None

    @abstractmethod
    def encode(self, texts: Texts) -> Encoded:
        """Tokenize one chunk. What its columns and markers mean is the engine's to decide."""

    def expect(self, characters: int) -> None:  # noqa: B027
        """A hint that a job of about this size comes next."""

    def decode(self, ids: Sequence[int]) -> str:
        """Readable text for ids of `vocabulary`."""
        assert self.vocabulary is not None
        return " ".join(self.vocabulary.itos[i] for i in ids)

    def details(self) -> list[tuple[str, str]]:
        """Settings worth showing in the tokenizer's repr."""
        return []

    def describe_faults(self, count: int, first_row: int) -> str:
        return f"{count:,} row(s) could not be tokenized; the first is row {first_row}."
