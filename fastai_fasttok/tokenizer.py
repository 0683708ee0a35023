"""The tokenizer that users see."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastai_fasttok import display
from fastai_fasttok.checks import as_list
from fastai_fasttok.corpus import TokenizedCorpus
from fastai_fasttok.engines import build_engine, rules, words
from fastai_fasttok.engines.cubert.settings import check_settings, stored_settings
from fastai_fasttok.engines.cubert.vocabulary import read_entries
from fastai_fasttok.engines.models.columns import check_words
from fastai_fasttok.engines.rules import STAGES, Rule
from fastai_fasttok.engines.words.splitters import is_hugging_face, read_splitter
from fastai_fasttok.engines.words.subclass import LazyBaseTokenizer
from fastai_fasttok.errors import (
    InputError,
    InputTypeError,
    RuleError,
    printable,
    require_version,
    warn,
)
from fastai_fasttok.pipeline import Pipeline, inspection
from fastai_fasttok.recipe import Recipe, name_of
from fastai_fasttok.reports.explanation import Explanation
from fastai_fasttok.texts import Texts

PICKLE_VERSION = 2
PathLike = str | os.PathLike[str]
_OWN_ATTRIBUTES = frozenset(
    {"tok_func", "lang", "pre_rules", "post_rules", "special_cases", "protect", "cache_dir"}
    | {"_n_cpus", "_built", "_as_tok", "_routed"}
)


def _special_id(field: str) -> property:
    return property(lambda self: getattr(self.pipeline.vocabulary, field, None))


class FastTokenizer:
    """fastai 1's `Tokenizer`, with the same arguments and the same tokens.

    `tok_func`, `lang` and the lists are also attributes, which can be changed later. A model's
    special ids are `pad_token_id`, `unk_token_id`, `bos_token_id`, `eos_token_id`, `cls_token_id`,
    `sep_token_id` and `mask_token_id`; each is None if there is no such token.

    Wherever a method takes `texts`, that is a list, an iterator, or a numpy, pandas or Arrow
    column. Numbers become text, and missing values empty text. Messages count rows from 0.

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
        fastai: Whose rules are the default ones: fastai 1's or fastai 2's.
    """

    # With the attributes that it was made of, in one value, which no interrupt can leave half set.
    _built: tuple[Pipeline, list[Any]]
    # Made of the pipeline that each stands beside, when first needed: this tokenizer without
    # fastai's rules, and the pipeline that goes through a subclass's `process_text`.
    _as_tok: tuple[Pipeline, FastTokenizer] | None = None
    _routed: tuple[Pipeline, Pipeline] | None = None

    pad_token_id = _special_id("pad_id")
    unk_token_id = _special_id("unk_id")
    bos_token_id = _special_id("bos_id")
    eos_token_id = _special_id("eos_id")
    cls_token_id = _special_id("cls_id")
    sep_token_id = _special_id("sep_id")
    mask_token_id = _special_id("mask_id")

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
        cache_dir: PathLike | None = None,
        fastai: int = 1,
    ) -> None:
        given = {"pre_rules": pre_rules, "post_rules": post_rules, "special_cases": special_cases}
        if fastai not in (1, 2):
            raise InputError(f"fastai takes 1 or 2, not {fastai!r}.")
        self.n_cpus, self.cache_dir = n_cpus, cache_dir
        if is_hugging_face(tok_func):
            from fastai_fasttok.engines import huggingface

            if post_rules or special_cases or protect:
                raise InputError(
                    "post_rules, special_cases and protect would change a Hugging Face model's "
                    "ids. Add tokens to that tokenizer itself, with add_tokens()."
                )
            recipe = huggingface.make_recipe(tok_func, pre_rules=pre_rules or ())
            self._adopt(Pipeline.of(recipe, fastai=fastai))
            return
        defaults = {name: rules.defaults(fastai, name) for name in given if given[name] is None}
        self.tok_func, self.lang = tok_func, lang
        self.pre_rules, self.post_rules, self.special_cases = (
            as_list(name, defaults.get(name, value)) for name, value in given.items()
        )
        self.protect = [] if protect is None else as_list("protect", protect)
        self._build(fastai, {stage: defaults[stage] for stage in STAGES if stage in defaults})

    @classmethod
    def from_hf(
        cls,
        source: Any,
        max_length: int | None = None,
        *,
        pre_rules: Collection[Rule] | None = None,
        n_cpus: int | None = None,
        cache_dir: PathLike | None = None,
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
        return tokenizer_for(Pipeline.of(recipe, n_cpus=n_cpus, cache_dir=cache_dir), cls)

    @classmethod
    def from_cubert(
        cls,
        vocab: PathLike | None = None,
        n_cpus: int | None = None,
        *,
        skip_kinds: Collection[str] = (),
        reserved_words: Collection[str] = (),
        max_piece_length: int = 15,
        mappings: dict[str, str] | None = None,
        cache_dir: PathLike | None = None,
        max_length: int | None = None,
    ) -> FastTokenizer:
        """CuBERT's tokenizer for Python source code.

        Args:
            vocab: A CuBERT vocabulary file. With it, tokens are subwords and ids are the model's.
            skip_kinds: Kinds of token to drop, such as "COMMENT".
            reserved_words: Spellings that are never split.
            max_piece_length: Longer pieces are cut to this many characters.
            mappings: Characters to spell out, in place of those for newline, return and `^`.
            max_length: With it, rows stand between `[CLS]` and `[SEP]`, are cut to this many ids,
                and two columns are a pair.
        """
        entries = None if vocab is None else read_entries(vocab)
        settings = check_settings(entries, skip_kinds, reserved_words, max_piece_length, mappings)
        recipe = Recipe("cubert", stored_settings(settings, max_length))
        return tokenizer_for(Pipeline.of(recipe, n_cpus=n_cpus, cache_dir=cache_dir), cls)

    def process_all(self, texts: Iterable[Any]) -> list[list[str]]:
        """The tokens of each text, as strings."""
        if type(self) is not FastTokenizer and overrides(self, "_process_all_1"):
            return self._process_all_1(Texts.check([texts]).strings())
        return self.pipeline.to_lists(Texts.check([texts]))

    def process_text(self, t: str, tok: Any = None) -> list[str]:
        """The tokens of one text. `tok`, a `BaseTokenizer` instance, replaces `tok_func`."""
        if tok is None or (isinstance(tok, LazyBaseTokenizer) and tok.stands_for(self)):
            return self._plain_pipeline().to_lists(Texts.check([[t]]))[0]
        value: Any = t
        for step in (*self.pre_rules, tok.tokenizer, *self.post_rules):
            value = step(value)
        return list(value)

    def _process_all_1(self, texts: Iterable[Any]) -> list[list[str]]:
        """`process_all` on one core. fastai 1 calls this to predict."""
        return self.pipeline.to_lists(Texts.check([texts]), 1)

    def encode(self, texts: Iterable[Any]) -> TokenizedCorpus:
        """The tokens of each text, as flat arrays of ids."""
        corpus = self.pipeline.encode(Texts.check([texts]))
        if self.pipeline.vocabulary:
            self.pipeline.warn_of_long_rows(corpus.lengths)
        return corpus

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
        *,
        add_special_tokens: bool = True,
        is_split_into_words: bool = False,
        pad_to_multiple_of: int | None = None,
        return_special_tokens_mask: bool = False,
        return_word_ids: bool = False,
        return_sequence_ids: bool = False,
        return_tensors: str | None = None,
    ) -> dict[str, Any]:
        """A model's inputs. The arguments, keys and values are transformers'.

        `word_ids` and `sequence_ids`, which are methods there, are arrays with -1 for none.
        """
        columns = [texts] if pairs is None else [texts, pairs]
        arrays = self.pipeline.encode_padded(
            check_words(columns) if is_split_into_words else Texts.check(columns),
            max_length=max_length,
            padding=padding,
            truncation=truncation,
            stride=stride,
            return_overflowing_tokens=return_overflowing_tokens,
            return_offsets_mapping=return_offsets_mapping,
            add_special_tokens=add_special_tokens,
            is_split_into_words=is_split_into_words,
            pad_to_multiple_of=pad_to_multiple_of,
            return_special_tokens_mask=return_special_tokens_mask,
            return_word_ids=return_word_ids,
            return_sequence_ids=return_sequence_ids,
            return_tensors=return_tensors,
        )
        if max_length is None or not truncation:
            self.pipeline.warn_of_long_rows(arrays["input_ids"].shape[1])
        return arrays

    def explain(self, text: str, vocab: Any = None) -> Explanation:
        """What each rule does to `text`, and why each word is cut as it is.

        With `vocab`, a list of strings or either fastai's vocabulary, each token gets its id.
        """
        return inspection.explain(self.pipeline, text, vocab)

    def decode(self, tokens: Any, skip_special_tokens: bool = False) -> str:
        """The text of one row: of fastai's tokens, as strings or a line, or of a model's ids.

        fastai's markers are always undone. `skip_special_tokens` drops `xxunk` too.
        """
        return inspection.decode(self.pipeline, tokens, skip_special_tokens)

    def __call__(self, items: Iterable[Any]) -> Iterator[list[str]]:
        """For fastai 2's `tok=`. fastai has applied its rules, so only ones passed here run."""
        pipeline = self._plain_pipeline()
        if self._as_tok is None or self._as_tok[0] is not pipeline:
            self._as_tok = pipeline, within_fastai_2(self, pre_rules=[], post_rules=[])
        return iter(self._as_tok[1].pipeline.to_lists(Texts.check([items]), 1))

    @property
    def n_cpus(self) -> int:
        return self._plain_pipeline().cores

    @n_cpus.setter
    def n_cpus(self, n_cpus: int | None) -> None:
        if n_cpus is not None and not isinstance(n_cpus, int | np.integer):
            raise InputTypeError(f"n_cpus takes a whole number or None, not {n_cpus!r}.")
        self._n_cpus = None if n_cpus is None else int(n_cpus)

    @property
    def pipeline(self) -> Pipeline:
        """What does the work, for this package's use."""
        plain = self._plain_pipeline()
        if not (overrides(self, "process_text") and plain.is_prose):
            return plain
        if self._routed is None or self._routed[0] is not plain:
            recipe = words.through(self.process_text, plain.recipe)
            self._routed = plain, replace(plain, recipe=recipe, engine=build_engine(recipe))
        return self._routed[1]

    def _plain_pipeline(self) -> Pipeline:
        """The pipeline of the attributes as they stand now, since stock lets them be changed."""
        old, arguments = self._built
        if self._arguments() != arguments:
            if not old.is_prose:
                raise InputError("This kind of tokenizer can't be changed. Make a new one.")
            lists = dict(zip(STAGES, arguments[2:], strict=False))
            fastai_rules = {s: [lists[s][i] for i in span] for s, span in old.fastai_rules.items()}
            self._build(old.fastai, fastai_rules)
        pipeline, arguments = self._built
        if self._n_cpus != pipeline.n_cpus or self.cache_dir != pipeline.cache_dir:
            pipeline = replace(pipeline, n_cpus=self._n_cpus, cache_dir=self.cache_dir)
            self._built = pipeline, arguments
        return pipeline

    def _build(self, fastai: int, fastai_rules: dict[str, list[Rule]]) -> None:
        lists = self.pre_rules, self.post_rules, self.special_cases, self.protect
        splitter = read_splitter(self.tok_func, self.lang, overrides(self, "process_text"))
        recipe = words.make_recipe(splitter, *lists)
        spans = rules.spans_of(fastai_rules, {stage: getattr(self, stage) for stage in STAGES})
        self._start(Pipeline.of(recipe, fastai=fastai, fastai_rules=spans))
        cases = [c for c in self.special_cases if c not in rules.defaults(fastai, "special_cases")]
        with contextlib.suppress(RuleError):  # a rule may rely on the shape of real texts
            results = self._built[0].to_lists(Texts.check([cases]), 1) if cases else []
            if lost := {c: row for c, row in zip(cases, results, strict=True) if c not in row}:
                changes = "; ".join(f"{case!r} becomes {tokens}" for case, tokens in lost.items())
                warn(
                    f"Some special cases don't survive the rules, as in stock fastai: {changes}. "
                    f"To keep them whole and unchanged, pass protect={list(lost)}."
                )

    def _adopt(self, pipeline: Pipeline) -> None:
        self.tok_func = pipeline.engine.splitter
        self.lang = self.tok_func.lang if self.tok_func else ""
        self.pre_rules, self.post_rules = (rules.of(pipeline.recipe, stage) for stage in STAGES)
        self.special_cases = list(pipeline.recipe.settings.get("special_cases", ()))
        self.protect = pipeline.protected
        self._start(pipeline)

    def _start(self, pipeline: Pipeline) -> None:
        self._built = pipeline, [list(a) if isinstance(a, list) else a for a in self._arguments()]

    def _arguments(self) -> list[Any]:
        lists = self.pre_rules, self.post_rules, self.special_cases, self.protect
        return [self.tok_func, self.lang, *lists]

    def __getstate__(self) -> dict[str, Any]:
        # Without cache_dir: an exported learner must not depend on, or write to, a folder.
        pipeline = self._plain_pipeline()
        state = {name: getattr(pipeline, name) for name in ("fastai", "fastai_rules", "n_cpus")}
        if overrides(self, "process_text", "process_all", "_process_all_1"):
            state["attributes"] = {k: v for k, v in vars(self).items() if k not in _OWN_ATTRIBUTES}
        return {"version": PICKLE_VERSION, "recipe": pipeline.recipe.to_state(), **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        require_version("This pickled tokenizer", state.get("version"), PICKLE_VERSION)
        recipe = Recipe.from_state(state["recipe"])
        self.n_cpus, self.cache_dir = state["n_cpus"], None
        if state["version"] > 1:
            pipeline = Pipeline.of(
                recipe, fastai=state["fastai"], fastai_rules=state["fastai_rules"]
            )
        elif "v2.replace_space" in recipe.settings.get("post_rules", ()):
            pipeline = Pipeline.recovered(recipe)  # only fastai 2's transforms made these
        else:
            spans = {s: range(len(rules.of(recipe, s))) for s in STAGES if s in state["defaulted"]}
            pipeline = Pipeline.of(recipe, fastai_rules=spans)
        self._adopt(pipeline)
        vars(self).update(state.get("attributes", ()))

    def __copy__(self) -> FastTokenizer:
        twin = type(self).__new__(type(self))
        vars(twin).update({k: list(v) if type(v) is list else v for k, v in vars(self).items()})
        twin._as_tok = twin._routed = None
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> FastTokenizer:
        # fastai copies its processors freely, and an engine is safe to share.
        return self.__copy__()

    def _details(self) -> list[tuple[str, str]]:
        engine = self.pipeline.engine
        details = [
            ("engine", f"{engine.name}, because {engine.reason}"),
            *engine.details(),
            ("splitter", repr(engine.splitter) if engine.splitter else ""),
            ("pre-rules", ", ".join(map(rules.label_of, self.pre_rules))),
            ("post-rules", ", ".join(map(rules.label_of, self.post_rules))),
            ("special cases", " ".join(self.special_cases)),
            ("protected", " ".join(self.protect)),
            ("cores", str(self.n_cpus)),
        ]
        return [(name, value) for name, value in details if value]

    def __repr__(self) -> str:
        return "\n".join(["FastTokenizer", *(f"  {k}: {printable(v)}" for k, v in self._details())])

    def _repr_html_(self) -> str:
        return display.settings_table("FastTokenizer", self._details())


def overrides(tokenizer: FastTokenizer, *methods: str) -> bool:
    """Whether the user has replaced any of these methods."""
    for name in methods:
        if getattr(getattr(tokenizer, name), "__func__", None) is not vars(FastTokenizer)[name]:
            return True
    return False


def as_tokenizer(tokenizer: Any, fastai: int = 1) -> FastTokenizer:
    """What the user passed as `tokenizer=`, be it the class itself or nothing."""
    if tokenizer is None:
        return FastTokenizer(fastai=fastai)
    if isinstance(tokenizer, type) and issubclass(tokenizer, FastTokenizer):
        tokenizer = tokenizer()
    if not isinstance(tokenizer, FastTokenizer):
        raise InputTypeError(
            f"tokenizer= takes a FastTokenizer, not {name_of(tokenizer)}. Write "
            "tokenizer=FastTokenizer(), with anything that splits texts as its tok_func=."
        )
    return tokenizer


def tokenizer_for(pipeline: Pipeline, kind: type[FastTokenizer] = FastTokenizer) -> FastTokenizer:
    if pipeline.recipe.settings.get("has_process_text"):
        owner: FastTokenizer = pipeline.recipe.code[-1].__self__
        return owner
    tokenizer = kind.__new__(kind)
    tokenizer.n_cpus, tokenizer.cache_dir = pipeline.n_cpus, pipeline.cache_dir
    tokenizer._adopt(pipeline)
    return tokenizer


def within_fastai_2(tokenizer: FastTokenizer, **given: list[Rule] | None) -> FastTokenizer:
    """A copy that also does the work of fastai 2's `pre_rules` and `post_rules`."""
    twin = copy.copy(tokenizer)
    twin._adopt(tokenizer._plain_pipeline().within_fastai_2(**given))
    return twin
