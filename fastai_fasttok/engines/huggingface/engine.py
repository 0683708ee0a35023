"""The engine for Hugging Face tokenizers."""

import re
from functools import partial
from typing import Any, cast

from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.huggingface.backend import Backend, require, version
from fastai_fasttok.engines.huggingface.files import parse_tokenizer
from fastai_fasttok.engines.huggingface.locator import Locator
from fastai_fasttok.engines.huggingface.probes import BYTE_CHARACTERS, read_templates
from fastai_fasttok.engines.huggingface.sources import (
    FILE_SOURCE,
    ModelSettings,
    options_in,
    settings_of,
)
from fastai_fasttok.engines.huggingface.stages import NotSplittable, Stages
from fastai_fasttok.engines.huggingface.vocabulary import Tokens, read_tokens, read_vocabulary
from fastai_fasttok.engines.model_rows import Located, Template
from fastai_fasttok.engines.pretrained import ModelEngine
from fastai_fasttok.engines.rules import apply_rules, resolve_rules
from fastai_fasttok.errors import InputError
from fastai_fasttok.native import compiled
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts


class HuggingFaceEngine(ModelEngine):
    """Gives transformers' `input_ids`."""

    def __init__(self, recipe: Recipe) -> None:
        settings = settings_of(recipe)
        text = settings["tokenizer_json"]
        config = parse_tokenizer(text, "This tokenizer.json")
        split_special_tokens = bool(settings.get("split_special_tokens"))
        self.backend = Backend(
            text,
            split_special_tokens,
            partial(_usual_decoder, config),
            exact_scores=settings["source"] != FILE_SOURCE,
        )
        try:
            self._stages = Stages(config)
            self._tokens = read_tokens(self._stages, self.backend)
            encoder = _choose_encoder(self._stages, self._tokens, self.backend)
        except (LookupError, TypeError):
            self.backend.load()  # for the error that says what is wrong with the file
            raise
        options = cast(ModelSettings, {**options_in(config), **settings})
        self._templates = templates = read_templates(config)
        # Without special tokens, as in GPT-2, the type ids are only the default of `tokenizers`.
        types = ["token_type_ids"] if templates[2].added and any(templates[2].types) else []
        super().__init__(
            encoder,
            read_vocabulary(config, options, self._tokens, templates[1]),
            options.get("model_input_names", [*types, "attention_mask"]),
            options["max_length"],
            options.get("truncation_side", "right"),
        )
        self._locator: Locator | None = None
        self.versions = (version(),)
        self._source = settings["source"]
        self._pre_rules = resolve_rules(settings["pre_rules"], recipe.code)
        if self._pre_rules:
            self.concurrency = "processes"

    def special_tokens(self, columns: int) -> Template:
        return self._templates[columns]

    def after_rules(self, texts: Texts) -> Texts:
        if not (rules := self._pre_rules):
            return texts
        row = texts.first_row
        ruled = [apply_rules(rules, Texts([each]).strings(), row, str) for each in texts.columns]
        return Texts(ruled, texts.markers, row)

    def locate(self, texts: Texts, ids: Ids, offsets: Offsets, needs_words: bool) -> Located:
        if self._stages.model.get("dropout"):
            raise InputError(
                "Offsets and word ids don't work with BPE dropout. Turn the dropout off."
            )
        if self._locator is None:
            model = getattr(self.encoder, "model", None)
            alphabet = model.alphabet if model else None
            self._locator = Locator(
                self._stages, self.backend, self._tokens, self.vocabulary.unk_id, alphabet
            )
        return self._locator.locate(texts, ids, offsets, needs_words)

    def token_bytes(self, tokens: list[str]) -> list[bytes]:
        """The UTF-8 bytes that each token stands for, which may be only part of a character."""
        stages, added = self._stages, {token.content for token in self._tokens.added.values()}
        is_byte_level = any(stage["type"] == "ByteLevel" for stage in stages.pre_tokenizers)

        def as_bytes(token: str) -> bytes:
            if stages.model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", token):
                return bytes.fromhex(token[3:5])
            if is_byte_level and token not in added and set(token) <= set(BYTE_CHARACTERS):
                return bytes(map(BYTE_CHARACTERS.index, token))
            return token.encode()

        return list(map(as_bytes, tokens))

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


class BatchEncoder(Engine):
    """Passes whole texts to `tokenizers`, where their words can't be encoded one by one."""

    name = "Hugging Face batches"
    concurrency = "none"
    chunk_size = 1 << 18

    def __init__(self, backend: Backend, reason: str) -> None:
        self.reason = reason
        self._backend = backend
        backend.load()

    def encode(self, texts: Texts) -> Encoded:
        with self._backend.naming_the_row(texts):
            return Encoded(*self._backend.ids(texts.strings()), [])


def _choose_encoder(stages: Stages, tokens: Tokens, backend: Backend) -> Engine:
    """The engine that gives one column's ids, without special tokens or truncation."""
    if not compiled.available():
        return BatchEncoder(backend, compiled.MISSING)
    from fastai_fasttok.engines.huggingface.unsplit import UnsplitEncoder
    from fastai_fasttok.engines.huggingface.word_encoder import WordEncoder, compile_model

    try:
        if stages.is_unsplit_bpe:
            return UnsplitEncoder(stages, tokens, backend)
        cuts = stages.cuts()
    except NotSplittable as reason:
        return BatchEncoder(backend, str(reason))
    return WordEncoder(compile_model(stages, tokens, backend), cuts, backend)


def _usual_decoder(config: dict[str, Any]) -> Any:
    """Home-trained tokenizers often lack a decoder, and would be shown as raw pieces."""
    decoders, stages = require("tokenizers.decoders"), Stages(config)
    for stage in stages.pre_tokenizers:
        if stage["type"] == "ByteLevel":
            return decoders.ByteLevel()
        if stage["type"] == "Metaspace":
            return decoders.Metaspace(replacement=stage["replacement"])
    if stages.model_type == "WordPiece":
        return decoders.WordPiece(prefix=stages.model["continuing_subword_prefix"])
    return None
