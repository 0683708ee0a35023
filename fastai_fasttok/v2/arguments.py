"""Turns fastai 2's `tok` and `rules` into one tokenizer that does all their work."""

from collections.abc import Callable, Iterable
from typing import Any

from fastai_fasttok.engines.rules import EachToken as EachToken  # released pickles name it here
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.engines.words.splitters import Splitter, is_hugging_face, is_spacy
from fastai_fasttok.errors import InputTypeError
from fastai_fasttok.recipe import name_of
from fastai_fasttok.tokenizer import FastTokenizer, within_fastai_2

from fastai.text import core


class BatchSplitter:
    """One of fastai 2's tokenizers, which take batches, as a function of one text."""

    def __init__(self, tok: Any) -> None:
        self.tok = tok
        self.__name__ = name_of(tok)

    def __call__(self, text: str) -> list[str]:
        return list(core.L(next(iter(self.tok([text])))))


def whole_tokenizer(
    tok: Any, rules: Iterable[Rule] | None, post_rules: list[Rule] | None = None
) -> FastTokenizer:
    """A new tokenizer, which leaves `tok` as it is. Rules that are None are fastai's defaults."""
    if isinstance(tok, core.Tokenizer):
        # A transform where a tokenizer belongs, which the name `tok_tfm` invites.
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
    if nlp := _bare_spacy(tok):
        special_cases = [] if hasattr(nlp.tokenizer, "rules") else tok.special_toks
        return FastTokenizer(nlp, nlp.lang, special_cases=special_cases, fastai=2)
    return FastTokenizer(Splitter.of_function(BatchSplitter(tok)), special_cases=[], fastai=2)


def _bare_spacy(tok: Any) -> Any:
    """The `Language` of a `SpacyTokenizer`, if its tokenizer is all of it that runs."""
    if type(tok).__call__ is not core.SpacyTokenizer.__call__:
        return None
    from spacy.language import Language

    runs_spacy = getattr(tok.pipe, "__func__", None) is Language.pipe
    return tok.pipe.__self__ if runs_spacy and not tok.pipe.__self__.pipe_names else None


def train_if_needed(tokenizer: FastTokenizer, texts: Callable[[], list[str]]) -> None:
    """SentencePiece and its like learn from the texts before they split them."""
    split = getattr(tokenizer.pipeline.engine.splitter, "code", None)
    if isinstance(split, BatchSplitter) and hasattr(split.tok, "setup"):
        split.tok.setup(texts(), tokenizer.pre_rules)
