"""The engine for Hugging Face tokenizers."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from fastai_fasttok.corpus import Ids, Offsets
from fastai_fasttok.engines.huggingface.backend import Backend, require, version
from fastai_fasttok.engines.huggingface.encoders import choose_encoder
from fastai_fasttok.engines.huggingface.files import parse_tokenizer
from fastai_fasttok.engines.huggingface.locator import Locator
from fastai_fasttok.engines.huggingface.outline import read_tokens
from fastai_fasttok.engines.huggingface.sources import ModelSettings, options_in, settings_of
from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.engines.huggingface.templates import read_templates
from fastai_fasttok.engines.huggingface.vocabulary import read_vocabulary
from fastai_fasttok.engines.models.engine import ModelEngine
from fastai_fasttok.engines.models.layout import Located, Template
from fastai_fasttok.engines.rules import apply_rules, resolve_rules, steps_of
from fastai_fasttok.errors import InputError
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.reports.explanation import Token, Trace, Word
from fastai_fasttok.texts import Texts


class HuggingFaceEngine(ModelEngine):
    """Gives transformers' `input_ids`."""

    def __init__(self, recipe: Recipe) -> None:
        settings = settings_of(recipe)
        text = settings["tokenizer_json"]
        config = parse_tokenizer(text, "This tokenizer.json")
        split_special_tokens = bool(settings.get("split_special_tokens"))
        self.backend = Backend(text, split_special_tokens)
        self._tokens = read_tokens(config, self.backend)
        stages = Stages(config)
        if config.get("decoder") is None and (decoder := _usual_decoder(stages)) is not None:
            self.backend = Backend(text, split_special_tokens, decoder)
        options = cast(ModelSettings, {**options_in(config), **settings})
        self._templates = templates = read_templates(config)
        # With no boundary tokens, as in GPT-2, types are the library's default, not the model's.
        types = ["token_type_ids"] if templates[2].added and any(templates[2].types) else []
        super().__init__(
            choose_encoder(stages, self.backend),
            read_vocabulary(config, options, self._tokens, templates[1]),
            options.get("model_input_names", [*types, "attention_mask"]),
            options["max_length"],
            options.get("truncation_side", "right"),
        )
        self._stages = stages
        self._locator: Locator | None = None
        self.versions = (version(),)
        self._source = options.get("source", "")
        self._pre_rules = resolve_rules(settings["pre_rules"], recipe.code)
        if self._pre_rules:
            self.concurrency = "processes"

    def boundaries(self, columns: int) -> Template:
        return self._templates[columns]

    def columns_of(self, texts: Texts) -> list[Texts]:
        columns, row = super().columns_of(texts), texts.first_row
        if not self._pre_rules:
            return columns
        ruled = (apply_rules(self._pre_rules, column.strings(), row, str) for column in columns)
        return [Texts([strings], first_row=row) for strings in ruled]

    def locate(self, texts: Texts, ids: Ids, offsets: Offsets, needs_words: bool) -> Located:
        if self._stages.model.get("dropout"):
            raise InputError("Offsets can't be had with BPE dropout. Turn the dropout off.")
        if self._locator is None:
            self._locator = Locator(
                self._stages, self.backend, self._tokens, self.vocabulary.unk_id
            )
        return self._locator.locate(texts, ids, offsets, needs_words)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = False) -> str:
        numbers = list(map(int, ids))
        return str(self.backend.load().decode(numbers, skip_special_tokens=skip_special_tokens))

    def trace(self, text: str) -> Trace:
        steps = steps_of(self._pre_rules, text)
        text = steps[-1].text if steps else text
        column = Texts([[text]])
        ids, offsets, *_ = self.encoder.encode(column)
        try:
            spans, _, numbers = self.locate(column, ids, offsets, needs_words=True)
        except InputError:  # its words can't be told, so the whole text stands for one
            spans, numbers = np.tile([0, len(text)], (len(ids), 1)), np.zeros(len(ids))
        words, itos = [], self.vocabulary.itos
        for places in np.split(np.arange(len(ids)), np.flatnonzero(np.diff(numbers)) + 1):
            if len(places):
                word = text[spans[places].min() : spans[places].max()]
                tokens = [Token(itos[i], "subword" * (len(places) > 1)) for i in ids[places]]
                words.append(Word(word.strip() or word, tokens))
        return Trace(steps, words, "boundary")

    def details(self) -> list[tuple[str, str]]:
        itos = self.vocabulary.itos
        side = "left" if self.vocabulary.pad_first else "right"
        return [
            *self.encoder.details(),
            ("source", self._source),
            ("tokenizers", version()),
            ("vocabulary", f"{len(itos):,} tokens"),
            ("padding", f"{itos[self.vocabulary.pad_id]} on the {side}"),
            ("max_length", str(self.max_length or "")),
        ]


def _usual_decoder(stages: Stages) -> Any:
    """Home-trained tokenizers often lack a decoder, and would be shown as raw pieces."""
    decoders = require("tokenizers.decoders")
    for stage in stages.splitters:
        if stage["type"] == "ByteLevel":
            return decoders.ByteLevel()
        if stage["type"] == "Metaspace":
            return decoders.Metaspace(replacement=stage["replacement"])
    if stages.model_type == "WordPiece":
        return decoders.WordPiece(prefix=stages.model["continuing_subword_prefix"])
    return None
