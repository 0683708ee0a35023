"""The hooks on fastai's `SPProcessor`, which keeps its attributes and pickles as in stock."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok.core.processes import available_cpus
from fastai_fasttok.core.tokenizer import FastTokenizer
from fastai_fasttok.engines.words import subwords, training_texts
from fastai_fasttok.native.id_arrays import translate
from fastai_fasttok.texts import Texts
from fastai_fasttok.v1 import lazy, steps
from fastai_fasttok.v1.frames import one_row
from fastai_fasttok.v1.rows import FlatRows
from fastai_fasttok.v1.wrapping import Call, has_stock_methods

from fastai.core import defaults, ifnone
from fastai.text import data
from fastai.text.transform import Vocab

# For each processor: the settings that were last used, their tokenizer and the library's model.
_last_used: WeakKeyDictionary[Any, tuple[Any, FastTokenizer, Any]] = WeakKeyDictionary()


def is_stock(processor: Any) -> bool:
    """Whether this is an `SPProcessor` with no override or patch that changes its pieces."""
    return subwords.is_sentencepiece(processor) and has_stock_methods(data, "apply_rules")


def process(call: Call) -> Any:
    processor, ds = call.args
    if not (is_stock(processor) and len(items := lazy.peek(ds))):
        return call.run_original()
    texts = steps.stock_texts(processor, items)
    if processor.sp_model is None or processor.sp_vocab is None:
        folder = processor.train_func(training_texts(texts, *_rules(processor)), ds.path)
        processor.sp_model, processor.sp_vocab = folder / "spm.model", folder / "spm.vocab"
    if not getattr(processor, "vocab", None):
        with Path(processor.sp_vocab).open(encoding=processor.enc) as file:
            processor.vocab = Vocab([line.split("\t")[0] for line in file])
    ds.vocab = processor.vocab
    return lazy.assign(ds, encode(processor, texts))


def process_one(call: Call) -> NDArray[np.int64]:
    call.apply_defaults()
    processor, item, join = call.args
    if not (is_stock(processor) and processor.sp_model and join):
        return call.run_original()  # type: ignore[no-any-return]
    return np.array(encode(processor, steps.stock_texts(processor, one_row(item)))[0], np.int64)


def encode(processor: Any, texts: Texts) -> FlatRows:
    """The library's ids. As in stock, each call uses the model's file as it is now."""
    rules, cores = _rules(processor), max(min(processor.n_cpus, available_cpus()), 1)
    settings = Path(processor.sp_model).read_bytes(), rules, cores
    if processor not in _last_used or _last_used[processor][0] != settings:
        library = subwords.processor_of(processor)
        tokenizer = FastTokenizer(library, "en", *rules, n_cpus=cores, fastai=1)
        _last_used[processor] = settings, tokenizer, library
    _, tokenizer, library = _last_used[processor]
    corpus = tokenizer.pipeline.compute(texts)
    lookup = np.fromiter(map(library.piece_to_id, corpus.itos), np.int32)
    translate(corpus.ids, lookup, corpus.ids, cores)
    return FlatRows(corpus.ids, corpus.offsets, widens=True)


def _rules(processor: Any) -> tuple[list[Any], list[Any]]:
    pre_rules = ifnone(processor.pre_rules, defaults.text_pre_rules)
    return list(pre_rules), list(ifnone(processor.post_rules, defaults.text_post_rules))
