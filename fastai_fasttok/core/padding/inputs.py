"""`encode_padded`: a model's inputs as arrays, with transformers' arguments, keys and values."""

import importlib
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from fastai_fasttok.core.id_output import build_arrays
from fastai_fasttok.core.jobs import Job, open_job
from fastai_fasttok.core.numbering import with_own_table
from fastai_fasttok.core.padding import grid
from fastai_fasttok.core.padding.grid import Block, Field, Grid
from fastai_fasttok.core.padding.options import Options, read_lengths
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.model_rows import (
    ONE_TEXT_ALONE,
    SPECIAL,
    Located,
    Spans,
    Template,
    Truncation,
)
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.errors import InputError, RuleError
from fastai_fasttok.native.id_arrays import Ids, offsets_of
from fastai_fasttok.native.threads import Threads
from fastai_fasttok.texts import Texts
from fastai_fasttok.vocabularies import Vocabulary

_ROWS_IN_A_BLOCK = 2048
# A job with this many characters for each token of `vocab=` repays looking them all up at once.
_WORTH_A_WHOLE_LOOKUP = 30


def encode_padded(pipeline: EncodingPipeline, texts: Texts, options: Options) -> dict[str, Any]:
    if options.return_tensors not in (None, "np", "pt"):
        raise InputError(f"return_tensors takes 'np' or 'pt', not {options.return_tensors!r}.")
    arrays = _arrays(pipeline, texts, options)
    if options.return_tensors != "pt":
        return arrays
    if arrays["input_ids"].ndim == 1:
        raise InputError(
            "Rows of different lengths don't make a tensor. Pass padding=True, or leave "
            "return_tensors= out."
        )
    torch = importlib.import_module("torch")
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def _arrays(pipeline: EncodingPipeline, texts: Texts, options: Options) -> dict[str, Any]:
    model = pipeline.engine if isinstance(pipeline.engine, ModelEngine) else None
    vocab = None if options.vocab is None else pipeline.read_vocab(options.vocab)
    if model is None:
        options.check_without_model(len(texts.columns))
    padding, truncation = read_lengths(options, model, len(texts.columns))
    rows = np.arange(len(texts), dtype=np.int64)

    if model:
        template = model.special_tokens(len(texts.columns))
        template = template if options.add_special_tokens else template.without_special_tokens()
        columns, located = _encode_for_model(pipeline, model, texts, options, truncation)
        fields = _fields(options, template, model.vocabulary.pad_id, model, located)
    else:
        assert vocab is not None
        template = ONE_TEXT_ALONE
        fields = _fields(options, template, vocab.pad_id() if padding.pads else 0, None, [])
        # The cache stores a corpus, and the number of windows isn't known in advance.
        if pipeline.cache_dir is None and not options.return_overflowing_tokens:
            with open_job(pipeline.engine, pipeline.recipe, texts, pipeline.cores) as job:
                blocks = _word_blocks(job, vocab, truncation)
                return Grid(fields, template, padding, rows).fill(blocks, job.threads)
        columns = [Spans.of(*pipeline.encode_with(texts, vocab))]

    if truncation and options.return_overflowing_tokens:
        columns, rows = truncation.windows(columns, template)
    elif truncation:
        columns = truncation.cut(columns, template)
    firsts = range(0, len(rows) or 1, _ROWS_IN_A_BLOCK)
    blocks = ([column.rows(i, i + _ROWS_IN_A_BLOCK) for column in columns] for i in firsts)
    with Threads.for_cores(min(pipeline.cores, len(firsts))) as threads:
        arrays = Grid(fields, template, padding, rows).fill(blocks, threads)
    if options.return_overflowing_tokens:
        arrays["overflow_to_sample_mapping"] = rows
    return arrays


def _fields(
    options: Options,
    template: Template,
    pad_id: int,
    model: ModelEngine | None,
    located: list[Located],
) -> dict[str, Field]:
    def is_returned(key: str, flag: bool | None) -> bool:
        return key in (model.input_names if model else ["attention_mask"]) if flag is None else flag

    # A model's arrays are int64, as in transformers, and so are tensors, as torch's losses require.
    # Other arrays are narrower, because filling new memory takes much of a word tokenizer's time.
    is_wide = model is not None or options.return_tensors == "pt"
    id_type, mask_type = (np.int64, np.int64) if is_wide else (np.int32, np.int8)
    fields = {"input_ids": Field(partial(template.write, ids=template.ids), pad_id, id_type)}
    if is_returned("token_type_ids", options.return_token_type_ids):
        fields["token_type_ids"] = grid.by_part(template, template.types, 0, id_type)
    if is_returned("attention_mask", options.return_attention_mask):
        fields["attention_mask"] = grid.by_part(template, [1] * len(template.columns), 0, mask_type)
    if options.return_special_tokens_mask:
        is_special = [column == SPECIAL for column in template.columns]
        fields["special_tokens_mask"] = grid.by_part(template, is_special, 1)
    if options.return_offsets_mapping:
        fields["offset_mapping"] = grid.offset_mapping(template, located)
    if options.return_word_ids:
        fields["word_ids"] = grid.word_ids(template, located)
    if options.return_sequence_ids:
        fields["sequence_ids"] = grid.by_part(template, template.columns, -1)
    return fields


def _word_blocks(job: Job, vocab: Vocabulary, truncation: Truncation | None) -> Iterator[Block]:
    """The chunks of a word tokenizer's job, with the ids of `vocab`."""
    unknown = vocab.unknown_id()
    is_long = job.characters > _WORTH_A_WHOLE_LOOKUP * len(vocab.stoi)
    lookup_for = lru_cache(maxsize=1)(partial(_whole_lookup, vocab)) if is_long else None

    def as_block(chunk: Encoded) -> Block:
        if lookup_for and hasattr(chunk.itos, "add_all"):
            lookup = lookup_for(chunk.itos)
        else:
            chunk = with_own_table(chunk)
            lookup = vocab.ids_of(chunk.itos, unknown)
        ids = lookup.take(chunk.ids, mode="clip")
        block = [Spans.of(ids, chunk.offsets)]
        return truncation.cut(block, ONE_TEXT_ALONE) if truncation else block

    return (block for _, block in job.results(as_block))


def _whole_lookup(vocab: Vocabulary, table: Any) -> Ids:
    """The id in `vocab` for each id of an engine's table. The last stands for any higher id too.

    The vocabulary is added to the table, so that every token that is added later is unknown.
    """
    tokens = [str.__str__(token) for token in vocab.stoi if isinstance(token, str)]
    with table:
        ids = table.add_all(tokens)
    lookup = np.full(int(ids.max()) + 2, vocab.unknown_id(), np.int32)
    lookup[ids] = vocab.ids_of(tokens, vocab.unknown_id())
    return lookup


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

    def encode(encoder: Engine, given: Texts) -> tuple[Spans, Located]:
        column = engine.after_rules(given)
        if needs_offsets and column is not given:
            _require_same_texts(given, column)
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


def _require_same_texts(given: Texts, ruled: Texts) -> None:
    pairs = zip(given.strings(), ruled.strings(), strict=True)
    for row, (before, after) in enumerate(pairs, given.first_row):
        if before != after:
            raise InputError(
                f"pre_rules change row {row}, so its offsets would point at the wrong characters. "
                "Apply the rules to your texts yourself, and use a tokenizer without pre_rules."
            )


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
