"""Turns fastai 2's `tok`, `rules` and `n_workers` into one tokenizer that does all their work."""

from collections.abc import Callable, Iterable
from typing import Any

from fastai_fasttok.engines.rules import Rule, name_of
from fastai_fasttok.engines.stock_rules import v2_replace_space
from fastai_fasttok.tokenizer import FastTokenizer

from fastai.text import core


class BatchSplitter:
    """One of fastai 2's tokenizers, which take batches, as a function of one text."""

    def __init__(self, tok: Any) -> None:
        self.tok = tok
        self.__name__ = name_of(tok)

    def __call__(self, text: str) -> list[str]:
        return list(next(iter(self.tok([text]))))


class EachToken:
    """One of fastai 2's post-rules, which take one token, as a rule for a list of them."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule = rule
        self.__name__ = name_of(rule)

    def __call__(self, tokens: list[str]) -> list[str]:
        return list(map(self.rule, tokens))


def whole_tokenizer(tok: Any, rules: Iterable[Rule] | None, n_workers: int | None) -> FastTokenizer:
    if isinstance(tok, core.Tokenizer):
        # A transform where a tokenizer belongs, which the name `tok_tfm` invites.
        tok, rules = tok.tok, tok.rules if rules is None else rules
    if isinstance(tok, type):
        tok = tok()
    wants_prose_rules = not isinstance(tok, FastTokenizer) or tok._current()[0].kind == "words"
    if rules is None:
        rules = core.defaults.text_proc_rules if wants_prose_rules else []
    pre_rules = [rules] if callable(rules) else list(rules)
    post_rules: list[Rule] = [
        v2_replace_space if rule is core.replace_space else EachToken(rule)
        for rule in core.defaults.text_postproc_rules
    ]
    if isinstance(tok, FastTokenizer):
        tokenizer = tok._within_rules(pre_rules, post_rules)
    elif tok is None:
        special_cases = core.defaults.text_spec_tok
        tokenizer = FastTokenizer(None, "en", pre_rules, post_rules, special_cases)
    elif type(tok) is core.SpacyTokenizer:
        nlp = tok.pipe.__self__
        has_exceptions = hasattr(nlp.tokenizer, "rules")
        special_cases = [] if has_exceptions else tok.special_toks
        tokenizer = FastTokenizer(nlp, nlp.lang, pre_rules, post_rules, special_cases)
    else:
        tokenizer = FastTokenizer(BatchSplitter(tok), "en", pre_rules, post_rules, [])
    if n_workers is not None:
        tokenizer.n_cpus = n_workers
    return tokenizer


def train_if_needed(tokenizer: FastTokenizer, texts: Callable[[], list[str]]) -> None:
    """SentencePiece and its like learn from the texts before they split them."""
    tok = getattr(tokenizer.tok_func, "tok", None)
    if isinstance(tokenizer.tok_func, BatchSplitter) and hasattr(tok, "setup"):
        tokenizer.tok_func.tok.setup(texts(), tokenizer.pre_rules)
