"""One processor in place of fastai's tokenizing, vocabulary and numericalizing steps."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.corpus import TokenizedCorpus, number_tokens, translate
from fastai_fasttok.errors import InputError, require_version
from fastai_fasttok.texts import Markers, Texts
from fastai_fasttok.tokenizer import FastTokenizer, as_tokenizer, overrides
from fastai_fasttok.v1.frames import FrameRows, as_fastai_spells
from fastai_fasttok.v1.saving import row_views
from fastai_fasttok.v1.vocab import ModelVocab, count_vocab, lookup_for

from fastai.core import listify
from fastai.data_block import PreProcessor
from fastai.text.data import OpenFileProcessor, open_text
from fastai.text.transform import Vocab

PICKLE_VERSION = 1


class FastProcessor(PreProcessor):  # type: ignore[misc]
    """For the data block API: `TextList.from_df(df, cols="text", processor=FastProcessor())`.

    The arguments are those of fastai's `TokenizeProcessor` and `NumericalizeProcessor`, with their
    defaults. Items that are paths are read as text files.
    """

    def __init__(
        self,
        ds: Any = None,
        tokenizer: FastTokenizer | None = None,
        vocab: Vocab | None = None,
        chunksize: int = 10000,
        max_vocab: int = 60000,
        min_freq: int = 3,
        mark_fields: bool = False,
        include_bos: bool = True,
        include_eos: bool = False,
    ) -> None:
        del chunksize  # the work is cut by characters, not rows
        self.tokenizer = as_tokenizer(tokenizer)
        pipeline = self.tokenizer.pipeline
        self.vocab = vocab or getattr(ds, "vocab", None)
        pipeline.check_vocab(self.vocab and self.vocab.itos, max_vocab, min_freq)
        if pipeline.vocabulary:
            self.vocab = ModelVocab(self.tokenizer)
        self.max_vocab, self.min_freq = max_vocab, min_freq
        markers = pipeline.markers(1, bool(include_bos), include_eos, mark_fields)
        self.include_bos, self.include_eos, self.mark_fields = markers

    def process(self, ds: Any) -> None:
        corpus = self._encode(self._texts(ds.items), predicting=False)
        self.prepare(ds, corpus, ds.vocab)
        lookup = lookup_for(corpus, self.vocab)
        # In place, unless the ids are a cache's read-only file.
        ids = corpus.ids if corpus.ids.flags.writeable else np.empty_like(corpus.ids)
        translate(corpus.ids, lookup, ids)
        ds.items = row_views(ids, corpus.offsets)

    def process_one(self, item: Any) -> NDArray[np.int64]:
        assert self.vocab is not None
        fields = item if isinstance(item, list | tuple) or np.ndim(item) else [item]
        # As in fastai, numbers alone get a common type. Beside a text, each is spelled by itself.
        has_text = any(isinstance(field, str) for field in fields)
        items = np.array([list(fields)], object) if has_text else np.array([fields])
        corpus = self._encode(self._texts(items), predicting=True)
        if isinstance(self.vocab, ModelVocab):
            self.tokenizer.pipeline.warn_of_long_rows(corpus.lengths)
            return corpus.ids.astype(np.int64)
        return lookup_for(corpus, self.vocab)[corpus.ids].astype(np.int64)

    def prepare(self, ds: Any, corpus: TokenizedCorpus, list_vocab: Vocab | None = None) -> None:
        """Give `ds` its vocabulary, which the first corpus, the training set, decides."""
        if list_vocab is not None and list_vocab is not self.vocab:
            self.tokenizer.pipeline.check_vocab(list_vocab.itos, self.max_vocab, self.min_freq)
        if self.vocab is None:
            self.vocab = list_vocab or count_vocab(
                corpus, self.tokenizer.protect, self.max_vocab, self.min_freq
            )
        ds.vocab = self.vocab
        if model := self.tokenizer.pipeline.vocabulary:
            ds.pad_idx = model.pad_id

    def _encode(self, texts: Texts, predicting: bool) -> TokenizedCorpus:
        tokenizer, pipeline = self.tokenizer, self.tokenizer.pipeline
        if overrides(tokenizer, "process_all", "_process_all_1") and pipeline.is_prose:
            # What fastai's own processor calls.
            process = tokenizer._process_all_1 if predicting else tokenizer.process_all  # noqa: SLF001
            return TokenizedCorpus(*number_tokens(process(texts.joined())))
        return pipeline.compute(texts) if predicting else pipeline.encode(texts)

    def _texts(self, items: Any) -> Texts:
        if isinstance(items, FrameRows):
            columns = items.columns()
        elif len(items) and isinstance(np.ravel(items[:1])[0], Path):
            columns = [[_read(path) for path in np.ravel(items)]]
        else:
            columns = [*map(as_fastai_spells, items.T if np.ndim(items) == 2 else [items])]
        return Texts.check(columns, Markers(self.include_bos, self.include_eos, self.mark_fields))

    def __getstate__(self) -> dict[str, Any]:
        return {"version": PICKLE_VERSION, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This saved processor", state.pop("version", None), PICKLE_VERSION)
        self.__dict__.update(state)


def _read(path: Path) -> str:
    try:
        return str(open_text(path))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} isn't UTF-8 text ({error}). Save it as UTF-8.") from error


def processor_of(texts: Any) -> FastProcessor | None:
    """Our processor, if it is the one that turns this `TextList` into ids."""
    steps = listify(getattr(texts, "processor", None))
    steps = [step for step in steps if type(step) is not OpenFileProcessor]
    return steps[0] if len(steps) == 1 and isinstance(steps[0], FastProcessor) else None
