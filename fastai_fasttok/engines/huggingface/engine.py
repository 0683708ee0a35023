"""The engine for Hugging Face tokenizers."""

from collections.abc import Sequence
from typing import Any, cast

from fastai_fasttok.engines.base import Encoded, Engine, ModelVocabulary, RunEngine
from fastai_fasttok.engines.huggingface import padding
from fastai_fasttok.engines.huggingface.backend import Backend, require, version
from fastai_fasttok.engines.huggingface.encoders import choose_encoder
from fastai_fasttok.engines.huggingface.files import parse_json
from fastai_fasttok.engines.huggingface.layout import Spans, Truncation, read_templates
from fastai_fasttok.engines.huggingface.sources import (
    ModelSettings,
    options_in,
    settings_of,
)
from fastai_fasttok.engines.huggingface.stages import Stages
from fastai_fasttok.engines.huggingface.vocabulary import read_vocabulary
from fastai_fasttok.engines.rules import apply_rules, resolve_rules
from fastai_fasttok.errors import InputError
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts


class ModelEngine(Engine):
    """Gives transformers' `input_ids`. Two columns are a pair, and fastai's markers are ignored."""

    takes_markers = False
    vocabulary: ModelVocabulary

    def __init__(self, recipe: Recipe) -> None:
        settings = settings_of(recipe)
        text = settings["tokenizer_json"]
        config = parse_json(text, "This tokenizer.json")
        split_special_tokens = bool(settings.get("split_special_tokens"))
        self.backend = Backend(text, split_special_tokens)
        stages = Stages(config)
        if config.get("decoder") is None and (decoder := _usual_decoder(stages)) is not None:
            self.backend = Backend(text, split_special_tokens, decoder)
        self.is_random = bool(stages.model.get("dropout"))
        self.options = cast(ModelSettings, {**options_in(config), **settings})
        self.versions = (version(),)
        self.vocabulary = read_vocabulary(config, self.options, self.backend)
        self.templates = read_templates(config)
        self.encoder = choose_encoder(stages, self.backend)
        self.name, self.reason = self.encoder.name, self.encoder.reason
        self.chunk_size = self.encoder.chunk_size
        self._pre_rules = resolve_rules(settings["pre_rules"], recipe.code)
        self.concurrency = "processes" if self._pre_rules else self.encoder.concurrency
        self.truncation_side = self.options.get("truncation_side", "right")
        self._truncation = None
        if settings["max_length"] is not None:
            self._truncation = Truncation(settings["max_length"], side=self.truncation_side)
            self._truncation.room(self.templates[1])

    def expect(self, characters: int) -> None:
        self.encoder.expect(characters)

    def encode(self, texts: Texts) -> Encoded:
        columns = [Spans.of(*self.encoder.encode(column)[:2]) for column in self.columns_of(texts)]
        template = self.templates[len(columns)]
        if self._truncation:
            columns = self._truncation.cut(columns, template)
        return Encoded(*template.fill(columns), self.vocabulary.itos)

    def encode_padded(self, texts: Texts, run: RunEngine, **options: Any) -> dict[str, Any]:
        return padding.encode_padded(self, texts, run, **options)

    def columns_of(self, texts: Texts) -> list[Texts]:
        """Each column alone, after the pre-rules."""
        columns, first_row = texts.columns, texts.first_row
        if len(columns) > 2:
            raise InputError(
                f"A Hugging Face tokenizer takes one text column or a pair, not {len(columns)}. "
                "Join some of the columns first."
            )
        if self._pre_rules:
            strings = map(texts.strings, range(len(columns)))
            columns = [apply_rules(self._pre_rules, rows, first_row, str) for rows in strings]
        return [Texts([column], first_row=first_row) for column in columns]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.backend.tokenizer.decode(list(map(int, ids)), skip_special_tokens=False))

    def details(self) -> list[tuple[str, str]]:
        itos = self.vocabulary.itos
        side = "left" if self.vocabulary.pad_first else "right"
        return [
            *self.encoder.details(),
            ("source", self.options.get("source", "")),
            ("tokenizers", version()),
            ("vocabulary", f"{len(itos):,} tokens"),
            ("padding", f"{itos[self.vocabulary.pad_id]} on the {side}"),
            ("max_length", str(self.options["max_length"] or "")),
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
