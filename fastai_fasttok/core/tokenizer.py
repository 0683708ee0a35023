"""`FastTokenizer`, and the functions that the fastai adapters use to make and check one."""

from __future__ import annotations

import copy
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, NoReturn

from fastai_fasttok.core import attributes, pickling
from fastai_fasttok.core.corpus import TokenizedCorpus, with_origin
from fastai_fasttok.core.padding.inputs import encode_padded
from fastai_fasttok.core.padding.options import Options
from fastai_fasttok.core.pipeline import EncodingPipeline
from fastai_fasttok.core.settings import LISTS, NAMES, Settings, first_settings
from fastai_fasttok.engines import build_engine, rules, words
from fastai_fasttok.engines.cubert.settings import check_settings, stored_settings
from fastai_fasttok.engines.cubert.vocabulary import read_entries
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.engines.words.splitters import Splitter
from fastai_fasttok.engines.words.subclass import LazyBaseTokenizer
from fastai_fasttok.errors import InputError, InputTypeError, printable
from fastai_fasttok.inspection import display
from fastai_fasttok.inspection.decode import decode
from fastai_fasttok.inspection.explain import explain
from fastai_fasttok.inspection.explanation import Explanation
from fastai_fasttok.inspection.unknown_words import keep_texts
from fastai_fasttok.native.itos import BorrowedTokens
from fastai_fasttok.recipe import Recipe, name_of
from fastai_fasttok.texts import Texts, check_word_lists

PathLike = str | os.PathLike[str]
# Users of transformers assign these, and would not notice that nothing happens.
_FIXED = {"fastai", "max_length", "model_max_length", "padding_side", "truncation_side"}
_FIXED |= {"add_bos_token", "add_eos_token", "add_prefix_space", "split_special_tokens"}
_FIXED |= {"additional_special_tokens", "clean_up_tokenization_spaces", "do_lower_case", "max_len"}
_FIXED |= {"add_special_tokens", "model_input_names", "padding", "strip_accents", "truncation"}
_FIXED |= {f"{role}_token" for role in ("bos", "cls", "eos", "mask", "pad", "sep", "unk")}


def _special_id(field: str) -> property:
    return property(lambda self: getattr(self.pipeline.vocabulary, field, None))


def _following_defaults(name: str) -> property:
    """An attribute that stays in `vars`. Reading it first copies any edit to fastai's default."""

    def read(self: FastTokenizer) -> Any:
        if name in getattr(getattr(self, "_built", None), "followed", ()):
            self._built.follow_default(name, vars(self).get(name))
        return vars(self).get(name)

    return property(read, lambda self, value: vars(self).__setitem__(name, value))


class FastTokenizer:
    """A replacement for fastai 1's `Tokenizer`, with the same arguments and the same tokens.

    Every argument except `fastai` is also an attribute. You can assign to it, or edit a list in
    place. The next call checks the change, and then follows it. A model's tokenizer also has
    `pad_token_id`, `unk_token_id`, `bos_token_id`, `eos_token_id`, `cls_token_id`, `sep_token_id`
    and `mask_token_id`; each is None if there is no such token.

    A method's `texts` can be a list, an iterator, or a numpy, pandas or Arrow column. Numbers
    become text, and missing values become empty text, with a warning. Messages count rows from 0.

    Args:
        tok_func: What splits a text into tokens: a fastai `BaseTokenizer` class, a spaCy
            `Language` or tokenizer, a Hugging Face fast tokenizer, a trained SentencePiece
            tokenizer, or a function from a text to its tokens.
            The default is spaCy's tokenizer for `lang`.
        lang: A spaCy language code.
        pre_rules: Functions from text to text, run before splitting. The default is fastai's.
        post_rules: Functions from a list of tokens to a list of tokens, run after splitting. The
            default is fastai's.
        special_cases: Words that spaCy must not split. The rules still apply to them. The default
            is fastai's special tokens, such as `xxbos`.
        n_cpus: How many cores to use. The default is all that this process may use.
        protect: Strings that always become one unchanged token, even inside a word.
        cache_dir: A folder where `encode` and `from_df` store their results, to reuse them when
            the texts and settings are the same. By default nothing is stored.
        fastai: The version of fastai, 1 or 2, whose rules are the default. It is 2 for the class
            in `fastai_fasttok.v2` and for a `SubwordTokenizer`, and otherwise 1.
    """

    __slots__ = (*attributes.OWN_SLOTS, "__dict__", "__weakref__")

    _default_fastai: ClassVar[int] = 1
    _built: Settings
    # The next two are built on first use, and are paired with the pipeline they were built from.
    # This tokenizer without fastai's rules, for `__call__`.
    _as_tok: tuple[EncodingPipeline, FastTokenizer] | None
    # The pipeline that calls a subclass's `process_text`.
    _routed: tuple[EncodingPipeline, EncodingPipeline] | None

    # These values serve a subclass that sets its attributes without calling `__init__`.
    tok_func: Any = None
    lang: Any = "en"
    pre_rules: Any = _following_defaults("pre_rules")
    post_rules: Any = _following_defaults("post_rules")
    special_cases: Any = _following_defaults("special_cases")
    protect: Any = None
    n_cpus: Any = None
    cache_dir: Any = None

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
        fastai: int | None = None,
    ) -> None:
        values = tok_func, lang, pre_rules, post_rules, special_cases, protect, n_cpus, cache_dir
        arguments = dict(zip(NAMES, values, strict=True))
        keep_class = overrides(self, "process_text")
        self._built, given = first_settings(arguments, fastai, self._default_fastai, keep_class)
        self._as_tok = self._routed = None
        for name in NAMES:
            setattr(self, name, given[name])

    def __setattr__(self, name: str, value: Any) -> None:
        # A user's subclass may give such an attribute a meaning.
        if name in _FIXED and type(self).__module__.startswith("fastai_fasttok"):
            raise InputError(
                f"Assigning {name} would have no effect. Make a new tokenizer: for a model, set "
                "it on the transformers tokenizer that you pass to from_hf(). encode_padded also "
                "takes max_length= and padding_side=."
            )
        super().__setattr__(name, value)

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
        """Wrap a Hugging Face fast tokenizer. The result gives the ids that its model expects.

        Args:
            source: A model's name on the Hub, a folder, the path of a `tokenizer.json`, a
                `tokenizers.Tokenizer`, or a transformers fast tokenizer.
            max_length: Truncate each row to this many ids, special tokens included.
            pre_rules: Functions from text to text, run before tokenizing. The default is none.
            n_cpus: How many cores to use, as for `FastTokenizer`.
            cache_dir: A folder for stored results, as for `FastTokenizer`.
        """
        from fastai_fasttok.engines import huggingface

        recipe = huggingface.make_recipe(source, max_length=max_length, pre_rules=pre_rules or ())
        pipeline = EncodingPipeline.of(recipe, n_cpus=n_cpus, cache_dir=cache_dir)
        return tokenizer_for(pipeline, cls, source)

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
        """Make CuBERT's tokenizer for Python source code.

        Args:
            vocab: The path of a CuBERT vocabulary file. With it, tokens are subwords and ids are
                the model's.
            n_cpus: How many cores to use, as for `FastTokenizer`.
            skip_kinds: Kinds of token to drop, such as "COMMENT".
            reserved_words: Words that are never split.
            max_piece_length: Longer pieces of a token are split into pieces of this length.
            mappings: A dict from characters to the strings that replace them in tokens. The
                default replaces LF, CR and `^`. It must have the key `^`.
            cache_dir: A folder for stored results, as for `FastTokenizer`.
            max_length: Put each row between `[CLS]` and `[SEP]`, truncate it to this many ids, and
                treat two text columns as a pair. It needs `vocab`.
        """
        entries = None if vocab is None else read_entries(vocab)
        settings = check_settings(entries, skip_kinds, reserved_words, max_piece_length, mappings)
        recipe = Recipe("cubert", stored_settings(settings, max_length))
        return tokenizer_for(EncodingPipeline.of(recipe, n_cpus=n_cpus, cache_dir=cache_dir), cls)

    def process_all(self, texts: Iterable[Any]) -> list[list[str]]:
        """Tokenize each of `texts`, and return a list of strings for each."""
        if overrides(self, "_process_all_1"):
            return self._process_all_1(Texts.check([texts]).strings())
        return self.pipeline.to_lists(Texts.check([texts]))

    def process_text(self, t: str, tok: Any = None) -> list[str]:
        """Tokenize one text, and return its tokens as strings.

        Args:
            t: The text.
            tok: An instance of fastai's `BaseTokenizer`, to split with in place of `tok_func`.
        """
        pipeline = self._settings().pipeline
        if tok is not None and not (isinstance(tok, LazyBaseTokenizer) and tok.stands_for(self)):
            lists = (self._built.values[name] or () for name in LISTS)
            recipe = words.make_recipe(Splitter.of_function(tok.tokenizer), *lists, fastai=1)
            pipeline = EncodingPipeline(recipe, build_engine(recipe))
        return pipeline.one_row(Texts.check([[t]]))

    def _process_all_1(self, texts: Iterable[Any]) -> list[list[str]]:
        """`process_all` on one core. fastai 1 calls this to predict."""
        return self.pipeline.to_lists(Texts.check([texts]), 1)

    def encode(self, texts: Iterable[Any], *, vocab: Any = None) -> TokenizedCorpus:
        """Tokenize texts, and return their ids as a `TokenizedCorpus`.

        Args:
            texts: One text for each row.
            vocab: A list of tokens in id order, a dict from tokens to ids, or fastai's vocabulary.
                A token that it lacks gets the id of `xxunk`. Without `vocab`, a model's tokenizer
                gives the model's ids, and any other numbers tokens in the order first seen.
        """
        pipeline = self.pipeline
        given = None if vocab is None else pipeline.read_vocab(vocab)
        checked = Texts.check([texts], cores=pipeline.cores)
        if given and not pipeline.vocabulary:
            itos = BorrowedTokens(given.itos())
            corpus = TokenizedCorpus(*pipeline.encode_with(checked, given), itos, pipeline.recipe)
            return with_origin(corpus, 1, has_vocab=True)
        corpus = pipeline.encode(checked)
        if pipeline.vocabulary:
            pipeline.warn_of_long_rows(corpus.lengths)
            corpus._kept_texts = keep_texts(pipeline, corpus, checked.columns[0])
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
        return_attention_mask: bool | None = None,
        return_token_type_ids: bool | None = None,
        return_special_tokens_mask: bool = False,
        return_word_ids: bool = False,
        return_sequence_ids: bool = False,
        return_tensors: str | None = None,
        padding_side: str | None = None,
        vocab: Any = None,
    ) -> dict[str, Any]:
        """Tokenize texts into a model's inputs, with transformers' arguments, keys and values.

        The result is a dict of int64 arrays. With `padding=False`, rows of different lengths come
        as an array of arrays. A tokenizer without a model's vocabulary needs `vocab`, and doesn't
        take the arguments that are marked "models only". Its `input_ids` are int32 and its
        `attention_mask` is int8, unless you ask for tensors.

        Args:
            texts: One text for each row.
            pairs: A second text for each row (models only).
            max_length: The length to truncate or pad to. The default is the tokenizer's
                `max_length`, or else the longest input that the model takes. A row that is longer
                and isn't truncated is an error. transformers' `int(1e30)` means no limit.
            padding: True or "longest", "max_length", or False or "do_not_pad".
            truncation: True or "longest_first", "only_first", "only_second", or False or
                "do_not_truncate". By default rows are truncated if the tokenizer has a
                `max_length`, or if you pass `max_length` without `padding="max_length"`.
            stride: How many tokens consecutive windows of a long row share. It needs
                `return_overflowing_tokens`.
            return_overflowing_tokens: Return every window of a truncated row, and add
                `overflow_to_sample_mapping`, which gives each window's row.
            return_offsets_mapping: Add `offset_mapping`, the start and end of each token in its
                text (models only). It is an error if a pre-rule changes a text.
            add_special_tokens: Whether to add tokens such as `[CLS]` and `[SEP]` (models only).
            is_split_into_words: Whether each row is a list of words, not a text (models only).
            pad_to_multiple_of: Round the padded length up to a multiple of this number.
            return_attention_mask: Whether to add `attention_mask`. By default, if a model takes it.
            return_token_type_ids: The same for `token_type_ids` (models only).
            return_special_tokens_mask: Add `special_tokens_mask` (models only).
            return_word_ids: Add `word_ids`, the index of each token's word, or -1 (models only).
            return_sequence_ids: Add `sequence_ids`: 0 for a token of `texts`, 1 for a token of
                `pairs`, and otherwise -1 (models only).
            return_tensors: "pt" for PyTorch tensors. "np" and None give numpy arrays.
            padding_side: "left" or "right". The default is the model's side, or else "right".
            vocab: The vocabulary that gives the ids, as for `encode`.
        """
        arguments = locals()
        options = Options(*(arguments[name] for name in Options._fields))
        pipeline, columns = self.pipeline, [texts] if pairs is None else [texts, pairs]
        if is_split_into_words:
            arrays = encode_padded(pipeline, check_word_lists(columns), options)
        else:
            arrays = encode_padded(pipeline, Texts.check(columns, cores=pipeline.cores), options)
        if max_length is None or not truncation:
            ids = arrays["input_ids"]
            pipeline.warn_of_long_rows(ids.shape[1] if ids.ndim == 2 else list(map(len, ids)))
        return arrays

    def explain(self, text: str, vocab: Any = None) -> Explanation:
        """Show what each rule does to a text, and why each word is split as it is.

        The result prints as tables. Its `steps`, `words` and `tokens` hold the same as data.

        Args:
            text: One text.
            vocab: A vocabulary, as for `encode`, to show each token's id. A model needs none.
        """
        return explain(self.pipeline, text, vocab)

    def decode(self, tokens: Any, skip_special_tokens: bool = False) -> Any:
        """Turn one row of tokens back into a text, or several rows into a list of texts.

        Args:
            tokens: One row, a list of rows, or a 2-D batch. For a model's tokenizer a row is ids.
                Otherwise it is fastai's tokens, as a list of strings or joined by spaces. fastai's
                `xxmaj`, `xxup`, `xxrep` and `xxwrep` are undone, and `xxbos` and the like dropped.
            skip_special_tokens: Drop a model's special tokens, or fastai's `xxunk`.
        """
        return decode(self.pipeline, tokens, skip_special_tokens)

    def __call__(
        self, items: Iterable[Any] | None = None, *others: Any, **options: Any
    ) -> Iterator[list[str]]:
        """Return an iterator over each text's tokens, so that fastai 2 can use this as `tok=`.

        fastai 2 applies its rules itself, so only the rules that you gave this tokenizer run here.

        Args:
            items: The texts.
            *others: Refused, with an error that shows the matching call of `encode_padded`.
            **options: Refused likewise. `encode_padded` takes transformers' options.
        """
        if others or options or items is None or isinstance(items, str):
            given = "[text]" if isinstance(items, str) else "texts"
            given += ", pairs" if others or "text_pair" in options else ""
            given += "".join(f", {name}=..." for name in options if not name.startswith("text"))
            raise _use_encode_padded(given)
        pipeline, made = self._settings().pipeline, self._as_tok
        if made is None or made[0] is not pipeline:
            self._as_tok = made = pipeline, within_fastai_2(self, pre_rules=[], post_rules=[])
        follow_attributes(made[1], self)
        rows = made[1].pipeline.to_lists(Texts.check([items]), 1)
        follow_attributes(self, made[1])
        return _RowsOfTokens(rows)

    @property
    def pipeline(self) -> EncodingPipeline:
        """The `EncodingPipeline` for the current settings. It is internal to this package."""
        plain, made = self._settings().pipeline, self._routed
        if not (overrides(self, "process_text") and plain.is_natural_language):
            return plain
        if made is None or made[0] is not plain or made[1].recipe.code[-1] != self.process_text:
            recipe = words.with_process_text(self.process_text, plain.recipe)
            self._routed = made = plain, replace(plain, recipe=recipe, engine=build_engine(recipe))
        return made[1]

    def _settings(self) -> Settings:
        """The settings for the attributes as they are now."""
        if not hasattr(self, "_built"):
            FastTokenizer.__init__(self, **{name: getattr(self, name) for name in NAMES})
        old = self._built
        self._built = new = old.current(self, lambda: overrides(self, "process_text"))
        if new is not old and old.pipeline.is_natural_language and new.pipeline.vocabulary:
            self._adopt(new.pipeline, self.tok_func)  # a model drops fastai's default lists
        return self._built

    def _adopt(self, pipeline: EncodingPipeline, tok_func: Any = None, spacy: Any = None) -> None:
        """Set the attributes to those of `pipeline`. A subclass's properties are left to it."""
        self._built = Settings.of(pipeline, tok_func)._replace(spacy=spacy)
        self._as_tok = self._routed = None
        for name, value in self._built.values.items():
            own = getattr(type(self), name)
            is_theirs = isinstance(own, property) and own is not getattr(FastTokenizer, name)
            is_same_set = type(given := vars(self).get(name)) is set and sorted(given) == value
            if not (is_same_set or (is_theirs and hasattr(self, name))):
                setattr(self, name, list(value) if name in LISTS else value)

    def __getstate__(self) -> dict[str, Any]:
        return pickling.state_of(self, self._settings().pipeline, _added_to(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._adopt(pickling.restore(self, state))

    def __copy__(self) -> FastTokenizer:
        return _copy_with(self, self._settings().pipeline)

    def __deepcopy__(self, memo: dict[int, Any]) -> FastTokenizer:
        # The copy shares the engine, unless the engine runs the user's objects, which are copied.
        pipeline = self._settings().pipeline
        twin = memo[id(self)] = type(self).__new__(type(self))
        attributes.add(twin, copy.deepcopy(_added_to(self), memo))
        code = tuple(_copy_or_share(each, memo) for each in pipeline.recipe.code)
        pipeline = pipeline.with_recipe(replace(pipeline.recipe, code=code))
        twin._adopt(pipeline, self.tok_func, self._built.spacy)
        return twin

    def _details(self) -> list[tuple[str, str]]:
        pipeline = self.pipeline
        engine, values = pipeline.engine, Settings.of(self._built.pipeline).values
        details = [
            ("tok_func", repr(engine.splitter) if engine.splitter else ""),
            ("pre_rules", ", ".join(map(rules.label_of, values["pre_rules"]))),
            ("post_rules", ", ".join(map(rules.label_of, values["post_rules"]))),
            ("special_cases", " ".join(values["special_cases"])),
            ("protect", " ".join(values["protect"])),
            *engine.details(),
            ("n_cpus", str(pipeline.cores)),
            ("engine", f"{engine.name}, because {engine.reason}"),
        ]
        return [(name, value) for name, value in details if value]

    def __repr__(self) -> str:
        return "\n".join(["FastTokenizer", *(f"  {k}: {printable(v)}" for k, v in self._details())])

    def _repr_html_(self) -> str:
        return display.as_html([display.Table([], self._details())], "FastTokenizer")


class _RowsOfTokens(chain[list[str]]):
    """The iterator that calling a tokenizer returns. Indexing it points to `encode_padded`."""

    def __getitem__(self, key: Any) -> NoReturn:
        raise _use_encode_padded("texts")


def _use_encode_padded(arguments: str) -> InputTypeError:
    return InputTypeError(
        "Calling a FastTokenizer takes only a list of texts, and gives an iterator over their "
        "tokens as strings. For the ids that a transformers tokenizer returns, call "
        f"tokenizer.encode_padded({arguments})."
    )


def overrides(tokenizer: FastTokenizer, *methods: str) -> bool:
    """Whether the user has replaced any of these methods."""
    for name in methods:
        if getattr(getattr(tokenizer, name), "__func__", None) is not vars(FastTokenizer)[name]:
            return True
    return False


def as_tokenizer(tokenizer: Any, fastai: int = 1) -> FastTokenizer:
    """Check a `tokenizer=` argument, which may be a `FastTokenizer`, that class, or None."""
    if tokenizer is None:
        return FastTokenizer(fastai=fastai)
    if isinstance(tokenizer, type) and issubclass(tokenizer, FastTokenizer):
        tokenizer = tokenizer()
    if not isinstance(tokenizer, FastTokenizer):
        raise InputTypeError(
            f"tokenizer= takes a FastTokenizer, not {name_of(tokenizer)}. Write "
            "tokenizer=FastTokenizer(), and pass anything that splits texts as its tok_func=."
        )
    return tokenizer


def tokenizer_for(
    pipeline: EncodingPipeline, kind: type[FastTokenizer] = FastTokenizer, tok_func: Any = None
) -> FastTokenizer:
    if pipeline.recipe.settings.get("has_process_text"):
        owner: FastTokenizer = pipeline.recipe.code[-1].__self__
        return owner
    tokenizer = kind.__new__(kind)
    tokenizer._adopt(pipeline, tok_func)
    return tokenizer


def within_fastai_2(tokenizer: FastTokenizer, **given: list[Rule] | None) -> FastTokenizer:
    """A copy of `tokenizer` that also runs fastai 2's `pre_rules` and `post_rules`."""
    return _copy_with(tokenizer, tokenizer._settings().pipeline.within_fastai_2(**given))


def follow_attributes(twin: FastTokenizer, tokenizer: FastTokenizer) -> None:
    """Give a copy the attributes that a subclass or the user has added to `tokenizer`."""
    attributes.add(twin, {k: v for k, v in _added_to(tokenizer).items() if k not in NAMES})


def _copy_with(tokenizer: FastTokenizer, pipeline: EncodingPipeline) -> FastTokenizer:
    twin = type(tokenizer).__new__(type(tokenizer))
    attributes.add(twin, _added_to(tokenizer))
    twin._adopt(pipeline, tokenizer.tok_func, tokenizer._built.spacy)
    return twin


def _added_to(tokenizer: FastTokenizer) -> dict[str, Any]:
    """The attributes that a pipeline lacks: the user's own, and strings that are held in a set."""
    found = attributes.added_to(tokenizer).items()
    return {k: v for k, v in found if k not in NAMES or (k in LISTS[2:] and type(v) is set)}


def _copy_or_share(code: Any, memo: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(code, memo)
    except TypeError:  # it holds a lock, a file or a library's native object
        return code
