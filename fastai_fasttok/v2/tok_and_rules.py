"""Combines fastai 2's `tok` and `rules` arguments into one `FastTokenizer`."""

from collections.abc import Iterable
from copy import copy
from typing import Any

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer, within_fastai_2
from fastai_fasttok.engines.rules import STAGES, Rule
from fastai_fasttok.engines.words import training_texts
from fastai_fasttok.engines.words.splitters import (
    PATTERN_METHODS,
    Splitter,
    is_hugging_face,
    is_spacy,
)
from fastai_fasttok.engines.words.subwords import is_sentencepiece
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.recipe import module_of, name_of
from fastai_fasttok.texts import Texts
from fastai_fasttok.v2.overrides import overridden

from fastai.text import core


@_pickles.named
class BatchSplitter:
    """Wraps one of fastai 2's tokenizers, which take batches, as a function of one text."""

    def __init__(self, tok: Any) -> None:
        self.tok = tok
        self.__name__ = name_of(tok)

    def __call__(self, text: str) -> list[str]:
        return list(core.L(next(iter(self.tok([text])))))


def settings_of(transform: Any) -> list[Any]:
    """What `build_tokenizer` copies from a `Tokenizer` transform, to compare before each use."""
    tok = transform.tok
    if isinstance(tok, FastTokenizer):
        parts: list[Any] = [tok.pipeline]
    elif nlp := plain_nlp(tok):
        patterns = (getattr(nlp.tokenizer, name, None) for name in PATTERN_METHODS)
        parts = [nlp.tokenizer, copy(getattr(nlp.tokenizer, "rules", None)), *patterns]
    else:
        parts = [tok.tok] if is_sentencepiece(tok) else []
    return [tok, list(core.L(transform.rules)), *parts]


def build_tokenizer(
    tok: Any, rules: Iterable[Rule] | None, post_rules: list[Rule] | None = None
) -> FastTokenizer:
    """A new tokenizer that runs the rules and `tok`. None stands for fastai's default rules."""
    tok, rules = unwrapped(tok, rules)
    pre_rules = None if rules is None else list(core.L(rules))
    return within_fastai_2(_as_fast_tokenizer(tok), pre_rules=pre_rules, post_rules=post_rules)


def unwrapped(tok: Any, rules: Any) -> tuple[Any, Any]:
    """`tok` and `rules`, if `tok` is a class, a transform, or None for a patched default."""
    is_replaced = core.WordTokenizer is not core.SpacyTokenizer
    if tok is None and (is_replaced or overridden(core.SpacyTokenizer, "__init__", "__call__")):
        return core.WordTokenizer(), rules
    if isinstance(tok, core.Tokenizer):
        return tok.tok, tok.rules if rules is None else rules
    return tok() if isinstance(tok, type) else tok, rules


def _as_fast_tokenizer(tok: Any) -> FastTokenizer:
    if isinstance(tok, FastTokenizer):
        return tok
    is_trained = is_sentencepiece(tok) and getattr(tok, "tok", tok) is not None
    if tok is None or is_trained or is_hugging_face(tok) or is_spacy(tok):
        return FastTokenizer(tok, fastai=2)
    if not callable(tok):
        raise InputTypeError(
            f"tok= takes a tokenizer, not {tok!r:.60}. For a language write "
            "tok=FastTokenizer(lang='de'), and for a model tok=FastTokenizer.from_hf(name)."
        )
    if nlp := plain_nlp(tok):
        special_cases = [] if hasattr(nlp.tokenizer, "rules") else tok.special_toks
        return FastTokenizer(nlp, nlp.lang, special_cases=special_cases, fastai=2)
    return FastTokenizer(Splitter.of_function(BatchSplitter(tok)), special_cases=[], fastai=2)


def plain_nlp(tok: Any) -> Any:
    """The spaCy `Language` in a `SpacyTokenizer`, or None if `tok` does more than tokenize."""
    if not isinstance(tok, core.SpacyTokenizer) or module_of(type(tok).__call__) != core.__name__:
        return None
    from spacy.language import Language

    runs_spacy = getattr(tok.pipe, "__func__", None) is Language.pipe
    return tok.pipe.__self__ if runs_spacy and not tok.pipe.__self__.pipe_names else None


def train_if_needed(tokenizer: FastTokenizer, texts: Texts) -> FastTokenizer:
    """Train a `tok` that has to learn from the texts first, and return the tokenizer to use."""
    split = getattr(tokenizer.pipeline.engine.splitter, "code", None)
    if not (isinstance(split, BatchSplitter) and hasattr(split.tok, "setup")):
        return tokenizer
    if not is_sentencepiece(split.tok):
        split.tok.setup(texts.joined(), tokenizer.pre_rules)
        return tokenizer
    split.tok.setup(training_texts(texts, tokenizer.pre_rules), [])
    trained = build_tokenizer(split.tok, *map(tokenizer.pipeline.outer_rules, STAGES))
    trained.n_cpus = tokenizer.n_cpus
    return trained


def encode_counted(tokenizer: FastTokenizer, texts: Texts) -> tuple[TokenizedCorpus, Any]:
    """Tokenize the training `texts`, and return their corpus and each id's count."""
    return train_if_needed(tokenizer, texts).pipeline.encode_counted(texts)
