"""Combines fastai 2's `tok` and `rules` arguments into one `FastTokenizer`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fastai_fasttok import _pickles
from fastai_fasttok.core.corpus import TokenizedCorpus
from fastai_fasttok.core.tokenizer import FastTokenizer, within_fastai_2
from fastai_fasttok.engines.rules import EachToken as EachToken  # released pickles name it here
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.engines.words.splitters import Splitter, is_hugging_face, is_spacy
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.recipe import name_of
from fastai_fasttok.texts import Texts

from fastai.text import core

_SPACY_PATTERNS = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")


@_pickles.named
class BatchSplitter:
    """Wraps one of fastai 2's tokenizers, which take batches, as a function of one text."""

    def __init__(self, tok: Any) -> None:
        self.tok = tok
        self.__name__ = name_of(tok)

    def __call__(self, text: str) -> list[str]:
        return list(core.L(next(iter(self.tok([text])))))


class GivenTokenizer(NamedTuple):
    """The user's `tok` and the settings that were copied from it, to notice later changes."""

    tok: Any
    state: list[Any]

    @classmethod
    def of(cls, tok: Any) -> "GivenTokenizer | None":
        """Returns None if `tok` needs no watching: it isn't copied, or it has no settings."""
        state = _state_of(tok)
        return cls(tok, [dict(s) if type(s) is dict else s for s in state]) if state else None

    def has_changed(self) -> bool:
        return _state_of(self.tok) != self.state


def _state_of(tok: Any) -> list[Any]:
    if isinstance(tok, FastTokenizer):
        return [tok.pipeline.engine]  # any change to the settings replaces the engine
    if isinstance(tok, core.SpacyTokenizer) and (nlp := plain_nlp(tok)):
        parts = (getattr(nlp.tokenizer, name, None) for name in ("rules", *_SPACY_PATTERNS))
        return [nlp, nlp.tokenizer, *parts]
    return []


def build_tokenizer(
    tok: Any, rules: Iterable[Rule] | None, post_rules: list[Rule] | None = None
) -> FastTokenizer:
    """A new tokenizer that runs the rules and `tok`. None stands for fastai's default rules."""
    if isinstance(tok, core.Tokenizer):
        # The name `tok_tfm` invites users to pass a transform where a tokenizer belongs.
        tok, rules = tok.tok, tok.rules if rules is None else rules
    pre_rules = None if rules is None else list(core.L(rules))
    tokenizer = _as_fast_tokenizer(tok() if isinstance(tok, type) else tok)
    return within_fastai_2(tokenizer, pre_rules=pre_rules, post_rules=post_rules)


def _as_fast_tokenizer(tok: Any) -> FastTokenizer:
    if isinstance(tok, FastTokenizer):
        return tok
    if tok is None or is_hugging_face(tok) or is_spacy(tok):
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
    if type(tok).__call__ is not core.SpacyTokenizer.__call__:
        return None
    from spacy.language import Language

    runs_spacy = getattr(tok.pipe, "__func__", None) is Language.pipe
    return tok.pipe.__self__ if runs_spacy and not tok.pipe.__self__.pipe_names else None


def train_if_needed(tokenizer: FastTokenizer, texts: Callable[[], list[str]]) -> None:
    """Train a tokenizer that has to learn from the texts first, such as SentencePiece."""
    split = getattr(tokenizer.pipeline.engine.splitter, "code", None)
    if isinstance(split, BatchSplitter) and hasattr(split.tok, "setup"):
        split.tok.setup(texts(), tokenizer.pre_rules)


def encode_counted(tokenizer: FastTokenizer, texts: Texts) -> tuple[TokenizedCorpus, Any]:
    """Tokenize the training `texts`, and return their corpus and each id's count."""
    train_if_needed(tokenizer, texts.joined)
    return tokenizer.pipeline.encode_counted(texts)
