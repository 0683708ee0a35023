"""The word engine: fastai's stock rules and spaCy's splitting, compiled, with a cache of words."""

from contextlib import AbstractContextManager
from itertools import groupby, takewhile
from typing import Any

from fastai_fasttok.corpus import spell_out
from fastai_fasttok.engines.base import COMPILED_CHUNK_SIZE, Encoded, Engine
from fastai_fasttok.engines.rules import Rule, apply_rules, resolve_rules
from fastai_fasttok.engines.words._kernel import Grammar, Patterns, PreRules, encode_rows
from fastai_fasttok.engines.words.general import finish_rows
from fastai_fasttok.engines.words.regex.patterns import compile_patterns
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts


class WordEngine(Engine):
    """The user's own rules run in Python, between the compiled ones."""

    name = "words"

    def __init__(self, settings: WordSettings, code: tuple[Any, ...], splitter: Splitter) -> None:
        self._grammar = Grammar(
            Patterns(compile_patterns(splitter.settings["patterns"])),
            splitter.exceptions(settings["special_cases"]),
            spacy2=splitter.settings["algorithm"] == 2,
            every_phrase=not splitter.settings["faster_heuristics"],
        )
        self._stages: list[PreRules | list[Rule]] = [
            PreRules(list(map(str, entries))) if stock else resolve_rules(entries, code)
            for stock, entries in groupby(settings["pre_rules"], _is_stock)
        ]
        # The last compiled rules run inside the main loop, with no string made in between.
        self._last_stage = PreRules([])
        if self._stages and isinstance(last := self._stages[-1], PreRules):
            self._stages, self._last_stage = self._stages[:-1], last
        post_rules = settings["post_rules"]
        self._cached_post_rules = list(map(str, takewhile(_is_stock, post_rules)))
        self._later_rules = resolve_rules(post_rules[len(self._cached_post_rules) :], code)
        self.cache = WordCache()
        if code:
            self.reason = "spaCy's patterns are compiled; your own rules run in Python"
        else:
            self.reason = "the rules and spaCy's patterns are all compiled"
            self.concurrency, self.chunk_size = "threads", COMPILED_CHUNK_SIZE

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self.cache.expecting(characters, with_tokens=True)

    def encode(self, texts: Texts) -> Encoded:
        for stage in self._stages:
            if isinstance(stage, PreRules):
                rewritten = stage.rewrite(_utf8_rows(texts))
            else:
                rewritten = apply_rules(stage, texts.joined(), texts.first_row, str)
            texts = Texts([list(map(str, rewritten))], first_row=texts.first_row)
        rows, post_rules = _utf8_rows(texts), self._cached_post_rules
        with self.cache.use() as (words, tokens):
            arrays = encode_rows(rows, self._last_stage, self._grammar, post_rules, words, tokens)
        if self._later_rules:
            return finish_rows(self._later_rules, spell_out(*arrays, tokens), texts.first_row)
        return Encoded(*arrays, tokens)


def _is_stock(entry: Any) -> bool:
    return isinstance(entry, str)


def _utf8_rows(texts: Texts) -> Utf8Rows:
    if len(texts.columns) > 1:
        return Utf8Rows(texts.joined())
    return Utf8Rows(texts.columns[0], texts.markers.before(0), texts.markers.end)
