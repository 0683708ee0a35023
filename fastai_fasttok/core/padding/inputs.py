"""`encode_padded`: a model's inputs as arrays, with transformers' arguments, keys and values."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from fastai_fasttok.core.id_output import build_arrays
from fastai_fasttok.core.jobs import open_job
from fastai_fasttok.core.padding.grid import Grid
from fastai_fasttok.core.padding.options import Options, read_lengths
from fastai_fasttok.core.padding.word_ids import padded_word_ids
from fastai_fasttok.engines.base import Engine
from fastai_fasttok.engines.model_rows import ONE_TEXT_ALONE, SPECIAL, Located, Spans, Truncation
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError, RuleError
from fastai_fasttok.native.id_arrays import offsets_of
from fastai_fasttok.texts import Texts

if TYPE_CHECKING:
    from fastai_fasttok.core.pipeline import EncodingPipeline

_DEFAULTS = Options()


def encode_padded(
    pipeline: EncodingPipeline, texts: Texts, options: Options = _DEFAULTS
) -> dict[str, Any]:
    if options.return_tensors not in (None, "np", "pt"):
        raise InputError(f"return_tensors takes 'np' or 'pt', not {options.return_tensors!r}.")
    arrays = _arrays(pipeline, texts, options)
    if options.return_tensors == "pt":
        torch = importlib.import_module("torch")
        return {key: torch.from_numpy(array) for key, array in arrays.items()}
    return arrays


def _arrays(pipeline: EncodingPipeline, texts: Texts, options: Options) -> dict[str, Any]:
    engine = pipeline.engine
    model = engine if isinstance(engine, ModelEngine) else None
    vocab = None if options.vocab is None else pipeline.read_vocab(options.vocab)
    if model is None:
        options.check_without_model(len(texts.columns))
    padding, truncation = read_lengths(options, model)
    if truncation and truncation.strategy == "only_second" and len(texts.columns) == 1:
        raise InputError("truncation='only_second' needs a second text. Pass pairs=.")
    # A model's arrays are int64, as in transformers, and so are tensors, as torch's losses require.
    # Other arrays are narrower, because filling new memory takes much of a word tokenizer's time.
    is_wide = model is not None or options.return_tensors == "pt"
    id_type, mask_type = (np.int64, np.int64) if is_wide else (np.int32, np.int8)

    if model:
        template = model.special_tokens(len(texts.columns))
        template = template if options.add_special_tokens else template.without_special_tokens()
        names, pad_id = model.input_names, model.vocabulary.pad_id
        columns, located = _encode_for_model(pipeline, model, texts, options, truncation)
    else:
        assert vocab is not None
        # The cache stores a corpus, and the number of windows isn't known in advance.
        needs_corpus = pipeline.cache_dir is not None or options.return_overflowing_tokens
        if padding.strategy != "do_not_pad" and not needs_corpus:
            dtypes = id_type, mask_type
            return padded_word_ids(pipeline, texts, vocab, padding, truncation, dtypes)
        template, names = ONE_TEXT_ALONE, ["attention_mask"]
        pad_id = 0 if padding.strategy == "do_not_pad" else vocab.pad_id()
        columns, located = [Spans.of(*pipeline.encode_with(texts, vocab))], []
    rows = np.arange(len(texts), dtype=np.int64)
    if truncation and options.return_overflowing_tokens:
        columns, rows = truncation.windows(columns, template)
    elif truncation:
        columns = truncation.cut(columns, template)

    widths = padding.widths(template.lengths(columns), rows)
    grid = Grid(template, columns, widths, padding.is_first, pipeline.cores)
    if options.return_tensors == "pt" and not grid.is_rectangular:
        raise InputError(
            "Rows of different lengths don't make a tensor. Pass padding=True, or leave "
            "return_tensors= out."
        )
    arrays = {"input_ids": grid.by_token(columns, pad_id, template.ids, id_type)}
    if "token_type_ids" in names:
        arrays["token_type_ids"] = grid.by_part(template.types, 0)
    if "attention_mask" in names:
        arrays["attention_mask"] = grid.by_part([1] * len(template.columns), 0, mask_type)
    if options.return_special_tokens_mask:
        is_special = [column == SPECIAL for column in template.columns]
        arrays["special_tokens_mask"] = grid.by_part(is_special, 1)
    if options.return_offsets_mapping:
        arrays["offset_mapping"] = grid.offset_mapping(located)
    if options.return_overflowing_tokens:
        arrays["overflow_to_sample_mapping"] = rows
    if options.return_word_ids:
        words = grid.spans_of(of.words.astype(np.int32, copy=False) for of in located)
        arrays["word_ids"] = grid.by_token(words, -1)
    if options.return_sequence_ids:
        arrays["sequence_ids"] = grid.by_part(template.columns, -1)
    return arrays


def _encode_for_model(
    pipeline: EncodingPipeline,
    engine: ModelEngine,
    texts: Texts,
    options: Options,
    truncation: Truncation | None,
) -> tuple[list[Spans], list[Located]]:
    """Each column's ids without special tokens, and where each token is in its text."""

    needs_offsets, is_split = options.return_offsets_mapping, options.is_split_into_words
    if needs_offsets or is_split or options.return_word_ids or options.return_overflowing_tokens:
        truncation = None  # these options need every id of a row
    # Lists of words show by themselves which word a token belongs to.
    needs_words = options.return_word_ids and not is_split

    def encode(encoder: Engine, column: Texts) -> tuple[Spans, Located]:
        [column] = engine.columns_of(column)
        with open_job(encoder, pipeline.recipe, column, pipeline.cores) as job:
            ids, offsets = build_arrays(job, None)
        if not (needs_offsets or needs_words):
            return Spans.of(ids, offsets), Located()
        return Spans.of(ids, offsets), engine.locate(column, ids, offsets, needs_words)

    columns: list[Spans] = []
    located: list[Located] = []
    for column in texts.columns:
        run = partial(encode, engine.encoder_after(columns, len(texts.columns), truncation))
        spans, positions = _encode_word_lists(column, run) if is_split else run(Texts([column]))
        columns.append(spans)
        located.append(positions)
    return columns, located


def _encode_word_lists(
    rows: list[list[str]], encode: Callable[[Texts], tuple[Spans, Located]]
) -> tuple[Spans, Located]:
    """For `is_split_into_words`: encode each word as a separate text, and join each row's ids."""
    firsts = offsets_of([len(row) for row in rows])
    words = Texts.check([list(chain.from_iterable(rows))])
    try:
        (ids, starts, lengths), located = encode(words)
    except (InputError, RuleError):
        # The error took the word's index for its row. Cause it again, with the real row.
        for row, row_words in enumerate(rows):
            for word in row_words:
                encode(Texts([[str(word)]], first_row=row))
        raise
    word_ids = np.arange(len(words)) - firsts[:-1].repeat(np.diff(firsts))
    offsets = np.append(starts, len(ids))[firsts]
    return Spans.of(ids, offsets), located._replace(words=word_ids.repeat(lengths))
