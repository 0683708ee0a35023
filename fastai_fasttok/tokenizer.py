"""The tokenizer that users see."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastai_fasttok import display, parallel
from fastai_fasttok.collector import collector_paused
from fastai_fasttok.corpus import TokenizedCorpus, spell_out
from fastai_fasttok.engines import build_engine, words
from fastai_fasttok.engines.base import Encoded, Engine
from fastai_fasttok.engines.rules import Rule, describe_rules, name_of, resolve_rules, v1_defaults
from fastai_fasttok.engines.words.splitters import read_splitter
from fastai_fasttok.errors import InputError, InputTypeError, RuleError, require_version, warn
from fastai_fasttok.merge import merge
from fastai_fasttok.progress import progress_bar
from fastai_fasttok.recipe import Recipe
from fastai_fasttok.texts import Texts
from fastai_fasttok.vocab import ModelVocabulary

PICKLE_VERSION = 1
Path = str | os.PathLike[str]

# Below this a job is too short for a progress bar, which costs more than a short text does.
_FEW_ROWS = 16
# These lex as Python too, so that no engine has anything to warn of.
_WARM_UP = ("Warming up.", "A (second) TEXT, with new words: sloooow &amp; e.g. a.com/b", "Café")


class FastTokenizer:
    """fastai 1's `Tokenizer`, with the same arguments and the same tokens.

    Args:
        tok_func: What splits a text: a fastai `BaseTokenizer` class, a spaCy `Language` or
            tokenizer, a Hugging Face fast tokenizer, or a function. By default spaCy for `lang`.
        lang: A spaCy language code.
        pre_rules: Functions from text to text. By default fastai's.
        post_rules: Functions from tokens to tokens. By default fastai's.
        special_cases: Words that spaCy keeps whole, once the pre-rules have run.
        n_cpus: The cores to use. By default all that this process may use.
        protect: Strings that come out whole and unchanged, wherever they stand.
        cache_dir: A folder where `encode` and `from_df` keep their results for next time.
    """

    _as_tok: tuple[Recipe, FastTokenizer] | None

    def __init__(
        self,
        tok_func: Any = None,
        lang: str = "en",
        pre_rules: Collection[Rule] | None = None,
        post_rules: Collection[Rule] | None = None,
        special_cases: Collection[str] | None = None,
        n_cpus: int | None = None,
        *,
        protect: Collection[str] | None = None,
        cache_dir: Path | None = None,
    ) -> None:
        given = {"pre_rules": pre_rules, "post_rules": post_rules, "special_cases": special_cases}
        for argument, value in {**given, "protect": protect}.items():
            if value is not None and (isinstance(value, str) or not isinstance(value, Iterable)):
                raise InputTypeError(f"{argument} takes a list. Pass {argument}=[{value!r}].")
        self._configure(n_cpus, cache_dir, [name for name in given if given[name] is None])
        if _is_hugging_face(tok_func):
            from fastai_fasttok.engines import huggingface

            if post_rules or special_cases or protect:
                raise InputError(
                    "post_rules, special_cases and protect would change a Hugging Face model's "
                    "ids. Add tokens to that tokenizer itself, with add_tokens()."
                )
            self._adopt(huggingface.make_recipe(tok_func, pre_rules=pre_rules or ()))
            return
        default_pre_rules, default_post_rules, default_special_cases = v1_defaults()
        self.tok_func = tok_func
        self.lang = lang
        self.pre_rules = list(default_pre_rules if pre_rules is None else pre_rules)
        self.post_rules = list(default_post_rules if post_rules is None else post_rules)
        self.special_cases = list(default_special_cases if special_cases is None else special_cases)
        self.protect = list(() if protect is None else protect)
        self._build()

    @classmethod
    def from_hf(
        cls,
        source: Any,
        max_length: int | None = None,
        *,
        pre_rules: Collection[Rule] | None = None,
        n_cpus: int | None = None,
        cache_dir: Path | None = None,
    ) -> FastTokenizer:
        """A Hugging Face tokenizer, which gives its model's own ids.

        Args:
            source: A hub name, a folder, a `tokenizer.json`, a `tokenizers.Tokenizer` or a
                transformers fast tokenizer.
            max_length: Rows are cut to this many ids, boundary tokens included.
            pre_rules: Functions from text to text. By default none.
        """
        from fastai_fasttok.engines import huggingface

        recipe = huggingface.make_recipe(source, max_length=max_length, pre_rules=pre_rules or ())
        return cls._from_recipe(recipe, n_cpus, cache_dir)

    @classmethod
    def from_cubert(
        cls,
        vocab: Path | None = None,
        n_cpus: int | None = None,
        *,
        skip_kinds: Collection[str] = (),
        reserved_words: Collection[str] = (),
        max_piece_length: int = 15,
        mappings: dict[str, str] | None = None,
        cache_dir: Path | None = None,
    ) -> FastTokenizer:
        """CuBERT's tokenizer for Python source code.

        Args:
            vocab: A CuBERT vocabulary file. With it, tokens are subwords and ids are the model's.
            skip_kinds: Kinds of token to drop, such as "COMMENT".
            reserved_words: Spellings that are never split.
            max_piece_length: Longer pieces are cut to this many characters.
            mappings: Characters to spell out, in place of those for newline, return and `^`.
        """
        from fastai_fasttok.engines import cubert

        recipe = cubert.make_recipe(vocab, skip_kinds, reserved_words, max_piece_length, mappings)
        return cls._from_recipe(recipe, n_cpus, cache_dir)

    def process_all(self, texts: Iterable[Any]) -> list[list[str]]:
        """The tokens of each text, as strings."""
        return self._to_lists(Texts.check([texts]), self.n_cpus)

    def process_text(self, t: str, tok: Any = None) -> list[str]:
        """The tokens of one text. `tok`, a `BaseTokenizer` instance, replaces `tok_func`."""
        if tok is None:
            return self._process_all_1([t])[0]
        value: Any = t
        for step in (*self.pre_rules, tok.tokenizer, *self.post_rules):
            value = step(value)
        return list(value)

    def _process_all_1(self, texts: Iterable[Any]) -> list[list[str]]:
        """`process_all` on one core. fastai 1 calls this to predict."""
        return self._to_lists(Texts.check([texts]), 1)

    def encode(self, texts: Iterable[Any]) -> TokenizedCorpus:
        """The tokens of each text, as flat arrays of ids."""
        return self._encode_texts(Texts.check([texts]))

    def encode_padded(
        self,
        texts: Iterable[Any],
        pairs: Iterable[Any] | None = None,
        max_length: int | None = None,
        padding: bool | str = True,
        truncation: bool | str | None = None,
        stride: int = 0,
        return_overflowing_tokens: bool = False,
        return_offsets_mapping: bool = False,
    ) -> dict[str, NDArray[np.int64]]:
        """A Hugging Face model's inputs. The arguments, keys and values are transformers'."""
        recipe, engine = self._current()
        if recipe.kind != "huggingface":
            raise InputError("encode_padded needs a tokenizer from FastTokenizer.from_hf().")
        from fastai_fasttok.padded import encode_padded

        return encode_padded(
            engine,
            recipe,
            Texts.check([texts] if pairs is None else [texts, pairs]),
            self.n_cpus,
            max_length=max_length,
            padding=padding,
            truncation=truncation,
            stride=stride,
            return_overflowing_tokens=return_overflowing_tokens,
            return_offsets_mapping=return_offsets_mapping,
        )

    def __call__(self, items: Iterable[Any]) -> Iterator[list[str]]:
        """For fastai 2's `tok=`. fastai has applied its rules, so only ones passed here run."""
        recipe, _ = self._current()
        if self._as_tok is None or self._as_tok[0] is not recipe:
            self._as_tok = recipe, self._within_rules([], [])
        return iter(self._as_tok[1]._process_all_1(items))

    def _within_rules(self, pre_rules: list[Rule], post_rules: list[Rule]) -> FastTokenizer:
        """This tokenizer as fastai 2's `tok`, with these rules in place of fastai 1's defaults."""
        recipe, _ = self._current()
        if recipe.kind == "cubert" and pre_rules:
            raise InputError("Rules for prose can't run on source code. Leave rules= out.")
        if recipe.kind != "words":
            return self._with_first_rules(pre_rules) if pre_rules else copy.copy(self)
        inner_pre_rules = [] if "pre_rules" in self._defaulted else self.pre_rules
        inner_post_rules = [] if "post_rules" in self._defaulted else self.post_rules
        recipe = words.make_recipe(
            words.splitter_of(recipe),
            pre_rules + inner_pre_rules,
            inner_post_rules + post_rules,
            self.special_cases,
            self.protect,
        )
        return self._from_recipe(recipe, self._n_cpus, self.cache_dir)

    def _with_first_rules(self, pre_rules: list[Rule]) -> FastTokenizer:
        recipe, _ = self._current()
        code = list(recipe.code)
        entries = describe_rules(pre_rules, "pre_rules", code) + recipe.settings["pre_rules"]
        recipe = Recipe(recipe.kind, {**recipe.settings, "pre_rules": entries}, tuple(code))
        return self._from_recipe(recipe, self._n_cpus, self.cache_dir)

    def _encode_texts(self, texts: Texts, use_cache: bool = True) -> TokenizedCorpus:
        recipe, engine = self._current()

        def compute() -> TokenizedCorpus:
            with self._chunks(texts, self.n_cpus) as chunks:
                corpus = merge(chunks, engine.vocabulary, len(texts))
            corpus.recipe, corpus.markers = recipe, texts.markers
            return corpus

        if self.cache_dir is None or not use_cache or len(texts) == 0:
            return compute()
        from fastai_fasttok.storage import cached_corpus

        return cached_corpus(self.cache_dir, recipe, texts, compute)

    @property
    def _vocabulary(self) -> ModelVocabulary | None:
        return self._current()[1].vocabulary

    def _decode(self, ids: Any) -> str:
        """Readable text for a list, array or tensor of a model's ids."""
        return self._current()[1].decode(ids.tolist() if hasattr(ids, "tolist") else list(ids))

    def _to_lists(self, texts: Texts, n_cpus: int) -> list[list[str]]:
        if len(texts) == 1:
            # A prediction's one text costs less than the set-up below.
            recipe, engine = self._current()
            [chunk] = parallel.encode_chunks(engine, recipe, texts, n_cpus)
            return spell_out(chunk.ids, chunk.offsets, chunk.itos)
        rows = []
        all_compiled = self._current()[1].concurrency == "threads"
        pause = collector_paused() if all_compiled else contextlib.nullcontext()
        with pause, self._chunks(texts, n_cpus) as chunks:
            for chunk in chunks:
                rows += spell_out(chunk.ids, chunk.offsets, chunk.itos)
        return rows

    @contextlib.contextmanager
    def _chunks(self, texts: Texts, n_cpus: int) -> Iterator[Iterator[Encoded]]:
        recipe, engine = self._current()
        chunks = parallel.encode_chunks(engine, recipe, texts, n_cpus)
        try:
            with progress_bar(len(texts)) if len(texts) > _FEW_ROWS else contextlib.nullcontext():
                yield chunks
        finally:
            chunks.close()

    @classmethod
    def _from_recipe(
        cls, recipe: Recipe, n_cpus: int | None = None, cache_dir: Path | None = None
    ) -> FastTokenizer:
        tokenizer = cls.__new__(cls)
        tokenizer._configure(n_cpus, cache_dir, [])
        tokenizer._adopt(recipe)
        return tokenizer

    def _configure(self, n_cpus: int | None, cache_dir: Path | None, defaulted: list[str]) -> None:
        if n_cpus is not None and not isinstance(n_cpus, int | np.integer):
            raise InputTypeError(f"n_cpus takes a whole number or None, not {n_cpus!r}.")
        self._n_cpus = None if n_cpus is None else int(n_cpus)
        self.cache_dir = cache_dir
        self._defaulted = defaulted
        self._as_tok = None

    @property
    def n_cpus(self) -> int:
        return parallel.available_cpus() if self._n_cpus is None else self._n_cpus

    @n_cpus.setter
    def n_cpus(self, n_cpus: int | None) -> None:
        self._n_cpus = n_cpus

    def _build(self) -> None:
        splitter = read_splitter(self.tok_func, self.lang)
        lists = self.pre_rules, self.post_rules, self.special_cases, self.protect
        self._start(words.make_recipe(splitter, *lists))
        custom_cases = [case for case in self.special_cases if case not in v1_defaults()[2]]
        with contextlib.suppress(RuleError):  # a rule may rely on the shape of real texts
            results = self._process_all_1(custom_cases) if custom_cases else []
            lost = {c: r for c, r in zip(custom_cases, results, strict=True) if r != [c]}
            if lost:
                changes = "; ".join(f"{case!r} becomes {tokens}" for case, tokens in lost.items())
                warn(
                    f"Some special cases don't survive the rules, as in stock fastai: {changes}. "
                    f"To keep them whole and unchanged, pass protect={list(lost)}."
                )

    def _adopt(self, recipe: Recipe) -> None:
        settings = recipe.settings
        self.tok_func = words.splitter_of(recipe) if recipe.kind == "words" else None
        self.lang = self.tok_func.lang if self.tok_func else ""
        self.pre_rules = resolve_rules(settings.get("pre_rules", ()), recipe.code)
        self.post_rules = resolve_rules(settings.get("post_rules", ()), recipe.code)
        self.special_cases = list(settings.get("special_cases", ()))
        self.protect = list(settings.get("protect", ()))
        self._start(recipe)

    def _start(self, recipe: Recipe) -> None:
        self._built = recipe, build_engine(recipe)
        self._built_from = [list(a) if isinstance(a, list) else a for a in self._arguments()]
        if not recipe.code:
            self._warm_up(self.encode_padded if recipe.kind == "huggingface" else self.process_all)

    def _warm_up(self, call: Callable[[list[str]], object]) -> None:
        """The first calls pay for page faults and lazy set-up; better here than in a request."""
        with contextlib.suppress(InputError):  # a small vocabulary may not spell these
            for text in _WARM_UP:
                call([text])

    def _arguments(self) -> list[Any]:
        lists = self.pre_rules, self.post_rules, self.special_cases, self.protect
        return [self.tok_func, self.lang, *lists]

    def _current(self) -> tuple[Recipe, Engine]:
        """The recipe and engine, rebuilt if attributes were changed, as stock allows."""
        if self._arguments() != self._built_from:
            if self._built[0].kind != "words":
                raise InputError("This kind of tokenizer can't be changed. Make a new one.")
            self._build()
        return self._built

    def __getstate__(self) -> dict[str, Any]:
        # Without cache_dir: an exported learner must not depend on, or write to, a folder.
        return {
            "version": PICKLE_VERSION,
            "recipe": self._current()[0].to_state(),
            "n_cpus": self._n_cpus,
            "defaulted": self._defaulted,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This pickled tokenizer", state.get("version"), PICKLE_VERSION)
        self._configure(state["n_cpus"], None, state["defaulted"])
        self._adopt(Recipe.from_state(state["recipe"]))

    def __copy__(self) -> FastTokenizer:
        twin = type(self).__new__(type(self))
        vars(twin).update({k: list(v) if type(v) is list else v for k, v in vars(self).items()})
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> FastTokenizer:
        # fastai copies its processors freely, and an engine is safe to share.
        return self.__copy__()

    def _details(self) -> list[tuple[str, str]]:
        recipe, engine = self._current()
        details = [("engine", f"{engine.name}, because {engine.reason}"), *engine.details()]
        if recipe.kind == "words":
            details.append(("splitter", repr(words.splitter_of(recipe))))
        details += [
            ("pre-rules", ", ".join(map(name_of, self.pre_rules))),
            ("post-rules", ", ".join(map(name_of, self.post_rules))),
            ("special cases", " ".join(self.special_cases)),
            ("protected", " ".join(self.protect)),
            ("cores", str(self.n_cpus)),
        ]
        return [(name, value) for name, value in details if value]

    def __repr__(self) -> str:
        return "\n".join(["FastTokenizer", *(f"  {k}: {v}" for k, v in self._details())])

    def _repr_html_(self) -> str:
        return display.settings_table("FastTokenizer", self._details())


def _is_hugging_face(tok_func: object) -> bool:
    packages = {kind.__module__.partition(".")[0] for kind in type(tok_func).__mro__}
    return not packages.isdisjoint({"tokenizers", "transformers"})
