"""The word engine: fastai's stock rules and spaCy's splitting, compiled, with a cache of words."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import count, groupby, repeat, takewhile
from typing import Any

from fastai_fasttok.engines.base import Encoded, Engine, Phase
from fastai_fasttok.engines.rules import Rule, apply_to_row, resolve_rules
from fastai_fasttok.engines.words import _kernel
from fastai_fasttok.engines.words.general import not_strings
from fastai_fasttok.engines.words.patterns import compile_patterns
from fastai_fasttok.engines.words.protect import count_added_tokens
from fastai_fasttok.engines.words.settings import WordSettings
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.native.id_arrays import Ids, Offsets
from fastai_fasttok.native.row_buffers import Utf8Rows
from fastai_fasttok.native.tokens import TokenTable
from fastai_fasttok.native.word_cache import WordCache
from fastai_fasttok.texts import Texts


class _Chunk:
    """What each phase passes to the next. Protected strings split its rows into `pieces`."""

    # The rows as text, until they are tokenized.
    rows: Texts | Utf8Rows
    # Once they are tokenized: their ids, and the word cache's table that the ids come from.
    arrays: tuple[Ids, Offsets]
    tokens: TokenTable
    # What the user's last post-rule returned.
    returned: _kernel.TokenRows

    def __init__(self, texts: Texts) -> None:
        self.rows, self.first_row = texts, texts.first_row
        self.pieces: _kernel.Pieces | None = None

    def row_numbers(self) -> Iterable[int]:
        """For each of the chunk's rows or pieces, its row's index in the user's whole input."""
        if self.pieces is None:
            return count(self.first_row)
        return (
            self.first_row + self.pieces.row_of(index) for index in range(len(self.pieces.texts))
        )

    def utf8(self) -> Utf8Rows:
        if isinstance(self.rows, Utf8Rows):
            return self.rows
        columns, markers = self.rows.columns, self.rows.markers
        last = Utf8Rows(columns[-1], markers.before(len(columns) - 1), markers.end)
        if len(columns) == 1:
            return last
        others = [Utf8Rows(column, markers.before(i)) for i, column in enumerate(columns[:-1])]
        return Utf8Rows.joined([*others, last])

    def strings(self) -> list[str]:
        if isinstance(self.rows, Texts) and isinstance(self.rows.columns[0], list):
            return self.rows.joined()
        return self.utf8().to_pylist()

    def encoded(self) -> Encoded:
        return Encoded(*self.arrays, self.tokens)


# A method of the engine, and whether it is compiled. It is unbound, since an engine that referred
# to itself would keep its cache until the next garbage collection.
_Step = tuple[Callable[["WordEngine", _Chunk], _Chunk], bool]


class WordEngine(Engine):
    """The user's rules run in Python, in phases between the compiled phases."""

    name = "words"

    def __init__(self, settings: WordSettings, code: tuple[Any, ...], splitter: Splitter) -> None:
        self._compile(settings, splitter)
        self.cache = WordCache()
        self._protected = _kernel.ProtectedStrings(p) if (p := settings["protect"]) else None
        self._added: tuple[int, int] | None = None
        # The main loop runs the stock pre-rules that come last and the post-rules that come first.
        pre_rules, last_rules = _split_off_last_stock(settings["pre_rules"])
        self._pre_rules, self._case_rules = _kernel.split_off_case_rules(last_rules)
        self._post_rules = list(map(str, takewhile(_is_stock, settings["post_rules"])))
        uncached_rules = settings["post_rules"][len(self._post_rules) :]
        later_rules, self._last_post_rules = _split_off_last_stock(uncached_rules)
        self._later_rules = resolve_rules(later_rules, code)
        self._steps = self._plan(pre_rules, code)
        if code:
            self.reason = "spaCy's patterns are compiled; your own rules run in Python"
        else:
            self.reason = "the rules and spaCy's patterns are all compiled"
            self.concurrency = "threads"

    def _compile(self, settings: WordSettings, splitter: Splitter) -> None:
        self._language = _kernel.LanguageRules(
            _kernel.Patterns(compile_patterns(splitter.settings["patterns"])),
            splitter.exceptions(settings["special_cases"]),
            spacy2=splitter.settings["algorithm"] == 2,
            every_phrase=not splitter.settings["faster_heuristics"],
        )

    def _row_encoder(self, *arguments: Any) -> _kernel.RowEncoder:
        return _kernel.SpacyEncoder(self._language, *arguments)

    def _plan(self, earlier_rules: Sequence[Any], code: Sequence[Any]) -> list[_Step]:
        steps: list[_Step] = []
        for is_stock, entries in groupby(earlier_rules, _is_stock):
            if is_stock:
                compiled = _kernel.compile_pre_rules(list(entries))
                steps.append((partial(WordEngine._rewrite, rules=compiled), True))
            else:
                steps.append((partial(WordEngine._call, rules=resolve_rules(entries, code)), False))
        steps.append((WordEngine._tokenize, True))
        if self._later_rules:
            steps += (WordEngine._call_later_rules, False), (WordEngine._apply_last_rules, True)
        if self._protected:
            # The first join passes an empty text through the rules, which may be the user's.
            steps = [(WordEngine._cut, True), *steps, (WordEngine._join, not code)]
        return steps

    def limit_cache(self, max_bytes: int) -> None:
        self.cache = WordCache(max_bytes)

    def expecting(self, characters: int) -> AbstractContextManager[None]:
        return self.cache.expecting(characters, with_tokens=True)

    def encode(self, texts: Texts) -> Encoded:
        chunk = _Chunk(texts)
        for step, _ in self._steps:
            step(self, chunk)
        return chunk.encoded()

    def phases(self) -> list[Phase]:
        if self.concurrency == "threads":
            return super().phases()
        steps = [Phase(partial(step, self), is_compiled) for step, is_compiled in self._steps]
        first, last = steps[0].is_compiled, steps[-1].is_compiled
        return [Phase(_Chunk, first), *steps, Phase(_Chunk.encoded, last)]

    def _cut(self, chunk: _Chunk) -> _Chunk:
        assert self._protected is not None
        chunk.rows = chunk.utf8()
        chunk.pieces = self._protected.cut(chunk.rows)
        if chunk.pieces is not None:
            chunk.rows = chunk.pieces.texts
        return chunk

    def _rewrite(self, chunk: _Chunk, rules: _kernel.PreRules) -> _Chunk:
        chunk.rows = rules.rewrite(chunk.utf8())
        return chunk

    def _call(self, chunk: _Chunk, rules: Sequence[Rule]) -> _Chunk:
        rows = map(apply_to_row, repeat(rules), chunk.strings(), chunk.row_numbers(), repeat(str))
        chunk.rows = Utf8Rows(list(map(str, rows)))
        return chunk

    def _tokenize(self, chunk: _Chunk) -> _Chunk:
        rules = self._pre_rules, self._case_rules, self._post_rules
        with self.cache.use() as (words, chunk.tokens):
            chunk.arrays = self._row_encoder(*rules, words, chunk.tokens).encode(chunk.utf8())
        return chunk

    def _call_later_rules(self, chunk: _Chunk) -> _Chunk:
        # Stock rules take a string too, as its characters.
        gives: Any = (list, str) if self._last_post_rules else list
        rules, chunk.returned = self._later_rules, _kernel.TokenRows(chunk.tokens)

        def call(tokens: list[str], row: int) -> list[str]:
            result = apply_to_row(rules, tokens, row, gives)
            return result if type(result) is list else list(result)

        with chunk.tokens:
            row = chunk.returned.add_results(call, *chunk.arrays, chunk.row_numbers())
        if row is not None:
            raise not_strings(row)
        return chunk

    def _apply_last_rules(self, chunk: _Chunk) -> _Chunk:
        with chunk.tokens:
            chunk.arrays = chunk.returned.encode(self._last_post_rules)
        return chunk

    def _join(self, chunk: _Chunk) -> _Chunk:
        if chunk.pieces is None:
            return chunk
        self._added = self._added or count_added_tokens(self)
        with chunk.tokens:
            chunk.arrays = chunk.pieces.join(*chunk.arrays, chunk.tokens, *self._added)
        return chunk


def _is_stock(entry: Any) -> bool:
    return isinstance(entry, str)


def _split_off_last_stock(entries: Sequence[Any]) -> tuple[Sequence[Any], list[str]]:
    """The entries up to the user's last rule, and the names of the stock rules after it."""
    end = len(entries) - len(list(takewhile(_is_stock, reversed(entries))))
    return entries[:end], list(entries[end:])
