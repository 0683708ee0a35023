"""Turns fastai 2's `tok`, `rules` and `n_workers` into one tokenizer that does all their work."""

from collections.abc import Callable, Iterable
from typing import Any

from fastai_fasttok.engines.rules import EachToken as EachToken  # released pickles name it here
from fastai_fasttok.engines.rules import Rule
from fastai_fasttok.recipe import name_of
from fastai_fasttok.tokenizer import FastTokenizer, within_fastai_2

from fastai.text import core


class BatchSplitter:
    """One of fastai 2's tokenizers, which take batches, as a function of one text."""

    def __init__(self, tok: Any) -> None:
        self.tok = tok
        self.__name__ = name_of(tok)

    def __call__(self, text: str) -> list[str]:
        return list(next(iter(self.tok([text]))))


def whole_tokenizer(tok: Any, rules: Iterable[Rule] | None, n_workers: int | None) -> FastTokenizer:
    if isinstance(tok, core.Tokenizer):
        # A transform where a tokenizer belongs, which the name `tok_tfm` invites.
        tok, rules = tok.tok, tok.rules if rules is None else rules
    if isinstance(tok, type):
        tok = tok()
    if tok is None:
        tok = FastTokenizer(fastai=2)
    elif type(tok) is core.SpacyTokenizer:
        nlp = tok.pipe.__self__
        special_cases = [] if hasattr(nlp.tokenizer, "rules") else tok.special_toks
        tok = FastTokenizer(nlp, nlp.lang, special_cases=special_cases, fastai=2)
    elif not isinstance(tok, FastTokenizer):
        tok = FastTokenizer(BatchSplitter(tok), special_cases=[], fastai=2)
    pre_rules = None if rules is None else list(core.L(rules))
    tokenizer = within_fastai_2(tok, pre_rules=pre_rules, post_rules=None)
    if n_workers is not None:
        tokenizer.n_cpus = n_workers
    return tokenizer


def train_if_needed(tokenizer: FastTokenizer, texts: Callable[[], list[str]]) -> None:
    """SentencePiece and its like learn from the texts before they split them."""
    split = getattr(tokenizer.pipeline.engine.splitter, "code", None)
    if isinstance(split, BatchSplitter) and hasattr(split.tok, "setup"):
        split.tok.setup(texts(), tokenizer.pre_rules)
